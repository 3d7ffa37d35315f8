"""ONNX's text formats, and the fifth level."""

import codecs

import onnx
import pytest

import labkit
from labkit.measure import model as loading
from tests.cases import lab
from tests.support import cli

FORMATS = ["json", "textproto", "onnxtxt"]


def as_text(built, form):
    return onnx.serialization.registry.get(form).serialize_proto(built)


@pytest.mark.parametrize("form", FORMATS)
def test_a_text_file_measures_as_its_binary_does(form, lab_graph, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "SKIM_BYTES", 0)
    path = tmp_path / "text.onnx"  # the content decides, and not the name
    path.write_bytes(codecs.BOM_UTF8 + as_text(lab(), form).replace(b"\n", b"\r\n"))
    for command in ("nodes", "levels"):
        assert cli(command, path).json == cli(command, lab_graph).json
    assert "overwrite" in cli("optimize", path, "all", path).refusal()


@pytest.mark.parametrize("form", FORMATS)
def test_damaged_text_is_named_as_text(form, tmp_path):
    path, content = tmp_path / "model.txt", as_text(lab(), form)
    path.write_bytes(content[: len(content) // 2])
    assert "format but cannot be read" in cli("nodes", path).refusal()


def test_a_text_file_finds_its_external_data(cases, tmp_path):
    source = labkit.Study(cases / "external_data.onnx")
    for file in source.model.data_files:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "model.json").write_bytes(as_text(source.model.stored(), "json"))
    study = labkit.Study(tmp_path / "model.json")
    assert source.baseline.agrees(study.answers("all"))


def test_other_json_is_not_taken_for_a_model(tmp_path):
    (tmp_path / "config.json").write_text('{"hidden_size": 384}')
    assert "not an ONNX model" in cli("nodes", tmp_path / "config.json").refusal()


def test_the_layout_level_is_not_denied(lab_graph, tmp_path):
    said = cli("optimize", lab_graph, "ORT_ENABLE_LAYOUT", tmp_path / "out.onnx").refusal(2)
    assert "is a fifth level" in said and "use ORT_ENABLE_ALL" in said
