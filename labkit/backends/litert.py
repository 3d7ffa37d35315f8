"""Where the operators of a .tflite file run, as LiteRT's interpreter or Arm's Vela decides."""

import json
import re
import tempfile
from pathlib import Path

from labkit.backends import tflite_probe, vela
from labkit.backends.child import run_python
from labkit.backends.placement import Placement
from labkit.backends.tflite_answer import Answer, placement_of
from labkit.errors import LabkitError, one_line
from labkit.measure.runtime import captured_log
from labkit.needs import packages
from labkit.progress import working

__all__ = ["LITERT", "TARGETS", "marked", "place", "place_trusted"]

LITERT = packages("LiteRT", ["ai_edge_litert"], "ai-edge-litert ethos-u-vela")
TARGETS = {"xnnpack": "LiteRT", "vela": "Vela"}
PATIENCE = 600  # seconds; a damaged file can send either backend round in circles


def place(path: Path, target: str = "xnnpack") -> Placement:
    """Ask the XNNPACK delegate or Vela about any .tflite file. The model is never run."""
    if target not in TARGETS:
        raise LabkitError(
            f"{path.name} is a LiteRT model and {target} reads ONNX; use {' or '.join(TARGETS)}."
        )
    _check_file(path)
    LITERT.require()
    if target == "vela":
        vela.VELA.require()
    with working(f"Asking {TARGETS[target]} about {path.name}"):
        answer, log = _ask_apart(path, target)
    return _placement(path.name, target, answer, log)


def place_trusted(path: Path) -> Placement:
    """XNNPACK's answer without starting a process, for a file that labkit wrote itself."""
    LITERT.require()
    with captured_log():
        return _placement(path.name, "xnnpack", tflite_probe.ask(path.read_bytes(), "xnnpack"), "")


def marked(path: Path) -> bool:
    """Whether the file starts as every .tflite file does."""
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


def _check_file(path: Path) -> None:
    try:
        if not path.is_file():
            state = "is not a file" if path.exists() else "does not exist"
            raise LabkitError(f"{path} {state}; give the path of a .tflite model.")
        if not marked(path):
            other = "is not a LiteRT model, for it lacks the TFL3 mark"
            state = other if path.stat().st_size else "is empty"
            raise LabkitError(f"{path.name} {state}; download or convert it again.")
    except OSError as error:
        raise LabkitError(f"{path} cannot be read ({error.strerror}); check the path.") from None


def _ask_apart(path: Path, target: str) -> tuple[Answer, str]:
    command = tflite_probe.__file__, str(path.resolve()), target
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        done = run_python(*command, seconds=PATIENCE, folder=folder)
        if done is None:
            return {"error": f"no answer after {PATIENCE} seconds", "stage": target}, ""
        log, written = done.stdout.decode(errors="replace"), Path(folder, "answer.json")
        if written.exists():
            return json.loads(written.read_bytes()), log.replace("\r\n", "\n")
    last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if re.match("ImportError|ModuleNotFoundError", last):
        raise LabkitError(f"LiteRT does not start ({last}); to repair it, {LITERT.fix}.")
    return {"error": f"it crashed with exit code {done.returncode}", "stage": target}, log


def _refusal(name: str, answer: Answer, log: str) -> str:
    cause = one_line(vela.complaint(log) or answer["error"], 300)
    if custom := re.search(r"unresolved custom op: (\S+)\. ", cause):
        return (
            f"{name} uses the custom operator {custom[1]}, which LiteRT does not have; give the "
            "model as it was before a vendor's compiler, or convert it with built-in operators."
        )
    cause = re.sub(r"\.\s*(?=[A-Z])", "; ", re.sub(r"\S+\.(?:cc|h):\d+ ", "", cause)).rstrip(". ")
    if answer["stage"] == "read":
        return f"{name} is damaged or too new for LiteRT ({cause}); download or convert it again."
    return (
        f"{TARGETS[answer['stage']]} cannot prepare {name} ({cause}); check that the file is "
        "undamaged, or convert the model again."
    )


def _placement(name: str, target: str, answer: Answer, log: str) -> Placement:
    if "error" in answer:
        raise LabkitError(_refusal(name, answer, log))
    return placement_of(name, target, answer, log)
