"""Whether the runtime's separate optimiser for transformers fuses a model's attention."""

from pathlib import Path

import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.sessions.evaluation import evaluate
from labkit.progress import working
from labkit.text import plural
from labkit.worker import Stopped, pooled_worker, scratch
from labkit.worker.resources import raise_if_machine

OPTIMISER = "onnxruntime.transformers.optimizer"
FAMILIES = ("bert", "bart", "gpt2")  # it needs a model type, and these cover most of the others
# Its time grows with the square of the graph. A limit on time would let a busy machine change
# what is said, so the limit is on nodes.
MAX_NODES = 3000


def try_transformer_optimiser(model: Model) -> tuple[tuple[str, ...], str]:
    """The attention operators that it makes, and a clause that says what happened."""
    with working(f"Trying {OPTIMISER}"), scratch() as folder:
        path = folder / "basic.onnx"
        # This is the step that the optimiser itself begins with.
        basic = evaluate(model, Level.BASIC, ["ConstantSharing"], save_to=path).snapshot.graph
        already = sum("Attention" in op_type for op_type in basic.op_types)
        if len(basic.nodes) > MAX_NODES:
            return (), f"{OPTIMISER} was not tried, as it is slow on over {MAX_NODES:,} nodes"
        for family in FAMILIES:
            try:
                with pooled_worker() as worker:
                    made = worker.call(_attention_nodes, path, family)
            except ImportError as error:
                return (), f"{OPTIMISER} was not tried, as it needs the package {error.name}"
            if isinstance(made, Stopped):
                return (), f"{OPTIMISER} did not finish, as {made.cause}"
            if len(made) > already:
                types = tuple(dict.fromkeys(made))
                nodes = plural(len(made) - already, f"{' or '.join(types)} node")
                return types, f"{OPTIMISER} makes {nodes} with the model type {family}"
    return (), f"{OPTIMISER} fuses none either (model types tried: {', '.join(FAMILIES)})"


def _attention_nodes(path: Path, family: str) -> list[str]:
    from onnxruntime.transformers.optimizer import FusionOptions, optimize_by_fusion

    options = FusionOptions(family)
    options.enable_shape_inference = False  # its own is symbolic, and can take minutes
    model = onnx.load(path)
    try:
        nodes = optimize_by_fusion(model, family, optimization_options=options).model.graph.node
    except ImportError:
        raise
    except Exception as error:  # it fails in many ways on a model of another family
        raise_if_machine(error)
        return []
    return [node.op_type for node in nodes if "Attention" in node.op_type]
