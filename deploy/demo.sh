#!/usr/bin/env bash
# Installs what is missing, builds farpool, and runs a few tasks on a temporary server.
# FARPOOL_BUILD names a finished build to use instead.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z ${FARPOOL_BUILD:-} ]]; then
    FARPOOL_BUILD=$PWD/build
    deploy/setup.sh
    cmake -S . -B build --log-level=WARNING -DBUILD_TESTING=OFF
    cmake --build build --parallel "$(nproc)"
fi
PATH=$FARPOOL_BUILD/bin:$PATH
unset "${!FARPOOL_@}" "${!FARPOOLD_@}"

state_directory=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$state_directory"' EXIT

# Prints a command after a prompt, and runs it.
run_verbose() {
    echo "\$ $*" >&2
    "$@"
}

echo
touch "$state_directory/log"
echo "\$ farpoold --listen tcp://127.0.0.1:0 --state-dir $state_directory &"
farpoold --listen tcp://127.0.0.1:0 --state-dir "$state_directory" 2>"$state_directory/log" &
server_pid=$!
until FARPOOL_SERVER=$(grep -Eom1 'tcp://127.0.0.1:[1-9][0-9]*' "$state_directory/log"); do
    if ! kill -0 "$server_pid" 2>/dev/null; then
        cat "$state_directory/log" >&2
        exit 1
    fi
    sleep 0.05
done
run_verbose export FARPOOL_SERVER="$FARPOOL_SERVER" FARPOOL_TOKEN_FILE="$state_directory/keys/admin.token"

first_handle=$(run_verbose farpool submit sum 100)
echo "$first_handle"
second_handle=$(run_verbose farpool submit sum 200)
echo "$second_handle"
for handle in "$first_handle" "$second_handle"; do
    result=$(run_verbose farpool await "$handle")
    echo "$result"
done
run_verbose farpool run -n -- uname -sn
run_verbose farpool stats
run_verbose farpool shutdown --wait
wait "$server_pid"
echo "The server has exited. The programs are in $(dirname "$(command -v farpool)")."
