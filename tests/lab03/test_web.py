"""Real onnxruntime-web, against the native runtime."""

import shutil

import numpy as np
import onnx
import pytest

from labkit import Study
from labkit.backends import web
from labkit.errors import LabkitError
from labkit.measure.sessions.runtime import SessionError
from tests.support import python, require


@pytest.fixture(scope="module")
def node():
    require(web.WEB)
    with web.worker() as worker:
        yield worker


def identity(array):
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    x, y = ([onnx.helper.make_tensor_value_info(name, kind, array.shape)] for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "g", x, y)
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).reshape(2, 3).T.astype(code) for code in "?bBhHiIqQefd"),
        np.array(2**62 + 1),
        np.zeros((0, 3), np.float32),
        np.array([["한글", ""], ["a\nb", '"']], object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_every_ordinary_tensor_makes_the_round_trip(node, array):
    found = node.open(identity(array), {"x": array}).run()["y"]
    np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize("name", ["conv", "external_data", "token_ids", "if_branch"])
def test_the_answers_are_the_native_runtimes(node, cases, name):
    study = Study(cases / f"{name}.onnx")
    found = node.open(study.model, study.baseline.feeds[0]).run()
    np.testing.assert_allclose(found["y"], study.answers("none")[0]["y"], atol=1e-4)


def test_a_refusal_has_the_runtimes_words_and_the_worker_goes_on(node, cases):
    with pytest.raises(SessionError) as refused:
        node.open(cases / "saved_block8.onnx", {})
    assert "com.microsoft.nchwc:ReorderInput" in refused.value.cause
    x = np.ones(2, np.float32)
    with pytest.raises(SessionError, match="cannot run"):
        node.open(identity(x), {"x": np.ones(3, np.float32)}).run()
    with pytest.raises(SessionError, match="not a tensor"):
        node.open(identity(x), {"x": [x]})
    assert len(node.open(identity(x), {"x": x}).time(3)) == 3


def test_external_data_is_found_under_an_awkward_path_and_locale(cases, tmp_path):
    require(web.WEB)
    folder = tmp_path / "내 모델"
    folder.mkdir()
    for path in cases.glob("external_data.*"):
        shutil.copy(path, folder)
    flags = ["--target", "web", "--seconds", "0.01", "--json"]
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = python("-m", "labkit", "bench", folder / "external_data.onnx", *flags, env=plain)
    assert ran.json["environment"]["onnxruntime-web"] == web.version()


def test_a_damaged_install_gives_the_fix(monkeypatch, tmp_path):
    require(web.WEB)
    (tmp_path / "package.json").write_text("{}", encoding="utf-8")
    monkeypatch.setattr(web, "PACKAGE", tmp_path)
    x = np.ones(2, np.float32)
    with pytest.raises(LabkitError, match=r"Node stopped.*Cannot find module.*npm install"):
        web.run(identity(x), {"x": x})
