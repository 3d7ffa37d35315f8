"""Running a file on every other installed runtime, to see whether it loads and agrees there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from labkit.backends.runtimes import RUNTIMES
from labkit.errors import one_line
from labkit.measure.model import ModelLike, load
from labkit.measure.sessions.runtime import Feeds, SessionError, captured_log
from labkit.measure.study import Study
from labkit.measure.verdict.baseline import Baseline
from labkit.measure.verdict.decision import decide
from labkit.measure.verdict.distance import Outputs
from labkit.progress import working
from labkit.text import Displayed, Table
from labkit.worker import Stopped, Worker, scratch
from labkit.worker.resources import raise_if_machine

TIMEOUT = 300  # seconds that a runtime gets in a process of its own


@dataclass(frozen=True)
class Opinion:
    """One runtime's result. `undecided` means that it ran, but its answers prove nothing."""

    runtime: str
    result: Literal["agrees", "differs", "refuses", "undecided"]
    message: str
    max_abs_diff: float | None = None


@dataclass(frozen=True, repr=False)
class Opinions(Displayed):
    name: str
    opinions: tuple[Opinion, ...]
    absent: tuple[str, ...]

    def table(self) -> Table:
        rows = [(opinion.runtime, opinion.result, opinion.message) for opinion in self.opinions]
        absent = f"Not installed: {', '.join(self.absent)}; labkit doctor says how to get them."
        notes = [absent] if self.absent else []
        return Table(["Runtime", "Result", "Message"], rows, self.name, notes)


def verify(model: ModelLike, source: Study | None = None, in_worker: bool = False) -> Opinions:
    """Run a file on every second runtime, against the unoptimised answers of its `source`.

    With `in_worker`, each runtime gets its own process: slower, but safe from a crash or a hang.
    """
    file = load(model)
    baseline = (source or Study(file)).baseline.subset([])  # a second runtime gets the first trial
    installed = [name for name, runtime in RUNTIMES.items() if runtime.need.present()]
    opinions = []
    with working(f"Verifying {file.name}"), scratch() as folder:
        path = folder / "model.onnx"
        if isinstance(file.source, bytes):
            path.write_bytes(file.source)
        else:
            path = file.source
        for name in installed:
            with working(f"Running {file.name} on {name}"):
                result = (_run_in_worker if in_worker else _run_on)(name, path, baseline.feeds[0])
            opinions.append(_opinion(name, result, baseline))
    return Opinions(file.name, tuple(opinions), tuple(n for n in RUNTIMES if n not in installed))


def _opinion(name: str, result: Outputs | str, baseline: Baseline) -> Opinion:
    if isinstance(result, str):
        return Opinion(name, "refuses", result)
    decision = decide(baseline, [result])
    if decision.verdict == "undecided":
        return Opinion(name, "undecided", f"It runs. {decision.doubt}")
    gap = decision.finding.gap
    return Opinion(
        name,
        "agrees" if decision.verdict == "same" else "differs",
        f"The largest difference is {gap.difference:.3g} on a magnitude of {gap.magnitude:.3g}.",
        gap.difference,
    )


def _run_on(name: str, path: Path, feeds: Feeds) -> Outputs | str:
    """The outputs, or the runtime's own words for why there are none."""
    try:
        with captured_log():
            return RUNTIMES[name].run(path, feeds)
    except SessionError as error:
        return error.cause
    except Exception as error:  # every runtime has exceptions of its own
        raise_if_machine(error)
        # OpenVINO opens with a line for each C++ frame that the error passed through.
        lines = [
            line
            for line in str(error).splitlines()
            if not line.startswith(("Exception from", "Check '"))
        ]
        return one_line(
            " ".join(lines).partition("Stack backtrace")[0] or type(error).__name__, 300
        )


def _run_in_worker(name: str, path: Path, feeds: Feeds) -> Outputs | str:
    with Worker() as worker:
        result = worker.call(_run_on, name, path, dict(feeds), seconds=TIMEOUT)
    return f"It stopped: {result.cause}." if isinstance(result, Stopped) else result
