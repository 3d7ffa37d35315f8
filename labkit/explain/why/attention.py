"""Whether the runtime's separate optimiser for transformers fuses a model's attention."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from labkit.measure.model import Model
from labkit.progress import working
from labkit.text import plural
from labkit.worker import Stopped, borrowed

__all__ = ["OPTIMISER", "second_opinion"]

OPTIMISER = "onnxruntime.transformers.optimizer"
FAMILIES = ("bert", "bart", "gpt2")  # it must be told which, and these cover most of its others
SECONDS = 120


def second_opinion(model: Model) -> tuple[tuple[str, ...], str]:
    """The attention operators that it makes, and a clause that says what happened."""
    with working(f"Trying {OPTIMISER}"), borrowed() as worker:
        for family in FAMILIES:
            try:
                made = worker.call(_fused_attention, model.source, family, seconds=SECONDS)
            except ImportError as error:
                return (), f"{OPTIMISER} was not tried, as it needs the package {error.name}"
            if isinstance(made, Stopped):
                return (), f"{OPTIMISER} did not finish, as {made.cause}"
            if made := made[sum("Attention" in op for op in model.graph.op_types) :]:
                kinds = tuple(dict.fromkeys(made))
                nodes = plural(len(made), f"{' or '.join(kinds)} node")
                return kinds, f"{OPTIMISER}, told that this is a {family} model, makes {nodes}"
    return (
        (),
        f"nor does {OPTIMISER} fuse any, as a {', '.join(FAMILIES[:-1])} or {FAMILIES[-1]} model",
    )


def _fused_attention(source: Path | bytes, family: str) -> Sequence[str]:
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    model = (
        onnx.load(source, "protobuf") if isinstance(source, Path) else onnx.load_from_string(source)
    )
    try:
        nodes = optimize_by_fusion(model, family).model.graph.node
    except Exception:  # it takes a family's layout for granted, and fails in many ways on another
        return []
    return [node.op_type for node in nodes if "Attention" in node.op_type]
