"""What the tests of the released surface and of the released files share."""

import json
from pathlib import Path

V1 = Path(__file__).with_name("v1")
LEVELS = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")


def read_json(path):
    return json.loads(path.read_bytes())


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
