"""Whether this is a Jupyter kernel, and whether a person is there to see its output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, wraps
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_deferring_views = ContextVar("deferring_views", default=False)


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def _kernel() -> Any:
    return getattr(_shell(), "kernel", None)


def in_kernel() -> bool:
    return _kernel() is not None


def is_interactive() -> bool:
    """True in JupyterLab, false under nbconvert, where a widget would be an empty box.

    A front end with a person at it offers to answer `input()`; a batch run does not.
    """
    return in_kernel() and bool(getattr(_kernel(), "_allow_stdin", True))


def running_cell() -> tuple[str, int] | None:
    """The cell that a kernel is running, by its id or else its code, and the number of this run."""
    if not in_kernel():
        return None
    request = _kernel().get_parent()
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    return str(cell), _shell().execution_count


def after_each_cell(callback: Callable[[object], None]) -> None:
    """Have IPython, if this is IPython, pass each cell's result to `callback`, once."""
    if shell := _shell():
        shell.events.register("post_run_cell", callback)


def for_show(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function whose result is only there to be looked at: a picture, a table, a timing.

    Under `deferring_views` the call is deferred until some code uses the result. So never mark a
    function that returns a model, a path or an array. Mark one that writes a file, which a later
    cell might read, only if the lesson calls it below its last check.
    """

    @wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        if _deferring_views.get():
            return cast(T, _Deferred(function, args, options))
        return function(*args, **options)

    return call


@contextmanager
def deferring_views(on: bool = True) -> Iterator[None]:
    """Defer the calls of `for_show` functions. The grader runs cells under this to save time."""
    token = _deferring_views.set(on)
    try:
        yield
    finally:
        _deferring_views.reset(token)


class _Deferred:
    """A proxy for the result of a call. The call is made when the result is first used."""

    def __init__(self, function: Callable[..., Any], args: Any, options: Any) -> None:
        self._function, self._args, self._options = function, args, options

    @cached_property
    def _result(self) -> Any:
        args = [arg._result if isinstance(arg, _Deferred) else arg for arg in self._args]
        with deferring_views(False):
            return self._function(*args, **self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # IPython looks for `_repr_html_` and the like
            raise AttributeError(name)
        return getattr(self._result, name)

    def __bool__(self) -> bool:
        return bool(self._result)

    def __len__(self) -> int:
        return len(self._result)

    def __iter__(self) -> Iterator[Any]:
        yield from self._result

    def __getitem__(self, key: object) -> Any:
        return self._result[key]
