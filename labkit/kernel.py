"""Whether we are in a Jupyter kernel, and whether a person is watching it."""

import sys
from typing import Any

__all__ = ["in_kernel", "watched"]


def _kernel() -> Any:
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


def in_kernel() -> bool:
    return _kernel() is not None


def watched() -> bool:
    """True in JupyterLab, false under nbconvert, where a widget would be an empty box.

    A front end with a person at it offers to answer `input()`; a batch run does not.
    """
    return in_kernel() and bool(getattr(_kernel(), "_allow_stdin", True))
