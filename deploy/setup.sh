#!/usr/bin/env bash
# Checks the versions of the compiler and CMake, which it does not install. Then installs the Debian
# packages that are missing, as root or through sudo.
# Usage: deploy/setup.sh [build] [test] [clang] [lint] [deploy] [kernel] [bench]    (default: build)
set -euo pipefail

build=(
    libc6-dev binutils make dpkg-dev ninja-build pkg-config file help2man
    libnng-dev libprotobuf-c-dev protobuf-c-compiler libsodium-dev libsqlite3-dev libxxhash-dev
    libjansson-dev libinih-dev libmicrohttpd-dev libncurses-dev libmimalloc-dev libseccomp-dev uthash-dev
    python3 python3-dev python3-cloudpickle
)
test=(
    zsh busybox parallel
    iproute2 libcmocka-dev nng-utils protobuf-compiler procps strace time tmux git imagemagick
    python3-pytest python3-pytest-timeout python3-pytest-xdist python3-dissononce python3-protobuf
    python3-prometheus-client python3-venv python3-dask python3-scipy python3-sklearn python3-pandas python3-ipython
    openjdk-17-jdk-headless
)
clang=(
    clang-22 libclang-rt-22-dev
)
kernel=(
    qemu-system-x86
)
deploy=(
    podman runc mmdebstrap git openssl python3-yaml
)
# The libraries of the benchmark's drivers, which are linted too.
benchmark_libraries=(
    libtbb-dev libglib2.0-dev libnats-dev libgearman-dev libhiredis-dev libgrpc++-dev libprotobuf-dev
)
lint=(
    "${benchmark_libraries[@]}" "${clang[@]}" clang-format-22 clang-tidy-22 shellcheck flake8 mypy git
)
bench=(
    "${benchmark_libraries[@]}" openjdk-17-jdk-headless nats-server gearman-job-server redis-server beanstalkd
    parallel python3-distributed python3-matplotlib
    protobuf-compiler python3-dissononce python3-protobuf
)

required=("${build[@]}")
for group in "$@"; do
    case $group in
    build) ;;
    test) required+=("${test[@]}") ;;
    clang) required+=("${clang[@]}") ;;
    deploy) required+=("${deploy[@]}") ;;
    kernel) required+=("${kernel[@]}") ;;
    lint) required+=("${lint[@]}") ;;
    bench) required+=("${bench[@]}") ;;
    *)
        echo "setup.sh: unknown group '$group'; choose from build, test, clang, lint, deploy, kernel and bench" >&2
        exit 2
        ;;
    esac
done

# check_version REQUIREMENT PROGRAM VERSION MINIMUM; an empty VERSION means that PROGRAM did not run.
check_version() {
    if [[ -z $3 ]]; then
        echo "setup.sh: farpool requires $1 or later, and '$2' was not found" >&2
    elif ! printf '%s\n' "$4" "$3" | sort --version-sort --check=quiet; then
        echo "setup.sh: farpool requires $1 or later, and '$2' is version $3" >&2
    else
        return 0
    fi
    has_toolchain=false
}

has_toolchain=true
read -ra compiler <<<"${CC:-cc}"
compiler_version=$("${compiler[@]}" -dumpversion 2>/dev/null) || true
if [[ $("${compiler[@]}" --version 2>/dev/null) == *clang* ]]; then
    check_version "clang 22" "${compiler[*]}" "$compiler_version" 22
else
    check_version "GCC 16" "${compiler[*]}" "$compiler_version" 16
fi
cmake_version=$(cmake --version 2>/dev/null | sed -n 's/^cmake version //p') || true
check_version "CMake 4.4" cmake "$cmake_version" 4.4
if ! $has_toolchain; then
    cat >&2 <<'END'
Debian 12 packages neither GCC 16 nor CMake 4.4. This installs both from conda-forge, with micromamba:
    deploy/toolchain.sh ~/farpool-toolchain && export PATH=~/farpool-toolchain/bin:$PATH
END
    exit 1
fi

missing=()
for package in "${required[@]}"; do
    if [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
        missing+=("$package")
    fi
done
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}"
"${as_root[@]}" mkdir -p /usr/share/man/man1 # Slim images lack it, and the JDK's package needs it.
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
