#!/usr/bin/env bash
# ARM Linux under QEMU.
. "$(dirname "$0")/common.sh"
require qemu-aarch64-static "Debian's qemu-user-static"
require /usr/aarch64-linux-gnu/lib/libstdc++.so.6 "Debian's libstdc++6-arm64-cross"

# The same version as ours, so that ours can compile the bytecode: emulated, that takes minutes.
version=$("$bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
foreign_python linux-aarch64 "$version"
library=$home/base/lib/python$version
"$bin/python" -m compileall -q -f -x '/(site-packages|test|lib2to3|idlelib)/' "$library"
install_wheels "$home/base" "$library/site-packages" --compile-bytecode \
  --python-platform aarch64-manylinux_2_28

# QEMU looks for each file under this root first. The runtime crashes on an x86 /proc/cpuinfo.
mkdir -p "$home/root/proc"
ln -s /usr/aarch64-linux-gnu/lib "$home/root/lib"
for ((core = 0; core < $(nproc --all); core++)); do
  printf '%s\n' "processor : $core" "CPU implementer : 0x41" "CPU architecture : 8" \
    "CPU variant : 0x3" "CPU part : 0xd0c" "CPU revision : 1" ""
done > "$home/root/proc/cpuinfo"
# That folder hides the list of processes, which the grader reads, so psutil gets a way round it.
echo 'import psutil; psutil.PROCFS_PATH = "/proc/self/root/proc"' > "$library/site-packages/real_proc.pth"

# -0 makes this script sys.executable, so that Python's children are emulated too.
# The CPU `max` has SME, as newer Apple chips do. Its two settings only save time.
cat > "$home/base/bin/emulated" << END
#!/bin/sh
exec qemu-aarch64-static -L "$home/root" -cpu max,pauth=off,sve-default-vector-length=16 -0 "$home/base/bin/emulated" \\
  "$home/base/bin/python$version" "\$@"
END
chmod +x "$home/base/bin/emulated"
ln -s base/bin/emulated "$home/python"
