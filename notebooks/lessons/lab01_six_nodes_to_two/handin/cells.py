"""Selects the statements of a notebook that some names depend on: a backward program slice.

The hard part is mutation. `model.ir_version = 8` clearly changes `model`. But `nodes.append(n)`
changes `nodes` and `print(nodes)` does not, and both are just calls. So there are two selections.
The narrow one follows assignments only, and gives a tidy script that may lack a statement. The
wide one assumes that any use of a value changes it, and may include the learner's experiments.
The hand-in runs the scripts to see which one is right.
"""

import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from labkit.measure.model.graph import reachable

from .statements import Statement, split_statements

IMPORTS = ast.Import | ast.ImportFrom
DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
BRANCHES = ast.If | ast.For | ast.While | ast.Try | ast.Match  # may leave a name as it was


def required_statements(
    cells: Sequence[str], names: Sequence[str], wide: bool = False
) -> list[Statement]:
    """The statements that give `names` their final values, in an order in which they can run.

    Magics, cells that are not Python, and names that no cell defines are ignored.
    """
    statements: list[Statement] = []
    for cell in cells:
        with suppress(SyntaxError):
            statements += split_statements(cell)
    return _Dependencies(statements, set(names), wide).select()


def join_statements(statements: Sequence[Statement]) -> str:
    """The statements as the text of one file, with blank lines as PEP 8 has them."""
    parts = [statements[0].text] if statements else []
    for above, below in pairwise(statements):
        at_imports = isinstance(above.node, IMPORTS) != isinstance(below.node, IMPORTS)
        at_definition = isinstance(above.node, DEFINITIONS) or isinstance(below.node, DEFINITIONS)
        parts.append("\n" * (3 if at_definition else 2 if at_imports else 1) + below.text)
    return "".join(parts) + "\n"


class _Dependencies:
    """The dependencies between a notebook's statements, which are identified by their indices.

    For each name, `bindings` lists the statements that define it, and `mutations` lists those
    that change its value in place.
    """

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
        """The statements that the wanted names depend on, with each import only once."""
        required = reachable(
            self._providers(self.wanted, self.end),
            lambda index: [*self._prerequisites(index), *self._mutations_through_aliases(index)],
        )
        if not required:
            return []
        # This keeps the notebook's order, but moves a definition up if it was used earlier.
        order = reachable(sorted(required), self._prerequisites)
        future_imports = [s for s in self.statements if s.is_future_import]
        imported: set[str] = set()
        kept = []
        for statement in [*future_imports, *(self.statements[index] for index in order)]:
            if not isinstance(statement.node, IMPORTS):
                kept.append(statement)
            elif (line := ast.unparse(statement.node)) not in imported:
                imported.add(line)
                kept.append(statement)
        return kept

    def _prerequisites(self, index: int) -> list[int]:
        """The statements that must run before this one."""
        return sorted(self._providers(self.statements[index].names.reads, index) - {index})

    def _providers(self, names: Iterable[str], index: int) -> set[int]:
        """The statements that make `names` usable at `index`.

        A function is usable only if the globals that its body reads have values too.
        """

        def also_needed(name: str) -> Iterator[str]:
            if name in ("globals", "eval"):  # these can look up any function by its name
                yield from (s.node.name for s in self.statements if isinstance(s.node, DEFINITIONS))
            # After `COMMANDS = {"nodes": nodes}`, a user of COMMANDS may call `nodes`.
            for source in reachable(self._sources(name, index), self._sources_of_reads):
                yield from self.statements[source].names.deferred_reads

        needed = reachable(names, also_needed)
        return {source for name in needed for source in self._sources(name, index)}

    def _sources_of_reads(self, index: int) -> list[int]:
        reads = self.statements[index].names.reads
        return [source for name in reads for source in self._sources(name, index)]

    def _sources(self, name: str, index: int) -> list[int]:
        """The statements that define the value of `name` at `index`, and that change it since."""
        bindings = self.bindings.get(name, [])
        if not bindings:  # it may come from `from helpers import *`
            return [] if hasattr(builtins, name) else self.bindings.get("*", [])
        earlier = [binding for binding in bindings if binding < index]
        if not earlier and hasattr(builtins, name):
            return []
        found = []
        # With no earlier binding, the cells were run out of order, so a later one is used.
        for binding in reversed(earlier or bindings):
            found.append(binding)
            # Go on past a branch, which may not have run, and past an import, because
            # `import onnx` and `import onnx.reference` both bind `onnx` and are both needed.
            if not isinstance(self.statements[binding].node, BRANCHES | ast.Import):
                break
        start, stop = min(found), index if earlier else self.end
        if len(found) > 1 and isinstance(self.statements[found[0]].node, ast.Import):
            found = [b for b in found if isinstance(self.statements[b].node, ast.Import)]
        # A change above the name's first binding has no older value to apply to, so it counts.
        since = start if bindings[0] < start else -1
        changes = [c for c in self.mutations.get(name, ()) if since < c < stop and c != index]
        return [*found, *changes]

    def _mutations_through_aliases(self, index: int) -> Iterator[int]:
        """After `graph = model.graph`, a change to `graph` is a change to `model`."""
        if self._mutated_by(index):
            for name in self.statements[index].names.binds:
                stop = next((b for b in self.bindings[name] if b > index), self.end)
                yield from (c for c in self.mutations.get(name, ()) if index < c < stop)

    def _mutated_by(self, index: int) -> set[str]:
        """The names whose values a statement changes in place.

        These are the names that it assigns into. In the wide selection, they are also all the
        values that it reads, directly or through the functions that it calls.
        """
        statement = self.statements[index]
        names = statement.names
        only_defines = isinstance(statement.node, IMPORTS | DEFINITIONS) and not getattr(
            statement.node, "decorator_list", None
        )
        # A statement that calls a wanted function is only trying it out.
        if not self.wide or only_defines or names.calls & self.wanted:
            return names.assigns_into - names.binds

        def read_by_function(name: str) -> Iterator[str]:
            for binding in self.bindings.get(name, ()):
                yield from self.statements[binding].names.deferred_reads

        used = reachable(names.reads, read_by_function)
        return (names.assigns_into | set(filter(self._is_value, used))) - names.binds

    def _is_value(self, name: str) -> bool:
        """Whether `name` is a variable. Using a module or a function does not change it."""
        last = [self.statements[binding].node for binding in self.bindings.get(name, [])[-1:]]
        return any(not isinstance(node, IMPORTS | ast.FunctionDef) for node in last)
