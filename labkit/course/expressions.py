"""Finds the expression at which a frame stopped, and reads its parts without calling anything."""

import ast
import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from types import CodeType, TracebackType
from typing import Any

from labkit.course.blame import is_learners
from labkit.course.values import as_code, has_learners_class
from labkit.errors import one_line

UNKNOWN: Any = object()  # the value of a part that cannot be read safely
_MONITOR = 4  # one of the two tool numbers that `sys.monitoring` reserves for nobody
_locals_at_raise: dict[int, dict[str, Any]] = {}  # by the id of a traceback's entry


@contextmanager
def keeping_locals() -> Iterator[None]:
    """Copy a frame's variables when it raises.

    From Python 3.12, a comprehension's variables are gone before any handler sees the error.
    """
    monitoring: Any = getattr(sys, "monitoring", None)
    if monitoring is None or monitoring.get_tool(_MONITOR):
        yield
        return

    def keep(code: CodeType, instruction: int, error: BaseException) -> None:
        if is_learners(code.co_filename):
            _locals_at_raise[id(error.__traceback__)] = dict(sys._getframe(1).f_locals)

    monitoring.use_tool_id(_MONITOR, "labkit")
    monitoring.register_callback(_MONITOR, monitoring.events.RAISE, keep)
    monitoring.set_events(_MONITOR, monitoring.events.RAISE)
    try:
        yield
    finally:
        monitoring.set_events(_MONITOR, 0)
        monitoring.free_tool_id(_MONITOR)
        _locals_at_raise.clear()


class Expression:
    """The code that one entry of a traceback was running. It raises if there is no source."""

    def __init__(self, entry: TracebackType, function: str) -> None:
        frame = entry.tb_frame
        self.function = function
        variables = _locals_at_raise.get(id(entry), frame.f_locals)
        self.names = {**frame.f_builtins, **frame.f_globals, **variables}
        self.lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
        self.tree = ast.parse("".join(self.lines))
        span = next(islice(frame.f_code.co_positions(), entry.tb_lasti // 2, None))
        self.node = _node_at(self.tree, *span)
        # A name that the expression binds itself, or a local with no value yet, is not the
        # variable of that name outside.
        for name in {*_bound_in(self.node), *(set(frame.f_code.co_varnames) - set(variables))}:
            self.names.pop(name, None)

    def where(self, node: Any) -> str:
        """The line of `node`, in which » and « enclose it, and that line's place."""
        first, last = (self.lines[n - 1].encode() for n in (node.lineno, node.end_lineno))
        before, after = first[: node.col_offset].decode(), last[node.end_col_offset :].decode()
        before = before if len(before) < 60 else f"...{before[-50:]}"
        marked = as_code(f"{before}»{one_line(self.text(node), 110)}«{after}", 200)
        return f"{marked} in `{self.function}`, line {node.lineno}"

    def text(self, node: Any) -> str:
        """The source of `node`, in one line."""
        if node.lineno != node.end_lineno:
            return ast.unparse(node)  # which drops the comments
        line: bytes = self.lines[node.lineno - 1].encode()  # columns count bytes
        return line[node.col_offset : node.end_col_offset].decode()

    def value(self, node: ast.AST) -> Any:
        """The value of a name, an attribute, a subscript or a literal of these, or `UNKNOWN`."""
        try:
            return self._read(node)
        except Exception:
            return UNKNOWN

    def _read(self, node: ast.AST) -> Any:
        match node:
            case ast.Name(name):
                return self.names[name]
            case ast.Attribute(inner, name):
                owner = self._read(inner)
                return vars(owner)[name] if has_learners_class(owner) else getattr(owner, name)
            case ast.Subscript(inner, index):
                owner, key = self._read(inner), self._read(index)
                # Reading a missing key would add it to a defaultdict.
                if has_learners_class(owner) or (isinstance(owner, Mapping) and key not in owner):
                    raise LookupError
                return owner[key]
            case ast.Slice(lower, upper, step):
                return slice(*(bound and self._read(bound) for bound in (lower, upper, step)))
            case ast.List(items) | ast.Tuple(items):
                return (list if isinstance(node, ast.List) else tuple)(map(self._read, items))
        return ast.literal_eval(node)


def _node_at(tree: ast.AST, *span: int | None) -> Any:
    """The smallest expression or statement around the span that Python recorded."""
    line, end_line, column, end_column = span
    nodes: list[Any] = [n for n in ast.walk(tree) if isinstance(n, ast.expr | ast.stmt)]
    around = [
        node
        for node in nodes
        if (node.lineno, node.col_offset) <= (line, column)
        and (end_line, end_column) <= (node.end_lineno, node.end_col_offset)
    ]
    # The target of an assignment is of little use without the value that it was given.
    node = [n for n in around if not isinstance(getattr(n, "ctx", None), ast.Store)][-1]
    match node:  # for these, Python may record the whole block
        case ast.For(iter=head) | ast.If(test=head) | ast.While(test=head) | ast.Assert(test=head):
            return head
        case ast.With(items=[ast.withitem(head)]):
            return head
    return node


def _bound_in(node: ast.AST) -> Iterator[str]:
    for inner in ast.walk(node):
        if isinstance(inner, ast.comprehension):
            yield from (n.id for n in ast.walk(inner.target) if isinstance(n, ast.Name))
        elif isinstance(inner, ast.arg):
            yield inner.arg
