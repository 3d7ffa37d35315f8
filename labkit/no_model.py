"""What a notebook holds in place of a model that could not be loaded.

The cells after it must neither stop Run All nor write results about some other model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

from labkit.errors import LabkitError
from labkit.text import Displayed, Table

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, repr=False)
class NoModel(Displayed):
    """It is false, shows `why`, and raises that wherever it is read as a path."""

    why: str

    def __bool__(self) -> bool:
        return False

    def __fspath__(self) -> NoReturn:
        raise LabkitError(self.why)

    def table(self) -> Table:
        return Table([], [], "No model: nothing was measured or written", [self.why])


def needs_model(function: F) -> F:
    """Given a `NoModel` first, the function does nothing, and returns that to be shown."""

    @wraps(function)
    def guarded(*args: Any, **options: Any) -> Any:
        model = args[0] if args else options.get("model")
        return model if isinstance(model, NoModel) else function(*args, **options)

    return cast(F, guarded)
