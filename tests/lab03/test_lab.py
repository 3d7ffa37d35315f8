"""The lab's claims against the real optimiser, and the lab on machines that lack something."""

import json

import nbformat
import onnx
import pytest
from labkit.labs.lab03_the_channel_cliff import LAB, Evidence, cnn
from labkit.labs.lab03_the_channel_cliff.figures import experiments
from labkit.labs.lab03_the_channel_cliff.figures.evidence import RECORDING
from labkit.labs.lab03_the_channel_cliff.models import rule
from labkit.labs.lab03_the_channel_cliff.models.networks import network

from labkit import files
from labkit.errors import LabkitError
from labkit.timing.layout import Layouts
from tests.lab03.conftest import WITHOUT_NCHWC
from tests.support import ROOT, nbconvert


@pytest.fixture
def recording():
    return json.loads((files.bundled("data") / RECORDING).read_bytes())


def test_the_network_is_valid_and_its_macs_are_known():
    onnx.checker.check_model(cnn(17), full_check=True)
    assert [network(w).macs for w in (16, 17, 19)] == [16_261_888, 18_135_296, 22_186_240]
    with pytest.raises(LabkitError, match="not a width"):
        cnn(0)


def test_the_rule_is_the_real_optimisers_for_widths_1_to_40(block):
    widths = range(1, 41)
    predicted = {width: rule.predicted_plain(width, block) for width in widths}
    assert predicted == {width: rule.measured_plain(width) for width in widths}
    assert [width for width in widths if not predicted[width]] == [*range(block, 41, block)]


def test_the_pair_has_the_graphs_that_the_prose_describes(block):
    found = [Layouts.of(rule.saved_at_all(cnn(width))) for width in (16, 17)]
    assert found == [Layouts(5, 0, 1), Layouts(2, 3, 3)]


def test_the_profile_finds_every_layer_by_name():
    for layers in experiments.profile(0).values():
        assert all(time > 0 for name, time in layers.items() if name.startswith(("conv", "pool")))


def test_the_recording_is_labelled_whole_and_shows_the_cliff(recording):
    results, block = recording["results"], recording["environment"]["block_size"]
    assert recording["schema"] == 1
    assert (ROOT / recording["script"]).is_file()
    assert set(results) == set(experiments.EXPERIMENTS) - {"web"}
    assert [point["macs"] for point in results["sweep"]] == [
        network(width).macs for width in experiments.WIDTHS
    ]
    for op in rule.OPERATORS:
        tried = results["probe"]["tried"]
        assert results["probe"][op] == [n for n in tried if rule.stays_blocked(op, n, block)]


def test_with_no_nchwc_the_predictions_come_from_the_recording(no_nchwc):
    evidence = Evidence()
    assert "recording from another machine" in repr(evidence)
    expected = {"slowdown": "more", "extended": "gone", "disabled": "gone", "unseen": "faster"}
    outcomes = {name: LAB.predictions[name](evidence) for name in expected}
    assert {name: outcome.choice for name, outcome in outcomes.items()} == expected
    assert all("Recorded on another machine" in o.measured for o in outcomes.values())


@pytest.mark.slow
def test_the_whole_lab_runs_with_neither_nchwc_nor_node(tmp_path):
    path = tmp_path / f"{LAB.name}.ipynb"
    notebook = nbformat.read(ROOT / "notebooks" / "solutions" / path.name, 4)
    lacking = WITHOUT_NCHWC + (
        "onnxruntime.InferenceSession.__init__ = without_nchwc\nimport os\nos.environ['PATH'] = ''"
    )
    notebook.cells.insert(0, nbformat.v4.new_code_cell(lacking))
    nbformat.write(notebook, path)
    ran = nbconvert(path, LABKIT_STRICT="1")
    assert ran.code == 0, ran.err
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", ())]
    assert [o for o in outputs if o.get("name") == "stderr"] == []
    shown = json.dumps(outputs)
    assert "Score: 9 of 9" in shown
    assert "npm install" in shown
    assert "Measured on this machine" not in shown
    drift, *pictures = [
        o.data["text/plain"] for o in outputs if "image/svg+xml" in o.get("data", ())
    ]
    assert "recorded" not in drift.lower()
    assert ["recorded" in alt.lower() for alt in pictures] == [True] * 6
