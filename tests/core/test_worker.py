"""The worker, with real crashes, hangs and signals."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from labkit.allocation import gc_paused
from labkit.errors import LabkitError
from labkit.worker import Stopped, Worker, pooled_worker
from tests.support import python

posix = pytest.mark.skipif(os.name != "posix", reason="It needs fork or process groups.")


def test_it_is_started_once_and_keeps_what_it_prints_to_itself(capfd):
    with Worker({"COLOUR": "green"}) as worker:
        first = worker.call(os.getpid)
        assert worker.call(os.getenv, "COLOUR") == "green"
        assert worker.call(os.write, 1, b"noise") == 5
        assert worker.log == "noise"
        assert worker.call(bytes, 2**22) == bytes(2**22)
        assert worker.log == ""
        with pytest.raises(ValueError, match="seven"):
            worker.call(int, "seven")
        assert worker.call(os.getpid) == first != os.getpid()
        folder = Path(worker.call(os.getcwd))
    assert not psutil.pid_exists(first) and not folder.exists()
    assert capfd.readouterr() == ("", "")


def test_borrowed_workers_are_reused_but_never_shared():
    with pooled_worker() as one, pooled_worker() as other:
        assert one.call(os.getpid) != other.call(os.getpid)
    with pooled_worker() as again:
        assert again is one


def test_a_crash_a_hang_and_too_much_memory_are_results(monkeypatch):
    with Worker() as worker:
        crash = worker.call(exec, "import os; os.write(2, b'last words'); os.abort()")
        assert (crash.kind, worker.log[:10]) == ("crash", "last words")
        assert worker.call(sys.exit, 7) == Stopped("crash", "it crashed with exit code 7")
        assert worker.call(time.sleep, 60, seconds=0.25).kind == "hang"
        assert worker.call(bytearray, 2**60).kind == "memory"
        monkeypatch.setenv("LABKIT_MEMORY_MB", "100")
        hoard = "import time; kept = b'x' * 2**27; time.sleep(60)"
        assert worker.call(exec, hoard) == Stopped("memory", "it ran out of memory, past 100 MB")
        assert worker.call(abs, -1) == 1


@posix
def test_a_signal_is_named():
    with Worker() as worker:
        assert worker.call(ctypes.string_at, 0) == Stopped("crash", "it crashed with SIGSEGV")


def test_a_bad_limit_or_a_broken_python_is_not_blamed_on_the_call(monkeypatch):
    with (
        Worker({"PYTHONHASHSEED": "bad"}) as worker,
        pytest.raises(LabkitError, match="cannot start"),
    ):
        worker.call(abs, -1)
    monkeypatch.setenv("LABKIT_TIMEOUT", "soon")
    with pytest.raises(LabkitError, match="LABKIT_TIMEOUT"):
        Worker().call(abs, -1)


@posix
def test_an_unguarded_script_and_its_fork_each_get_their_own(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import os, sys
from labkit.worker import pooled_worker

def pid():
    with pooled_worker() as worker:
        return worker.call(os.getpid)

print("once", flush=True)
ours = pid()
if os.fork() == 0:
    sys.exit(pid() == ours)
print(os.wait()[1], pid() == ours)
""")
    ran = python("-X", "dev", script)
    assert (ran.out, ran.err) == ("once\n0 True\n", "")


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_nothing_is_left_when_the_parent_is_stopped_during_a_call(name, tmp_path):
    # `sum` holds Python's lock, as the runtime does while it opens a session.
    busy = "open('started', 'w').close(); sum(range(10**15))"
    code = f"""
import signal
from labkit.worker import Worker, scratch
signal.signal(signal.SIGINT, signal.default_int_handler)
with scratch():
    Worker().call(exec, {busy!r})
"""
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **options) as ours:
        until(lambda: list(tmp_path.rglob("started")))
        family = psutil.Process(ours.pid).children(recursive=True)
        os.killpg(ours.pid, getattr(signal, name))
    assert family
    until(lambda: not any(map(running, family)) and not list(tmp_path.iterdir()))


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("enabled", [True, False])
def test_pausing_the_collector_leaves_it_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(KeyError), gc_paused():
            assert not gc.isenabled()
            raise KeyError
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
