#!/usr/bin/env bash
# Tests the install, the image, the Debian package and the Kubernetes manifests. Needs root, for
# podman. `-m 'not slow'` leaves out the tests that build farpool again in a clean container.
# Usage: tests/deploy/run.sh [PYTEST OPTION]...
set -euo pipefail
cd "$(dirname "$0")/../.."

deploy/setup.sh test deploy
cmake -S . -B build --log-level=WARNING -DFARPOOL_WERROR="${FARPOOL_WERROR:-OFF}"
cmake --build build --parallel "$(nproc)"
FARPOOL_BUILD=$PWD/build /usr/bin/python3 -m pytest tests/deploy -q -rs -n 2 --dist loadfile "$@"
