"""The files in `data/delegates` are what their script makes, and what the lesson says they are."""

from pathlib import Path

import numpy as np
import pytest
from labkit.labs.lab06_delegates import MODELS, sample_images
from labkit.labs.lab06_delegates.figures.experiments import drift, placed
from labkit.labs.lab06_delegates.models import pictures, running, shipped

from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("extra")


def answers(path, images, xnnpack=True):
    interpreter = running.open_model(path, xnnpack)
    return [running.infer_any(interpreter, image) for image in images]


def test_the_script_makes_the_committed_files(tmp_path):
    # Calibration runs the model, so the last bits of an int8 file's scales depend on the CPU.
    made = shipped()
    assert list(made) == list(MODELS)
    for name, content in made.items():
        (path := tmp_path / name).write_bytes(content)
        shape = running.open_model(path).get_input_details()[0]["shape"]
        images = pictures(np.random.default_rng(0), shape, 2)
        assert running.relative_error(answers(MODELS[name], images), answers(path, images)) < 0.03


@pytest.mark.parametrize("xnnpack", [False, True])
def test_each_build_costs_what_the_lesson_says(xnnpack):
    images = sample_images()
    expected = answers(MODELS["float32"], images, xnnpack=False)
    error = {
        name: running.relative_error(expected, answers(MODELS[name], images, xnnpack))
        for name in ("float32", "float16", "int8", "int8_rushed")
    }
    assert error["float32"] < 1e-5 < error["float16"] < 2e-3 < error["int8"] < 0.05
    assert error["int8_rushed"] > 0.2


def test_sizes_and_delegation_of_the_builds():
    size = {name: Path(path).stat().st_size for name, path in MODELS.items()}
    assert size["int8"] < size["float16"] < 0.55 * size["float32"]
    assert [placed(name).on_cpu for name in ("float32", "float16", "int8")] == [[], [], ["GELU"]]


def test_the_image_model_has_the_convolutions_that_the_lesson_counts():
    count = placed("float32").graph.count
    assert (count["CONV_2D"], count["DEPTHWISE_CONV_2D"]) == (5, 1)
    lesson = (ROOT / "notebooks" / "06_delegates.ipynb").read_text(encoding="utf-8")
    assert "six convolutions (one is *depthwise*" in lesson


def test_drift_sees_a_lasting_rise_and_not_a_spike():
    assert drift([1.0] * 60 + [2.0] * 40) == (1, 2)
    assert drift([1.0] * 99 + [50.0]) == (1, 1)
