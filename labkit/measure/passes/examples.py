"""Running the atlas's examples, to see which passes and rules act on this CPU and version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.model.text_syntax import parse
from labkit.measure.passes.atlas import Entry, entries
from labkit.measure.passes.history import Stage
from labkit.measure.sessions.machine import passes_at
from labkit.measure.sessions.snapshot import Snapshot, optimise
from labkit.measure.verdict.remedy import RULES, pass_of


@dataclass(frozen=True)
class Example:
    """An entry, and what the runtime made of its graph.

    Attributes:
        acts: Whether it acted with no session key set.
        after: The graph at the entry's level, if it acted with the entry's keys. Its `previous`
            is the graph as typed.
        others: The other passes that acted on the way to `after`.
        stops: Whether the entry's `stop` was seen to stop it.
        error: The runtime's message, if it would not load the graph.
    """

    entry: Entry
    model: onnx.ModelProto | None = None
    acts: bool = False
    after: Stage | None = None
    others: tuple[str, ...] = ()
    stops: bool = False
    error: str | None = None

    @property
    def rule_of(self) -> str | None:
        """The pass that holds it, if it is a rule."""
        return _rule_of(self.entry.name)

    def json(self) -> dict[str, Any]:
        entry = self.entry
        return {
            "name": entry.name,
            "level": entry.level.value,
            "acts": self.acts,
            "rule_of": self.rule_of,
            "about": entry.about,
            "text": entry.text,
            "config": dict(entry.config),
            "acts_with_config": self.after is not None,
            "needs": entry.needs or None,
            "portable": self.after.portability.portable if self.after else None,
            "error": self.error,
        }


def run_examples() -> list[Example]:
    """Every entry, level by level in the runtime's order, with each rule after its pass."""
    order = [name for each in passes_at(Level.ALL) for name in (each, *RULES.get(each, ()))]

    def place(entry: Entry) -> tuple[int, int]:
        return list(Level).index(entry.level), [*order, entry.name].index(entry.name)

    return [run_example(entry) for entry in sorted(entries().values(), key=place)]


def run_example(entry: Entry) -> Example:
    if not entry.text:
        return Example(entry)
    model = parse(entry.text).model
    saved, acted = _attempt(entry, model, entry.config)
    if not acted:
        return Example(entry, model, error=saved.error)
    acts = not entry.config or _attempt(entry, model, {})[1]
    after = Stage(entry.name, entry.level, saved.require(), Stage("source", None, load(model)))
    others = [name for name in dict.fromkeys(saved.acted) if name != pass_of(entry.name)]
    stops = False
    if entry.stop:
        edited, still = _attempt(entry, parse(entry.text.replace(*entry.stop)).model, entry.config)
        stops = not still and not edited.error
    return Example(entry, model, acts, after, tuple(others), stops)


def _attempt(
    entry: Entry, model: onnx.ModelProto, config: Mapping[str, str]
) -> tuple[Snapshot, bool]:
    """The graph at the entry's level, and whether its pass or rule acted."""
    saved, _ = optimise(load(model), entry.level, config=config)
    acted = not saved.error and pass_of(entry.name) in saved.acted
    if acted and _rule_of(entry.name):  # the log does not name rules, so switch this one off
        without, _ = optimise(load(model), entry.level, [entry.name], config=config)
        acted = bool(without.error) or without.graph != saved.graph
    return saved, acted


def _rule_of(name: str) -> str | None:
    return pass_of(name) if pass_of(name) != name else None
