#!/usr/bin/env bash
# Windows under Wine, in a virtual environment as the README makes one.
. "$(dirname "$0")/common.sh"
wine=/usr/lib/wine
require $wine/wine64 "Debian's wine64"
require ld "Debian's binutils"

foreign_python win-64 3.11 # later ones call functions that Wine 8 lacks
rm -r "$home/base/lib"     # Wine could take it for Lib

# Wheels written in Rust want random bytes from this DLL, which Wine 8 has under an older name.
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$home/random.def"
ld -m i386pep --dll -e 0 -o "$home/base/bcryptprimitives.dll" "$home/random.def"

# Python cannot start under Wine 8 unless its streams are pipes.
cat > "$home/wine" << END
#!/usr/bin/env bash
set -o pipefail
unset DISPLAY PYTHONDONTWRITEBYTECODE
export WINEPREFIX="$home/prefix" WINEDEBUG=-all WINEPATH="Z:$home/base;Z:$home/base/Library/bin"
export PYTHONPYCACHEPREFIX="Z:$home/bytecode"
# Microsoft's own C++ runtime, and no downloads or menu entries.
export WINEDLLOVERRIDES="ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml,winemenubuilder.exe="
trap '$wine/wineserver64 -k' EXIT # the server of this prefix alone
true | $wine/wine64 "\$@" 2>&1 | cat
END
chmod +x "$home/wine"
"$home/wine" winecfg -v win10 > "$home/wine.log"
# With no display, the runtime's search for a GPU would complain on stderr.
"$home/wine" reg add 'HKCU\Software\Wine\Direct3D' /v renderer /d no3d /f >> "$home/wine.log"

"$home/wine" "$home/base/python.exe" -m venv --without-pip "Z:$home/venv"
site=$home/venv/Lib/site-packages
install_wheels "$home/venv" "$site" --python-platform windows --python-version 3.11
sed -i 's|^/|Z:/|' "$site"/*workbook.pth

cat > "$home/python" << END
#!/bin/sh
exec "$home/wine" "$home/venv/Scripts/python.exe" "\$@"
END
chmod +x "$home/python"
