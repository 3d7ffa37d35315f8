"""Which statements of a notebook some names depend on, to make a script of them.

Reading code cannot tell which statements change an object. So there is a narrow choice and a wide
one, and the hand-in runs the script to see which is right.
"""

import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from .statements import Names, split

IMPORTS = ast.Import | ast.ImportFrom
DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
BRANCHES = ast.If | ast.For | ast.While | ast.Try | ast.Match  # may leave a name as it was


@dataclass(frozen=True)
class Statement:
    """One top-level statement with its comments."""

    text: str
    node: ast.stmt = field(repr=False)
    names: Names = field(repr=False)


def needed(cells: Sequence[str], names: Sequence[str], wide: bool = False) -> list[Statement]:
    """The statements behind the last values of `names`, in an order that runs.

    A name that no cell defines is passed over, as are magics and cells that are not Python.
    With `wide`, any statement that uses one of the values on the way is taken to change it.
    """
    found: list[Statement] = []
    for cell in cells:
        with suppress(SyntaxError):
            found += [Statement(*parts) for parts in split(cell)]
    return _Notebook(found, set(names), wide).behind()


def script(statements: Sequence[Statement]) -> str:
    """The statements as the text of one file, spaced as a person would."""
    parts = [statements[0].text] if statements else []
    for above, below in pairwise(statements):
        apart = isinstance(above.node, IMPORTS) != isinstance(below.node, IMPORTS)
        wide = isinstance(above.node, DEFINITIONS) or isinstance(below.node, DEFINITIONS)
        parts.append("\n" * (3 if wide else 2 if apart else 1) + below.text)
    return "".join(parts) + "\n"


class _Notebook:
    """Statements are known by their place in the list."""

    def __init__(self, statements: list[Statement], wanted: set[str], wide: bool) -> None:
        self.statements, self.wanted, self.wide = statements, wanted, wide
        self.end = len(statements)
        self.binders: dict[str, list[int]] = {}
        self.changers: dict[str, list[int]] = {}
        for place, statement in enumerate(statements):
            for name in statement.names.binds:
                self.binders.setdefault(name, []).append(place)
        for place in range(self.end):
            for name in self._changed_by(place):
                self.changers.setdefault(name, []).append(place)

    def behind(self) -> list[Statement]:
        first: dict[int, set[int]] = {}  # each chosen statement, and those that run before it
        pending = list(self._reach(self.wanted, self.end))
        while pending:
            place = pending.pop()
            if place not in first:
                first[place] = self._before(place)
                pending += [*first[place], *self._through_aliases(place)]
        order: dict[int, None] = {}
        for place in sorted(first):
            self._arrange(place, first, order, set())
        chosen = [self.statements[place] for place in order]
        future = [s for s in self.statements if getattr(s.node, "module", "") == "__future__"]
        imported: set[str] = set()
        kept = []
        for statement in (*future, *chosen) if chosen else ():
            if not isinstance(statement.node, IMPORTS):
                kept.append(statement)
            elif (line := ast.unparse(statement.node)) not in imported:
                imported.add(line)
                kept.append(statement)
        return kept

    def _arrange(
        self, place: int, first: dict[int, set[int]], order: dict[int, None], visiting: set[int]
    ) -> None:
        """Keep the notebook's order, but bring forward whatever was used before it was defined."""
        if place not in order and place not in visiting:
            visiting.add(place)
            for earlier in sorted(first[place]):
                self._arrange(earlier, first, order, visiting)
            order[place] = None

    def _before(self, place: int) -> set[int]:
        return self._reach(self.statements[place].names.reads, place) - {place}

    def _reach(self, names: Iterable[str], place: int) -> set[int]:
        """What gives `names` their values at `place`, and whatever their functions read."""
        found: set[int] = set()
        pending, seen = list(names), set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            if name in ("globals", "eval"):  # a look-up by text could mean any function
                pending += [s.node.name for s in self.statements if isinstance(s.node, DEFINITIONS)]
            for source in self._sources(name, place):
                found.add(source)
                pending += self._read_later(source, set())
        return found

    def _read_later(self, place: int, seen: set[int]) -> set[str]:
        """What a statement's functions read when called, and the functions that it holds."""
        seen.add(place)
        names = self.statements[place].names
        later = set(names.later)
        for name in names.reads:
            for source in self._sources(name, place):
                later |= self._read_later(source, seen) if source not in seen else set()
        return later

    def _sources(self, name: str, place: int) -> list[int]:
        """The binding of `name` that holds at `place`, and the changes made to it since."""
        binders = self.binders.get(name, [])
        if not binders:
            return [] if hasattr(builtins, name) else self.binders.get("*", [])
        earlier = [binder for binder in binders if binder < place]
        if not earlier and hasattr(builtins, name):
            return []
        found = []
        for binder in reversed(earlier or binders):  # none earlier: the cells are out of order
            found.append(binder)
            # `import onnx` and `import onnx.reference` add up.
            if not isinstance(self.statements[binder].node, BRANCHES | ast.Import):
                break
        start, stop = min(found), place if earlier else self.end
        if len(found) > 1 and isinstance(self.statements[found[0]].node, ast.Import):
            found = [b for b in found if isinstance(self.statements[b].node, ast.Import)]
        since = start if binders[0] < start else -1  # a change above the only binding is meant
        changes = [c for c in self.changers.get(name, ()) if since < c < stop and c != place]
        return [*found, *changes]

    def _through_aliases(self, place: int) -> Iterator[int]:
        """After `graph = model.graph`, a change to `graph` is a change to `model`."""
        if self._changed_by(place):
            for name in self.statements[place].names.binds:
                stop = next((b for b in self.binders[name] if b > place), self.end)
                yield from (c for c in self.changers.get(name, ()) if place < c < stop)

    def _changed_by(self, place: int) -> set[str]:
        """What a statement assigns into; if `wide`, also every value that it or its callees use."""
        statement = self.statements[place]
        names = statement.names
        only_defines = isinstance(statement.node, IMPORTS | DEFINITIONS) and not getattr(
            statement.node, "decorator_list", None
        )
        # A call of the wanted functions themselves is an experiment with them.
        if not self.wide or only_defines or names.calls & self.wanted:
            return names.assigns_into - names.binds
        used, pending = set[str](), list(names.reads)
        while pending:
            if (name := pending.pop()) not in used:
                used.add(name)
                for binder in self.binders.get(name, ()):
                    pending += self.statements[binder].names.later
        return (names.assigns_into | set(filter(self._is_value, used))) - names.binds

    def _is_value(self, name: str) -> bool:
        """False of a module or a function, which a mere use does not change."""
        last = [self.statements[binder].node for binder in self.binders.get(name, [])[-1:]]
        return any(not isinstance(node, IMPORTS | ast.FunctionDef) for node in last)
