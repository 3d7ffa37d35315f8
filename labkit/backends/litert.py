"""Where the operators of a .tflite file run, as LiteRT's interpreter or Arm's Vela decides."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

from labkit.backends import litert_worker, vela
from labkit.backends.placement import Partitions, Placement, SizedType
from labkit.errors import LabkitError, one_line
from labkit.measure.model.graph import Graph, Node, reachable
from labkit.measure.sessions.runtime import captured_log
from labkit.needs import packages
from labkit.progress import working
from labkit.text import plural, tally
from labkit.worker import Stopped, Worker

Answer: TypeAlias = dict[str, Any]  # what `litert_worker.ask` returns, or a node or tensor of it

LITERT = packages("LiteRT", ["ai_edge_litert"], "ai-edge-litert")
TARGETS = {"xnnpack": "LiteRT", "vela": "Vela"}
TIMEOUT = 600  # seconds; a damaged file can put either backend in an endless loop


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
        return _placement(path.name, "xnnpack", litert_worker.ask(path.read_bytes(), "xnnpack"), "")


def has_tflite_magic(path: Path) -> bool:
    """Whether the file has the identifier that every .tflite file starts with."""
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


def _check_file(path: Path) -> None:
    try:
        if not path.is_file():
            state = "is not a file" if path.exists() else "does not exist"
            raise LabkitError(f"{path} {state}; give the path of a .tflite model.")
        if not has_tflite_magic(path):
            other = "is not a LiteRT model, for it lacks the TFL3 mark"
            state = other if path.stat().st_size else "is empty"
            raise LabkitError(f"{path.name} {state}; download or convert it again.")
    except OSError as error:
        raise LabkitError(f"{path} cannot be read ({error.strerror}); check the path.") from None


def _ask_in_worker(path: Path, target: str) -> tuple[Answer, str]:
    with Worker() as worker:
        try:
            answer = worker.call(litert_worker.ask, path.read_bytes(), target, seconds=TIMEOUT)
        except ImportError as error:
            raise LabkitError(
                f"LiteRT does not start ({type(error).__name__}: {error}); to repair it, "
                f"{LITERT.fix}."
            ) from None
    if isinstance(answer, Stopped):
        return {"error": answer.cause, "stage": target}, worker.log
    return answer, worker.log


def _error_message(name: str, answer: Answer, log: str) -> str:
    cause = one_line(vela.first_error(log) or answer["error"], 300)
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
    """Convert the worker's answer. `log` is what it printed, which holds Vela's reasons."""
    if "error" in answer:
        raise LabkitError(_error_message(name, answer, log))
    nodes, notes = answer["nodes"], []
    if target == "vela":
        on_cpu = _cpu_nodes(nodes, answer["on_cpu"])
        remaining = on_cpu.union(*_partitions(nodes, answer["regions"], on_cpu))
        if removed := [node["op"] for index, node in enumerate(nodes) if index not in remaining]:
            notes.append(f"Vela removed {tally(removed)}, which the counts leave out.")
            nodes = [node for index, node in enumerate(nodes) if index in remaining]
        partitions = _partitions(nodes, answer["regions"], _cpu_nodes(nodes, answer["on_cpu"]))
        backend = vela.backend(log)
        notes.append("The model was compiled, not run; another Ethos-U may take other operators.")
    else:
        partitions = _partitions(nodes, answer["regions"])
        backend = f"the XNNPACK delegate of LiteRT {version('ai-edge-litert')}"
        notes.append("XNNPACK runs on the CPU too: here, CPU means LiteRT's built-in kernels.")
    if others := answer["subgraphs"] - 1:
        notes.append(f"This is the main graph; the file has {plural(others, 'other subgraph')}.")
    if any(tensor["dynamic"] for tensor in answer["tensors"]):
        notes.append("An axis of free size counts as the size stored in the file, usually 1.")
    names = _unique_names(answer["tensors"])
    types = {names[number]: _sized_type(tensor) for number, tensor in enumerate(answer["tensors"])}
    reason_by_tensor, taken = vela.reasons(log), set[int]().union(*partitions)
    reasons = {
        index: reason_by_tensor[tensor]
        for index, node in enumerate(nodes)
        for tensor in node["outputs"]
        if tensor in reason_by_tensor and index not in taken
    }
    graph = _graph(nodes, answer, names)
    return Placement(name, target, backend, graph, partitions, types, reasons, tuple(notes))


def _cpu_nodes(nodes: Sequence[Answer], on_cpu: Sequence[Any]) -> set[int]:
    """The indices of the nodes that Vela left in its compiled file, outside any NPU partition.

    Vela renumbers the nodes, so each is matched by its operator and an output tensor. A node
    without outputs is matched by its inputs.
    """
    signatures = {
        (op, signature)
        for op, inputs, outputs in on_cpu
        for signature in outputs or [tuple(inputs)]
    }
    return {
        index
        for index, node in enumerate(nodes)
        if any(
            (node["op"], signature) in signatures
            for signature in node["outputs"] or [tuple(node["inputs"])]
        )
    }


def _partitions(
    nodes: Sequence[Answer], regions: Sequence[Any], on_cpu: Collection[int] = ()
) -> Partitions:
    """Each region's nodes. A backend names only the tensors that enter and leave a region."""
    unassigned = {index: node for index, node in enumerate(nodes) if index not in on_cpu}
    consumers = Counter(tensor for node in nodes for tensor in set(node["inputs"]))
    partitions = []
    for inputs, outputs in regions:
        members = _nodes_between(unassigned, inputs, outputs)
        # Walking upstream misses a node whose result is unused. But it can only be inside if it
        # reads a tensor that never leaves the region, or is the only consumer of one that enters.
        private = {tensor for index in members for tensor in nodes[index]["outputs"]} - {*outputs}
        private.update(tensor for tensor in inputs if consumers[tensor] == 1 and tensor >= 0)
        for index, node in unassigned.items():
            if index not in members and not private.isdisjoint(node["inputs"]):
                members.add(index)
                private.update(node["outputs"])
        unassigned = {index: node for index, node in unassigned.items() if index not in members}
        partitions.append(tuple(sorted(members)))
    return tuple(filter(None, partitions))


