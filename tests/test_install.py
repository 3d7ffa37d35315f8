"""The wheel, in a clean environment and an empty folder."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from labkit import labs
from tests.support import ROOT

pytestmark = pytest.mark.slow


def run(*command, cwd=None, env=None):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(os.name == "nt", reason="it uses a POSIX environment's layout")
def test_the_wheel_carries_the_whole_workbook(tmp_path):
    uv, home = [sys.executable, "-m", "uv", "-q"], tmp_path / "env"
    run(*uv, "build", "--out-dir", tmp_path / "dist", ROOT)  # by way of the source archive
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    ours = [path for path in (ROOT / "labkit").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in ours} <= packed
    lessons = [*ROOT.glob("notebooks/lessons/**/*.py"), *ROOT.glob("notebooks/lessons/*/*.toml")]
    assert {f"labkit/_bundled/{path.relative_to(ROOT).as_posix()}" for path in lessons} <= packed

    run(*uv, "venv", "--python", sys.executable, home)
    # With the older versions that an Intel Mac gets, since no other test runs that mixture.
    older = tmp_path / "older.txt"
    pinned = (ROOT / "requirements.txt").read_text(encoding="utf-8")
    pinned = re.sub(r"(?m)^--no-binary.*", "", pinned)  # here the workbook is a wheel too
    if sys.version_info < (3, 14):
        pinned = re.sub(r"(?m)^onnxruntime[=<].*", "onnxruntime==1.23.2", pinned)
    older.write_text(f"{pinned}nbconvert<7.18\n", encoding="utf-8")
    run(*uv, "pip", "install", "--compile-bytecode", "--python", home, "-c", older, wheel, "pytest")
    solutions = ["tests/test_every_lab.py", "-k", "each_solution_passes", "-p", "no:cacheprovider"]
    # This environment has no extras, so their exercises may skip.
    may_skip = os.environ | {"LABKIT_NO_SKIPS": "0"}
    run(home / "bin" / "python", "-m", "pytest", *solutions, cwd=ROOT, env=may_skip)
    folder = tmp_path / "빈 폴더"
    folder.mkdir()
    # No extras, no UTF-8, and any request to the network goes to a closed port of this machine.
    env = {
        "PATH": str(home / "bin"),
        "HOME": str(tmp_path),
        "LABKIT_STRICT": "1",
        "LABKIT_SEED": "11",
    }
    env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env |= dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9")

    def inside(command, *args):
        return run(home / "bin" / command, *args, cwd=folder, env=env)

    inside("labkit", "init", ".", "--solutions")
    assert {path.name for path in folder.iterdir()} == {
        p.name for p in (ROOT / "notebooks").glob("*.ipynb")
    }
    first, second, *_ = labs.names()
    inside("jupyter", "nbconvert", "--to", "html", "--execute", f"{first}.ipynb", f"{second}.ipynb")
    assert json.loads((folder / "scores" / f"{first}.json").read_bytes())["score"] == 8
    inside("labkit", "report", "submission/graph.onnx", "--out", "report", "--html")
    assert len(list((folder / "report").iterdir())) == 3
    assert "To get PyTorch" in inside("labkit", "doctor")
