"""Opening and running a model in a worker, so that a crash or a hang is only a finding."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.sessions import runtime
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.sessions.snapshot import Snapshot, optimise
from labkit.measure.verdict.distance import Outputs
from labkit.progress import working
from labkit.worker import Stopped, Worker, pooled_worker, resources, scratch, timeout

Config = Mapping[str, str]
T = TypeVar("T")

# A call to the worker costs more than a small model's run, so many quick runs share one call.
MIN_BATCH, QUICK_RUN_SECONDS, BATCH_SECONDS = 16, 0.005, 5


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What one session made of a model, and its outputs or error for each set of inputs."""

    snapshot: Snapshot
    results: Sequence[Outputs | SessionError] = ()

    @property
    def outcome(self) -> Sequence[Outputs | SessionError] | SessionError:
        """The results, or the error if the model did not load."""
        loaded = self.snapshot.result
        return loaded if isinstance(loaded, SessionError) else self.results

    @property
    def answers(self) -> list[Outputs] | SessionError:
        """Every set of outputs, or else the first error in loading or running."""
        if isinstance(self.outcome, SessionError):
            return self.outcome
        answers = []
        for result in self.results:
            if isinstance(result, SessionError):
                return result
            answers.append(result)
        return answers

    @property
    def error(self) -> str | None:
        """The runtime's message, if the model failed to load or to run."""
        answers = self.answers
        return answers.cause if isinstance(answers, SessionError) else None


def evaluate(
    model: Model,
    level: Level,
    disabled: Collection[str] = (),
    config: Config | None = None,
    feeds: Sequence[Feeds] = (),
    *,
    save: bool = True,
    save_to: Path | None = None,
    seconds: float | None = None,
) -> Evaluation:
    """Open `model` at `level` and run it. No fault of the model's is raised, only the machine's.

    Args:
        disabled: Passes and rules to switch off.
        config: Session keys and their values.
        feeds: Sets of inputs. Those after a crash or a hang are not run, and get its error.
        save: If false, the snapshot has no graph, which saves writing and reading it.
        save_to: Where to keep the optimised file. Its weights may be beside it.
        seconds: How long each run may take.
    """
    with opened(model, level, disabled, config, save=save, save_to=save_to) as session:
        return session.evaluate(feeds, seconds)


def optimised(model: Model, level: Level, disabled: Collection[str] = ()) -> onnx.ModelProto:
    """The model as the runtime saves it at `level` without the `disabled` passes, with weights."""
    with scratch() as folder:
        path = folder / "optimised.onnx"
        evaluate(model, level, disabled, save_to=path).snapshot.require()
        return load(path).whole()


def in_worker(doing: str, job: Callable[..., T], *args: object, seconds: float = 600) -> T:
    """Call a `job` that needs live sessions, such as timing. If it dies, raise `SessionError`.

    `doing` names it in the progress line and in the error, as in "Timing model.onnx".
    """
    with working(doing), pooled_worker() as worker:
        result = worker.call(job, *args, seconds=timeout(seconds))
    if isinstance(result, Stopped):
        if result.kind == "memory":
            raise resources.memory_error(f"{doing} stopped, because {result.cause}")
        sentence = f"{doing} stopped, because {result.cause}; `labkit report` looks for the pass."
        raise SessionError(sentence, result.cause, result)
    return result


def orphan_inputs(saved: Model, source: Model) -> Feeds:
    """Zeros for the inputs that a saved IR 3 graph still lists after their weights have gone."""
    return {
        weight.name: np.zeros(weight.dims, onnx.helper.tensor_dtype_to_np_dtype(weight.data_type))
        for weight in source.outline.graph.initializer
        if weight.name in saved.graph.inputs
    }


@contextmanager
def opened(
    model: Model,
    level: Level,
    disabled: Collection[str] = (),
    config: Config | None = None,
    *,
    save: bool = True,
    save_to: Path | None = None,
) -> Iterator["Session"]:
    """A session to run inputs on one at a time. The arguments are those of `evaluate`.

    It loads while the caller goes on, so two can load side by side.
    """
    with pooled_worker() as worker, scratch() as folder:
        request = _Request(
            model, level, tuple(disabled), dict(config or {}), save, save_to, folder / "log"
        )
        session = Session(worker, request)
        try:
            yield session
        finally:
            session.close()


@dataclass(frozen=True)
class _Request:
    model: Model
    level: Level
    disabled: tuple[str, ...]
    config: Config
    save: bool
    save_to: Path | None
    log_to: Path


