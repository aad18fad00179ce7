#compdef farpool farpoold
# Zsh completion for farpool and farpoold. It reads their --help, so it is never out of date.

local program=$words[1] typed=" ${words[2,CURRENT-1]} " command name
local -i dashes=${words[(i)--]}
local -a entries candidates

if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi

entries=(${(f)"$($program --help | sed -En '/^Commands:/,/^$/ s/^  ([a-z]+( [a-z]+)?)  +/\1:/p')"})
for name in ${entries%%:*}; do
    [[ -z $command && $typed == *" $name "* ]] && command=$name
done

if [[ $PREFIX == -* ]]; then
    candidates=(${(f)"$($program ${=command} --help | sed -En 's/^ +(-., )?(--[a-z-]+)( [^ ]+)? */\2:/p')"})
    _describe option candidates
elif [[ -z $command && $service == farpool && $words[CURRENT-1] != --*-file ]]; then
    name=$words[CURRENT-1]
    candidates=(${${(M)entries:#$name *}#$name })
    (($#candidates)) || candidates=(${(u)entries/#(#b)([a-z]##) [a-z]##:*/$match[1]:$match[1] commands})
    _describe command candidates
else
    _files
fi
