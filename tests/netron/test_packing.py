"""What is packed for the browser, and what nbconvert gets instead."""

import gzip
import json

import nbformat
import onnx
import pytest

from labkit.views.netron.program import pack_netron
from tests import cases
from tests.support import nbconvert


def test_netron_is_packed_with_only_the_operators_in_use_and_may_ask_no_host():
    files = json.loads(gzip.decompress(pack_netron([cases.lab()])))
    described = {operator["name"] for operator in json.loads(files["onnx-metadata.json"])}
    assert described == {node.op_type for node in cases.lab().graph.node}
    page = files["index.html"]
    assert page.count("<meta") == page.count("default-src 'none'") == 1
    assert "<script" not in page


@pytest.mark.slow
def test_nbconvert_gets_a_picture_and_loads_no_widget(tmp_path):
    onnx.save(cases.lab(), tmp_path / "lab.onnx")
    code = (
        "import sys, labkit\nlabkit.netron('lab.onnx', level=('source', 'extended'))\n"
        "assert 'ipywidgets' not in sys.modules"
    )
    path = tmp_path / "still.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), path)
    assert nbconvert(path).code == 0
    [output] = nbformat.read(path, 4).cells[0].outputs
    assert set(output.data) == {"image/svg+xml", "text/html", "text/plain"}
    assert all(name in output.data["image/svg+xml"] for name in ("MatMul", "FusedGemm"))
