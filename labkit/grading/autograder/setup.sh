#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image that grades every submission.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"

if ! python3 -c 'import ensurepip' 2>/dev/null; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y python3 python3-venv
fi
# uv fetches the teacher's version of Python if the image lacks it. The pins have wheels for that
# version, and may have none for a newer one.
python3 -m venv "$here/uv"
"$here/uv/bin/python" -m pip install --quiet uv
"$here/uv/bin/uv" venv --quiet --seed --python '{{ python }}' "$here/venv"
export PATH="$here/venv/bin:$PATH"
python -m pip install --quiet --no-cache-dir -r "$here/requirements.txt"

if [ -f "$here/more.sh" ]; then bash -e "$here/more.sh"; fi

# Grade an empty folder, so that a missing extra fails the build and not a learner's upload.
trial="$(mktemp -d)"
mkdir "$trial/empty"
PYTHONPATH="$here" python -P -m labkit grade "$trial/empty" --out "$trial/out" {{ options }}
rm -r "$trial"
