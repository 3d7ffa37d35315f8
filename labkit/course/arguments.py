"""Compares the arguments of a failed library call with that function's annotations."""

import ast
import collections.abc
import dis
import inspect
import numbers
import re
import sys
import typing
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, takewhile
from types import FrameType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import numpy as np

from labkit.course.values import has_learners_class, type_in_words

# What libraries accept in practice, such as a numpy integer for `int`.
_ALSO_FITS: dict[type, Any] = {
    bool: numbers.Integral | np.bool_,
    int: numbers.Integral,
    float: numbers.Real,
    str: str | bytes,
    np.ndarray: np.ndarray | np.generic,
}
_LISTS = (list, Sequence, Collection, Iterable)


class Argument(NamedTuple):
    """One argument of a call: the learner's code for it, and what the function received."""

    name: str
    node: ast.expr
    value: Any
    annotation: Any
    reassigned: bool  # the function may have replaced the value since


def arguments(call: ast.Call, function: Any, frames: Iterable[FrameType]) -> list[Argument]:
    """The arguments of `call`, read from the frame of `function`. A function in C has none."""
    body = inspect.unwrap(function.__init__ if inspect.isclass(function) else function)
    code = getattr(body, "__code__", None)
    if not code or not (frame := next((each for each in frames if each.f_code is code), None)):
        return []
    parameters = inspect.signature(function).parameters
    plain = [name for name in parameters if name in code.co_varnames[: code.co_argcount]]
    positional = takewhile(lambda node: not isinstance(node, ast.Starred), call.args)
    given = dict(zip(plain, positional, strict=False))
    given |= {str(each.arg): each.value for each in call.keywords if each.arg in parameters}
    stored = str([i.argval for i in dis.get_instructions(code) if i.opname.startswith("STORE_")])
    return [
        Argument(
            f"`{name}` of `{function.__name__}`",
            node,
            frame.f_locals[name],
            _resolve(parameters[name].annotation, frame),
            repr(name) in stored,
        )
        for name, node in given.items()
        if name in frame.f_locals
    ]


def _resolve(annotation: Any, frame: FrameType) -> Any:
    """The type that an annotation names. Its module may import that only for type checkers."""
    if not isinstance(annotation, str):
        return Any if annotation is inspect.Parameter.empty else annotation
    names = sys.modules | vars(typing) | vars(collections.abc) | frame.f_globals
    try:
        return eval(annotation, names)
    except Exception:
        return Any


def mismatch(value: Any, annotation: Any) -> str:
    """How `value` differs from the annotation, in words, or "" if it may fit."""
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        found = [mismatch(value, option) for option in inner]
        return max(found, key=len) if all(found) else ""
    if has_learners_class(value) or not isinstance(kind, type) or kind is Any:
        return ""
    if kind in _LISTS and isinstance(value, Iterable):
        items = islice(value, 1000) if inner and isinstance(value, Collection) else ()
        odd = next(filter(None, (mismatch(item, inner[0]) for item in items)), "")
        if not isinstance(value, str):
            return odd and f"{type_in_words(type(value))} that holds {odd}"
        return odd and "a str"
    is_file = kind is typing.IO and hasattr(value, "read")  # `typing.IO` has no instances
    if is_file or isinstance(value, _ALSO_FITS.get(kind, kind)):
        return ""
    return f"the class {value.__name__}" if isinstance(value, type) else type_in_words(type(value))


def in_words(annotation: Any) -> str:
    """An annotation as a phrase, such as "a list of TensorProto"."""
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return " or ".join(in_words(option) for option in inner if option is not type(None))
    if kind in _LISTS and inner:
        return "a list of " + re.sub(r"\ban? ", "", in_words(inner[0]))
    return type_in_words(kind)
