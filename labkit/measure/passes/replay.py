"""Replaying one level of the optimiser a pass at a time.

The runtime logs which passes changed the graph, and lets passes be switched off by name. So
each step is a real session with only the passes up to that one switched on.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from labkit.measure.levels import Level
from labkit.measure.model import Model, lacks_values, load
from labkit.measure.model.graph import all_tensors
from labkit.measure.sessions.evaluation import Evaluation, evaluate, orphan_inputs
from labkit.measure.sessions.machine import optional_passes, passes_at, suspects
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.sessions.snapshot import Snapshot
from labkit.progress import working
from labkit.worker import scratch

Steps = list[tuple[str, Evaluation]]  # each pass's name, and the model after it


class _DisabledPassRan(Exception):
    """The runtime ran a pass that was switched off."""


@dataclass(frozen=True)
class Replay:
    """A model, the inputs that each step is run on, and the `seconds` that a run may take."""

    model: Model
    feeds: Sequence[Feeds]
    seconds: float

    def steps(self, start: Evaluation, end: Evaluation) -> Steps:
        """The passes that lead from the level below (`start`) to a level (`end`).

        They stop at any failure to load. If the runtime does not log its passes or cannot switch
        them off, the whole level is returned as one step.
        """
        if not _graph_changed(start.snapshot, end.snapshot):
            return []
        steps, previous = [], start.snapshot
        try:
            for name, step in self._enable_passes_in_turn(start.snapshot, end):
                if _graph_changed(previous, step.snapshot):
                    steps.append((name, step))
                    previous = step.snapshot
        except _DisabledPassRan:
            steps = []
        return steps or [(end.snapshot.level.value, end)]

    def _enable_passes_in_turn(
        self, start: Snapshot, end: Evaluation
    ) -> Iterator[tuple[str, Evaluation]]:
        """Evaluate the model with the level's first pass on, then its first two, and so on."""
        final, level = end.snapshot, end.snapshot.level
        always = set(passes_at(Level.DISABLE_ALL))  # these cannot be switched off
        earlier = set(start.acted)
        names = [name for name in dict.fromkeys(final.acted) if name not in always | earlier]
        names += [name for name in suspects(final) if name not in names]

        def acted_again(before: Snapshot, after: Snapshot) -> list[str]:
            return [n for n in Counter(after.acted) - Counter(before.acted) if n not in always]

        if not names:  # only passes that the level below has too
            yield next(iter(acted_again(start, final)), level.value), end
        previous = start
        for count, name in enumerate(names):
            before = earlier.union(names[:count])
            if name == names[-1] and not final.error:
                step = end
            else:
                with working(f"Replaying {name}"):
                    step = self._evaluate_with(self.model, level, {*before, name})
            # The optimiser loops, so this pass may have let earlier ones act again. Run it alone
            # on the previous graph, so that their changes are not attributed to it.
            again = [other for other in acted_again(previous, step.snapshot) if other != name]
            if again and count and not step.snapshot.error:
                isolated = self._evaluate_single_pass(level, previous, before, name)
                if not isolated.snapshot.error and _operator_counts(
                    isolated.snapshot
                ) != _operator_counts(step.snapshot):
                    yield name, Evaluation(isolated.snapshot) if isolated.error else isolated
                    name = again[0]
            yield name, step
            if step.snapshot.error:
                return
            previous = step.snapshot
        if final.error:
            yield level.value, end

    def _optional(self, level: Level) -> set[str]:
        return set(optional_passes(level, *self.model.config.items()))

    def _evaluate_with(self, model: Model, level: Level, on: set[str]) -> Evaluation:
        off, orphans = self._optional(level) - on, orphan_inputs(model, self.model)
        feeds = [{**orphans, **feeds} for feeds in self.feeds]
        found = evaluate(model, level, off, feeds=feeds, seconds=self.seconds)
        if off.intersection(found.snapshot.acted):
            raise _DisabledPassRan
        return found

    def _evaluate_single_pass(
        self, level: Level, previous: Snapshot, before: set[str], name: str
    ) -> Evaluation:
        """The pass `name` by itself, on the `previous` graph, which the passes `before` it left."""
        with scratch() as folder:
            if any(map(lacks_values, all_tensors(previous.outline))):  # save it with its weights
                path, off = folder / "before.onnx", self._optional(level) - before
                saved = evaluate(self.model, level, off, save_to=path)
                if saved.error:
                    return saved
                file = load(path)
            else:
                file = load(previous.outline)
            model = replace(file, disabled=self.model.disabled, config=self.model.config)
            return self._evaluate_with(model, level, {name})


def _operator_counts(saved: Snapshot) -> object:
    return saved.graph.count, saved.require().nested


def _graph_changed(before: Snapshot, after: Snapshot) -> bool:
    if before.error or after.error:
        return not before.error
    old, new = before.outline.graph, after.outline.graph
    return before.graph != after.graph or (
        {t.name: t.raw_data for t in old.initializer}
        != {t.name: t.raw_data for t in new.initializer}
    )
