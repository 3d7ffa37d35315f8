"""The worker's own side: reading calls from one pipe, and writing their results to another."""

import os
import pickle
import select
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO

from labkit.allocation import gc_paused, keep_freed_memory, release_freed_memory
from labkit.worker import resources

READY = b"labkit worker ready\n"
IDLE_SECONDS = 0.05  # after this long without a call, a worker gives back its spare memory


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message


def serve(forked: bool = False) -> None:
    """Answer the calls on stdin. The pipes move aside, so that nothing printed gets into them."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Python ignores this signal, and a file past the size limit would silently be cut short.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        with suppress(OSError):  # if Linux has to kill something for memory, let it be this
            Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    if forked:
        keep_freed_memory()
    with suppress(EOFError, BrokenPipeError):
        request = receive(requests)
        with suppress(Exception), gc_paused():  # `_run_request` reports it
            pickle.loads(request)  # imports the function before the call's time starts
        replies.write(READY)
        replies.flush()
        while True:
            send(replies, _run_request(request))
            del request  # it may hold a model
            if forked and not select.select([requests], [], [], IDLE_SECONDS)[0]:
                release_freed_memory()
            request = receive(requests)


def _run_request(request: bytes) -> bytes:
    """The pickled pair of a call's result and its exception."""
    try:
        function, args, resources.ordinary_bytes = pickle.loads(request)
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
