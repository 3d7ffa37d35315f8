"""A learner's own cells as the two scripts of a submission."""

import ast
import re
from collections.abc import Sequence

from labkit.course.cells import Statement, needed, script

__all__ = ["COMMANDS", "assemble", "started", "uses_labkit"]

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


def uses_labkit(cells: Sequence[str], names: Sequence[str]) -> bool:
    return any(map(_imports_labkit, needed(cells, names)))


def assemble(file: str, cells: Sequence[str], names: Sequence[str]) -> str:
    """The text of one script. An import of labkit is left out, so it costs only its users."""
    purpose, action = SCRIPTS[file]
    statements = [s for s in needed(cells, names) if not _imports_labkit(s)]
    future = [s for s in statements if getattr(s.node, "module", "") == "__future__"]
    rest = [s for s in statements if s not in future and s.text not in ("import os", "import sys")]
    opening = OPENING.format(purpose=purpose, future="".join(f"\n{s.text}\n" for s in future))
    if "sys." not in action and not any("sys" in s.names.reads | s.names.later for s in rest):
        opening = opening.replace("import sys\n", "")
    return f'{opening}{MARKERS.sub("", script(rest))}\n\nif __name__ == "__main__":\n    {action}\n'


def _imports_labkit(statement: Statement) -> bool:
    node = statement.node
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    return is_import and bool(re.match(r"(import|from) labkit\b", ast.unparse(node)))
