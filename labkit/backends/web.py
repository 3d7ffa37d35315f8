"""Real onnxruntime-web, the WebAssembly build that browsers use, run under Node."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from labkit.errors import LabkitError, one_line
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, load
from labkit.measure.model.graph import all_tensors, text
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.needs import Need, quoted
from labkit.worker import scratch

PINNED = "onnxruntime-web@1.31.1"
HOME = Path(sys.prefix) / "share" / "labkit"  # found from any folder, and gone with the environment
PACKAGE = HOME / "node_modules" / "onnxruntime-web"

_LEVELS = dict(zip(Level, ("disabled", "basic", "extended", "all"), strict=True))
_shared: ContextVar["Worker | None"] = ContextVar("shared", default=None)

WEB = Need(
    "onnxruntime-web under Node",
    lambda: shutil.which("node") is not None and (PACKAGE / "package.json").is_file(),
    f"install Node.js 20 or newer and run `npm install --prefix {quoted(HOME)} --ignore-scripts "
    f"--no-audit --no-fund --no-update-notifier {PINNED}`",
)


def version() -> str:
    WEB.require()
    return str(json.loads((PACKAGE / "package.json").read_bytes())["version"])


def run(model: ModelLike, feeds: Feeds, level: Level = Level.ALL) -> dict[str, Any]:
    """Every output of one run, by name. ALL is what a page gets if it names no level."""
    with nullcontext(shared) if (shared := _shared.get()) else worker() as node:
        return node.open(model, feeds, level).run()


@contextmanager
def shared_worker() -> Iterator[None]:
    """Start Node now, if it is installed, and let every `run` in the block use that process."""
    with worker() if WEB.present() else nullcontext() as node:
        token = _shared.set(node)
        try:
            yield
        finally:
            _shared.reset(token)


@contextmanager
def worker() -> Iterator["Worker"]:
    """One Node process, with one thread, for as many models as are opened in it."""
    WEB.require()
    script = Path(__file__).with_suffix(".mjs")
    command = [shutil.which("node") or "node", str(script), str(PACKAGE)]
    with (
        scratch() as folder,
        (folder / "log").open("wb") as log,
    ):
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=log)
        try:
            yield Worker(process, folder)
        finally:
            process.kill()
            with suppress(OSError):  # a request that it never read
                process.communicate()


@dataclass(frozen=True)
class Worker:
    process: "subprocess.Popen[bytes]"
    folder: Path

    def open(self, model: ModelLike, feeds: Feeds, level: Level = Level.ALL) -> "WebSession":
        """Load a model, with the inputs that each of its runs gets."""
        model = load(model)
        path = model.source if isinstance(model.source, Path) else self.folder / "model.onnx"
        if isinstance(model.source, bytes):
            path.write_bytes(model.source)
        tensors = [(n, self._encode(n, v, f"input{i}")) for i, (n, v) in enumerate(feeds.items())]
        request = {"model": _utf8(path), "data": _data_files(model), "level": _LEVELS[level]}
        return WebSession(self, model.name, self.ask("open", model.name, feeds=tensors, **request))

    def ask(self, action: str, name: str, **details: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError):  # if Node has stopped, its log says why
            self.process.stdin.write(json.dumps({"do": action, **details}).encode() + b"\n")
            self.process.stdin.flush()
        line = self.process.stdout.readline()
        if not line:
            log = (self.folder / "log").read_text(encoding="utf-8", errors="replace")
            found = re.search(r"^\w*(?:Error|ERROR)\b.*", log, re.MULTILINE)
            raise LabkitError(
                f"Node stopped while working on {name} "
                f"({one_line(found[0] if found else 'no message', 200)}); {WEB.fix}."
            )
        reply = json.loads(line)
        if "error" in reply:
            cause = one_line(reply["error"].rpartition("ERROR_MESSAGE:")[2], 400).rstrip(".")
            raise SessionError(
                f"onnxruntime-web cannot {'load' if action == 'open' else 'run'} {name} ({cause}); "
                "give it the original export or a file from `labkit ship`, with plain tensors.",
                cause,
            )
        return reply["result"]

    def _encode(self, name: str, value: Any, file: str) -> dict[str, Any]:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biufOU":
            cause = f"the input {name} is not a tensor of a type that it takes"
            raise SessionError(f"onnxruntime-web cannot be fed: {cause}; use plain tensors.", cause)
        if value.dtype.kind in "OU":
            return {"type": "string", "dims": value.shape, "strings": [*map(str, value.flat)]}
        (self.folder / file).write_bytes(value.tobytes())
        return {"type": value.dtype.name, "dims": value.shape, "file": file}

    def decode(self, name: str, tensor: dict[str, Any]) -> Any:
        if tensor["type"] == "string":
            return np.array(tensor["strings"], object).reshape(tensor["dims"])
        if tensor["type"] in ("int4", "uint4"):
            raise LabkitError(f"The output {name} has 4-bit values; put a Cast after it.")
        return np.fromfile(self.folder / tensor["file"], tensor["type"]).reshape(tensor["dims"])


@dataclass(frozen=True)
class WebSession:
    """A model loaded in a worker. It lasts as long as the worker does."""

    worker: Worker
    name: str
    number: int

    def run(self) -> dict[str, Any]:
        outputs = self.worker.ask("run", self.name, job=self.number)
        return {name: self.worker.decode(name, tensor) for name, tensor in outputs}

    def time(self, runs: int, cpu: bool = False) -> list[float]:
        """The seconds that each run takes, as a `timing.Stopwatch` gives them.

        Node reads the clock, so the round trip from Python is not counted. With `cpu`, time that
        other programs had on the core is not counted either.
        """
        return list(self.worker.ask("time", self.name, job=self.number, runs=runs, cpu=cpu))


def _utf8(path: Path) -> str:
    """Node encodes a path as UTF-8 whatever Python's locale is."""
    return os.fsencode(path).decode(errors="replace")


def _data_files(model: Model) -> list[tuple[str, str]]:
    """Each external data file: its location in the model, and the path that Node must open."""
    if not model.data_folder:
        return []
    tensors = all_tensors(model.stored())
    names = {text(e.value) for t in tensors for e in t.external_data if e.key == "location"}
    return [(name.removeprefix("./"), f"{_utf8(model.data_folder)}/{name}") for name in names]
