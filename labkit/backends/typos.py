"""Catching misspelt names of passes, session keys and operators.

The runtime ignores a pass or a key that it does not know, and a limit on an operator that does not
exist always holds. Without this, a command would seem to test something that it does not.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from onnxruntime.capi import onnxruntime_pybind11_state as library

from labkit.backends.operators.schemas import runtime_operators
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import all_nodes, text
from labkit.measure.passes import atlas
from labkit.measure.sessions.machine import passes_at
from labkit.measure.verdict.remedy import KEYS


def require_passes(names: Collection[str], config: Mapping[str, str]) -> None:
    if names:
        # The atlas adds the rules, and the passes that only other CPUs have.
        known = {*passes_at(Level.ALL, *config.items()), *atlas.entries()}
        _require("pass or rule", names, known, "`labkit passes MODEL` names the passes that act")


def with_settings(model: Model, config: Mapping[str, str], disable: Collection[str]) -> Model:
    """`model`, whose every session also has these keys set and these passes or rules off."""
    config = {**model.config, **{key: str(value) for key, value in config.items()}}
    require_passes(disable, config)
    return replace(model, config=config, disabled=(*model.disabled, *disable))


def require_operators(names: Collection[str], model: Model) -> None:
    if names:
        own = [(text(node.domain), text(node.op_type)) for node in all_nodes(model.outline)]
        known = {n for domain, op in [*own, *runtime_operators()] for n in (op, f"{domain}.{op}")}
        _require("operator", names, known, "`labkit levels MODEL` lists the model's operators")


def unknown_keys(keys: Collection[str]) -> list[str]:
    """A warning for each key that the runtime ignores. It may be meant for another CPU.

    The runtime cannot list its keys, but its library holds each one that it reads as a string.
    """
    binary = Path(library.__file__).read_bytes() if keys else b""
    if b"session.load_model_format" not in binary:  # this build keeps its strings elsewhere
        return []
    return [
        f"This runtime has no session key {key!r}, and ignores it; "
        + _suggestion(key, KEYS, "check its spelling")
        for key in keys
        if "." not in key or key.encode(errors="replace") + b"\0" not in binary
    ]


def _require(kind: str, names: Iterable[str], known: Collection[str], advice: str) -> None:
    for name in names:
        if name not in known:
            raise LabkitError(f"There is no {kind} {name!r}; {_suggestion(name, known, advice)}")


def _suggestion(name: str, known: Collection[str], advice: str) -> str:
    by_lower = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), by_lower, 1, cutoff=0.8)
    return f"did you mean {by_lower[close[0]]}?" if close else f"{advice}."
