"""A learner's own cells as the two scripts of a submission."""

import ast
import builtins
import re
from collections.abc import Sequence

from labkit.labs.lab01_six_nodes_to_two.handin.cells import Statement, needed, script

__all__ = ["COMMANDS", "assemble", "lacking", "started"]

COMMANDS = ("nodes", "optimize", "levels", "fusion", "equal", "portable")
OPENING = '''"""{purpose}"""
{future}
import os
import sys

# ONNX Runtime reads this when it is imported, and otherwise sends telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

'''
# File: (its docstring, what it does when run).
SCRIPTS = {
    "build_graph.py": (
        "Write graph.onnx: python build_graph.py",
        'with open("graph.onnx", "wb") as file:\n'
        "        file.write(build_graph().SerializeToString())",
    ),
    "optlevel.py": (
        "Measure what ONNX Runtime does to a model: python optlevel.py COMMAND MODEL ...",
        "sys.exit(main(sys.argv[1:]))",
    ),
}
MARKERS = re.compile(r"^ *(### (BEGIN|END) SOLUTION|# Your code here)\n", re.MULTILINE)


def started(cells: Sequence[str], name: str) -> bool:
    """Whether `name` is defined, and is no longer the starter."""
    own = [s for s in needed(cells, [name]) if name in s.names.binds]
    return bool(own) and not any(
        re.fullmatch(r"raise NotImplementedError(\(\))?", ast.unparse(line))
        for line in (own[-1].node.body if isinstance(own[-1].node, ast.FunctionDef) else ())
    )


def lacking(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that a script of `names` reads, but that only the notebook has."""
    statements = _standalone(cells, names)
    known = {name for statement in statements for name in statement.names.binds}
    if "*" in known:
        return []
    known |= {*names, "__file__", "os", "sys", *vars(builtins)} - {"display", "get_ipython"}
    return sorted({name for s in statements for name in s.names.reads | s.names.later} - known)


def assemble(file: str, cells: Sequence[str], names: Sequence[str]) -> str:
    """The text of one script."""
    purpose, action = SCRIPTS[file]
    statements = _standalone(cells, names)
    future = [s for s in statements if getattr(s.node, "module", "") == "__future__"]
    rest = [s for s in statements if s not in future and s.text not in ("import os", "import sys")]
    opening = OPENING.format(purpose=purpose, future="".join(f"\n{s.text}\n" for s in future))
    if "sys." not in action and not any("sys" in s.names.reads | s.names.later for s in rest):
        opening = opening.replace("import sys\n", "")
    return f'{opening}{MARKERS.sub("", script(rest))}\n\nif __name__ == "__main__":\n    {action}\n'


def _standalone(cells: Sequence[str], names: Sequence[str]) -> list[Statement]:
    """Without labkit's imports and what is made from them, which then cost only their users."""
    kept, gone = [], set[str]()
    for statement in needed(cells, names):
        imports_labkit = re.match(r"(import|from) labkit\b", ast.unparse(statement.node))
        if imports_labkit or gone & statement.names.reads:
            gone |= statement.names.binds
        else:
            kept.append(statement)
    return kept
