"""Makes a notebook's `lab.finish()` a checkpoint of the grader."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from labkit.course import notebook
from labkit.course.result import CheckResult
from labkit.kernel import deferring_views

CheckAll = Callable[[Mapping[str, Any]], Sequence[CheckResult]]


def hook_finish(lab: str, check_all: CheckAll) -> None:
    """Have each `finish()` of `lab` in this process get its results from `check_all`.

    The real method still runs, so it writes its file and returns its table, and each answer is
    called as often as in a kernel. Nothing that it writes or returns is read back.
    """
    real, checking = notebook.LabNotebook.finish, False

    def finish(self: notebook.LabNotebook) -> Any:
        nonlocal checking
        with deferring_views(False):
            if checking or self._lab.name != lab:
                return real(self)
            checking = True  # an answer may call `finish` too
            try:
                results = check_all(self._namespace)
            finally:
                checking = False
            # Without their feedback, which holds the expected values for the grader's seed.
            known = {r.exercise: CheckResult(r.exercise, r.status, r.message) for r in results}

            def look_up(exercise: Any, *_: object) -> CheckResult:
                left_out = CheckResult(exercise.name, "not run", "It is not being graded.")
                return known.get(exercise.name, left_out)

            names = vars(notebook)
            attempt, names["attempt"] = names["attempt"], look_up
            try:
                return real(self)
            finally:
                names["attempt"] = attempt

    notebook.LabNotebook.finish = finish  # type: ignore[method-assign]
