"""A learner's own cells as the two scripts of a submission."""

import ast
import builtins
import re
from collections.abc import Sequence
from dataclasses import replace

from .cells import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    join_statements,
    required_statements,
)

COMMANDS = ("nodes", "optimize", "levels", "fusion", "equal", "portable")
HEADER = '''"""{purpose}"""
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
GUARD = "with contextlib.suppress(Exception, SystemExit), contextlib.redirect_stdout(None): pass"
MARKERS = re.compile(r"^ *(### (BEGIN|END) SOLUTION|# Your code here)\n", re.MULTILINE)


def is_implemented(cells: Sequence[str], name: str) -> bool:
    """Whether `name` is defined, and no longer stops at the starter's `raise`."""
    own = [s.node for s in required_statements(cells, [name]) if s.names.binds & {name, "*"}]
    for line in own[-1].body if own and isinstance(own[-1], ast.FunctionDef) else ():
        returns = any(isinstance(part, ast.Return) for part in ast.walk(line))
        if returns and not isinstance(line, DEFINITIONS):
            break
        if re.fullmatch(r"raise NotImplementedError(\(\))?", ast.unparse(line)):
            return False
    return bool(own)


def undefined_names(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that a script of `names` reads, but that only the notebook has."""
    statements = _without_labkit(cells, names)
    known = {name for statement in statements for name in statement.names.binds}
    if "*" in known:
        return []
    known |= {*names, "__file__", "os", "sys", *vars(builtins)} - {"display", "get_ipython"}
    return sorted(
        {name for s in statements for name in s.names.reads | s.names.deferred_reads} - known
    )


def drafts(file: str, cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """Texts for one script, from the tidiest to the one that carries the most over."""
    wide = _without_labkit(cells, names, wide=True)
    choices = [_without_labkit(cells, names), wide, list(map(_with_guard, wide))]
    return list(dict.fromkeys(_script_text(file, statements) for statements in choices))


def _with_guard(statement: Statement) -> Statement:
    """If it is a mere experiment, it must neither print nor stop the script."""
    has_call = any(isinstance(part, ast.Call) for part in ast.walk(statement.node))
    if not has_call or isinstance(statement.node, IMPORTS | DEFINITIONS):
        return statement
    block = ast.parse(GUARD).body[0]
    block.body = [statement.node]  # type: ignore[attr-defined]
    return replace(statement, text=ast.unparse(block))


def _script_text(file: str, statements: Sequence[Statement]) -> str:
    purpose, action = SCRIPTS[file]
    future = [s for s in statements if getattr(s.node, "module", "") == "__future__"]
    rest = [s for s in statements if s not in future and s.text not in ("import os", "import sys")]
    header = HEADER.format(purpose=purpose, future="".join(f"\n{s.text}\n" for s in future))
    if "sys." not in action and not any(
        "sys" in s.names.reads | s.names.deferred_reads for s in rest
    ):
        header = header.replace("import sys\n", "")
    if any(s.text.startswith("with contextlib.") for s in rest):
        header = header.replace("import os\n", "import contextlib\nimport os\n")
    return f'{header}{MARKERS.sub("", join_statements(rest))}\n\nif __name__ == "__main__":\n    {action}\n'


def _without_labkit(
    cells: Sequence[str], names: Sequence[str], wide: bool = False
) -> list[Statement]:
    """Without labkit's imports and what is made from them, which then cost only their users."""
    kept, unavailable = [], {"display", "get_ipython"}
    for statement in required_statements(cells, names, wide):
        imports_labkit = re.match(r"(import|from) labkit\b", ast.unparse(statement.node))
        if imports_labkit or unavailable & statement.names.reads:
            unavailable |= statement.names.binds
        else:
            unavailable -= statement.names.binds
            kept.append(statement)
    return kept
