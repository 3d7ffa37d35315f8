"""Runs a notebook's cells in an IPython shell, as nbconvert would.

As in nbclient, a cell tagged `skip-execution` is not run, and one tagged `raises-exception` stops
at its error. Any other error would end nbconvert's run. Here it is forgiven:
- The rest of its cell still runs, and so do the cells below.
- A statement that used a name before a later cell defined it is run again.
- The lab's set-up cells run first, even if the learner deleted them.

What the learner wrote always runs. Time is saved only on the lesson's own, unchanged statements:
- A quick run skips those such as `lab.check(...)` and `labkit.ship(...)`, and defers their
  `for_show` calls. In it, a starter does not replace an answer above it.
- A full run skips none, and defers `for_show` calls only above the lesson's last check.
"""

import ast
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import unwrap
from pathlib import Path
from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

import labkit
from labkit.course.blame import describe_error
from labkit.course.notebook import LabNotebook
from labkit.errors import one_line
from labkit.grading.collecting.lab_work import Cell
from labkit.grading.running.given_code import given_code, normalised_source
from labkit.kernel import deferring_views

Position = tuple[int, int]  # a code cell's number, from 1, and a statement's index in it

MAX_FATAL = 10  # after so many statements have hung or crashed, the rest is not run


class _NoFormats(DisplayFormatter):
    def format(self, obj: object, include: object = None, exclude: object = None) -> Any:
        return {}, {}


class _Shell(InteractiveShell):
    """Shows nothing, and hands each of the notebook's statements to `tracker`."""

    tracker: "NotebookRun | None" = None
    system = InteractiveShell.system_raw  # the usual way needs a terminal, which the sandbox lacks

    def init_display_formatter(self) -> None:
        self.display_formatter = _NoFormats(parent=self)

    def showtraceback(self, *args: Any, **options: Any) -> None:
        pass

    def enable_gui(self, gui: object = None) -> None:
        pass

    async def run_ast_nodes(self, nodelist: list[ast.stmt], *args: Any, **options: Any) -> Any:
        # A magic such as `%%capture` runs a cell inside this one, and that is not tracked.
        tracker, self.tracker = self.tracker, None
        if tracker is None:
            return await super().run_ast_nodes(nodelist, *args, **options)
        try:
            for index, node in enumerate(nodelist):
                if tracker.should_run(index, node):
                    result = ExecutionResult(None)
                    last = node is nodelist[-1]  # only its value is kept, as `_`
                    options |= {"result": result, "interactivity": "last_expr" if last else "none"}
                    with deferring_views(tracker.may_defer(node)):
                        await super().run_ast_nodes([node], *args, **options)
                    error = result.error_before_exec or result.error_in_exec
                    tracker.record_outcome(index, node, error)
        finally:
            self.tracker = tracker
        return False


