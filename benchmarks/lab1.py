"""Lab 1's solution under nbconvert, against a notebook that only imports its libraries."""

import shutil
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import nbformat

from benchmarks.harness import Ratio, python, side_by_side
from labkit import files

LAB = "01_six_nodes_to_two.ipynb"
LIBRARIES = ["numpy", "onnx", "onnx.reference", "onnxruntime", "matplotlib.figure"]
OPTIONAL = ["tract", "openvino"]  # the seventh step uses them when they are there
# OpenVINO's converter reports each import to an analytics service, so the lab leaves it out too.
QUIET = "import sys\nsys.modules['openvino.tools.ovc'] = None\n"


def measure() -> Iterator[Ratio]:
    names = [*LIBRARIES, *filter(find_spec, OPTIONAL)]
    cell = nbformat.v4.new_code_cell(QUIET + "\n".join(f"import {name}" for name in names))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(files.bundled("notebooks") / "solutions" / LAB, folder)
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), folder / "imports.ipynb")

        def execute(name: str) -> None:
            python("-m", "nbconvert", "--to", "notebook", "--execute", name, cwd=folder)

        times = side_by_side(lambda: execute(LAB), lambda: execute("imports.ipynb"), rounds=3)
    yield Ratio("Lab 1 under nbconvert, against importing its libraries", *times, at_most=2)
