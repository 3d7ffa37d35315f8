"""What an error in a learner's code says, and what lies behind it."""

import re
import sysconfig
import traceback
from collections.abc import Mapping
from pathlib import Path

from labkit.errors import one_line

__all__ = ["describe_error", "likely_cause"]

# The slips that any lab can meet: a pattern in the error's text, and its cause.
COMMON = {
    "NameError": "A name is misspelt, or its cell has not run since the kernel started.",
    "not JSON serializable": (
        "JSON takes plain Python values: put a numpy number through `float()`, and a set or a "
        "field of the model through `list()` or `sorted()`."
    ),
    r"Unexpected input data type.*Actual: \(tensor\(double": (
        "numpy makes float64; add `.astype(np.float32)`."
    ),
    "incompatible function arguments.*GraphOptimizationLevel": (
        "The level arrives as text. `getattr(ort.GraphOptimizationLevel, level)` looks it up."
    ),
    "SystemError : 21|Is a directory": (
        'That path is a folder. Name a file in it: `os.path.join(folder, "saved.onnx")`.'
    ),
    r"AttributeError: (.* attribute ')?(node|initializer)\b": (
        "The nodes and initializers belong to the model's graph: `onnx.load(path).graph`."
    ),
}


def likely_cause(said: str, causes: Mapping[str, str] | None = None) -> str:
    """The cause of an error, or "" if none is known.

    Args:
        said: The error's text.
        causes: A check's own causes, by words in the error. They come before the common ones.
    """
    own = (cause for words, cause in (causes or {}).items() if words in said)
    common = (cause for pattern, cause in COMMON.items() if re.search(pattern, said))
    return next(own, "") or next(common, "")


def describe_error(error: BaseException) -> str:
    """An exception, with the learner's own last line and none of ours or a library's."""
    paths = sysconfig.get_paths()
    others = (str(Path(__file__).parents[1]), paths["stdlib"], paths["purelib"], "<frozen")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(others)
    ]
    where = ""
    if frames:
        line = f": `{frames[-1].line}`" if frames[-1].line else ""
        where = f" (in {frames[-1].name}{line})"
    return f"{type(error).__name__}: {one_line(error, 350)}{where}"
