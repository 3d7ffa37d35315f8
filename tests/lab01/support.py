"""Lab 1's solution as cells and as a folder, and a quick way to check a folder."""

import runpy
import shutil
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from labkit.labs.lab01_six_nodes_to_two import LAB, from_folder
from labkit.labs.lab01_six_nodes_to_two.handin import submission

from labkit.course import sources
from labkit.course.exercise import attempt
from tests.support import ROOT, answers


def cells(solved=True):
    path = ROOT / "notebooks" / ("solutions" if solved else "") / f"{LAB.name}.ipynb"
    return [sources.source_of(c) for c in sources.read(path)["cells"] if c["cell_type"] == "code"]


def hand_in(home, *more, solved=True):
    """What `hand_in()` says after the whole notebook, and then `more` cells, have been run."""
    namespace = answers(LAB.name, solved)
    for cell in more:
        exec(cell, namespace)
    return submission.write(home, [*cells(solved), *more], namespace)


def write_submission(folder, *more):
    """The five files of a right submission, as the solution notebook writes them."""
    with tempfile.TemporaryDirectory() as home:
        hand_in(Path(home), *more)
        shutil.copytree(Path(home) / "submission", folder, dirs_exist_ok=True)
    return folder


def run_here(script, args, cwd):
    """A `RunScript` that stays in this process."""
    out, err, code = StringIO(), StringIO(), 0
    argv = patch.object(sys, "argv", [str(script), *args])
    with chdir(cwd), argv, redirect_stdout(out), redirect_stderr(err):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
        except Exception:
            code = 1
            traceback.print_exc()
    return code, out.getvalue(), err.getvalue()


def check_folder(folder, name, run_script=run_here, seed=0):
    return attempt(LAB.exercise(name), from_folder(folder, run_script), seed)


def lost(folder):
    return [e.name for e in LAB.exercises if not check_folder(folder, e.name)]
