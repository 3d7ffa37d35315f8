"""Confining a process on Linux, with no privileges. On other systems these do nothing.

Landlock forbids writing outside one folder, and signalling the processes outside. Correct
programs do write to `/tmp` by that name, so it stays open, and is private where that is allowed.
"""

import ctypes
import os
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from labkit.course.sources import course_folders

TMP = Path("/tmp")
ALWAYS_WRITABLE = ("/tmp", "/dev/null", "/dev/shm", "/dev/dri")

# From the kernel's landlock.h, prctl.h, sched.h and mount.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_SCOPE_SIGNAL = 1 << 1
_PDEATHSIG, _CHILD_SUBREAPER, _NO_NEW_PRIVS = 1, 36, 38
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_LOCKED = 2 | 4 | 8  # nosuid, nodev and noexec, which an ordinary user may not drop


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *args: int | bytes | None) -> int:
    if sys.platform != "linux":
        raise OSError("only Linux has this")
    wide = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = int(getattr(_libc(), function)(*wide))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function} failed")
    return result


def adopt_orphans() -> None:
    """Keep every descendant findable under this process, and end when the grader does."""
    with suppress(OSError):
        _call("prctl", _CHILD_SUBREAPER, 1, 0, 0, 0)
        _call("prctl", _PDEATHSIG, signal.SIGKILL, 0, 0, 0)


@cache
def _landlock_version() -> int:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def can_confine() -> bool:
    """Whether `confine` protects files in full. Before Linux 6.2, any can still be truncated."""
    return _landlock_version() >= 3


def confine(folder: Path) -> None:
    """From now on this process and its children write only in `folder`. It cannot be undone."""
    if _landlock_version() < 2:  # version 1 forbids moves between folders, which honest code needs
        return
    on_files = _WRITE_FILE | (_TRUNCATE if can_confine() else 0)
    writing = on_files | _MAKE_AND_REMOVE | _REFER
    handled = struct.pack("=3Q", writing, 0, _SCOPE_SIGNAL if _landlock_version() >= 6 else 0)
    rules = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for path in filter(Path.exists, (folder, *map(Path, ALWAYS_WRITABLE))):
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", writing if path.is_dir() else on_files, handle)
        _call("syscall", _ADD_RULE, rules, 1, rule, 0)
        os.close(handle)
    _call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def hide_tmp(private: Path, keep: Path) -> None:
    """Make `private` this process's `/tmp`, with `keep` and the programs still where they were."""
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _NEW_MOUNTS)
    except OSError:
        _call("unshare", _NEW_MOUNTS | _NEW_USER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text, encoding="ascii")
    _call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)  # or the host would see ours
    programs = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[3]), *sys.path]
    programs += map(str, course_folders())
    paths = {Path(path).absolute() for path in (*programs, *os.get_exec_path()) if path}
    paths |= {path.resolve() for path in paths}
    needed = [path for path in sorted({*paths, keep}) if TMP in path.parents and path.is_dir()]
    handles = {path: os.open(path, os.O_PATH) for path in needed}
    _call("mount", bytes(private), bytes(TMP), None, _BIND, None)
    for path, handle in handles.items():
        if path == keep or not path.exists():
            path.mkdir(parents=True, exist_ok=True)
            _call("mount", b"/proc/self/fd/%d" % handle, bytes(path), None, _BIND, None)
            if path != keep:
                flags = _REMOUNT | _BIND | _READ_ONLY | (os.statvfs(path).f_flag & _LOCKED)
                _call("mount", None, bytes(path), None, flags, None)
        os.close(handle)


def can_hide_tmp(scratch: Path) -> bool:
    """Try it in a child process, because a failure half way leaves the mounts half changed."""
    private = scratch / "trial"
    private.mkdir(exist_ok=True)
    return sys.platform == "linux" and _succeeds_in_child(lambda: hide_tmp(private, private))


def _succeeds_in_child(action: Callable[[], None]) -> bool:
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0
