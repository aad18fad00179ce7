#!/usr/bin/env bash
# Installs what is missing and builds the Debian package, as build-package/farpool_*.deb.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/setup.sh
cmake -S . -B build-package --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF \
    -DCMAKE_INSTALL_PREFIX=/usr -DFARPOOL_PYTHON_DIR=lib/python3/dist-packages \
    -DCMAKE_SKIP_INSTALL_RPATH=ON \
    -DCMAKE_C_FLAGS_RELEASE="-O2 -D_FORTIFY_SOURCE=2" \
    -DCMAKE_EXE_LINKER_FLAGS="-Wl,-z,relro,-z,now"
cmake --build build-package --parallel "$(nproc)"
cpack --config build-package/CPackConfig.cmake -B build-package
