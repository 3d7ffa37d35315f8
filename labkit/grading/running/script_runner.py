"""Running a learner's command-line tool many times, without starting Python each time."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from labkit.course.work import MAX_PRINTED, NOT_SHOWN, Wrong
from labkit.grading.running import sandbox, script_main

TICK = 0.02  # seconds between looks at how much has been printed


def describe_exit(code: int) -> str:
    """How a process ended, as the rest of a sentence that begins with "It"."""
    if code < 0:
        return f"crashed ({signal.strsignal(-code) or f'signal {-code}'})"
    return f"ended the Python process with exit code {code}"


def if_killed(code: int | None) -> str | None:
    """Feedback's `got` for a process that the system may have ended for lack of memory."""
    return "SIGKILL" if code == -9 else None


def redirect_streams(out: Path | str, err: Path | str) -> None:
    """Give this process no keyboard, and these files for its output."""
    writing = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    for number, (path, mode) in enumerate(
        [(os.devnull, os.O_RDONLY), (out, writing), (err, writing)]
    ):
        opened = os.open(path, mode)
        if opened != number:
            os.dup2(opened, number)
            os.close(opened)
    sys.stdin, sys.stdout, sys.stderr = streams = [
        open(number, mode, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        for number, mode in enumerate("rww")
    ]
    sys.__stdin__, sys.__stdout__, sys.__stderr__ = streams  # type: ignore[misc,assignment]


class ScriptRunner:
    """Its `run` is the `RunScript` that a lab's checks use. The scheduler kills what is left.

    With `fork`, a server process is forked now, and each run is forked from that server. This
    process cannot be forked later: by then a check has opened sessions, whose threads a fork
    would lack, and has worked out answers, which the script could read from its memory.
    """

    def __init__(self, folder: Path, fork: bool) -> None:
        self._out, self._err = folder / "stdout", folder / "stderr"
        self._server: Connection | None = None
        self.busy = False  # whether a run was given up on, and may still be going
        if fork:
            self._server, child_end = Pipe()
            if os.fork() == 0:
                self._serve(child_end, folder)
            child_end.close()

    def run(self, script: Path, args: Sequence[str], cwd: Path) -> tuple[int, str, str]:
        for path in (self._out, self._err):
            path.unlink(missing_ok=True)
            path.touch()
        self.busy = True
        poll = (self._start_forked if self._server else self._start_new_python)(
            script, list(args), cwd
        )
        name = f"`{script.name}`"
        while True:
            code = poll()
            # The contract lets a tool say what it likes on stderr, so that has far more room.
            if max(self._out.stat().st_size, self._err.stat().st_size // 16) > MAX_PRINTED:
                raise Wrong(
                    f"{name} keeps printing.", given=" ".join(args), cause="An endless loop."
                )
            if code is not None:
                break
        self.busy = False
        if code < 0:
            raise Wrong(
                f"{name} {describe_exit(code)}.",
                given=" ".join(args),
                got=if_killed(code) or NOT_SHOWN,
            )
        out, err = (path.read_text("utf-8", "replace") for path in (self._out, self._err))
        return code, out, err[-MAX_PRINTED:]

    def _start_new_python(
        self, script: Path, args: list[str], cwd: Path
    ) -> Callable[[], int | None]:
        with self._out.open("wb") as out, self._err.open("wb") as err:
            process = subprocess.Popen(
                [sys.executable, "-P", script_main.__file__, str(script), *args],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            )

        def poll() -> int | None:
            time.sleep(TICK / 4)
            return process.poll()

        return poll

    def _start_forked(self, script: Path, args: list[str], cwd: Path) -> Callable[[], int | None]:
        server = self._server
        assert server is not None
        server.send_bytes(json.dumps([str(script), args, str(cwd), dict(os.environ)]).encode())

        def poll() -> int | None:
            try:
                return int(server.recv_bytes(16)) if server.poll(TICK) else None
            except (EOFError, OSError, ValueError):
                raise Wrong(f"`{script.name}` stopped the process that started it.") from None

        return poll

    def _serve(self, requests: Connection, folder: Path) -> NoReturn:
        try:
            # Confined again, inside the task's sandbox, so that a script cannot signal the check.
            sandbox.confine(folder)
            os.closerange(3, requests.fileno())
            os.closerange(requests.fileno() + 1, 2**16)
            script_main.forget_parent()
            while True:
                script, args, cwd, environment = json.loads(requests.recv_bytes())
                # Done here, since a child pays for a copy of every page that it touches.
                for name in os.environ.keys() - environment.keys():
                    del os.environ[name]
                os.environ.update(environment.items() - os.environ.items())
                tempfile.tempdir = None
                with suppress(Exception):  # the child meets the same error, and reports it
                    script_main.compiled(Path(script).read_bytes(), Path(script).name)
                if (child := os.fork()) == 0:
                    requests.close()
                    os.chdir(cwd)
                    redirect_streams(self._out, self._err)
                    script_main.run(script, args)
                code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                requests.send_bytes(b"%d" % code)
        finally:
            os._exit(1)
