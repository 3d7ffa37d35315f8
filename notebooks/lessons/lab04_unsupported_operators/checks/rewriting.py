"""Checks of the exercises that read or rewrite an ONNX file."""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np
import onnx
import onnx.version_converter

from labkit.backends.operators import operators
from labkit.course import Work, Wrong, require_equal, require_model, require_type

from ..models import graphs
from ..models.agreement import Agreement, scores
from .support import require_agreement, require_scores

# Operators that take one input and need no attribute. Their opsets are looked up, not listed.
UNARY = ("Relu", "Tanh", "Erf", "Sinh", "Round", "Celu", "HardSwish", "Mish", "Gelu")
INVENTED = ("Swirl", "Ripple", "Twist", "Fold")


def diagnose(work: Work, seed: int) -> str:
    rng, count = np.random.default_rng(seed), 0
    for model in _models_with_missing_operators(rng):
        expected = {
            ("" if entry.domain == "ai.onnx" else entry.domain, entry.op_type): entry.needs
            for entry in operators(model).missing
        }
        imports = {entry.domain: entry.version for entry in model.opset_import}
        names = [".".join(filter(None, (n.domain, n.op_type))) for n in model.graph.node]
        given = f"imports {imports}, nodes {', '.join(names)}"
        got = work.call("missing_operators", model, given=given)
        require_type(got, dict, "missing_operators", "a dict")
        require_equal(expected, got, "That is not what is missing.", given=given)
        count += len(expected)
    return f"You found the same {count} missing operators as the runtime, in five models."


def _models_with_missing_operators(rng: np.random.Generator) -> Iterator[onnx.ModelProto]:
    """A small model, and then four that cover the hard cases for every seed.

    Two import exactly the opset that added one of their operators (HardSwish at 14, Mish at 18),
    and one has a custom operator with a standard operator's name, `com.example.Relu`.
    """
    yield graphs.chain(["Relu", "Mish"], {"": 17})
    yield graphs.chain(rng.permutation(UNARY), {"": int(rng.integers(7, 12))})
    yield graphs.chain(
        [*rng.permutation(UNARY), f"com.example.{rng.choice(INVENTED)}"], {"": 14, "com.example": 1}
    )
    yield graphs.chain([*rng.permutation(UNARY), "com.example.Relu"], {"com.example": 1, "": 18})
    yield graphs.chain(rng.permutation(UNARY)[:4], {"": 21})


def compare(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    large = rng.standard_normal((40, 5))
    moved = large.copy()
    rows = rng.permutation(40)[: rng.integers(3, 12)]
    moved[rows, large[rows].argmax(1)] -= rng.uniform(20, 30, len(rows))
    small = np.array([[1.0, 2, 0], [4, 3, 0]]), np.array([[1.0, 2, 0], [4, 8, 0]])
    others = moved, moved + 100, large + rng.normal(0, 1e-6, large.shape)
    cases = [(*small, f"{small[0].tolist()} and {small[1].tolist()}")]
    cases += [(large, other, "two arrays of shape (40, 5)") for other in others]
    for expected, got, given in cases:
        answer = work.call("agreement", expected.copy(), got.copy(), given=given)
        if len(require_type(answer, tuple | list, "agreement", "two numbers")) != 2:
            raise Wrong("`agreement` should return two numbers.", got=answer)
        truth = Agreement.of(expected, got)
        right = {"largest difference": truth.gap.difference, "share": truth.classes}
        for (name, value), number in zip(right.items(), answer, strict=True):
            if not isinstance(number, Real) or not math.isclose(number, value, rel_tol=1e-4):
                message = f"The {name} is not right."
                raise Wrong(message, given=given, expected=value, got=str(number))
    return "Both numbers are right, for large changes and for rounding."


def convert(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    for source, target in ((12, int(rng.integers(13, 17))), (11, int(rng.integers(17, 21)))):
        case, given = graphs.softmax(seed, source), f"a model at opset {source}, and {target}"
        relabelled = scores(graphs.relabelled(case.model, target), case.x)
        cause = "Only the number changed, and Softmax means something else from 13."
        model = work.call("change_opset", case.model, target, given=given)
        require_model(model, "change_opset")
        message = "The model that you return has another opset."
        require_equal(target, graphs.opset_of(model), message, given=given)
        got = require_scores("the converted model", model, case.x)
        found = require_agreement(case.expected, got, given, mistakes={cause: relabelled})
    return f"From opset {source} to {target}: {found}."


def mish(work: Work, seed: int) -> str:
    return _check_rewrite(work, "mish_nodes", graphs.mish(seed), "Mish")


def einsum(work: Work, seed: int) -> str:
    return _check_rewrite(work, "einsum_nodes", graphs.attention(seed), "Einsum")


def _check_rewrite(work: Work, function: str, case: graphs.Case, op_type: str) -> str:
    """Replace the operator, and take the model to the last opset that lacks it."""
    names: set[str] = {name for node in case.model.graph.node for name in node.output}

    def rewrite(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        output, given = node.output[0], f"{node.output[0]} = {op_type}({', '.join(node.input)})"
        nodes = work.call(function, node, given=given)
        wanted = "a list of nodes, each from `helper.make_node`"
        for made in require_type(nodes, list | tuple, function, wanted):
            require_type(made, onnx.NodeProto, function, wanted)
        _check_wiring(nodes, output, names, given)
        if any(made.op_type == op_type for made in nodes):
            raise Wrong(f"The new nodes still hold {op_type}.", given=given)
        return list(nodes)

    model = graphs.replace_nodes(case.model, op_type, rewrite)
    opset = (graphs.opset_of(model) or 0) - 1
    require_scores("the rewritten model", model, case.x)
    try:
        older = onnx.version_converter.convert_version(model, opset)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        message = f"The rewritten model does not convert to opset {opset}."
        raise Wrong(message, got=str(error)) from None
    got = require_scores(f"the model at opset {opset}", older, case.x)
    found = require_agreement(case.expected, got, f"a classifier that uses {op_type}")
    return f"No {op_type} is left, and the model runs at opset {opset}: {found}."


def _check_wiring(nodes: list[onnx.NodeProto], output: str, names: set[str], given: str) -> None:
    written = [name for node in nodes for name in node.output]
    if output not in written:
        raise Wrong(
            "Nothing writes `node.output[0]`, which the rest of the model reads.",
            given=given,
            expected=output,
            got=written,
        )
    for name in written:
        if name != output and name in names:
            raise Wrong(f"Two nodes write the tensor `{name}`.", given=given)
        names.add(name)