@dataclass
class NotebookRun:
    """One run of a notebook. It decides which statements run, and records how each ended.

    Args:
        lab: The lab's name.
        cells: The code cells.
        fatal: Why each statement that ended an earlier process did so. These are skipped.
        quick: Whether this is a quick run.
        report: Called with "statement" and its position before each statement runs.
    """

    lab: str
    cells: Sequence[Cell]
    fatal: Mapping[Position, str]
    quick: bool
    report: Callable[..., None]

    def __post_init__(self) -> None:
        self.position: Position = (0, 0)  # of the latest statement to start
        self.ends_with_finish = False  # whether that was a plain `lab.finish()`, and was counted
        self._given = given_code(self.lab)
        self._failures: dict[Position, str] = {}
        self._missing_names: dict[Position, str | None] = {}  # from each NameError
        self._retried: set[tuple[Position, str | None]] = set()
        self._defined: dict[str, Position] = {}
        self._finishes: Counter[Position] = Counter()
        self._number = self._first = 0  # the current cell, and the statement to start it from
        self._may_raise = self._has_raised = False  # its tag, and whether that has stopped it
        config = Config(HistoryManager={"enabled": False}, InteractiveShell={"display_page": True})
        self._shell: Any = _Shell.instance(config=config)
        # A prediction is saved to a file, which a later `reveal` reads, so it is not deferred.
        if not self.quick:
            LabNotebook.predict = unwrap(LabNotebook.predict)  # type: ignore[method-assign]

    @property
    def failed_cells(self) -> list[tuple[str, str]]:
        """A label and a message for each statement that has failed so far."""
        return [(f"Code cell {n}", text) for (n, _), text in sorted(self._failures.items())]

    def run(self) -> Mapping[str, Any]:
        """Run the cells in this process and folder, with nothing shown. Returns their names."""
        with warnings.catch_warnings(action="ignore"):
            with deferring_views():
                for code in self._given.setup:
                    self._shell.run_cell(code).raise_error()
            # A kernel looks for the learner's modules after Python's own and before installed ones.
            installed = (n for n, path in enumerate(sys.path) if path.endswith("-packages"))
            sys.path.insert(next(installed, 0), str(Path.cwd()))
            self._shell.tracker = self
            for number, cell in enumerate(self.cells, 1):
                if "skip-execution" not in cell.tags:
                    self._run_cell(number)
            while position := self._next_retry():
                self._run_cell(*position)
        self._shell.tracker = None
        return self._shell.user_ns  # type: ignore[no-any-return]

    def count_finish(self) -> int:
        """Count a call of `finish`, and return how many the current statement has made."""
        self._finishes[self.position] += 1
        return self._finishes[self.position]

    def _run_cell(self, number: int, first: int = 0) -> None:
        cell, start = self.cells[number - 1], (number, -1)
        self._number, self._first = number, first
        self._may_raise, self._has_raised = "raises-exception" in cell.tags, False
        self.report("statement", *start)  # even reading a cell can crash Python
        if start in self.fatal:
            self._failures[start] = f"Python cannot read it. {self.fatal[start]}"
        elif error := self._shell.run_cell(cell.code, store_history=True).error_before_exec:
            self._failures[start] = f"Python cannot read it: {one_line(error, 200)}."

    def may_defer(self, node: ast.stmt) -> bool:
        """Whether the statement is the lesson's own, and this run may put off what it shows."""
        given = self._given.statements if self.quick else self._given.teaching
        return not self._may_raise and normalised_source(node) in given

    def should_run(self, index: int, node: ast.stmt) -> bool:
        position, name = (self._number, index), _bound_name(node)
        if position in self.fatal:
            self._failures[position] = f"`{_short_source(node)}` failed. {self.fatal[position]}"
            return False
        given_up = len(self.fatal) >= MAX_FATAL and position > max(self.fatal)
        # Neither a retry of an earlier cell nor, in a quick run, a starter replaces a definition.
        overwrites = name in self._defined and (
            self._defined[name] > position
            or (self.quick and normalised_source(node) in self._given.starters)
        )
        call = self._bare_labkit_call(node)
        skipped = self.quick and call not in ("", "finish") and self.may_defer(node)
        if index < self._first or self._has_raised or given_up or overwrites or skipped:
            return False
        self.position = position
        self.report("statement", *position)
        return True

    def _bare_labkit_call(self, node: ast.stmt) -> str:
        """The `name` in a statement `lab.name(...)` or `labkit.name(...)`, and otherwise ""."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(variable), name))):
                owner = self._shell.user_ns.get(variable)
                return name if owner is labkit or type(owner) is LabNotebook else ""
        return ""

    def record_outcome(self, index: int, node: ast.stmt, error: BaseException | None) -> None:
        position = (self._number, index)
        is_finish = self._bare_labkit_call(node) == "finish"
        self.ends_with_finish = is_finish and not error and position in self._finishes
        self._has_raised = self._may_raise and error is not None
        self._failures.pop(position, None)
        self._missing_names.pop(position, None)
        if error is None and (name := _bound_name(node)):
            self._defined[name] = position
        elif error is not None and type(error) is not NotImplementedError:
            self._failures[position] = f"`{_short_source(node)}` failed. {describe_error(error)}"
            if isinstance(error, NameError) and not self._may_raise:
                self._missing_names[position] = error.name

    def _next_retry(self) -> Position | None:
        """The first statement that lacked a name which has since been defined."""
        for position, name in sorted(self._missing_names.items()):
            if name in self._shell.user_ns and (position, name) not in self._retried:
                self._retried.add((position, name))
                return position
        return None


def _short_source(node: ast.stmt) -> str:
    return one_line(normalised_source(node), 60)


def _bound_name(node: ast.stmt) -> str:
    """The name that a definition or a plain assignment binds, else ""."""
    target = node.targets[0] if isinstance(node, ast.Assign) else node
    return str(getattr(target, "id", getattr(node, "name", "")))
