"""One life of a worker, as its parent sees it: asking, waiting, and saying why no answer came."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from labkit.errors import LabkitError, one_line
from labkit.worker.children import FAMILY, fork, spawn
from labkit.worker.serving import READY, receive, send

TICK = 0.25  # seconds between looks at a call's time and memory
MEMORY_SHARE = 0.8  # of the machine's memory, for a call that has no other limit


@dataclass(frozen=True)
class Stopped:
    """Why a call has no result. `cause` is a clause, such as "it crashed with SIGSEGV"."""

    kind: Literal["crash", "hang", "memory"]
    cause: str


class Process:
    def __init__(self, env: Mapping[str, str], forked: bool) -> None:
        self.folder = folder = tempfile.mkdtemp(dir=FAMILY.home())
        # A bare descriptor, which a forked copy of this process can drop without a warning.
        # Not in the family's folder, which Windows would not remove while this is open.
        with tempfile.TemporaryFile() as file:
            self.output = os.dup(file.fileno())
        self.child = fork(folder, self.output) if forked else spawn(folder, self.output, env)
        FAMILY.add(self.child)
        self.ready = False

    def alive(self) -> bool:
        return self.child in FAMILY.children and self.child.poll() is None

    def ask(self, request: bytes) -> None:
        assert self.child.stdin
        with suppress(OSError):  # it has ended, and `answer` says why
            send(self.child.stdin, request)

    def answer(self, seconds: float, megabytes: float | None) -> bytes | Stopped:
        replies: list[bytes] = []
        # A thread, because Windows cannot wait on a pipe with a time limit.
        listener = threading.Thread(target=self._listen, args=(replies,), daemon=True)
        listener.start()
        waited = 0.0  # counted in ticks, so that a laptop's sleep is no hang
        while True:
            listener.join(TICK)
            if not listener.is_alive():
                return replies[0] if replies else self._why_it_ended()
            if self.ready:
                waited += TICK
            if waited >= seconds:
                return Stopped("hang", f"it gave no answer in {seconds:.3g} seconds")
            if stopped := self._over_memory(megabytes):
                return stopped

    def take_log(self) -> str:
        with os.fdopen(self.output, "r+b", buffering=0, closefd=False) as file:
            file.seek(0)
            written = file.read()
            file.seek(0)
            file.truncate()
        return written.decode(errors="replace").replace("\r\n", "\n")

    def end(self) -> None:
        if self.child in FAMILY.children:  # or it belongs to the process that we forked from
            FAMILY.end(self.child)
            os.close(self.output)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _listen(self, replies: list[bytes]) -> None:
        assert self.child.stdout
        with suppress(OSError, ValueError, EOFError):  # the process has ended, or been ended
            # Python's own start-up may print first, as a sitecustomize can.
            self.ready = self.ready or any(line.endswith(READY) for line in self.child.stdout)
            replies.append(receive(self.child.stdout))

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
        deadline = time.monotonic() + 10  # its pipe closes a moment before it ends
        while (code := self.child.poll()) is None:
            if time.monotonic() > deadline:
                return Stopped("crash", "it crashed")
            time.sleep(0.005)
        if not self.ready:
            last = one_line(self.take_log()[-200:]) or f"exit code {code}"
            raise LabkitError(f"labkit cannot start a second Python ({last}); run `labkit doctor`.")
        if sys.platform != "win32" and code == -signal.SIGKILL:
            return Stopped("memory", "it was killed, most likely for lack of memory")
        names = {-number: number.name for number in signal.Signals}
        how = names.get(code, f"exit code {code:#x}" if code > 255 else f"exit code {code}")
        return Stopped("crash", f"it crashed with {how}")
