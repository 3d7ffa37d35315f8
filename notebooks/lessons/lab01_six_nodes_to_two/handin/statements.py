"""Splits a cell into top-level statements, and finds the names that each defines and reads."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

# A line of IPython syntax. Group 1 is its indentation, and group 2 the Python after `%time`.
MAGIC = re.compile(r"(\s*)(?:%time\s+(.*)|[%!?].*|[\w.]+\?\??\s*|[\w, ]+=\s*[%!].*|pip .*)")
RUN_MAGIC = re.compile(r"%run\s+(?:-i\s+)?(?:\./)?([^\W\d]\w*)(?:\.py)?")
# These cell magics run their body as Python, and the names that it defines stay defined.
PYTHON_CELL_MAGIC = re.compile(r"%%(time|capture|prun)\b")

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass
class NameUsage(ast.NodeVisitor):
    """The global names that some code uses, found by visiting it in the order in which it runs.

    For `def f(x=a): return b`, `f` is in `binds` and `a` is in `reads`. `b` is in `deferred_reads`,
    because it is not looked up until `f` is called, and so a later cell may define it.
    """

    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)  # when the code itself runs
    deferred_reads: set[str] = field(
        default_factory=set
    )  # when a function that it defines is called
    assigns_into: set[str] = field(default_factory=set)  # `a`, in `a.b = 1` or `a[0] = 1`
    calls: set[str] = field(default_factory=set)  # when the code itself runs
    declared_global: set[str] = field(default_factory=set)

    @property
    def all_reads(self) -> set[str]:
        return self.reads | self.deferred_reads

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.binds.add(node.id)
        elif node.id not in self.binds:
            self.reads.add(node.id)

    def visit_Assign(self, node: ast.Assign) -> None:
        for part in (node.value, *node.targets):
            self.visit(part)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        for part in (node.value, node.annotation, node.target) if node.value else [node.annotation]:
            self.visit(part)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.reads |= _root_name(node.target) - self.binds
        self.generic_visit(node)

    def visit_alias(self, node: ast.alias) -> None:
        self.binds.add(node.asname or node.name.partition(".")[0])

    def visit_Global(self, node: ast.Global) -> None:
        self.declared_global.update(node.names)

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Name):
            self.calls.add(node.func.id)
        self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, Function | ast.ClassDef):
            self._visit_definition(node)
        elif isinstance(node, Comprehension):
            inner = NameUsage()
            for part in (*node.generators, *ast.iter_child_nodes(node)):
                inner.visit(part)
            self._merge_scope(inner, runs_now=True)
            self.calls |= inner.calls
        else:
            if isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
                self.assigns_into |= _root_name(node)
            elif isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                self.binds.add(node.name)
            super().generic_visit(node)

    def _merge_scope(self, inner: "NameUsage", *, runs_now: bool) -> None:
        """Add what a nested scope reads. A class body runs now, and a function body later."""
        if runs_now:
            self.reads |= inner.reads - self.binds
        else:
            self.deferred_reads |= inner.reads
        self.deferred_reads |= inner.deferred_reads - inner.binds

    def _visit_definition(self, node: Function | ast.ClassDef) -> None:
        body = node.body if isinstance(node.body, list) else [node.body]
        for part in ast.iter_child_nodes(node):  # decorators, defaults, annotations and bases
            if not any(part is line for line in body):
                self.visit(part)
        inner = NameUsage(binds=set() if isinstance(node, ast.ClassDef) else _parameters(node))
        for line in body:
            inner.visit(line)
        if isinstance(node, ast.ClassDef):
            inner.binds.clear()  # a method does not see the names of its class
            self._merge_scope(inner, runs_now=True)
        else:
            inner.binds -= inner.declared_global
            inner.reads = inner.reads - inner.binds | inner.declared_global
            self._merge_scope(inner, runs_now=False)
        if not isinstance(node, ast.Lambda):
            self.binds.add(node.name)


@dataclass(frozen=True)
class Statement:
    """One top-level statement. `text` is its source, with the comments that belong to it."""

    text: str
    node: ast.stmt = field(repr=False)
    names: NameUsage = field(repr=False)

    @property
    def is_future_import(self) -> bool:
        return getattr(self.node, "module", "") == "__future__"


def _root_name(node: ast.AST) -> set[str]:
    """`{"a"}` for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _parameters(node: Function) -> set[str]:
    return {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}


@lru_cache(maxsize=1024)
def split_statements(cell: str) -> tuple[Statement, ...]:
    """The top-level statements of a cell. Raises SyntaxError if the cell is not Python."""
    found = []
    try:
        for text, node in _with_source_text(*_parse(cell)):
            names = NameUsage()
            names.visit(node)
            found.append(Statement(text, node, names))
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(f"Python cannot read it ({type(error).__name__})") from None
    return tuple(found)


def _parse(cell: str) -> tuple[list[str], ast.Module]:
    """The cell's lines and their syntax tree, with IPython's magics replaced by plain Python.

    A line is treated as a magic only after Python has reported a syntax error on it, so a `%` in a
    string or in arithmetic is left alone. `%run helpers.py` becomes `from helpers import *`,
    `%time f()` becomes `f()`, and any other magic becomes `pass`.
    """
    lines = textwrap.dedent(re.sub(r"\r\n?", "\n", cell).lstrip("\ufeff")).split("\n")
    first = next((line for line in lines if line.strip()), "")
    if first.startswith("%%") and not PYTHON_CELL_MAGIC.match(first):
        lines = []
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                return lines, ast.parse("\n".join(lines))
        except SyntaxError as error:
            number = (error.lineno or 0) - 1
            magic = MAGIC.fullmatch(lines[number]) if 0 <= number < len(lines) else None
            if magic is None:
                raise
            script = RUN_MAGIC.fullmatch(lines[number].strip())
            python = f"from {script[1]} import *" if script else magic[2]
            lines[number] = magic[1] + (python or "pass")


def _with_source_text(lines: list[str], tree: ast.Module) -> Iterator[tuple[str, ast.stmt]]:
    """Each statement, with the comments above it and any indented comments below it."""
    top = 0
    for node, following in zip(tree.body, [*tree.body[1:], None], strict=False):
        end = node.end_lineno or node.lineno
        if isinstance(node, ast.Import) and len(node.names) > 1:  # split `import a, b`
            for alias in node.names:
                yield ast.unparse(ast.Import([alias])), ast.Import([alias])
        elif node.col_offset or (following and following.lineno == end):  # a; b
            yield ast.unparse(node), node
        else:
            while end < len(lines) and re.match(r"\s+#", lines[end]):
                end += 1
            yield "\n".join(lines[top:end]).strip(), node
        top = end
