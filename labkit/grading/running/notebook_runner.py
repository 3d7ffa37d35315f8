"""Runs a notebook's cells in an IPython shell, as Restart and Run All would.

It forgives four things that a kernel does not:
- After a statement fails, the rest of its cell still runs.
- A statement that used a name before a later cell defined it is run again.
- The lab's set-up cells run first, even if the learner deleted them.
- Starter code, such as `raise NotImplementedError`, does not replace an answer above it.

A quick run skips statements such as `lab.check(...)` and `labkit.ship(...)`, whose values nothing
uses. They may have side effects, so a task that may have needed one runs again in full.
"""

import ast
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

import labkit
from labkit.course import sources
from labkit.course.causes import describe_error
from labkit.course.notebook import LabNotebook
from labkit.errors import one_line
from labkit.kernel import deferring_views

Position = tuple[int, int]  # a code cell's number, from 1, and a statement's index in it

MAX_FATAL = 10  # after so many statements have hung or crashed, the rest is not run


@dataclass(frozen=True)
class StarterCode:
    """The code that a learner is given: the set-up cells, and the placeholders for answers."""

    setup: tuple[str, ...]
    starters: frozenset[str]


@dataclass(frozen=True)
class NotebookRun:
    """The names that the cells defined, and a label and a message for each failed statement."""

    namespace: Mapping[str, Any]
    failures: Sequence[tuple[str, str]]


@cache
def starter_code(lab: str) -> StarterCode:
    setup, starters = [], set()
    for cell in sources.for_learners(sources.solved(lab))["cells"]:
        code = sources.source_of(cell)
        if cell["metadata"].get("nbgrader", {}).get("solution"):
            statements = map(_normalised_source, ast.parse(code).body)
            starters |= {t for t in statements if "NotImplementedError" in t or t.endswith("= ...")}
        elif "setup" in cell["metadata"].get("tags", ()):
            setup.append(code)
    return StarterCode(tuple(setup), frozenset(starters))


def run_cells(
    lab: str,
    cells: Sequence[str],
    fatal: Mapping[Position, str],
    quick: bool,
    on_statement: Callable[[Position], None],
) -> NotebookRun:
    """Run a notebook's code in this process, in the current folder, with nothing shown.

    Args:
        lab: The lab's name.
        cells: The text of each code cell.
        fatal: Why each statement that ended an earlier process did so. These are skipped.
        quick: Whether to leave out bare calls of `lab` and `labkit`.
        on_statement: Called with the position of each statement before it runs.
    """
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"display_page": True})
    shell: Any = _Shell.instance(config=config)
    with deferring_views(), warnings.catch_warnings(action="ignore"):
        for code in starter_code(lab).setup:
            shell.run_cell(code).raise_error()
        # A kernel looks for the learner's modules after Python's own and before installed ones.
        installed = (n for n, path in enumerate(sys.path) if path.endswith("-packages"))
        sys.path.insert(next(installed, 0), str(Path.cwd()))
        tracker = shell.tracker = _StatementTracker(
            shell, starter_code(lab).starters, fatal, quick, on_statement
        )
        for number, code in enumerate(cells, 1):
            tracker.cell(number, code)
        while position := tracker.next_retry():
            tracker.cell(position[0], cells[position[0] - 1], first=position[1])
    shell.tracker = None
    failures = [(f"Code cell {n}", text) for (n, _), text in sorted(tracker.failures.items())]
    return NotebookRun(shell.user_ns, failures)


class _NoFormats(DisplayFormatter):
    def format(self, obj: object, include: object = None, exclude: object = None) -> Any:
        return {}, {}


class _Shell(InteractiveShell):
    """Shows nothing, and hands each of the notebook's statements to `tracker`."""

    tracker: "_StatementTracker | None" = None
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
                    await super().run_ast_nodes([node], *args, **options)
                    error = result.error_before_exec or result.error_in_exec
                    tracker.record_outcome(index, node, error)
        finally:
            self.tracker = tracker
        return False


@dataclass
class _StatementTracker:
    """Decides which statements run, and records how each ended. See `run_cells` for the fields."""

    shell: Any
    starters: frozenset[str]
    fatal: Mapping[Position, str]
    quick: bool
    on_statement: Callable[[Position], None]

    def __post_init__(self) -> None:
        self.failures: dict[Position, str] = {}
        self.missing_names: dict[Position, str | None] = {}  # from each NameError
        self.retried: set[tuple[Position, str | None]] = set()
        self.defined: dict[str, Position] = {}
        self.number = self.first = 0  # the current cell, and the statement to start it from

    def cell(self, number: int, code: str, first: int = 0) -> None:
        self.number, self.first = number, first
        self.on_statement((number, -1))  # even reading a cell can crash Python
        if (number, -1) in self.fatal:
            self.failures[number, -1] = f"Python cannot read it. {self.fatal[number, -1]}"
        elif error := self.shell.run_cell(code, store_history=True).error_before_exec:
            self.failures[number, -1] = f"Python cannot read it: {one_line(error, 200)}."

    def should_run(self, index: int, node: ast.stmt) -> bool:
        position, name = (self.number, index), _bound_name(node)
        if position in self.fatal:
            self.failures[position] = f"`{_short_source(node)}` failed. {self.fatal[position]}"
            return False
        given_up = len(self.fatal) >= MAX_FATAL and position > max(self.fatal)
        # Neither a starter nor a retry of an earlier cell may replace a definition.
        overwrites = name in self.defined and (
            self.defined[name] > position or _normalised_source(node) in self.starters
        )
        skipped = self.quick and self._is_bare_labkit_call(node)
        if index < self.first or given_up or overwrites or skipped:
            return False
        self.on_statement(position)
        return True

    def _is_bare_labkit_call(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
                owner = self.shell.user_ns.get(name)
                return owner is labkit or type(owner) is LabNotebook
        return False

    def record_outcome(self, index: int, node: ast.stmt, error: BaseException | None) -> None:
        position = (self.number, index)
        self.failures.pop(position, None)
        self.missing_names.pop(position, None)
        if error is None and (name := _bound_name(node)):
            self.defined[name] = position
        elif error is not None and type(error) is not NotImplementedError:
            self.failures[position] = f"`{_short_source(node)}` failed. {describe_error(error)}"
            if isinstance(error, NameError):
                self.missing_names[position] = error.name

    def next_retry(self) -> Position | None:
        """The first statement that lacked a name which has since been defined."""
        for position, name in sorted(self.missing_names.items()):
            if name in self.shell.user_ns and (position, name) not in self.retried:
                self.retried.add((position, name))
                return position
        return None


def _normalised_source(node: ast.stmt) -> str:
    """A statement without comments or layout. nbgrader's starter has brackets, and ours none."""
    try:
        return ast.unparse(node).replace("NotImplementedError()", "NotImplementedError")
    except RecursionError:
        return "..."


def _short_source(node: ast.stmt) -> str:
    return one_line(_normalised_source(node), 60)


def _bound_name(node: ast.stmt) -> str:
    """The name that a definition or a plain assignment binds, else ""."""
    target = node.targets[0] if isinstance(node, ast.Assign) else node
    return str(getattr(target, "id", getattr(node, "name", "")))
