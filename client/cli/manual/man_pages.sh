#!/usr/bin/env bash
# Generates the man pages from the programs' own --help.
# Usage: man_pages.sh PROGRAM-DIRECTORY OUTPUT-DIRECTORY
set -euo pipefail
program_directory=$1
output_directory=$2
mkdir -p "$output_directory"

generate_page() {
    local program=$1 command=$2 summary=$3 see_also=$4
    local name=$program${command:+-${command// /-}}
    help2man --no-info --manual="farpool manual" --help-option="$command --help" \
        --include=<(printf '[NAME]\n%s \\- %s\n[SEE ALSO]\n%s\n' "$name" "$summary" "$see_also") \
        "$program_directory/$program" --output="$output_directory/$name.1"
}

pages="farpoold(1)"
while IFS=: read -r command summary; do
    generate_page farpool "$command" "$summary" "farpool(1)"
    pages+=", farpool-${command// /-}(1)"
done < <("$program_directory/farpool" --help | sed -En '/^Commands:/,/^$/ s/^  ([a-z]+( [a-z]+)?)  +/\1:/p')
generate_page farpoold "" "serve thread pools over the network" "farpool(1)"
generate_page farpool "" "run commands and functions in remote thread pools" "$pages"
