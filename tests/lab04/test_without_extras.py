"""The solved notebook, on a machine that has only the base install."""

import json
import shutil

import pytest

from labkit.course import sources
from tests.support import ROOT, nbconvert

pytestmark = pytest.mark.slow

LAB = "04_unsupported_operators"

# Python imports this at start-up. A module set to None can be neither found nor imported.
HIDE = """
import sys
for name in ("torch", "onnxscript", "onnxruntime_extensions", "cloudpickle"):
    sys.modules[name] = None
"""


def test_the_onnx_steps_score_and_the_rest_say_what_to_install(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(HIDE, encoding="utf-8")
    path = tmp_path / f"{LAB}.ipynb"
    shutil.copy(ROOT / "notebooks" / "solutions" / path.name, path)

    ran = nbconvert(path, PYTHONPATH=str(site), LABKIT_STRICT="1")

    assert ran.code == 0, ran.err
    scores = json.loads((tmp_path / "scores" / f"{LAB}.json").read_text(encoding="utf-8"))
    left_out = {test["name"]: test["output"] for test in scores["tests"] if not test["max_score"]}
    assert scores["score"] == 7
    assert "pip install onnxruntime-extensions" in left_out.pop("python_operator")
    assert list(left_out) == ["opset", "either", "branch", "gru"]
    assert all("pip install torch==2.13.0 onnxscript" in text for text in left_out.values())
    for cell in sources.read(path)["cells"]:
        outputs = cell.get("outputs", [])
        assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
        if outputs and "try_export(" in sources.source_of(cell):
            assert "pip install torch" in json.dumps(outputs)
