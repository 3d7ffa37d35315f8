"""Timing models against each other, on this CPU or in WebAssembly."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnxruntime as ort

from labkit.backends import typos, web
from labkit.errors import LabkitError
from labkit.measure.inputs.spec import InputSpec, describe_inputs, shapes
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions import machine
from labkit.measure.sessions.evaluation import evaluate, in_worker
from labkit.measure.sessions.runtime import Feeds, open_session, run
from labkit.measure.study import Study
from labkit.text import Displayed, Table, plural
from labkit.timing.layout import Layouts
from labkit.timing.timer import Stopwatch, Timing, race_with, stopwatch, thread_clock

TARGETS = ("cpu", "web")


@dataclass(frozen=True)
class Entry:
    """One thing to time. `disabled` names passes to switch off, which only the CPU target can."""

    model: Model
    feeds: Feeds
    level: Level = Level.ALL
    target: str = "cpu"
    disabled: Collection[str] = ()

    @property
    def shapes(self) -> dict[str, list[int] | None]:
        """The inputs' shapes as the JSON gives them, with None for a sequence or a map."""
        return {
            name: shape if isinstance(self.feeds[name], np.ndarray) else None
            for name, shape in shapes(self.feeds).items()
        }

    @property
    def described_inputs(self) -> str:
        return describe_inputs({name: s or None for name, s in self.shapes.items()}) or "none"


@dataclass(frozen=True, repr=False)
class Bench(Displayed):
    """`layouts` covers the entries whose Convs the runtime could have put in NCHWc."""

    entries: Mapping[str, Entry]
    timing: Timing
    layouts: Mapping[str, Layouts]
    threads: int

    @property
    def rounds(self) -> int:
        return len(self.timing.rounds[self.timing.baseline])

    @property
    def clock(self) -> str:
        return "cpu" if _uses_cpu_time(self.threads) else "wall"

    @property
    def warnings(self) -> list[str]:
        sizes = {str(sorted(map(str, entry.shapes.values()))) for entry in self.entries.values()}
        warning = "The inputs differ in shape, so the runs may not do comparable work."
        keys = {key: None for entry in self.entries.values() for key in entry.model.config}
        return ([warning] if len(sizes) > 1 else []) + typos.unknown_keys(keys)

    def table(self) -> Table:
        first = self.entries[self.timing.baseline]
        shared = [
            str(getattr(first, field))
            for field in ("level", "target")
            if len({getattr(entry, field) for entry in self.entries.values()}) == 1
        ]
        shared += [f"without {name}" for name in first.disabled]
        shared += [f"with {key}={value}" for key, value in first.model.config.items()]
        shared += [plural(self.threads, "thread"), plural(self.rounds, "round")]
        shared += ["CPU time" if self.clock == "cpu" else "wall time"]
        model_inputs = dict.fromkeys(
            (entry.model.name, entry.described_inputs) for entry in self.entries.values()
        )
        notes = [f"Inputs of {name}: {inputs}." for name, inputs in model_inputs]
        if len({inputs for _, inputs in model_inputs}) == 1:
            notes = [f"Inputs: {first.described_inputs}."]
        if any(found.plain for found in self.layouts.values()):
            notes += [f"{name}: {found}." for name, found in self.layouts.items()]
        table = self.timing.table()
        return replace(table, title=", ".join(shared), notes=[*notes, *self.warnings, *table.notes])

    def as_json(self) -> dict[str, Any]:
        environment = machine.environment()
        if any(entry.target == "web" for entry in self.entries.values()):
            environment["onnxruntime-web"] = web.version()
        return {
            "schema": 1,
            "baseline": self.timing.baseline,
            "threads": self.threads,
            "clock": self.clock,
            "rounds": self.rounds,
            "runs": [self._run_as_json(name, entry) for name, entry in self.entries.items()],
            "warnings": self.warnings,
            "environment": environment,
        }

    def _run_as_json(self, name: str, entry: Entry) -> dict[str, Any]:
        ratio = self.timing.ratio(name)
        return {
            "name": name,
            "model": entry.model.name,
            "level": entry.level,
            "target": entry.target,
            "disabled": list(entry.disabled),
            "config": dict(entry.model.config),
            "inputs": entry.shapes,
            "median_seconds": self.timing.median(name),
            "ratio": ratio.value,
            "interval": [ratio.low, ratio.high],
            "verdict": "baseline" if name == self.timing.baseline else ratio.verdict,
            "layouts": asdict(self.layouts[name]) if name in self.layouts else None,
        }