def _nodes_between(nodes: dict[int, Answer], inputs: list[int], outputs: list[int]) -> set[int]:
    """The nodes that are upstream of the tensors `outputs`, going no further than `inputs`."""
    producers = {tensor: index for index, node in nodes.items() for tensor in node["outputs"]}

    def upstream(index: int) -> list[int]:
        return [producers[t] for t in nodes[index]["inputs"] if t in producers and t not in inputs]

    return set(reachable([producers[t] for t in outputs if t in producers], upstream))


def _unique_names(tensors: Sequence[Answer]) -> dict[int, str]:
    uses = Counter(tensor["name"] for tensor in tensors)
    names = [tensor["name"] for tensor in tensors]
    return {n: name if name and uses[name] == 1 else f"{name}#{n}" for n, name in enumerate(names)}


def _sized_type(tensor: Answer) -> SizedType:
    bits = re.search(r"\d+", tensor["dtype"])
    itemsize = int(bits[0]) // 8 if bits else int(tensor["dtype"] == "bool")
    shape = tuple(size if size >= 0 else None for size in tensor["shape"])
    return SizedType(tensor["dtype"], shape, itemsize)


def _graph(nodes: Sequence[Answer], answer: Answer, names: dict[int, str]) -> Graph:
    def names_of(numbers: Sequence[int]) -> tuple[str, ...]:
        return tuple(names.get(number, "") for number in numbers)  # -1 is an input left out

    # A LiteRT node has no name, so it is named after its first output, as in LiteRT's own tools.
    built = tuple(
        Node(
            n["op"],
            "",
            "".join(names_of(n["outputs"][:1])),
            names_of(n["inputs"]),
            names_of(n["outputs"]),
            {},
        )
        for n in nodes
    )
    not_constant = {
        *names_of(answer["inputs"]),
        *(name for node in built for name in node.outputs),
        "",
    }
    constants = frozenset(name for node in built for name in node.inputs) - not_constant
    return Graph(built, names_of(answer["inputs"]), names_of(answer["outputs"]), constants)
