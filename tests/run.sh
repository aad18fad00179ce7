#!/usr/bin/env bash
# Installs what is missing, builds, and runs the unit and end-to-end tests.
# Usage: tests/run.sh [plain | asan | tsan | nng-1.11] [PYTEST OPTION]...
set -euo pipefail
cd "$(dirname "$0")/.."

variant=plain
if (($#)) && [[ $1 != -* ]]; then
    variant=$1
    shift
fi

build=$PWD/build-$variant
sanitize=
packages=(test)
debug_options=(-DCMAKE_BUILD_TYPE=Debug "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1")
case $variant in
plain)
    build=$PWD/build
    options=()
    ;;
asan)
    sanitize=address,undefined
    options=(-DCMAKE_C_COMPILER=gcc "${debug_options[@]}")
    ;;
tsan)
    sanitize=thread
    packages+=(clang)
    options=(-DCMAKE_C_COMPILER=clang-22 "${debug_options[@]}")
    ;;
nng-1.11)
    [[ -d $build/nng ]] || micromamba create -q -y -p "$build/nng" -c conda-forge nng=1.11
    options=("-Dnng_ROOT=$build/nng")
    ;;
*)
    echo "run.sh: unknown variant '$variant'; choose plain, asan, tsan or nng-1.11" >&2
    exit 2
    ;;
esac

deploy/setup.sh "${packages[@]}"
cmake -S . -B "$build" --log-level=WARNING -DBUILD_TESTING=ON "-DFARPOOL_SANITIZE=$sanitize" \
    -DFARPOOL_WERROR="${FARPOOL_WERROR:-OFF}" "${options[@]}"
cmake --build "$build" --parallel "$(nproc)"

export FARPOOL_BUILD=$build FARPOOL_SANITIZE=$sanitize
export UBSAN_OPTIONS=print_stacktrace=1
# TSan would otherwise hold each of thousands of short processes for a second at its exit.
export TSAN_OPTIONS=halt_on_error=1:second_deadlock_stack=1:atexit_sleep_ms=10
# Tests spend much of their time waiting for timers and processes, so run more of them than CPUs.
jobs=$((2 * $(nproc) < 16 ? 2 * $(nproc) : 16))
ctest --test-dir "$build" --parallel "$jobs" --output-on-failure --no-tests=error
/usr/bin/python3 -m pytest tests/e2e tests/compatibility -q -n "$jobs" "$@"
