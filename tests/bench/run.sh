#!/usr/bin/env bash
# Installs the peers, builds the drivers and runs the benchmark. For the options, give --help.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=${FARPOOL_BUILD:-build-bench}
{
    deploy/setup.sh bench
    cmake -S . -B "$build" --log-level=WARNING -DBUILD_TESTING=ON -DFARPOOL_BENCH=ON
    cmake --build "$build" --parallel "$(nproc)" --target bench
} >&2
exec /usr/bin/python3 tests/bench/main.py --build "$build" "$@"
