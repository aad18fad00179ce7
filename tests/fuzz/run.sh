#!/usr/bin/env bash
# Builds the libFuzzer targets under ASan and UBSan, and runs each for SECONDS. Corpora and findings
# stay in build-fuzz/fuzz.
# Usage: tests/fuzz/run.sh SECONDS [frames | handshake | key_file | packing | request | response | template | text | worker]...
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
seconds=${1:?the first argument is the duration of each target, in seconds}
shift

deploy/setup.sh test clang
cmake -S . -B build-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=Debug \
    "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1" -DFARPOOL_SANITIZE=address,undefined,fuzzer-no-link \
    -DFARPOOL_WERROR="${FARPOOL_WERROR:-OFF}"
cmake --build build-fuzz --parallel "$(nproc)" --target fuzzers

(($#)) || set -- frames handshake key_file packing request response template text worker
for target in "$@"; do
    mkdir -p "$root/build-fuzz/fuzz/$target/corpus"
    cd "$root/build-fuzz/fuzz/$target"
    options=(-max_total_time="$seconds" -timeout=60)
    dictionary=$root/tests/fuzz/$target.dict
    [[ ! -f $dictionary ]] || options+=(-dict="$dictionary")
    if ! "$root/build-fuzz/bin/fuzz_$target" "${options[@]}" corpus >log 2>&1; then
        tail -n 60 log >&2
        exit 1
    fi
    rm -rf fuzz-state-*
    echo "fuzz_$target: $(grep '^Done' log)"
done
