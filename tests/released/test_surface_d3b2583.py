"""The public surface of the release at d3b2583, which that release recorded in `surface.json`.

If one of these tests fails, restore the name; do not edit the record. There, a string is a
callable's parameters, and null marks a value or a property.
"""

import re
import shutil
from contextlib import chdir
from importlib import import_module

import pytest

import labkit
from tests.released.support import D3B2583, assert_offers, missing_keys, read_json
from tests.support import ROOT, cli

SURFACE = read_json(D3B2583 / "surface.json")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study of `model.onnx`. Its folder, which also has `six.onnx`, is the current one."""
    with chdir(tmp_path_factory.mktemp("surface")):
        shutil.copy(ROOT / "data" / "transformer.onnx", "model.onnx")
        assert cli("build", "six.onnx").code == 0
        yield labkit.Study("model.onnx")


@pytest.mark.parametrize("package", SURFACE["exports"])
def test_a_package_exports_what_it_did(package):
    module = import_module(package)
    assert set(SURFACE["exports"][package]) <= set(module.__all__)
    assert_offers(module, SURFACE["exports"][package])


@pytest.mark.parametrize("module", SURFACE["importable"])
def test_what_the_manual_and_the_notebooks_named_is_there(module):
    assert_offers(import_module(module), SURFACE["importable"][module])


def test_every_module_of_a_lab_is_still_imported_by_its_name():
    pytest.importorskip("torch", reason="One of lab 4's modules needs the `export` extra.")
    for name in SURFACE["lesson_modules"]:
        assert import_module(name).__name__ == name


@pytest.mark.parametrize("name", SURFACE["labs"])
def test_a_lab_has_its_exercises_and_predictions(name):
    lab, released = import_module(f"labkit.labs.lab{name}").LAB, SURFACE["labs"][name]
    exercises = released["exercises"].split()
    assert [each.name for each in lab.exercises if each.name in exercises] == exercises
    assert set(released["predictions"].split()) <= set(lab.predictions)


@pytest.mark.parametrize("expression", SURFACE["results"])
def test_a_result_has_its_fields_and_methods(expression, study):
    result = eval(expression, {"labkit": labkit, "study": study})
    assert_offers(result, SURFACE["results"][expression])


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_has_its_flags(command):
    offered = re.findall(r"--[a-z][a-z-]*", cli(command, "--help").out)
    assert set(SURFACE["flags"][command].split()) <= set(offered)


@pytest.mark.parametrize("line", SURFACE["keys"])
def test_a_command_prints_at_least_its_keys(line, study):
    assert missing_keys(SURFACE["keys"][line], cli(*line.split()).json) == []
