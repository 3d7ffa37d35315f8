"""Where the operators of a .tflite file run, as LiteRT's interpreter or Arm's Vela decides."""

import re
from pathlib import Path

from labkit.backends import tflite_probe, vela
from labkit.backends.placement import Placement
from labkit.backends.tflite_answer import Answer, placement_of
from labkit.errors import LabkitError, one_line
from labkit.measure.sessions.runtime import captured_log
from labkit.needs import packages
from labkit.progress import working
from labkit.worker import Stopped, Worker

LITERT = packages("LiteRT", ["ai_edge_litert"], "ai-edge-litert")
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
        answer, log = _ask_in_worker(path, target)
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


def _ask_in_worker(path: Path, target: str) -> tuple[Answer, str]:
    with Worker() as worker:
        try:
            answer = worker.call(tflite_probe.ask, path.read_bytes(), target, seconds=PATIENCE)
        except ImportError as error:
            raise LabkitError(
                f"LiteRT does not start ({type(error).__name__}: {error}); to repair it, "
                f"{LITERT.fix}."
            ) from None
    if isinstance(answer, Stopped):
        return {"error": answer.cause, "stage": target}, worker.log
    return answer, worker.log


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
