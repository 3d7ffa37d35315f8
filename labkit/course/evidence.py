"""The evidence for an error: the learner's failing expression, and the values in it.

Every line is read from the traceback and its frames. None is a guess at what the learner meant.
"""

import ast
import inspect
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from traceback import walk_tb
from types import CodeType, TracebackType
from typing import Any

from google.protobuf.message import Message

from labkit.course.arguments import Argument, arguments, in_words, mismatch
from labkit.course.blame import is_learners
from labkit.course.expressions import UNKNOWN, Expression
from labkit.course.result import Lines
from labkit.course.values import as_code, has_learners_class, with_type

MAX_PARTS = 4


def evidence(error: BaseException) -> tuple[Lines, Lines]:
    """The lines to show, and the lines to fold away. Code with no source gives none."""
    entries, entry = dict[str, TracebackType](), error.__traceback__
    while entry:
        if is_learners((code := entry.tb_frame.f_code).co_filename):
            # A comprehension, or a recursive call, takes the place of the function around it.
            named = [part for part in code.co_qualname.split(".") if part.isidentifier()]
            function = named[-1] if named else code.co_name
            entries.pop(function, None)
            entries[function] = entry
        entry = entry.tb_next
    shown, folded = list[tuple[str, str]](), list[tuple[str, str]]()
    for function, entry in reversed(entries.items()):
        with suppress(Exception):  # whatever was found until then is still true
            failed = Expression(entry, function)
            if shown:
                # The function that the check called is the learner's; others may be given code.
                lines = shown if function == next(iter(entries)) else folded
                lines.append(("Called from", failed.where(failed.node)))
            else:
                shown.extend(_explain(failed, entry, error))
                folded.extend(_parameters(failed, entry.tb_frame.f_code))
    return tuple(shown), tuple(folded)


def _explain(
    code: Expression, entry: TracebackType, error: BaseException
) -> Iterator[tuple[str, str]]:
    node, known, wrong = code.node, dict[ast.AST, Any](), ""
    if isinstance(error, AttributeError) and getattr(node, "attr", "") == error.name:
        known[node.value] = error.obj  # even if it is the result of a call
    with suppress(Exception):  # such as an annotation that `isinstance` cannot use
        given = _stored_in_a_field(code) if isinstance(error, TypeError) else []
        if isinstance(node, ast.Call):
            given += arguments(node, code.value(node.func), (frame for frame, _ in walk_tb(entry)))
            known = {each.node: each.value for each in given if not each.reassigned}
        for each in given if isinstance(error, TypeError | AttributeError | ValueError) else ():
            if got := mismatch(each.value, each.annotation):
                wrong = f"{each.name} takes {in_words(each.annotation)}; it got {got}."
                node = each.node
                break
    yield "Where", code.where(node)
    if wrong:
        yield "Wrong type", wrong
    for text, value in islice(dict(_parts(code, node, known)).items(), MAX_PARTS):
        yield "Value", f"{as_code(text, 60)} is {with_type(value)}"
    # A name that is missing inside a library is not one that the learner misspelt.
    is_theirs = not entry.tb_next or isinstance(code.node, ast.Attribute)
    if is_theirs and (close := _close_name(code, error)):
        yield "Close name", close


def _parameters(failed: Expression, function: CodeType) -> Iterator[tuple[str, str]]:
    for name in function.co_varnames[: function.co_argcount]:
        if name.isidentifier() and name in failed.names:
            yield "Parameter", f"`{name}` is {with_type(failed.names[name])}"


def _parts(code: Expression, node: ast.AST, known: dict[ast.AST, Any]) -> Iterator[tuple[str, Any]]:
    """The largest parts of `node` whose values are known, but for literals and modules."""
    if not any(isinstance(inner, ast.Name) for inner in ast.walk(node)):
        return
    value = known.get(node, code.value(node))
    is_literal = isinstance(node, ast.List | ast.Tuple | ast.Slice) and node not in known
    if value is not UNKNOWN and not is_literal:
        if not inspect.ismodule(value):
            yield code.text(node), value
        return
    for inner in ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and inner is node.func and callable(code.value(inner)):
            if isinstance(inner, ast.Attribute):  # the object of a method
                yield from _parts(code, inner.value, known)
        else:
            yield from _parts(code, inner, known)


def _stored_in_a_field(code: Expression) -> list[Argument]:
    """A field of a library's object has no annotation, but what it holds now shows its type."""
    match code.node:
        case ast.Assign([ast.Attribute(inner) | ast.Subscript(inner) as place], new):
            kind: Any = type(held := code.value(place))
            if held is UNKNOWN:
                return []
            if isinstance(held, MutableSequence):
                kind = Sequence[type(held[0])] if held else Any  # type: ignore[misc]
        case ast.Call(ast.Attribute(inner, "append" | "insert" | "extend") as place, [*_, new]):
            held = code.value(inner)
            if has_learners_class(held) or not isinstance(held, MutableSequence) or not held:
                return []
            kind = Sequence[type(held[0])] if place.attr == "extend" else type(held[0])  # type: ignore[misc]
        case _:
            return []
    value = code.value(new)
    if value is UNKNOWN or type(code.value(inner)).__module__ in ("builtins", "__main__"):
        return []
    return [Argument(as_code(code.text(place)), new, value, kind, reassigned=False)]


def _close_name(code: Expression, error: BaseException) -> str:
    """For a name or an attribute that does not exist: one that does, and is spelt much like it."""
    if isinstance(error, UnboundLocalError):  # the name is spelt right, but has no value yet
        return ""
    if isinstance(error, NameError) and isinstance(code.node, ast.Name):
        name = code.node.id
        if any(isinstance(n, ast.Constant) and n.value == name for n in ast.walk(code.tree)):
            return f'Your code also has the string `"{name}"`, with quotes.'
        # `model_at` and `build_graph` are other names than `model` and `graph`, not misspellings.
        return _closest(name, {n: n for n in code.names if name not in n.split("_")})
    if not isinstance(error, AttributeError):
        return ""
    match code.node:
        case ast.Assign([ast.Attribute(inner, name)]):  # here the error does not hold the object
            owner = code.value(inner)
        case _ if error.name:
            owner, name = error.obj, error.name
        case _:
            return ""
    own = object.__dir__(owner) if has_learners_class(owner) else dir(owner)
    if owner is UNKNOWN or name in own:
        return ""
    paths = {each: f".{each}" for each in own}
    if isinstance(owner, Message):  # also look one level down, as from a model to its graph
        for field, inside in owner.ListFields():
            if isinstance(inside, Message):
                below = inside.DESCRIPTOR.fields_by_name
                paths = {each: f".{field.name}.{each}" for each in below} | paths
    return _closest(name, paths)


def _closest(name: str, paths: dict[str, str]) -> str:
    public = {each.lower(): path for each, path in paths.items() if not each.startswith("_")}
    # A misspelling rarely changes the first letter, and `found` is no typo for `round`.
    alike = [each for each in public if each[0] == name[0].lower()]
    close = get_close_matches(name.lower(), alike, 1, 0.75)
    close = close or [each for each in public if each.endswith(f"_{name.lower()}")][:2]
    found = " and ".join(f"`{public[each]}`" for each in close)
    return found and f"There is no `{name}`, but there is {found}."
