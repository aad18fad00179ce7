#!/usr/bin/env bash
# Runs the sandbox and resource-limit tests on Debian's own kernel, under QEMU. On Debian 12 that
# kernel has Landlock ABI 2, and the guest has cgroup v2, which the host may lack.
# Usage: tests/kernel/run.sh [PYTEST OPTION]...    after tests/run.sh; FARPOOL_BUILD selects the build
set -euo pipefail
cd "$(dirname "$0")/../.."
deploy/setup.sh test kernel

build=${FARPOOL_BUILD:-$PWD/build}
work=$build/kernel
mkdir -p "$work"

# extract_package NAME DIRECTORY; installing these would replace the host's kernel and busybox.
extract_package() {
    [[ ! -d $work/$2 ]] || return 0
    (cd "$work" && apt-get download -qq "$1" && dpkg -x "$1"_*.deb partial && mv partial "$2")
    rm "$work/$1"_*.deb
}
extract_package "$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')" package
extract_package busybox-static busybox

# The guest's root is a read-only view of the host's, with an overlay in memory.
modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache
    9pnet 9pnet_virtio 9p overlay)
rm -rf "$work/initramfs"
mkdir -p "$work"/initramfs/{host,overlay,root}
cp "$work/busybox/bin/busybox" tests/kernel/init "$work/initramfs/"
for module in "${modules[@]}"; do
    find "$work/package" -name "$module.ko" -exec cp {} "$work/initramfs/" \;
    echo "$module.ko"
done >"$work/initramfs/modules"
# Emulation is slow, so the default is the tests whose result depends on the kernel.
(($#)) || set -- -k 'denied_operation or bash or cgroup or pressure'
{
    printf 'cd %q\nexport FARPOOL_BUILD=%q PATH=%q\n' "$PWD" "$build" "$PATH"
    printf '%q ' /usr/bin/python3 -m pytest -q -rs --color=no -p no:cacheprovider \
        tests/e2e/test_sandbox.py tests/e2e/test_resource_limits.py "$@"
} >"$work/initramfs/command"
(cd "$work/initramfs" && find . | ./busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"

timeout 20m qemu-system-x86_64 -accel tcg -m 2G -smp 2 -nographic -no-reboot -nic none \
    -kernel "$work"/package/boot/vmlinuz-* -initrd "$work/initramfs.cpio" \
    -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    </dev/null | tee "$work/console.log"
grep -q '^guest exit code: 0' "$work/console.log"
