"""Makes the text of `build_graph.py` and `optlevel.py` from the learner's cells."""

import ast
import builtins
import re
from collections.abc import Sequence
from dataclasses import replace

from .cells import DEFINITIONS, IMPORTS, join_statements, required_statements
from .statements import Statement

COMMANDS = ("nodes", "optimize", "levels", "fusion", "equal", "portable")
HEADER = '''"""{purpose}"""
{future}
import os
import sys

# ONNX Runtime reads this when it is imported, and otherwise sends telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

'''
# For each script, its docstring and the body of its `if __name__ == "__main__":`.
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
NOTEBOOK_ONLY = frozenset({"display", "get_ipython"})  # IPython adds these to the builtins
GUARD = "with contextlib.suppress(Exception, SystemExit), contextlib.redirect_stdout(None): pass"
MARKERS = re.compile(r"^ *(### (BEGIN|END) SOLUTION|# Your code here)\n", re.MULTILINE)


def is_implemented(cells: Sequence[str], name: str) -> bool:
    """Whether `name` is defined, and does not stop at the starter's `raise NotImplementedError`."""
    own = [s.node for s in required_statements(cells, [name]) if s.names.binds & {name, "*"}]
    for line in own[-1].body if own and isinstance(own[-1], ast.FunctionDef) else ():
        returns = any(isinstance(part, ast.Return) for part in ast.walk(line))
        if returns and not isinstance(line, DEFINITIONS):
            break
        if re.fullmatch(r"raise NotImplementedError(\(\))?", ast.unparse(line)):
            return False
    return bool(own)


def undefined_names(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that a script of `names` would read, but that exist only in the notebook."""
    statements = _without_labkit(cells, names)
    known = {name for statement in statements for name in statement.names.binds}
    if "*" in known:
        return []
    known |= {*names, "__file__", "os", "sys", *vars(builtins)} - NOTEBOOK_ONLY
    return sorted({name for s in statements for name in s.names.all_reads} - known)


def drafts(file: str, cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """Up to three texts for one script, to be tried in order.

    They are the narrow selection of statements, the wide one, and the wide one with guards.
    """
    wide = _without_labkit(cells, names, wide=True)
    choices = [_without_labkit(cells, names), wide, list(map(_with_guard, wide))]
    return list(dict.fromkeys(_script_text(file, statements) for statements in choices))


def _with_guard(statement: Statement) -> Statement:
    """Wrap a statement that makes a call so that it can neither print nor raise an error.

    The wide selection may include an experiment, such as `print(onnx.load("old.onnx"))`, which
    would spoil the script's JSON or stop the script.
    """
    has_call = any(isinstance(part, ast.Call) for part in ast.walk(statement.node))
    if not has_call or isinstance(statement.node, IMPORTS | DEFINITIONS):
        return statement
    block = ast.parse(GUARD).body[0]
    block.body = [statement.node]  # type: ignore[attr-defined]
    return replace(statement, text=ast.unparse(block))


def _script_text(file: str, statements: Sequence[Statement]) -> str:
    purpose, action = SCRIPTS[file]
    future = [s for s in statements if s.is_future_import]
    rest = [s for s in statements if s not in future and s.text not in ("import os", "import sys")]
    header = HEADER.format(purpose=purpose, future="".join(f"\n{s.text}\n" for s in future))
    if "sys." not in action and not any("sys" in s.names.all_reads for s in rest):
        header = header.replace("import sys\n", "")
    if any(s.text.startswith("with contextlib.") for s in rest):
        header = header.replace("import os\n", "import contextlib\nimport os\n")
    body = MARKERS.sub("", join_statements(rest))
    return f'{header}{body}\n\nif __name__ == "__main__":\n    {action}\n'


def _without_labkit(
    cells: Sequence[str], names: Sequence[str], wide: bool = False
) -> list[Statement]:
    """The required statements, except those that need labkit or IPython in order to run.

    A submission may not import labkit. If the import were kept, every command would fail. Without
    it, only the functions that use labkit fail.
    """
    kept, unavailable = [], set(NOTEBOOK_ONLY)
    for statement in required_statements(cells, names, wide):
        imports_labkit = re.match(r"(import|from) labkit\b", ast.unparse(statement.node))
        if imports_labkit or unavailable & statement.names.reads:
            unavailable |= statement.names.binds
        else:
            unavailable -= statement.names.binds
            kept.append(statement)
    return kept
