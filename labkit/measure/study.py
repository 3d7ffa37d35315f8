"""One measurement of one model. Commands, reports, views and checks all read from it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from labkit.errors import LabkitError
from labkit.measure.compare import Outputs
from labkit.measure.equality import Answers, Baseline, Equality, judge
from labkit.measure.history import Failure, History, Stage
from labkit.measure.inputs import Recipe, read_npz
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, load
from labkit.measure.notes import note
from labkit.measure.portability import Portability, assess, tied_to_a_cpu
from labkit.measure.replay import Evaluation, replay
from labkit.measure.runtime import Feeds, Refusal, Session, open_session, run
from labkit.measure.snapshot import Snapshot, optimise
from labkit.measure.trials import trials
from labkit.progress import working
from labkit.text import Displayed, Table, tally

__all__ = ["Study", "as_study"]


class Study(Displayed):
    """What ONNX Runtime does to a model. Each part is measured once, when first asked for.

    A level's session is opened once, saved, run and closed, so only one is in memory at a time.

    Args:
        model: The path of an .onnx file, an `onnx.ModelProto`, or a file's bytes.
        seed: The seed of the generated inputs.
        rows: The size of an open first axis.
        dims: Sizes for named axes, such as `{"length": 32}`.
        inputs: Arrays by input name, or the path of an .npz of them. The rest are generated.
        run: If false, the model is never run, and only its structure can be asked for.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        seed: int = 0,
        rows: int = 4,
        dims: Mapping[str, int] | None = None,
        inputs: str | os.PathLike[str] | Feeds | None = None,
        run: bool = True,
    ) -> None:
        self.model = load(model)
        given = read_npz(inputs) if isinstance(inputs, str | os.PathLike) else inputs
        self.recipe = Recipe(seed, rows, dims or {}, given or {})
        self._feeds: list[Feeds] = []
        self._cannot_run = None if run else "This study was made with run=False; make another."
        self._levels: dict[Level, Evaluation] = {}
        self._replays: dict[Level, list[Evaluation]] = {}

    def at(self, level: Level | str) -> Snapshot:
        """The graph that the runtime saves at `level`: a `Level`, or a name such as "basic"."""
        return self._level(Level.parse(level)).snapshot

    def answers(self, level: Level | str) -> Answers:
        """The outputs at `level`, by name: one set for each of `baseline.feeds`."""
        level = Level.parse(level)
        result = self._result(level)
        if isinstance(result, Refusal):
            raise LabkitError(
                f"{self.model.name} fails at {level} ({result.cause}); `labkit report` names "
                "the pass behind it."
            )
        return result

    def error(self, level: Level | str) -> str | None:
        """The runtime's message, if the model fails to load or to run at `level`."""
        return self._level(Level.parse(level)).error

    @cached_property
    def baseline(self) -> Baseline:
        """The inputs and the unoptimised answers."""
        answers, model = self.answers(Level.DISABLE_ALL), self.model
        return Baseline(
            model.outline,
            self.at(Level.DISABLE_ALL).outline,
            self._feeds,
            answers,
            partial(_run_unoptimised, model),
        )

    @cached_property
    def equality(self) -> Equality:
        """Whether all four levels give the same answers."""
        with working(f"Comparing the answers of {self.model.name}"):
            return judge(self.baseline, {level: self._result(level) for level in Level}, self.blame)

    @cached_property
    def portability(self) -> Portability:
        """Whether the file saved at ORT_ENABLE_ALL can be moved."""
        tied = (note("already_tied"),) if tied_to_a_cpu(self.model.outline) else ()
        saved = self.at(Level.ALL)
        if saved.error:
            source = assess(self.model.outline)
            reasons = (*tied, note("no_file", level=Level.ALL))
            return Portability(source.nondefault_domains, source.opset_domains, False, reasons)
        found = assess(saved.outline)
        return replace(found, reasons=(*tied, *found.reasons))

    @cached_property
    def history(self) -> History:
        """The optimiser replayed one pass at a time."""
        stages = [Stage("source", None, self.model)]
        with working(f"Replaying the passes on {self.model.name}"):
            for level in Level:
                for step in self._replay(level):
                    if error := step.snapshot.error:
                        return History(tuple(stages), Failure(level, self.blame(level), error))
                    stages.append(self._stage(step, stages[-1]))
        return History(tuple(stages))

    def blame(self, level: Level) -> str | None:
        """The pass after which `level` first fails or differs, or None if it cannot be found."""
        culprit = None
        failing = self.error(level) is not None
        for lower in list(Level)[list(Level).index(level) :: -1]:
            for step in reversed(self._replay(lower)):
                if step.answers is None and not step.error and not failing:
                    continue
                if not (step.error or (not failing and self._differs(step))):
                    return None if culprit in list(Level) else culprit
                culprit = step.name
        return None

    def table(self) -> Table:
        rows = []
        for level in Level:
            saved = self.at(level)
            if saved.error:
                rows.append((level, "fails", saved.error))
            else:
                operators = tally(node.label for node in saved.graph.nodes)
                rows.append((level, str(len(saved.graph.nodes)), operators))
        return Table(["Level", "Nodes", "Operators"], rows, self.model.name)

    def _level(self, level: Level) -> Evaluation:
        if level not in self._levels:
            if level is not Level.DISABLE_ALL:
                self._level(Level.DISABLE_ALL)  # it settles the inputs, and refuses a bad model
            snapshot, session = optimise(self.model, level)
            if level is Level.DISABLE_ALL:
                answers: Answers | Refusal | None = self._first_run(snapshot, session)
            else:
                answers = self._answer(session)
            self._levels[level] = Evaluation(level.value, snapshot, answers)
        return self._levels[level]

    def _first_run(self, loaded: Snapshot, session: Session | None) -> Answers | None:
        """Find inputs that the model accepts. Failing that, its structure can still be studied."""
        outline = loaded.outline  # with functions inlined, and Constants as initializers
        if self._cannot_run or session is None:
            return None
        needed = list(self.model.graph.inputs)
        try:
            found = list(trials(session, outline, needed, self.recipe))
        except LabkitError as error:
            self._cannot_run = str(error)
            return None
        self._feeds = [feeds for feeds, _ in found]
        return [outputs for _, outputs in found]

    def _answer(self, session: Session | None) -> Answers | Refusal | None:
        if session is None or self._cannot_run:
            return None
        try:
            leftovers = self._leftovers(session)
            return [run(session, {**leftovers, **feeds}) for feeds in self._feeds]
        except Refusal as refusal:
            return refusal.with_traceback(None)

    def _leftovers(self, session: Session) -> Feeds:
        """Zeros for the inputs that a saved IR 3 graph lists after their weights have gone."""
        wanted = {value.name for value in session.get_inputs()}
        return {
            weight.name: np.zeros(weight.dims, tensor_dtype_to_np_dtype(weight.data_type))
            for weight in self.model.outline.graph.initializer
            if weight.name in wanted
        }

    def _result(self, level: Level) -> Answers | Refusal:
        step = self._level(level)
        if isinstance(step.snapshot.result, Refusal):
            return step.snapshot.result
        if step.answers is None:
            raise LabkitError(str(self._cannot_run))
        return step.answers

    def _replay(self, level: Level) -> list[Evaluation]:
        if level is Level.DISABLE_ALL:
            return [self._level(level)]
        if level not in self._replays:
            start, end = self._level(level.below), self._level(level)
            self._replays[level] = replay(self.model, start, end, self._answer)
        return self._replays[level]

    def _differs(self, step: Evaluation) -> bool:
        return isinstance(step.answers, list) and not self.baseline.agrees(step.answers)

    def _stage(self, step: Evaluation, previous: Stage) -> Stage:
        stage = Stage(step.name, step.snapshot.level, step.snapshot.require(), previous)
        if not isinstance(step.answers, list):
            return replace(stage, agrees=False if step.error else None)
        gap, tolerance = self.baseline.weigh(step.answers)
        return replace(stage, gap=gap, agrees=gap.within(tolerance.relative))


def _run_unoptimised(model: Model, feeds: Feeds) -> Outputs:
    return run(open_session(model, Level.DISABLE_ALL), feeds)


def as_study(model: ModelLike | Study, run: bool = True) -> Study:
    """`model` if it is a study already, or else a new study of it, made with `run`."""
    return model if isinstance(model, Study) else Study(model, run=run)
