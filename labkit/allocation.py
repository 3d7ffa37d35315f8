"""Two costs of allocating memory that can be avoided: needless collections, and page faults."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
KEPT_BYTES = 2**28


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the cycle collector, for code that makes many objects and keeps them.

    The collector would find no garbage, but each of its full passes visits every live object.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """Have glibc keep large freed blocks for reuse, until `release_freed_memory`.

    By default it gives them back to the system, and so each session pays a page fault for every
    page of its weights. That is about half of the time that MiniLM takes to load.
    """
    for setting in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        _call_glibc("mallopt", setting, KEPT_BYTES)


def release_freed_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *args: int) -> None:
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError, OSError):  # another C library
            getattr(ctypes.CDLL(None), function)(*args)
