"""Netron's surroundings: the server's start, the installed page, and nbconvert."""

from importlib.util import find_spec
from pathlib import Path

import nbformat
import onnx

from labkit.views.netron.server import page
from tests import cases
from tests.support import nbconvert, python


def test_installing_labkit_turns_the_extension_on():
    from jupyter_core.paths import jupyter_config_path
    from jupyter_server.extension.config import ExtensionConfigManager

    manager = ExtensionConfigManager(read_config_path=jupyter_config_path())
    assert manager.get_jpserver_extensions()["labkit.views.netron.server"] is True


def test_the_extension_loads_nothing_heavy_into_the_server():
    code = "import json, sys, labkit.views.netron.server; print(json.dumps(list(sys.modules)))"
    heavy = {"onnx", "onnxruntime", "numpy", "netron", "anywidget", "matplotlib"}
    assert heavy.isdisjoint(python("-c", code).json)


def test_the_installed_netron_has_the_settings_that_we_change():
    stock = Path(find_spec("netron").origin).with_name("index.html").read_text(encoding="utf-8")
    served = page(stock)
    assert 'name="date"' in stock
    assert 'name="date"' not in served
    assert served.count('name="version"') == served.count('name="version" content="0.0.0"') == 1
    assert served.index("labkit-frame.js") < served.index('src="index.js"')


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
