"""The code that a lab gives a learner, as opposed to the code that the learner writes."""

import ast
from dataclasses import dataclass
from functools import cache

from labkit.course import sources


@dataclass(frozen=True)
class GivenCode:
    """The code of a lab's notebook for learners.

    Args:
        setup: The set-up cells, in order.
        cells: The text of every code cell, stripped.
        starters: The statements that stand in for answers, as `normalised_source` gives them.
        statements: The statements outside the answer cells, here and in the solved notebook.
        teaching: Those of `statements` above the last check. What they show has no effect on
            later cells, whereas one below that check may hand in the work, and so write files.
    """

    setup: tuple[str, ...]
    cells: frozenset[str]
    starters: frozenset[str]
    statements: frozenset[str]
    teaching: frozenset[str]


@cache
def given_code(lab: str) -> GivenCode:
    solved = sources.solved(lab)
    setup, cells = [], set()
    starters, statements, teaching = set[str](), set[str](), set[str]()
    for cell, original in zip(sources.for_learners(solved)["cells"], solved["cells"], strict=True):
        if cell["cell_type"] != "code":
            continue
        code = sources.source_of(cell)
        cells.add(code.strip())
        if cell["metadata"].get("nbgrader", {}).get("solution"):
            found = _statements(code)
            starters |= {t for t in found if "NotImplementedError" in t or t.endswith("= ...")}
            continue
        statements |= _statements(code) | _statements(sources.source_of(original))
        if "setup" in cell["metadata"].get("tags", ()):
            setup.append(code)
        elif sources.CHECK.search(code):
            teaching |= statements
    return GivenCode(tuple(setup), *map(frozenset, (cells, starters, statements, teaching)))


def _statements(code: str) -> set[str]:
    try:
        return set(map(normalised_source, ast.parse(code).body))
    except SyntaxError:  # a cell with a magic
        return set()


def normalised_source(node: ast.stmt) -> str:
    """A statement without comments or layout. nbgrader's starter has brackets, and ours none."""
    try:
        return ast.unparse(node).replace("NotImplementedError()", "NotImplementedError")
    except RecursionError:
        return "..."
