# shellcheck shell=bash
# Bash completion for farpool and farpoold. It reads their --help, so it is never out of date.

_farpool_list_options() {
    "$@" --help 2>/dev/null | sed -En 's/^ +(-., )?(--[a-z-]+).*/\2/p'
}

_farpool_list_candidates() {
    local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} commands command
    local typed=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "
    commands=$("$program" --help | sed -En '/^Commands:/,/^$/ s/^  ([a-z]+( [a-z]+)?)  .*/\1/p')
    command=$(grep -oE " (${commands//$'\n'/|}) " <<<"$typed" | head -1)

    if [[ $typed == *" -- "* ]]; then
        [[ $typed != *" -- " ]] || compgen -c -- "$word"
    elif [[ $word == -* ]]; then
        # shellcheck disable=SC2086 # a command may be two words
        _farpool_list_options "$program" $command
    elif [[ -z $command ]]; then
        sed -n "s/^${COMP_WORDS[COMP_CWORD - 1]//[^a-z]/} //p" <<<"$commands" | grep . ||
            cut -d' ' -f1 <<<"$commands"
    fi
}

_farpool() {
    local word=${COMP_WORDS[COMP_CWORD]} candidate
    COMPREPLY=()
    # Not compgen -W, which would expand its argument.
    while read -r candidate; do
        [[ $candidate != "$word"* ]] || COMPREPLY+=("$candidate")
    done < <(_farpool_list_candidates | sort -u)
}

_farpoold() {
    local word=${COMP_WORDS[COMP_CWORD]}
    [[ $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W "$(_farpool_list_options "$1")" -- "$word")
}

complete -o default -F _farpool farpool
complete -o default -F _farpoold farpoold
