"""Helpers that many tests share."""

import json
import linecache
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import onnx
import pytest

from labkit import labs
from labkit.cli import main
from labkit.course import sources
from labkit.course.exercise import attempt
from labkit.measure.sessions.runtime import captured_log

ROOT = Path(__file__).parents[1]
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def light(name):
    """A real model from the onnx wheel, such as `resnet50`."""
    return next(LIGHT.glob(f"light_*{name}.onnx"))


def download_minilm(name="model"):
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def require(*needs):
    """Skip the test, with the fix, unless these extras are installed."""
    for need in needs:
        if not need.present():
            pytest.skip(need.sentence)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        """Stdout as strict JSON, from a run that succeeded quietly."""
        assert (self.code, self.err) == (0, "")
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))

    def refusal(self, code=1):
        """The one line of a run that was refused."""
        assert (self.code, self.out, self.err.count("\n")) == (code, "", 1), self
        return self.err


def cli(*args):
    """Run a command in this process. What the runtime writes to descriptor 2 counts as stderr."""
    out, err = StringIO(), StringIO()
    with captured_log() as log, redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
    return Ran(code, out.getvalue(), err.getvalue() + log.text)


def python(*args, env=None, **options):
    """Run Python in another process, as in `python("-m", "labkit", "doctor")`."""
    command = [sys.executable, *map(str, args)]
    text = {
        "encoding": "utf-8",
        "errors": "replace",
    }  # on Windows, a pipe has the locale's encoding
    done = subprocess.run(
        command, capture_output=True, env=os.environ | (env or {}), **text, **options
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def nbconvert(path, **env):
    """Execute a notebook in place, as a grader would."""
    seeded = {"LABKIT_SEED": "11"} | env
    flags = ["--to", "notebook", "--execute", "--inplace"]
    return python("-m", "nbconvert", *flags, path.name, cwd=path.parent, env=seeded)


def run_cell(code, namespace):
    """As `exec`, but it keeps the source as IPython does, so that a card can quote it."""
    name = f"<cell {hash(code)}>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    exec(compile(code, name, "exec"), namespace)


def answers(lab, solved=True):
    """The names that a lab's notebook defines in its set-up cells and its answer cells."""
    folder = ROOT / "notebooks" / ("solutions" if solved else "")
    cells = [c for c in sources.read(folder / f"{lab}.ipynb")["cells"] if c["cell_type"] == "code"]
    namespace = {"__name__": "notebook"}
    for cell in cells:
        is_answer = cell["metadata"].get("nbgrader", {}).get("solution")
        if is_answer or "setup" in cell["metadata"].get("tags", ()):
            run_cell(sources.source_of(cell), namespace)
    return namespace


def edited(lab, exercise, old, new):
    """An exercise's solution with `old` replaced by `new`. `exercise=None` takes all the lab's."""
    names = [exercise] if exercise else [each.name for each in labs.find(lab).exercises]
    code = "\n\n".join(sources.solution(lab, name) for name in names)
    assert old in code, old
    return code.replace(old, new)


def verdict(lab, exercise, code="", seed=0):
    """The verdict on the solution after `code` has redefined a part of it."""
    found = labs.find(lab).exercise(exercise)
    require(*found.needs)
    namespace = answers(lab)
    run_cell(code, namespace)
    return attempt(found, namespace, seed)
