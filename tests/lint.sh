#!/usr/bin/env bash
# Runs every linter on every file that git tracks, and fails if any of them reports a problem.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/setup.sh test lint
# clang-tidy needs the compile commands and the generated headers.
cmake -S . -B build-lint --log-level=WARNING -DCMAKE_C_COMPILER=clang-22 -DFARPOOL_BENCH=ON
cmake --build build-lint --target farpool_proto

failed_checks=()

# run_check NAME COMMAND...
run_check() {
    echo "-- $1 (at $SECONDS s)"
    "${@:2}" || failed_checks+=("$1")
}

# run_on_files XARGS_ARGUMENT... -- PATHSPEC...; the frozen files of past releases are excluded.
run_on_files() {
    local arguments=()
    while [[ $1 != -- ]]; do
        arguments+=("$1")
        shift
    done
    git ls-files -z "$@" ':!tests/compatibility/release-*' | xargs -0 -r "${arguments[@]}"
}

run_check check_includes-tests /usr/bin/python3 -m pytest -q tests/lint
run_check check_includes /usr/bin/python3 tests/lint/check_includes.py
run_check clang-format run_on_files clang-format-22 --dry-run --Werror -- '*.c' '*.h' '*.cc' '*.cpp'
run_check shellcheck run_on_files shellcheck -x -- '*.sh' '*.bash' .ci/run tests/kernel/init 'deploy/package/debian/p*'
run_check flake8 run_on_files /usr/bin/python3 -m flake8 -- '*.py'
MYPYPATH=client/python run_check mypy run_on_files /usr/bin/python3 -m mypy --strict \
    -- 'client/python/*.py' 'client/python/*.pyi' 'tests/lint/*.py'
# The include paths are for sources that this build does not compile.
run_check clang-tidy run_on_files -n 1 -P "$(nproc)" clang-tidy-22 -p build-lint --quiet \
    --extra-arg=-fno-caret-diagnostics "--extra-arg=-I$PWD/"{lib,lib/include,server} \
    "--extra-arg=-isystem$PWD/build-lint/proto" -- '*.c'

if ((${#failed_checks[@]})); then
    echo "lint.sh: failed: ${failed_checks[*]}" >&2
    exit 1
fi
