"""What the tests of the released surface and of the released files share."""

import json
from inspect import Parameter, signature
from pathlib import Path
from time import perf_counter

V1 = Path(__file__).with_name("v1")  # written by the release at 7cf4da8
D3B2583 = Path(__file__).with_name("d3b2583")  # what the next release added or changed
ANY = object()  # stands for a default value that is private
LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")


def read_json(path):
    return json.loads(path.read_bytes())


def code_of(notebook):
    cells = read_json(notebook)["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def missing_keys(released, found, exact=False, path=""):
    """The keys of `released`, at any depth, that `found` lacks; with `exact`, also those it adds.

    Where `found` holds a list, every item is held to the object in `released`.
    """
    if not isinstance(released, dict):
        return []
    if isinstance(found, list) and found:
        return [key for item in found for key in missing_keys(released, item, exact, path)]
    found = found if isinstance(found, dict) else {}
    faults = [f"{path}{key}" for key in released if key not in found]
    if exact:
        faults += [f"{path}{key} (added)" for key in found if key not in released]
    for key in released.keys() & found.keys():
        faults += missing_keys(released[key], found[key], exact, f"{path}{key}.")
    return faults


def assert_accepts_released_calls(function, released, label):
    """Every call that the `released` parameters allowed must still mean the same."""
    stub = eval(f"lambda {released}: None", {"ANY": ANY, "perf_counter": perf_counter})
    now = dict(signature(function).parameters)
    now.pop("self", None)
    order = list(now)
    for place, old in enumerate(signature(stub).parameters.values()):
        where = f"{label}: {old.name}"
        if old.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            found = [new.name for new in now.values() if new.kind is old.kind]
            assert found, f"{where} is gone"
            new = now.pop(found[0])
        else:
            assert old.name in now, f"{where} is gone"
            new = now.pop(old.name)
            assert new.kind in (old.kind, Parameter.POSITIONAL_OR_KEYWORD), where
        if old.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL):
            assert order.index(new.name) == place, f"{where} has moved"
        if old.default is ANY:
            assert new.default is not Parameter.empty, f"{where} has lost its default"
        elif old.default is not Parameter.empty:
            assert new.default == old.default, f"{where} has another default"
    for new in now.values():
        variadic = new.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        assert variadic or new.default is not Parameter.empty, f"{label} now needs {new.name}"


def assert_offers(owner, released):
    for name, parameters in released.items():
        assert hasattr(owner, name), f"{owner} has lost {name}"
        if parameters is None:
            assert not callable(getattr(owner, name)), f"{name} of {owner} must now be called"
        else:
            assert_accepts_released_calls(getattr(owner, name), parameters, name)
