"""One measurement of one model. Commands, reports, views and checks all read from it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from labkit.errors import InputError, LabkitError
from labkit.measure.inputs.search import Trial, trials
from labkit.measure.inputs.spec import InputSpec, NoInputRuns, read_npz
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, Outline, load
from labkit.measure.notes import note
from labkit.measure.passes.history import History
from labkit.measure.sessions.evaluation import Evaluation, Session, opened
from labkit.measure.sessions.machine import sessions_at_once
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.sessions.snapshot import Snapshot
from labkit.measure.shipping.portability import Portability, assess, tied_to_a_cpu
from labkit.measure.verdict.baseline import Answers, Baseline, Results
from labkit.measure.verdict.diagnosis import Diagnosis
from labkit.measure.verdict.equality import Equality, judge, verdict_without_inputs
from labkit.measure.verdict.remedy import Remedy
from labkit.progress import working
from labkit.text import Displayed, Table, tally
from labkit.worker import resources, timeout


class Study(Displayed):
    """What ONNX Runtime does to a model. Each part is measured once, when first asked for.

    A level's session is opened once in a worker, where it is saved, run and closed. If the runtime
    crashes, hangs or runs out of memory there, that is the level's `error`. A full disk, or a
    machine with too little memory for an ordinary session, raises an error instead.

    Args:
        model: The path of an .onnx file, an `onnx.ModelProto`, or a file's bytes.
        seed: The seed of the generated inputs.
        rows: The size of an open first axis.
        dims: Sizes for named axes, such as `{"length": 32}`.
        inputs: Arrays by input name, or the path of an .npz of them. The rest are generated.
        search: If false, or if there are `inputs`, the model is run on one set of inputs alone.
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
        search: bool = True,
        run: bool = True,
    ) -> None:
        self.model = load(model)
        given = read_npz(inputs) if isinstance(inputs, str | os.PathLike) else inputs
        self.recipe = InputSpec(seed, rows, dims or {}, given or {}, search)
        self.inputs_file = Path(inputs) if isinstance(inputs, str | os.PathLike) else None
        self._trials: list[Trial] = []
        self._no_input: NoInputRuns | None = None
        self._cannot_run = None if run else "This study was made with run=False; make another."
        self._longest_run = 0.0
        self._levels: dict[Level, Evaluation] = {}

    def at(self, level: Level | str) -> Snapshot:
        """The graph that the runtime saves at `level`: a `Level`, or a name such as "basic"."""
        return self._level(Level.parse(level)).snapshot

    def require(self, level: Level | str) -> Outline:
        """The graph at `level`. If the model fails to load there, the error names the pass."""
        level = Level.parse(level)
        if isinstance(saved := self.at(level).result, SessionError):
            raise self._error_with_pass(level, saved)
        return self.at(level).require()

    def answers(self, level: Level | str) -> Answers:
        """The outputs at `level`, by name: one set for each of `baseline.feeds`."""
        level = Level.parse(level)
        answers = self._level(level).answers
        if isinstance(answers, SessionError):
            raise self._error_with_pass(level, answers)
        if self._cannot_run:
            raise LabkitError(self._cannot_run)
        return answers

    def results(self, level: Level | str) -> Results | SessionError:
        """Like `answers`, but a trial that failed has its error. A failed load is one error."""
        return self._level(Level.parse(level)).outcome

    def error(self, level: Level | str) -> str | None:
        """The runtime's message, if the model fails to load or to run at `level`."""
        return self._level(Level.parse(level)).error

    @property
    def cannot_run(self) -> str | None:
        """Why there are no answers to compare, if even the unoptimised model gave none."""
        self._level(Level.DISABLE_ALL)
        return self._cannot_run

    def measure(
        self, levels: Iterable[Level] = Level, save_to: Mapping[Level, Path] | None = None
    ) -> None:
        """Measure `levels` now. Where memory allows, that is quicker than one at a time.

        A level in `save_to` leaves its optimised file there, unless it was measured before.
        """
        # The unoptimised level goes first: it settles the inputs, and rejects a bad model.
        wanted = {Level.DISABLE_ALL, *levels} - self._levels.keys()
        waiting = [level for level in Level if level in wanted]
        # A search keeps every core busy with its runs, so a second session would only add memory.
        searching = self.recipe.search and not (self.recipe.given or self._cannot_run)
        at_once = 1 if searching else sessions_at_once(self.model)
        with ExitStack() as all_sessions:
            loading: list[tuple[Level, Session, ExitStack]] = []
            while waiting or loading:
                while waiting and len(loading) < at_once:
                    level, stack = waiting.pop(0), all_sessions.enter_context(ExitStack())
                    opening = opened(self.model, level, save_to=(save_to or {}).get(level))
                    loading.append((level, stack.enter_context(opening), stack))
                level, session, stack = loading.pop(0)
                with stack:
                    self._levels[level] = (
                        self._find_trials(session)
                        if level is Level.DISABLE_ALL
                        else session.evaluate([t.feeds for t in self._trials], self._run_timeout)
                    )

    @cached_property
    def baseline(self) -> Baseline:
        """The inputs and the unoptimised answers."""
        if self.cannot_run:
            raise LabkitError(self.cannot_run)
        return Baseline(self.model, self.at(Level.DISABLE_ALL).outline, self._trials)

    @cached_property
    def equality(self) -> Equality:
        """Whether all four levels give the same answers."""
        with working(f"Comparing the answers of {self.model.name}"):
            self.measure()
            if self._no_input:
                return verdict_without_inputs(self.model, self._no_input)
            return judge(self.baseline, {level: self.results(level) for level in Level}, self.blame)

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

    @property
    def history(self) -> History:
        """The optimiser replayed one pass at a time."""
        return self.diagnosis.history

    @property
    def remedy(self) -> Remedy | None:
        """The least change to a session at ORT_ENABLE_ALL that restores the unoptimised answers.

        None if no change is needed. If no input runs, it restores only the loading.
        """
        return self.diagnosis.remedy

    def blame(self, level: Level | str) -> str | None:
        """The pass after which `level` first fails or differs, or None if it cannot be found."""
        return self.diagnosis.blame(Level.parse(level))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """The further measurements that `history`, `remedy` and `blame` come from."""
        self.measure()
        baseline = None if self.cannot_run else self.baseline
        return Diagnosis(self.model, self._levels, baseline, self._run_timeout)

    def table(self) -> Table:
        self.measure()
        rows = []
        for level in Level:
            if error := self.at(level).error:
                rows.append((level, "fails", error))
            else:
                saved = self.require(level)
                inside = list(saved.nested.elements())
                operators = tally([*(node.label for node in saved.graph.nodes), *inside])
                bodies = f", and {len(inside)} in bodies" if inside else ""
                rows.append((level, f"{len(saved.graph.nodes)}{bodies}", operators))
        return Table(["Level", "Nodes", "Operators"], rows, self.model.name)

    def _level(self, level: Level) -> Evaluation:
        if level not in self._levels:
            self.measure([level])
        return self._levels[level]

    def _find_trials(self, session: Session) -> Evaluation:
        """Find inputs that the model accepts. Failing that, its structure can still be studied."""
        outline = session.snapshot.outline  # with functions inlined, and Constants as initializers
        if self._cannot_run:
            return Evaluation(session.snapshot)
        needed = list(self.model.graph.inputs)
        try:
            with working(f"Running {self.model.name}"):
                self._trials = trials(session, outline, needed, self.recipe)
        except InputError as error:
            if session.out_of_memory:
                cause = f"{self.model.name} does not run on its inputs, even unoptimised"
                raise resources.memory_error(cause) from None
            self._cannot_run = str(error)
            self._no_input = error.with_traceback(None) if isinstance(error, NoInputRuns) else None
            return Evaluation(session.snapshot)
        self._longest_run = session.longest
        return Evaluation(session.snapshot, [trial.outputs for trial in self._trials])

    @property
    def _run_timeout(self) -> float:
        """How long an optimised run may take before it counts as a hang."""
        return timeout(round(20 + 50 * self._longest_run))

    def _error_with_pass(self, level: Level, error: SessionError) -> SessionError:
        action = "load" if self.at(level).error else "run"
        name = self.blame(level)
        after = f", first after the pass {name}" if name else ""
        return SessionError(
            f"{self.model.name} fails to {action} at {level} ({error.cause}){after}; "
            "`labkit report` looks for a remedy.",
            error.cause,
            error.stopped,
        )


def as_study(model: ModelLike | Study, run: bool = True) -> Study:
    """`model` if it is a study already, or else a new study of it, made with `run`."""
    return model if isinstance(model, Study) else Study(model, run=run)
