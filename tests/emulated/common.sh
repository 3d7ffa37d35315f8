# Shared by arm.sh and windows.sh, which the Makefile runs from the top folder as: SCRIPT HOME BIN.
# Each fills the folder HOME with a foreign Python and the workbook, and leaves HOME/python to run it.
set -euo pipefail
home=$PWD/$1
bin=$2

# require FILE-OR-PROGRAM PACKAGES
require() {
  [ -e "$1" ] || command -v "$1" > /dev/null || {
    echo "$1 is missing; install $2." >&2
    exit 1
  }
}

# foreign_python CONDA-PLATFORM VERSION
foreign_python() {
  require micromamba micromamba
  rm -rf "$home"
  micromamba create -q -y -p "$home/base" --platform "$1" --override-channels -c conda-forge "python=$2"
}

# install_wheels PREFIX SITE-PACKAGES UV-FLAGS...
install_wheels() {
  "$bin/uv" pip install -q --python "$bin/python" --target "$2" "${@:3}" -r requirements.txt -e . pytest
  cp -r "$2/share" "$2/etc" "$1"
}
