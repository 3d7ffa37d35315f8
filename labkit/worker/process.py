"""The parent's side of a worker: starting it, waiting for its reply, and cleaning up after it."""

import atexit
import errno
import faulthandler
import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

from labkit.errors import MachineError, one_line
from labkit.worker import janitor, resources
from labkit.worker.serving import READY, receive, send, serve

TEMP_SETTINGS = ("TMPDIR", "TEMP", "TMP")
TICK = 0.25  # seconds between looks at a call's time and memory
MEMORY_SHARE = 0.8  # of the machine's memory, for a call that has no other limit


class _ForkedChild:
    """A forked copy of this process, with as much of `Popen` as a worker needs."""

    def __init__(self, pid: int, stdin: int, stdout: int) -> None:
        self.pid, self.stdin, self.stdout = pid, os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self.returncode: int | None = None

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _reap(self, flags: int) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # it is not our child, or someone else has waited for it
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


Child = subprocess.Popen[bytes] | _ForkedChild


def spawn(folder: str, output: int, env: Mapping[str, str]) -> Child:
    """A worker that is a new Python. It works in `folder`, and prints to `output`."""
    # It imports what we would, but a learner's own numpy.py must not hide the real one.
    paths = [*filter(None, sys.path), str(Path(__file__).parents[2])]
    ours = dict.fromkeys(TEMP_SETTINGS, folder)
    ours["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths)
    command = ["-P", "-c", f"from {serve.__module__} import serve; serve()"]
    environment = {**os.environ, **ours, **env}
    return _start_python(
        command, stdout=subprocess.PIPE, stderr=output, cwd=folder, env=environment
    )


def fork(folder: str, output: int) -> Child:
    """A worker that is a copy of this process, and so has nothing to import."""
    requests, replies = os.pipe(), os.pipe()
    descriptors = (requests[0], replies[1])
    if (pid := os.fork()) == 0:
        os.close(requests[1])
        os.close(replies[0])
        _become_worker(folder, (*descriptors, output))
    for descriptor in descriptors:
        os.close(descriptor)
    return _ForkedChild(pid, requests[1], replies[0])


def _become_worker(folder: str, descriptors: tuple[int, ...]) -> NoReturn:
    try:
        gc.freeze()  # the parent's garbage may hold its files, or threads that were not copied
        os.setpgid(0, 0)
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
        # The parent's streams may hold text that it has yet to write.
        sys.stdout = sys.stderr = os.fdopen(2, "w", encoding="utf-8", closefd=False)
        faulthandler.disable()
        os.chdir(folder)
        os.environ.update(dict.fromkeys(TEMP_SETTINGS, folder))
        tempfile.tempdir = folder
        serve(forked=True)
    finally:
        os._exit(1)


def _start_python(args: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Python in a process group of its own, so that Ctrl-C reaches only us."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options["process_group"] = 0
    return subprocess.Popen([sys.executable, *args], stdin=subprocess.PIPE, **options)


def _close_pipes(child: Child) -> None:
    """Close our ends of its pipes, without waiting for a thread that is using them."""
    for pipe in filter(None, (child.stdin, child.stdout)):
        pipe.raw.close()  # type: ignore[attr-defined]
    child.poll()  # in a forked copy, this makes `child` count as finished


class _Children:
    """This process's workers, its scratch folder, and the janitor that cleans up both."""

    def __init__(self) -> None:
        self.workers: set[Child] = set()
        self._staged: set[Path] = set()
        self._janitor: subprocess.Popen[bytes] | None = None
        self._home = ""
        self._lock = threading.RLock()

    def home(self) -> str:
        with self._lock:
            if self._janitor is None:
                self._home = tempfile.mkdtemp(prefix="labkit-")
                command = ["-I", "-S", janitor.__file__, self._home]
                quiet = subprocess.DEVNULL
                self._janitor = _start_python(command, stdout=quiet, stderr=quiet)
            # A kernel can outlive a sweep of the temporary folder.
            Path(self._home).mkdir(mode=0o700, parents=True, exist_ok=True)
            return self._home

    def add(self, child: Child) -> None:
        with self._lock:
            self.workers.add(child)
            self._tell_janitor()

    @contextmanager
    def removing_if_killed(self, folder: Path) -> Iterator[None]:
        """Have the janitor, if there is one, also remove a folder outside the scratch folder."""
        with self._lock:
            self._staged.add(folder := folder.absolute())
            self._tell_janitor()
        try:
            yield
        finally:
            with self._lock:
                self._staged.discard(folder)
                self._tell_janitor()

    def end(self, child: Child) -> None:
        janitor.kill(child.pid)
        child.kill()  # a fork has no group of its own for its first moments
        child.wait()
        _close_pipes(child)
        with self._lock:
            self.workers.discard(child)
            self._tell_janitor()

    def end_all(self) -> None:
        for child in list(self.workers):
            self.end(child)
        if self._janitor is not None:
            shutil.rmtree(self._home, ignore_errors=True)
            self._janitor.kill()
            self._janitor.wait()
        self.forget()

    def forget(self) -> None:
        """A forked copy must not use its parent's workers, nor keep their pipes open."""
        for child in filter(None, (*self.workers, self._janitor)):
            _close_pipes(child)
        self.workers, self._staged = set(), set()
        self._janitor, self._lock = None, threading.RLock()

    def _tell_janitor(self) -> None:
        if self._janitor and self._janitor.stdin:
            state = [child.pid for child in self.workers], list(map(str, self._staged))
            with suppress(OSError):
                os.write(self._janitor.stdin.fileno(), f"{state!a}\n".encode())


CHILDREN = _Children()
atexit.register(CHILDREN.end_all)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=CHILDREN.forget)


@dataclass(frozen=True)
class Stopped:
    """Why a call has no result. `cause` is a clause, such as "it crashed with SIGSEGV"."""

    kind: Literal["crash", "hang", "memory"]
    cause: str


OUT_OF_MEMORY = Stopped("memory", "it ran out of memory")


class Process:
    """One worker process, from its start to its end, with its scratch folder and its log."""

    def __init__(self, env: Mapping[str, str], forked: bool) -> None:
        self.folder = folder = tempfile.mkdtemp(dir=CHILDREN.home())
        # A bare descriptor, which a forked copy of this process can drop without a warning.
        # Not in the scratch folder, which Windows would not remove while this is open.
        with tempfile.TemporaryFile() as file:
            self.output = os.dup(file.fileno())
        self.child = fork(folder, self.output) if forked else spawn(folder, self.output, env)
        CHILDREN.add(self.child)
        self.ready = False
        self._peak_bytes = 0  # the most memory that it was seen to use during this call

    def alive(self) -> bool:
        return self.child in CHILDREN.workers and self.child.poll() is None

    def send_request(self, request: bytes) -> None:
        assert self.child.stdin
        with suppress(OSError):  # it has ended, and `wait_for_reply` says why
            send(self.child.stdin, request)

    def wait_for_reply(
        self, seconds: float, megabytes: float | None, give_up: Callable[[float], bool]
    ) -> bytes | Stopped:
        replies: list[bytes | Stopped] = []
        self._peak_bytes = 0
        # A thread, because Windows cannot wait on a pipe with a time limit.
        listener = threading.Thread(target=self._listen, args=(replies,), daemon=True)
        listener.start()
        waited = 0.0  # counted in ticks, so that a laptop's sleep is no hang
        while True:
            listener.join(TICK)
            if not listener.is_alive():
                return replies[0] if replies else self._explain_exit()
            if self.ready:
                waited += TICK
            if waited >= seconds or give_up(waited):
                return Stopped("hang", f"it gave no answer in {seconds:.3g} seconds")
            if stopped := self._over_memory(megabytes):
                return stopped

    def count_as_ordinary(self) -> None:
        """The call succeeded, so a later one may need twice its memory and not be at fault."""
        if self._peak_bytes:
            import psutil

            wanted = resources.LEAST_ORDINARY_BYTES + 2 * self._peak_bytes
            wanted = min(wanted, psutil.virtual_memory().total // 2)
            resources.ordinary_bytes = max(resources.ordinary_bytes, wanted)

    def take_log(self) -> str:
        with os.fdopen(self.output, "r+b", buffering=0, closefd=False) as file:
            file.seek(0)
            written = file.read()
            file.seek(0)
            file.truncate()
        return written.decode(errors="replace").replace("\r\n", "\n")

    def end(self) -> None:
        if self.child in CHILDREN.workers:  # or it belongs to the process that we forked from
            CHILDREN.end(self.child)
            os.close(self.output)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _listen(self, replies: list[bytes | Stopped]) -> None:
        assert self.child.stdout
        with suppress(OSError, ValueError, EOFError):  # the process has ended, or been ended
            # Python's own start-up may print first, as a sitecustomize can.
            self.ready = self.ready or any(line.endswith(READY) for line in self.child.stdout)
            try:
                replies.append(receive(self.child.stdout))
            except MemoryError:
                replies.append(OUT_OF_MEMORY)

    def _over_memory(self, megabytes: float | None) -> Stopped | None:
        import psutil

        limit = megabytes or MEMORY_SHARE * psutil.virtual_memory().total / 2**20
        with suppress(psutil.Error):
            process = psutil.Process(self.child.pid)
            # On Windows, a virtual environment's python.exe starts the real one.
            members = [process, *process.children()] if sys.platform == "win32" else [process]
            used = sum(member.memory_info().rss for member in members)
            self._peak_bytes = max(self._peak_bytes, used)
            if used > limit * 2**20:
                return Stopped("memory", f"it ran out of memory, past {limit:,.0f} MB")
        return None

    def _explain_exit(self) -> Stopped:
        deadline = time.monotonic() + 10  # its pipe closes a moment before it ends
        while (code := self.child.poll()) is None:
            if time.monotonic() > deadline:
                return Stopped("crash", "it crashed")
            time.sleep(0.005)
        if sys.platform != "win32" and code == -signal.SIGXFSZ:
            raise resources.disk_error(os.strerror(errno.EFBIG))
        if sys.platform != "win32" and code == -signal.SIGKILL:
            if self._peak_bytes < resources.ordinary_bytes:
                raise resources.memory_error("the system killed a worker")
            return Stopped("memory", "it was killed, most likely for lack of memory")
        if not self.ready:
            resources.require_memory("a worker cannot start")
            last = one_line(self.take_log()[-200:]) or f"exit code {code}"
            raise MachineError(
                f"labkit cannot start a second Python ({last}); run `labkit doctor`."
            )
        names = {-number: number.name for number in signal.Signals}
        how = names.get(code, f"exit code {code:#x}" if code > 255 else f"exit code {code}")
        return Stopped("crash", f"it crashed with {how}")
