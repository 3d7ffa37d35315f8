"""Replaying one level of the optimiser a pass at a time.

The runtime logs which passes changed the graph, and lets passes be switched off by name. So
each step is a real session with only the passes up to that one switched on.
"""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from labkit.measure.equality import Answers
from labkit.measure.levels import Level
from labkit.measure.machine import passes_at
from labkit.measure.model import Model, load
from labkit.measure.runtime import Refusal, Session
from labkit.measure.snapshot import Snapshot, optimise
from labkit.progress import working

__all__ = ["Evaluation", "replay"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The graph after the pass `name`, and its answers if it was run."""

    name: str
    snapshot: Snapshot
    answers: Answers | Refusal | None

    @property
    def error(self) -> str | None:
        """The runtime's message, if this graph failed to load or to run."""
        return self.answers.cause if isinstance(self.answers, Refusal) else self.snapshot.error


class _Unreliable(Exception):
    """The runtime ran a pass that was switched off."""


Answer = Callable[[Session | None], Answers | Refusal | None]


def replay(model: Model, start: Evaluation, end: Evaluation, answer: Answer) -> list[Evaluation]:
    """The steps from the level below (`start`) to a level (`end`), up to any failure to load.

    If the runtime does not give what a replay needs, the one step is the level itself.
    """
    if not _changed(start.snapshot, end.snapshot):
        return []
    steps = [start]
    try:
        with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
            for step in _prefixes(model, start.snapshot, end, answer, Path(folder)):
                if _changed(steps[-1].snapshot, step.snapshot):
                    steps.append(step)
    except _Unreliable:
        return [end]
    return steps[1:] or [end]


def _changed(before: Snapshot, after: Snapshot) -> bool:
    if before.error or after.error:
        return not before.error
    old, new = before.outline.graph, after.outline.graph
    return before.graph != after.graph or (
        {t.name: t.raw_data for t in old.initializer}
        != {t.name: t.raw_data for t in new.initializer}
    )


def _prefixes(
    model: Model, start: Snapshot, end: Evaluation, answer: Answer, folder: Path
) -> Iterator[Evaluation]:
    level, final = end.snapshot.level, end.snapshot
    always = set(passes_at(Level.DISABLE_ALL))  # these cannot be switched off
    optional = [name for name in passes_at(level) if name not in always]
    earlier = set(start.acted)
    names = [name for name in dict.fromkeys(final.acted) if name not in always | earlier]
    if final.error:  # a pass that throws never logs, so the next one due is a suspect too
        due = [name for name in optional if name not in final.tried][:1]
        names += [n for n in (*final.tried[-1:], *due) if n in optional and n not in names]

    def only(source: Model, name: str, enabled: set[str], save_to: Path | None) -> Evaluation:
        disabled = set(optional) - enabled
        with working(f"Replaying {name}"):
            snapshot, session = optimise(source, level, disabled, save_to)
            if disabled.intersection(snapshot.acted):
                raise _Unreliable
            return Evaluation(name, snapshot, answer(session))

    if not names:  # only passes that the level below has too
        again = [name for name in Counter(final.acted) - Counter(start.acted) if name not in always]
        yield Evaluation(again[0] if again else end.name, final, end.answers)
    previous, previous_file = start, None
    for count, name in enumerate(names, 1):
        file = Path(tempfile.mkdtemp(dir=folder)) / "optimised.onnx"
        if count == len(names) and not final.error:
            step = Evaluation(name, final, end.answers)
        else:
            step = only(model, name, earlier.union(names[:count]), file)
        # The optimiser loops, so this pass may have let earlier ones act again. Run it alone
        # on the previous graph to keep their work from being put down to it.
        more = Counter(step.snapshot.acted) - Counter(previous.acted)
        again = [other for other in more if other != name and other not in always]
        if again and previous_file and not step.snapshot.error:
            alone = only(load(previous_file), name, {name}, None)
            if not alone.snapshot.error and alone.snapshot.graph.count != step.snapshot.graph.count:
                ran = None if isinstance(alone.answers, Refusal) else alone.answers
                yield Evaluation(name, alone.snapshot, ran)
                step = Evaluation(again[0], step.snapshot, step.answers)
        yield step
        if step.snapshot.error:
            return
        if previous_file:  # each holds a copy of the weights
            shutil.rmtree(previous_file.parent, ignore_errors=True)
        previous, previous_file = step.snapshot, file
    if final.error:
        yield end