class Session:
    """A session of the runtime that lives in a worker. If that dies, the next run reopens it."""

    def __init__(self, worker: Worker, request: _Request) -> None:
        self._worker, self._request = worker, request
        self._snapshot: Snapshot | None = None
        self.cpu_seconds = 0.0  # of the last run
        self.longest = 0.0  # seconds on the clock, of any run that gave an answer
        self.out_of_memory = False  # whether any run failed for that reason
        self._start_loading(request)

    @property
    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            self._snapshot = self._finish_loading()
        return self._snapshot

    def run(self, feeds: Feeds, seconds: float | None = None) -> Outputs:
        """Every output of one run, by name. A failure of any kind is raised as a `SessionError`."""
        loaded = self.snapshot
        if not loaded.error and not self._worker.running:
            self._start_loading(replace(self._request, save=False))
            loaded = self._finish_loading()
        if isinstance(loaded.result, SessionError):
            raise loaded.result
        started = time.monotonic()
        try:
            result = self._worker.call(_run, dict(feeds), seconds=seconds)
            if isinstance(result, Stopped):
                raise runtime.run_error(result)
        except SessionError as error:
            self.out_of_memory |= error.out_of_memory
            raise
        self.longest = max(self.longest, time.monotonic() - started)
        outputs, self.cpu_seconds = result
        return outputs

    def evaluate(self, feeds: Sequence[Feeds], seconds: float | None = None) -> Evaluation:
        results: list[Outputs | SessionError] = []
        batching = len(feeds) >= MIN_BATCH
        while len(results) < len(feeds):
            if results and isinstance(results[-1], SessionError) and results[-1].stopped:
                results.append(results[-1])
                continue
            try:
                results.append(self.run(feeds[len(results)], seconds))
            except SessionError as error:
                results.append(error.with_traceback(None))
                continue
            if batching and self.cpu_seconds < QUICK_RUN_SECONDS:
                batching = False
                results += self._run_batch(feeds[len(results) :])
        return Evaluation(self.snapshot, results)

    def close(self) -> None:
        if self._snapshot is None:  # it is still loading, and nobody wants it
            self._worker.close()
        elif self._worker.running:
            self._worker.call(_close)

    def _run_batch(self, feeds: Sequence[Feeds]) -> list[Outputs]:
        """The outputs up to the first run that fails, or none if the worker stopped.

        It only saves time. What it leaves out is run singly, to learn which set fails and how.
        """
        result = self._worker.call(_run_until_error, list(map(dict, feeds)), seconds=BATCH_SECONDS)
        return [] if isinstance(result, Stopped) else result

    def _start_loading(self, request: _Request) -> None:
        # The model is copied so that its cached graph is not pickled and sent too.
        self._worker.begin(_open, replace(request, model=replace(request.model)))

    def _finish_loading(self) -> Snapshot:
        model, level, log_to = self._request.model, self._request.level, self._request.log_to
        with working(f"Optimising {model.name} at {level}"):
            result: Snapshot | Stopped = self._worker.finish(timeout(_load_timeout(model)))
        if isinstance(result, Stopped):
            log = runtime.log_text(log_to.read_bytes()) if log_to.exists() else ""
            return Snapshot(level, runtime.load_error(model, level, result), log)
        return result


def _load_timeout(model: Model) -> float:
    """Seconds. MiniLM, of 90 MB and 637 nodes, needs 0.2 and gets about 50."""
    nodes = model.size + sum(len(function.node) for function in model.outline.functions)
    return round(20 + model.stored_bytes / 5e6 + nodes / 50 + (nodes / 1000) ** 2)


# The rest runs in the worker, which has one session at a time.

_session: Any = None


def _open(request: _Request) -> Snapshot:
    global _session
    snapshot, _session = optimise(
        request.model,
        request.level,
        request.disabled,
        request.save_to,
        config=request.config,
        save=request.save,
        log_to=request.log_to,
    )
    return snapshot


def _run(feeds: Feeds) -> tuple[Outputs, float]:
    started = time.process_time()
    return runtime.run(_session, feeds), time.process_time() - started


def _run_until_error(feeds: list[Feeds]) -> list[Outputs]:
    results: list[Outputs] = []
    with suppress(SessionError):
        for one in feeds:
            results.append(runtime.run(_session, one))
    return results


def _close() -> None:
    global _session
    _session = None
