"""`labkit explore`. The page itself is tried in tests/browser."""

import shutil

import onnx
import pytest

from tests import cases as build
from tests.support import cli


def test_the_page_is_the_one_file_written(tmp_path):
    onnx.save(build.lab(), tmp_path / "모델 1.onnx")
    ran = cli("explore", tmp_path / "모델 1.onnx", tmp_path / "out.html", "--level", "basic")
    assert (ran.code, ran.err) == (0, "")
    assert {path.name for path in tmp_path.iterdir()} == {"모델 1.onnx", "out.html"}
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<title>모델 1.onnx" in page
    assert '"start": 1' in page


@pytest.mark.parametrize(
    ("name", "out", "cause"),
    [
        ("html_page", "out.html", "HTML page"),
        ("unknown_operator", "out.html", "Swirl"),
        ("conv", "out.onnx", "end it with .html"),
        ("conv", "absent/out.html", "does not exist"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cases, tmp_path, name, out, cause):
    assert cause in cli("explore", cases / f"{name}.onnx", tmp_path / out).refusal()
    assert not list(tmp_path.iterdir())


def test_the_model_is_never_written_over(cases, tmp_path):
    model = shutil.copy(cases / "conv.onnx", tmp_path / "model.html")
    assert "overwrite" in cli("explore", model, model).refusal()
    assert model.read_bytes() == (cases / "conv.onnx").read_bytes()
