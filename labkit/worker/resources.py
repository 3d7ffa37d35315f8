"""Telling a full disk or a lack of memory from a fault of the model.

The runtime reports both as if the model were wrong, or not at all: a write that fails can leave a
short file and no error. So the disk is tested directly, each time that the runtime has written.

Memory can run out for either reason. It is the model's fault only if this machine can still give
an *ordinary* amount, which is well above what any successful call has needed.
"""

import errno
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit.errors import MachineError, one_line

DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
SPARE_DISK_BYTES = 2**16  # a disk that cannot take this much more counts as full
# What C++, the runtime, protobuf, the system's loader and Python say when they get no memory.
NO_MEMORY = re.compile(
    r"bad_alloc|bad allocation|(failed to|cannot) allocate memory|alloc failed|out of memory"
    r"|failed to map segment",
    re.IGNORECASE,
)
NO_THREAD = re.compile(r"pthread_create failed|_beginthreadex failed|can't start new thread")

LEAST_ORDINARY_BYTES = 2**30
ordinary_bytes = LEAST_ORDINARY_BYTES  # it grows after a large call, and goes with each request


def disk_error(reason: str | None, path: Path | None = None) -> MachineError:
    """The error for a disk that has no room for `path`, or else for temporary files."""
    if path:
        return MachineError(
            f"The disk has no room for {path} ({reason}); free some space or choose another place."
        )
    return MachineError(
        f"The disk has no room for temporary files ({reason}); free some space, or set TMPDIR to "
        "a folder on another disk."
    )


def memory_error(cause: object) -> MachineError:
    error = MachineError(
        f"There is not enough memory ({one_line(cause, 200) or 'an allocation failed'}); free "
        "some, raise this process's limit, or use a larger machine."
    )
    error.out_of_memory = True
    return error


def is_out_of_memory(error: object) -> bool:
    return isinstance(error, MemoryError) or bool(NO_MEMORY.search(str(error)))


def require_memory(cause: object, size: int = 0) -> None:
    """Raise `MachineError` unless this process can have `size` bytes, or the ordinary amount."""
    try:
        bytes(size or ordinary_bytes)  # reserved and never touched, so it takes no time
    except MemoryError:
        raise memory_error(cause) from None


def require_disk(*written: Path) -> None:
    """Raise `MachineError` if the temporary folder is full, or a `written` file was cut short.

    Call it before deleting any file, since that would make room again.
    """
    with machine_faults(), tempfile.TemporaryFile() as file:
        file.write(bytes(SPARE_DISK_BYTES))
    if sys.platform != "win32":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if any(path.exists() and path.stat().st_size == limit for path in written):
            raise disk_error(os.strerror(errno.EFBIG))


def raise_if_machine(error: Exception, path: Path | None = None) -> None:
    """Raise `MachineError` if the machine caused `error`. `path` is what was being written."""
    if isinstance(error, MachineError):
        raise error
    if isinstance(error, OSError) and error.errno in DISK_ERRORS:
        raise disk_error(error.strerror, path) from None
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        raise disk_error("no folder can be written") from None
    if NO_THREAD.search(str(error)):
        raise memory_error("a thread cannot start") from None
    if is_out_of_memory(error):
        require_memory("an allocation failed")


@contextmanager
def machine_faults() -> Iterator[None]:
    """Apply `raise_if_machine` to whatever the block raises."""
    try:
        yield
    except Exception as error:
        raise_if_machine(error)
        raise
