"""From the four levels to the passes: what each did, which one went wrong, and what cures it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from labkit.files import short_path
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.passes.history import Failure, History, Stage
from labkit.measure.passes.replay import Replay, Steps
from labkit.measure.sessions.evaluation import Evaluation, evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict.baseline import Baseline
from labkit.measure.verdict.decision import decide
from labkit.measure.verdict.distance import Outputs
from labkit.measure.verdict.remedy import KEYS, Remedy, find_remedy, is_correct, pass_of
from labkit.measure.verdict.stale import StaleShape, stale_shapes, without_shapes
from labkit.progress import working


@dataclass(frozen=True)
class Mitigation:
    """A session key that does not restore the answers, but lowers the largest difference."""

    key: str
    value: str
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The part of a study that needs more sessions than the four `levels`.

    `baseline` is None if the model was not run. `seconds` is how long any one run may take.
    """

    model: Model
    levels: Mapping[Level, Evaluation]
    baseline: Baseline | None
    seconds: float
    _replays: dict[Level, Steps] = field(default_factory=dict)
    _culprits: dict[Level, str | None] = field(default_factory=dict)
    _confirmed: dict[Level, bool] = field(default_factory=dict)

    @cached_property
    def wrong(self) -> list[Level]:
        """The levels at which the model fails, or gives other answers."""
        return [level for level in Level if not is_correct(self.levels[level], self.baseline)]

    @cached_property
    def history(self) -> History:
        stages = [Stage("source", None, self.model)]
        with working(f"Replaying the passes on {self.model.name}"):
            for level in Level:
                for name, step in self._replay(level):
                    if error := step.snapshot.error:
                        return History(tuple(stages), Failure(level, self.blame(level), error))
                    stages.append(self._stage(name, step, stages[-1]))
        return History(tuple(stages))

    @cached_property
    def remedy(self) -> Remedy | None:
        if Level.ALL not in self.wrong:
            return None
        found = self._find_remedy(Level.ALL, suspect=self.blame(self.wrong[0]), keys=True)
        source = self.model.source
        if found and isinstance(source, Path):
            return replace(found, path=short_path(source))
        return found

    @cached_property
    def mitigation(self) -> Mitigation | None:
        """An alternative to a remedy that switches off QDQ passes, and so the integer kernels."""
        baseline, answers = self.baseline, self.levels[Level.ALL].answers
        if not (baseline and self.remedy) or isinstance(answers, SessionError):
            return None
        if not any(name.startswith("QDQ") for name in self.remedy.disabled):
            return None
        trial = baseline.examine(answers).trial

        def largest(outputs: Outputs) -> float:
            return max(gap.difference for gap in baseline.deterministic_gaps(trial, outputs))

        before, feeds = largest(answers[trial]), [baseline.feeds[trial]]
        for key, value in KEYS.items():
            got = evaluate(self.model, Level.ALL, (), {key: value}, feeds, save=False).answers
            if not isinstance(got, SessionError) and (after := largest(got[0])) < 0.8 * before:
                return Mitigation(key, value, before, after)
        return None

    @cached_property
    def stale(self) -> list[StaleShape]:
        """Wrong shapes in the file, if a copy without them was seen to be right."""
        found = stale_shapes(self.model, _feeds(self._replay_baseline)) if self.wrong else []
        if not found:
            return []
        repaired, levels = without_shapes(self.model, found), {self.wrong[0], self.wrong[-1]}
        return found if all(self._cures(repaired, level) for level in levels) else []

    def blame(self, level: Level) -> str | None:
        """The pass after which `level` first fails or differs, or None if it cannot be found."""
        if level not in self._culprits:
            self._culprits[level] = self._find_culprit(level) if level in self.wrong else None
        return self._culprits[level]

    def is_cause(self, level: Level) -> bool:
        """Whether `level` is right with nothing but the pass that `blame` names switched off."""
        if level not in self._confirmed:
            name = self.blame(level)
            self._confirmed[level] = name is not None and self._cures(self.model, level, [name])
        return self._confirmed[level]

    @cached_property
    def _replay_trials(self) -> list[int]:
        """The first trial, and those that show each level's fault. A replay runs only these."""
        if self.baseline is None:
            return []
        found = {0}
        for level in self.wrong:
            results = self.levels[level].results
            found.add(self.baseline.examine(results).trial)
            found.update([i for i, got in enumerate(results) if isinstance(got, SessionError)][:1])
        return sorted(found)

    @cached_property
    def _replay_baseline(self) -> Baseline | None:
        return self.baseline.subset(self._replay_trials) if self.baseline else None

    def _replay(self, level: Level) -> Steps:
        def narrowed(at: Level) -> Evaluation:
            found = self.levels[at]
            chosen = self._replay_trials if found.results else []
            return replace(found, results=[found.results[index] for index in chosen])

        if level is Level.DISABLE_ALL:
            return [(level.value, narrowed(level))]
        if level not in self._replays:
            replay = Replay(self.model, _feeds(self._replay_baseline), self.seconds)
            self._replays[level] = replay.steps(narrowed(level.below), narrowed(level))
        return self._replays[level]

    def _steps_back(self, level: Level) -> Iterator[tuple[str, Evaluation]]:
        """The steps from `level` back to loading. A level is replayed only if it is reached."""
        for lower in list(Level)[list(Level).index(level) :: -1]:
            yield from reversed(self._replay(lower))

    def _find_culprit(self, level: Level) -> str | None:
        """Walk back from `level` to the last good step, and name the step that follows it."""
        failing, culprit = self.levels[level].error is not None, None
        for name, step in self._steps_back(level):
            if not failing and not step.error and not step.results:
                continue  # it was not run, so it says nothing of the answers
            if not step.error and (failing or is_correct(step, self._replay_baseline)):
                break
            culprit = name
        if culprit is not None and culprit not in list(Level):  # a pass, and not a level's own step
            return culprit
        # No pass of the replay is at fault, as when one throws on the optimiser's second round.
        found = self._find_remedy(level, suspect=None, keys=False)
        return pass_of(found.disabled[-1]) if found and found.level is level else None

    def _cures(self, model: Model, level: Level, disabled: Collection[str] = ()) -> bool:
        feeds = _feeds(self.baseline)
        found = evaluate(model, level, disabled, feeds=feeds, save=False, seconds=self.seconds)
        return is_correct(found, self.baseline)

    def _find_remedy(self, level: Level, suspect: str | None, keys: bool) -> Remedy | None:
        known, limit = self.levels[level], self.seconds
        return find_remedy(
            self.model, self.baseline, level, keys, suspect=suspect, known=known, seconds=limit
        )

    def _stage(self, name: str, step: Evaluation, previous: Stage) -> Stage:
        stage = Stage(name, step.snapshot.level, step.snapshot.require(), previous)
        answers = step.answers
        if isinstance(answers, SessionError):
            return replace(stage, agrees=False, error=f"It fails to run: {answers.cause}.")
        if not answers or self._replay_baseline is None:
            return stage
        decision = decide(self._replay_baseline, answers)
        return replace(stage, gap=decision.finding.gap, agrees=decision.faultless)


def _feeds(baseline: Baseline | None) -> list[Feeds]:
    return baseline.feeds if baseline else []
