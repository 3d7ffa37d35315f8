"""A notebook's answers without a kernel: only the statements that an exercise needs are run."""

import __future__

import ast
import linecache
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from labkit import files
from labkit.course import cells, sources
from labkit.course.exercise import Exercise, attempt
from labkit.course.result import CheckResult
from labkit.course.statements import split
from labkit.course.work import Work
from labkit.errors import one_line

__all__ = ["given", "judge"]


@dataclass(frozen=True)
class Given:
    """What the learner's notebook came with: the statements of its set-up, and its starters."""

    setup: tuple[tuple[str, ast.stmt], ...]
    starters: frozenset[str]


@cache
def given(lab: str) -> Given:
    setup, starters = [], set()
    for cell in sources.read(files.bundled("notebooks") / f"{lab}.ipynb")["cells"]:
        if cell["cell_type"] == "code":
            for text, node, _ in split(sources.source_of(cell)):
                if "# Your code here" in text or "# Your answer here" in text:
                    starters.add(_plain(node))
                elif "setup" in cell["metadata"].get("tags", ()):
                    setup.append((text, node))
    return Given(tuple(setup), frozenset(starters))


def judge(
    lab: str,
    exercise: Exercise,
    code: Sequence[str],
    seed: int,
    fatal: Mapping[int, CheckResult],
    at: Callable[[int], object],
) -> CheckResult:
    """The verdict on a notebook's code cells. If it fails, it says which statements did too.

    `at` hears the place of each statement as it starts, and then -1. The `fatal` ones have ended
    an earlier process, and are passed over.
    """
    module = sys.modules["__main__"] = types.ModuleType("__main__")  # as in a kernel, for pickle
    namespace = vars(module)
    namespace["display"] = lambda *values, **options: None
    notes = []
    for place, statement in enumerate(cells.needed(_repaired(given(lab), code), exercise.answers)):
        at(place)
        ran = fatal[place] if place in fatal else _run(statement, place, namespace, exercise)
        if ran.status == "wrong":
            where = f"Code cell {statement.cell}" if statement.cell else "Set-up"
            line = one_line(ast.unparse(statement.node), 60)
            notes.append((where, f"`{line}` failed. {dict(ran.details).get('Got', ran.message)}"))
    at(-1)
    verdict = attempt(exercise, namespace, seed)
    if verdict:
        return verdict
    undefined = verdict.status == "not attempted" or "NameError" in repr(verdict)
    for number, error in cells.unreadable(code).items() if undefined else ():
        why = f"Python cannot read it: {one_line(error.msg, 200)}, on line {error.lineno or 1}."
        notes.append((f"Code cell {number + 1}", why))
    return replace(verdict, details=(*verdict.details, *notes[:5]))


def _run(
    statement: cells.Statement, place: int, namespace: dict[str, Any], exercise: Exercise
) -> CheckResult:
    """Run one statement under a check's own guards against loops, floods, `input` and exits."""
    folder, name = Path.cwd(), f"notebook-{place}.py"
    text = statement.text + "\n"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    lazy = isinstance(namespace.get("annotations"), type(__future__.annotations))

    def code() -> None:
        os.chdir(folder)
        flags = __future__.annotations.compiler_flag if lazy else 0
        exec(compile(text, name, "exec", flags, dont_inherit=True), namespace)

    def check(work: Work, seed: int) -> str:
        work.call("this line")
        return ""

    return attempt(replace(exercise, check=check, needs=()), {"this line": code}, 0)


def _repaired(original: Given, code: Sequence[str]) -> list[str]:
    """The cells after one more, which holds any set-up that was deleted.

    A starter does not undo an answer above it. A bare `lab.check(...)` is never run, and nor is
    the call that starts a script.
    """
    found = [list(_statements(cell)) for cell in code]
    plain = {_plain(node) for cell in found for _, node in cell}
    answered = {
        _name(node) for cell in found for _, node in cell if _plain(node) not in original.starters
    }

    def counts(node: ast.stmt) -> bool:
        if _plain(node) in original.starters:
            return _name(node) not in answered
        start = "lab." if isinstance(node, ast.Expr) else "if __name__ == '__main__':"
        return not _plain(node).startswith(start)

    restored = [text for text, node in original.setup if _plain(node) not in plain]
    kept = ([text for text, node in cell if counts(node)] for cell in found)
    return ["\n".join(texts) for texts in (restored, *kept)]


def _statements(cell: str) -> Iterator[tuple[str, ast.stmt]]:
    with suppress(SyntaxError, RecursionError):
        for text, node, _ in split(cell):
            _plain(node)  # a statement nested too deeply for this costs only its own cell
            yield text, node


@cache
def _plain(node: ast.stmt) -> str:
    """A statement without comments or layout. nbgrader's starter has brackets, and ours none."""
    return ast.unparse(node).replace("NotImplementedError()", "NotImplementedError")


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return str(getattr(node, "name", ""))
