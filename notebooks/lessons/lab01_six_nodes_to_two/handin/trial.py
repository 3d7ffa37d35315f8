"""Tries the written files outside the notebook: grades them, and runs `build_graph.py`."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from labkit import labs, worker
from labkit.course import LabkitError
from labkit.course.exercise import attempt
from labkit.errors import one_line

LAB = "01_six_nodes_to_two"
SECONDS = 60  # for build_graph.py; the grader has limits of its own


@dataclass(frozen=True)
class Mark:
    """The grade of a submission.

    Args:
        max_score: The number of exercises.
        lost: The feedback on each exercise that failed.
        lost_in_export: Those of them that pass in the notebook, so that copying the code broke it.
    """

    max_score: int
    lost: Mapping[str, str]
    lost_in_export: set[str]

    @property
    def score(self) -> int:
        return self.max_score - len(self.lost)

    def with_errors_of(self, earlier: "Mark") -> "Mark":
        """This mark, plus the earlier draft's feedback, since a guard can hide the real error."""
        before = {n: f" At first: {t}" for n, t in earlier.lost.items() if t != self.lost.get(n)}
        return replace(self, lost={n: text + before.get(n, "") for n, text in self.lost.items()})

    def notes(self) -> Iterator[str]:
        for name, feedback in self.lost.items():
            if name in self.lost_in_export:
                yield f"{name} passes in the notebook, but not from the files. {feedback}"
        if self.lost_in_export:
            yield "Put that right, or hand in the notebook itself, with any files that it reads."
        if rest := [name for name in self.lost if name not in self.lost_in_export]:
            yield f"Not passing in the notebook either: {', '.join(rest)}."


def grade(submission: Path, namespace: Mapping[str, Any]) -> Mark:
    """The mark that `labkit grade` gives. Raises LabkitError if it gives none."""
    command = ["-P", "-m", "labkit", "grade", str(submission), "--one", "--lab", LAB]
    with worker.scratch() as out:
        ran = _run_python([*command, "--out", out], import_from=Path(labs.__file__).parents[2])
        if ran.returncode:
            raise LabkitError(_last_line(ran.stderr))
        tests = json.loads((out / submission.stem / "results.json").read_bytes())["tests"]
    lost = {test["name"]: _summary(**test["extra_data"]) for test in tests if not test["score"]}
    passing = {name for name in lost if attempt(labs.find(LAB).exercise(name), namespace, 0)}
    return Mark(len(tests), lost, passing)


def _summary(message: str, got: str | None, **_: object) -> str:
    """One line of feedback. It omits the likely cause, which was written for the notebook."""
    return one_line((message if got is None else f"{message} Got: {got}").replace("`", ""))


def rebuild_failure(script: Path, graph: bytes) -> str:
    """Why running the script does not write `graph` again, or "" if it does."""
    with worker.scratch() as folder:
        try:
            ran = _run_python(["-B", script], cwd=folder, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return f"it was still running after {SECONDS} seconds."
        if ran.returncode or not (folder / "graph.onnx").is_file():
            return _last_line(ran.stderr) or "it writes no graph."
        same = _structure((folder / "graph.onnx").read_bytes()) == _structure(graph)
    return "" if same else "it writes another graph."


def _structure(content: bytes) -> list[object]:
    """A graph without its weights' values, which the learner may draw at random."""
    graph = onnx.load_from_string(content).graph
    return [*graph.node, *graph.input, *graph.output, *(t.name for t in graph.initializer)]


def _run_python(
    args: Sequence[str | Path],
    *,
    import_from: Path | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run `python *args` as a teacher would in a terminal, and capture its output.

    A `Worker` would not do. It inherits the notebook's `sys.path`, and imports onnx to load the
    function that it calls, so a script that lacks an import could pass here and fail elsewhere.
    """
    env = dict(os.environ)
    if import_from:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(import_from), env.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *args],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
    )


def _last_line(stderr: bytes) -> str:
    return one_line(stderr.decode(errors="replace").strip().rpartition("\n")[2])
