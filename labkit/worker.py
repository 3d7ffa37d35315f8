"""The one way to call something that may crash, hang or use up the memory.

A worker is a Python process that is sent a function and its arguments, and sends back the result.
It is not `multiprocessing`, which would run a user's script again to start one.
"""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from labkit import janitor
from labkit.errors import LabkitError, one_line

__all__ = ["Stopped", "Worker", "borrowed", "scratch"]

T = TypeVar("T")

TICK = 0.25  # seconds between looks at a call's time and memory
SECONDS = 600  # for a call that names no limit, unless LABKIT_TIMEOUT does
MEMORY_SHARE = 0.8  # of the machine's memory, unless LABKIT_MEMORY_MB names a limit
READY = b"labkit worker ready\n"


@dataclass(frozen=True)
class Stopped:
    """Why a call has no result. `cause` is a clause, such as "it crashed with SIGSEGV"."""

    kind: Literal["crash", "hang", "memory"]
    cause: str


class Worker:
    """A process that starts on the first call, and again after a call that stopped it.

    `env` adds to its environment. It works in a scratch folder, which goes when it does. `log` is
    what the last call wrote to stdout and stderr, up to a crash if there was one.
    """

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self.env = dict(env or {})
        self.log = ""
        self._process: _Process | None = None

    def call(
        self, function: Callable[..., T], *args: object, seconds: float | None = None
    ) -> T | Stopped:
        """`function(*args)` in the worker, for at most `seconds`. What it raises is raised here.

        The function must be importable, and its arguments and result must pickle.
        """
        request = pickle.dumps((function, args), pickle.HIGHEST_PROTOCOL)
        seconds = seconds or _setting("LABKIT_TIMEOUT") or SECONDS
        megabytes = _setting("LABKIT_MEMORY_MB")
        if self._process is None or not self._process.alive():
            self.close()
            self._process = _Process(self.env)
        try:
            reply = self._process.ask(request, seconds, megabytes)
            self.log = self._process.take_log()
        except BaseException:  # such as Ctrl-C; the call would go on with nobody waiting for it
            self.close()
            raise
        if isinstance(reply, Stopped):
            self.close()
            return reply
        result: T
        result, error = pickle.loads(reply)
        if isinstance(error, MemoryError):
            self.close()
            return Stopped("memory", "it ran out of memory")
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_idle: list[Worker] = []


