#!/usr/bin/env bash
# Installs GCC 16 and CMake 4.4 from conda-forge under PREFIX, for a system that lacks them. Put
# PREFIX/bin first in PATH afterwards. The compiler uses the system's headers and libraries, and the
# programs that it builds do not depend on PREFIX.
# Usage: deploy/toolchain.sh PREFIX
set -euo pipefail

if (($# != 1)); then
    echo "usage: deploy/toolchain.sh PREFIX" >&2
    exit 2
fi
if ! command -v micromamba >/dev/null; then
    echo "toolchain.sh: micromamba is not in PATH; the Mamba project's manual says how to install it" >&2
    exit 1
fi
mkdir -p "$1/bin"
prefix=$(realpath "$1")
case $(uname -m) in
x86_64) platform=linux-64 ;;
*) platform=linux-$(uname -m) ;;
esac
triple=$(uname -m)-conda-linux-gnu

create_environment() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix/$1" "${@:2}"
}

# Separate environments keep CMake's dependencies, such as ncurses, out of GCC's library path.
create_environment gcc "gcc_impl_$platform=16" "gxx_impl_$platform=16"
create_environment cmake cmake=4.4

# conda-forge's GCC gives every program an RPATH into its environment. Only the sanitizers need it.
sed -i 's/%{!static:-rpath /%{fsanitize=*:-rpath /' "$prefix/gcc/lib/gcc/$triple"/16*/specs

for name in cc gcc c++ g++; do
    printf '#!/usr/bin/env bash\nexec %q --sysroot=/ "$@"\n' "$prefix/gcc/bin/$triple-$name" >"$prefix/bin/$name"
    chmod +x "$prefix/bin/$name"
done
ln -sf "$prefix"/cmake/bin/{cmake,cpack,ctest} "$prefix/bin"
printf "Installed GCC 16 and CMake 4.4. To use them: export PATH=%q:\$PATH\n" "$prefix/bin"
