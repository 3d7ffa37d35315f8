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

from .statements import NameUsage, split_statements

IMPORTS = ast.Import | ast.ImportFrom
DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
BRANCHES = ast.If | ast.For | ast.While | ast.Try | ast.Match  # may leave a name as it was


@dataclass(frozen=True)
class Statement:
    """One top-level statement with its comments."""

    text: str
    node: ast.stmt = field(repr=False)
    names: NameUsage = field(repr=False)


def required_statements(
    cells: Sequence[str], names: Sequence[str], wide: bool = False
) -> list[Statement]:
    """The statements behind the last values of `names`, in an order that runs.

    A name that no cell defines is passed over, as are magics and cells that are not Python.
    With `wide`, any statement that uses one of the values on the way is taken to change it.
    """
    found: list[Statement] = []
    for cell in cells:
        with suppress(SyntaxError):
            found += [Statement(*parts) for parts in split_statements(cell)]
    return _Dependencies(found, set(names), wide).select()


def join_statements(statements: Sequence[Statement]) -> str:
    """The statements as the text of one file, spaced as a person would."""
    parts = [statements[0].text] if statements else []
    for above, below in pairwise(statements):
        apart = isinstance(above.node, IMPORTS) != isinstance(below.node, IMPORTS)
        wide = isinstance(above.node, DEFINITIONS) or isinstance(below.node, DEFINITIONS)
        parts.append("\n" * (3 if wide else 2 if apart else 1) + below.text)
    return "".join(parts) + "\n"


class _Dependencies:
    """Statements are known by their place in the list."""

    def __init__(self, statements: list[Statement], wanted: set[str], wide: bool) -> None:
        self.statements, self.wanted, self.wide = statements, wanted, wide
        self.end = len(statements)
        self.bindings: dict[str, list[int]] = {}
        self.mutations: dict[str, list[int]] = {}
        for index, statement in enumerate(statements):
            for name in statement.names.binds:
                self.bindings.setdefault(name, []).append(index)
        for index in range(self.end):
            for name in self._mutated_by(index):
                self.mutations.setdefault(name, []).append(index)

    def select(self) -> list[Statement]:
        first: dict[int, set[int]] = {}  # each chosen statement, and those that run before it
        pending = list(self._providers(self.wanted, self.end))
        while pending:
            index = pending.pop()
            if index not in first:
                first[index] = self._prerequisites(index)
                pending += [*first[index], *self._mutations_through_aliases(index)]
        order: dict[int, None] = {}
        for index in sorted(first):
            self._arrange(index, first, order, set())
        chosen = [self.statements[index] for index in order]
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
        self, index: int, first: dict[int, set[int]], order: dict[int, None], visiting: set[int]
    ) -> None:
        """Keep the notebook's order, but bring forward whatever was used before it was defined."""
        if index not in order and index not in visiting:
            visiting.add(index)
            for earlier in sorted(first[index]):
                self._arrange(earlier, first, order, visiting)
            order[index] = None

    def _prerequisites(self, index: int) -> set[int]:
        return self._providers(self.statements[index].names.reads, index) - {index}

    def _providers(self, names: Iterable[str], index: int) -> set[int]:
        """What gives `names` their values at `index`, and whatever their functions read."""
        found: set[int] = set()
        pending, seen = list(names), set()
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            if name in ("globals", "eval"):  # a look-up by text could mean any function
                pending += [s.node.name for s in self.statements if isinstance(s.node, DEFINITIONS)]
            for source in self._sources(name, index):
                found.add(source)
                pending += self._deferred_reads(source, set())
        return found

    def _deferred_reads(self, index: int, seen: set[int]) -> set[str]:
        """What a statement's functions read when called, and the functions that it holds."""
        seen.add(index)
        names = self.statements[index].names
        deferred_reads = set(names.deferred_reads)
        for name in names.reads:
            for source in self._sources(name, index):
                deferred_reads |= (
                    self._deferred_reads(source, seen) if source not in seen else set()
                )
        return deferred_reads

    def _sources(self, name: str, index: int) -> list[int]:
        """The binding of `name` that holds at `index`, and the changes made to it since."""
        bindings = self.bindings.get(name, [])
        if not bindings:
            return [] if hasattr(builtins, name) else self.bindings.get("*", [])
        earlier = [binding for binding in bindings if binding < index]
        if not earlier and hasattr(builtins, name):
            return []
        found = []
        for binding in reversed(earlier or bindings):  # none earlier: the cells are out of order
            found.append(binding)
            # `import onnx` and `import onnx.reference` add up.
            if not isinstance(self.statements[binding].node, BRANCHES | ast.Import):
                break
        start, stop = min(found), index if earlier else self.end
        if len(found) > 1 and isinstance(self.statements[found[0]].node, ast.Import):
            found = [b for b in found if isinstance(self.statements[b].node, ast.Import)]
        since = start if bindings[0] < start else -1  # a change above the only binding is meant
        changes = [c for c in self.mutations.get(name, ()) if since < c < stop and c != index]
        return [*found, *changes]

    def _mutations_through_aliases(self, index: int) -> Iterator[int]:
        """After `graph = model.graph`, a change to `graph` is a change to `model`."""
        if self._mutated_by(index):
            for name in self.statements[index].names.binds:
                stop = next((b for b in self.bindings[name] if b > index), self.end)
                yield from (c for c in self.mutations.get(name, ()) if index < c < stop)

    def _mutated_by(self, index: int) -> set[str]:
        """What a statement assigns into; if `wide`, also every value that it or its callees use."""
        statement = self.statements[index]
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
                for binding in self.bindings.get(name, ()):
                    pending += self.statements[binding].names.deferred_reads
        return (names.assigns_into | set(filter(self._is_value, used))) - names.binds

    def _is_value(self, name: str) -> bool:
        """False of a module or a function, which a mere use does not change."""
        last = [self.statements[binding].node for binding in self.bindings.get(name, [])[-1:]]
        return any(not isinstance(node, IMPORTS | ast.FunctionDef) for node in last)