def bench(entries: Mapping[str, Entry], seconds: float = 2, threads: int = 1) -> Bench:
    """Time the entries against the first, and count each one's Convs in the NCHWc layout."""
    layouts = {
        name: Layouts.of(evaluate(entry.model, entry.level, entry.disabled).snapshot.graph)
        for name, entry in entries.items()
        if (entry.target, entry.level) == ("cpu", Level.ALL)
        and "Conv" in entry.model.graph.op_types
        and machine.block_size()
    }
    return Bench(entries, time_entries(entries, seconds, threads), layouts, threads)


def time_entries(entries: Mapping[str, Entry], seconds: float, threads: int = 1) -> Timing:
    """Time the entries against the first. All run in one worker, under the same conditions."""
    for entry in entries.values():
        _check_entry(entry, threads)
    doing = f"Timing {', '.join(dict.fromkeys(entry.model.name for entry in entries.values()))}"
    return in_worker(doing, _time_in_worker, entries, seconds, threads, seconds=600 + 20 * seconds)


def _time_in_worker(entries: Mapping[str, Entry], seconds: float, threads: int) -> Timing:
    with _stopwatches(entries, threads) as watches:
        return race_with(watches, seconds)


def feeds_for(models: Sequence[Model], spec: InputSpec) -> list[Feeds]:
    """Inputs for each model. A size or an array goes to every model that has its name."""
    inputs = [{value.name for value in model.outline.graph.input} for model in models]
    axes = [
        {symbol for value in model.outline.graph.input for symbol in TensorType.of(value).symbols}
        for model in models
    ]

    def share(
        chosen: Mapping[str, Any], own: set[str], all_names: list[set[str]]
    ) -> dict[str, Any]:
        # A name that no model has is kept, so that the study reports it as an error.
        return {k: v for k, v in chosen.items() if k in own or not any(k in s for s in all_names)}

    return [
        Study(
            model,
            seed=spec.seed,
            rows=spec.rows,
            dims=share(spec.dims, own_axes, axes),
            inputs=share(spec.given, own_inputs, inputs),
            search=False,
        ).baseline.feeds[0]
        for model, own_inputs, own_axes in zip(models, inputs, axes, strict=True)
    ]


def _check_entry(entry: Entry, threads: int) -> None:
    if entry.target == "web" and (threads > 1 or entry.disabled or entry.model.config):
        raise LabkitError(
            "The web target runs a default session on one thread; drop --threads, --disable and "
            "--config."
        )
    typos.require_passes(entry.disabled, entry.model.config)


@contextmanager
def _stopwatches(entries: Mapping[str, Entry], threads: int) -> Iterator[dict[str, Stopwatch]]:
    with ExitStack() as stack:
        needs_web = any(entry.target == "web" for entry in entries.values())
        node = stack.enter_context(web.worker()) if needs_web else None
        yield {
            name: partial(
                node.open(entry.model, entry.feeds, entry.level).time, cpu=_uses_cpu_time(threads)
            )
            if node and entry.target == "web"
            else _cpu_stopwatch(entry, threads)
            for name, entry in entries.items()
        }


def _cpu_stopwatch(entry: Entry, threads: int) -> Stopwatch:
    def stop_spinning(options: ort.SessionOptions) -> None:
        # Otherwise a session's threads go on spinning, and slow whichever is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")

    session = open_session(
        entry.model,
        entry.level,
        disabled=entry.disabled,
        threads=threads,
        configure=stop_spinning,
    )
    feeds = dict(entry.feeds)
    run(session, feeds)  # reports any failure, so the timed call needs no handling
    clock = thread_clock() if _uses_cpu_time(threads) else time.perf_counter
    return stopwatch(lambda: session.run(None, feeds), clock)


def _uses_cpu_time(threads: int) -> bool:
    return threads == 1 and thread_clock() is time.thread_time
