"""With LiteRT and Vela hidden from a real process, nothing that needs them passes or crashes."""

import json
import shutil
import sys

import pytest
from labkit.labs.lab06_delegates import LAB, MODELS, not_run

from labkit.backends.litert import LITERT
from labkit.course import sources
from tests.support import ROOT, nbconvert, python, require


def hiding(folder, *packages):
    """An environment in which every Python, a notebook's kernel too, lacks `packages`."""
    code = f"import sys\nsys.modules.update(dict.fromkeys({packages!r}))\n"
    (folder / "sitecustomize.py").write_text(code, encoding="utf-8")
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize("solved", [True, False])
def test_the_notebook_reaches_its_end(solved, tmp_path):
    path = tmp_path / f"{LAB.name}.ipynb"
    shutil.copy(ROOT / "notebooks" / ("solutions" if solved else "") / path.name, path)
    ran = nbconvert(path, **hiding(tmp_path, "ai_edge_litert", "ethosu", "flatbuffers"))
    assert ran.code == 0, ran.err
    outputs = [output for cell in sources.read(path)["cells"] for output in cell.get("outputs", ())]
    assert [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"] == []
    assert "NameError" not in json.dumps(outputs)
    *needy, budget = json.loads((tmp_path / "scores" / f"{LAB.name}.json").read_bytes())["tests"]
    assert (budget["score"], budget["max_score"]) == (solved, 1)
    for test in needy:
        assert (test["score"], test["max_score"]) == (0, 0)
        assert test["output"].startswith("Not run")
        assert "pip install ai-edge-litert" in test["output"]


@pytest.mark.parametrize(
    ("package", "install"), [("ai_edge_litert", "ai-edge-litert"), ("ethosu", "ethos-u-vela")]
)
def test_the_command_says_what_to_install(package, install, tmp_path):
    if package == "ethosu":
        require(LITERT)
    command = ["-m", "labkit", "place", MODELS["int8"], "--target", "vela"]
    assert f"pip install {install}" in python(*command, env=hiding(tmp_path, package)).refusal()


def test_the_first_cell_names_all_that_is_missing(monkeypatch):
    for package in ("ai_edge_litert", "ethosu"):
        monkeypatch.setitem(sys.modules, package, None)
    card = repr(not_run("vela"))
    assert "LiteRT and Arm's Vela compiler" in card
    assert "pip install ai-edge-litert ethos-u-vela" in card