@contextmanager
def borrowed() -> Iterator[Worker]:
    """A worker that nobody else is using. It is kept afterwards, so that only the first is slow."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker()
    try:
        yield worker
    finally:
        _idle.append(worker)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which is removed even if this process is killed."""
    with tempfile.TemporaryDirectory(dir=_family.folder(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _setting(name: str) -> float | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise LabkitError(f"{name} is {text!r}; set it to a number above 0, or unset it.")
    return float(text) if text else None


def _start(*args: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Python in a process group of its own, so that Ctrl-C reaches only us."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["start_new_session"] = True
    return subprocess.Popen([sys.executable, *args], stdin=subprocess.PIPE, **options)


class _Process:
    """One life of a worker, as its parent sees it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.folder = tempfile.mkdtemp(dir=_family.folder())
        self.output = tempfile.TemporaryFile(buffering=0, dir=_family.folder())  # noqa: SIM115
        self.ready = False
        # The worker imports what we would, but a learner's own numpy.py must not hide the real one.
        paths = [*filter(None, sys.path), str(Path(__file__).parents[1])]
        ours = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self.folder)
        ours["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
        self.child = _start(
            "-P",
            "-c",
            f"from {__name__} import _main; _main()",
            stdout=subprocess.PIPE,
            stderr=self.output,
            cwd=self.folder,
            env={**os.environ, **ours, **env},
        )
        _family.add(self)

    def alive(self) -> bool:
        return self in _family.processes and self.child.poll() is None

    def ask(self, request: bytes, seconds: float, megabytes: float | None) -> bytes | Stopped:
        replies: list[bytes] = []
        # A thread, because Windows cannot wait on a pipe with a time limit.
        talk = threading.Thread(target=self._talk, args=(request, replies), daemon=True)
        talk.start()
        waited = 0.0  # counted in ticks, so that a laptop's sleep is no hang
        while True:
            talk.join(min(TICK, seconds))
            if not talk.is_alive():
                return replies[0] if replies else self._why_it_ended()
            if self.ready:
                waited += TICK
            if waited >= seconds:
                return Stopped("hang", f"it gave no answer in {seconds:g} seconds")
            if stopped := self._over_memory(megabytes):
                return stopped

    def _talk(self, request: bytes, replies: list[bytes]) -> None:
        assert self.child.stdin and self.child.stdout
        with suppress(OSError, ValueError, EOFError):  # the process has ended, or been ended
            # Python's own start-up may print first, as a sitecustomize can.
            self.ready = self.ready or any(line.endswith(READY) for line in self.child.stdout)
            _send(self.child.stdin, request)
            replies.append(_receive(self.child.stdout))

    def _over_memory(self, megabytes: float | None) -> Stopped | None:
        import psutil

        limit = megabytes or MEMORY_SHARE * psutil.virtual_memory().total / 2**20
        with suppress(psutil.Error):
            process = psutil.Process(self.child.pid)
            # On Windows, a virtual environment's python.exe starts the real one.
            members = [process, *process.children()] if sys.platform == "win32" else [process]
            if sum(member.memory_info().rss for member in members) > limit * 2**20:
                return Stopped("memory", f"it ran out of memory, past {limit:,.0f} MB")
        return None

    def _why_it_ended(self) -> Stopped:
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(5)
        code = self.child.returncode or 0
        if not self.ready:
            last = one_line(self.take_log()[-200:]) or f"exit code {code}"
            raise LabkitError(f"labkit cannot start a second Python ({last}); run `labkit doctor`.")
        if sys.platform != "win32" and code == -signal.SIGKILL:
            return Stopped("memory", "the system killed it, most likely for lack of memory")
        names = {-number: number.name for number in signal.Signals}
        how = names.get(code, f"exit code {code:#x}" if code > 255 else f"exit code {code}")
        return Stopped("crash", f"it crashed with {how}")

    def take_log(self) -> str:
        self.output.seek(0)
        written = self.output.read()
        self.output.seek(0)
        self.output.truncate()
        return written.decode(errors="replace").replace("\r\n", "\n")

    def end(self) -> None:
        if self not in _family.processes:  # it is the worker of the process that we forked from
            return
        janitor.kill(self.child.pid)
        self.child.wait()
        _family.remove(self)
        self.let_go()
        shutil.rmtree(self.folder, ignore_errors=True)

    def let_go(self) -> None:
        _let_go(self.child)
        self.output.close()


def _let_go(child: "subprocess.Popen[bytes]") -> None:
    """Close our ends of its pipes, without waiting for a thread that is using them."""
    for pipe in filter(None, (child.stdin, child.stdout)):
        pipe.raw.close()  # type: ignore[attr-defined]
    child.poll()  # in a forked copy, this makes `child` count as finished


class _Family:
    """This process's workers, its scratch folder, and the janitor who removes them if we cannot."""

    def __init__(self) -> None:
        self.processes: set[_Process] = set()
        self.janitor: subprocess.Popen[bytes] | None = None
        self.home = ""
        self.lock = threading.RLock()

    def folder(self) -> str:
        with self.lock:
            if self.janitor is None:
                self.home = tempfile.mkdtemp(prefix="labkit-")
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self.janitor = _start("-I", "-S", janitor.__file__, self.home, **quiet)
            # A kernel can outlive a sweep of the temporary folder.
            Path(self.home).mkdir(mode=0o700, parents=True, exist_ok=True)
            return self.home

    def add(self, process: _Process) -> None:
        with self.lock:
            self.processes.add(process)
            self._tell_janitor()

    def remove(self, process: _Process) -> None:
        with self.lock:
            self.processes.discard(process)
            self._tell_janitor()

    def _tell_janitor(self) -> None:
        assert self.janitor and self.janitor.stdin
        line = " ".join(str(process.child.pid) for process in self.processes) + "\n"
        with suppress(OSError):
            os.write(self.janitor.stdin.fileno(), line.encode())

    def end(self) -> None:
        for process in list(self.processes):
            process.end()
        if self.janitor is not None:
            shutil.rmtree(self.home, ignore_errors=True)
            self.janitor.kill()
            self.janitor.wait()
        self.forget()

    def forget(self) -> None:
        """A forked copy must not use its parent's workers, nor keep their pipes open."""
        for process in self.processes:
            process.let_go()
        if self.janitor is not None:
            _let_go(self.janitor)
        self.processes, self.janitor, self.lock = set(), None, threading.RLock()


_family = _Family()
atexit.register(_family.end)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_family.forget)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message


def _main() -> None:
    """The worker's side. The pipes move aside, so that nothing it prints can get into them."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # if Linux has to kill something for memory, let it be this
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    replies.write(READY)
    replies.flush()
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send(replies, _perform(_receive(requests)))


def _perform(request: bytes) -> bytes:
    try:
        function, args = pickle.loads(request)
        return pickle.dumps((function(*args), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        trace = traceback.format_exc()
        error.add_note(f"In the worker:\n{trace}")
        try:
            reply = pickle.dumps((None, error))
            pickle.loads(reply)
        except Exception:  # many an exception cannot be rebuilt from its pickle
            reply = pickle.dumps((None, RuntimeError(trace)))
        return reply
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
