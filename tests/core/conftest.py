import json

import onnx
import pytest

from tests import cases as builder
from tests import faults
from tests.support import cli


@pytest.fixture(autouse=True)
def same_weights():
    """A test draws the same weights whichever tests ran before it."""
    faults.RNG.seed(0)


@pytest.fixture
def saved(tmp_path):
    """A function from a model to its path."""

    def save(model, name="model.onnx"):
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def lab_graph(saved):
    return saved(builder.lab())


@pytest.fixture
def report(tmp_path):
    """A function from a path to its report's JSON. The Markdown is in `tmp_path / "report"`."""

    def write(path, *flags):
        ran = cli("report", path, "--out", tmp_path / "report", *flags)
        assert (ran.code, ran.err) == (0, "")
        text = (tmp_path / "report" / "opt_report.json").read_text(encoding="utf-8")
        return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))

    return write
