"""Checks of the exercises that read or rewrite an ONNX file."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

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
        if require_type(got, dict, "missing_operators", "a dict") != expected:
            message, reminder = "That is not what is missing.", _rule_broken(expected, got)
            raise Wrong(message, given=given, expected=expected, got=got, reminder=reminder)
        count += len(expected)
    return f"You found the same {count} missing operators as the runtime, in four models."


def _models_with_missing_operators(rng: np.random.Generator) -> Iterator[onnx.ModelProto]:
    """Four models that cover the hard cases for every seed.

    Two import exactly the opset that added one of their operators (HardSwish at 14, Mish at 18),
    and one has a custom operator with a standard operator's name, `com.example.Relu`.
    """
    yield graphs.chain(rng.permutation(UNARY), {"": int(rng.integers(7, 12))})
    yield graphs.chain(
        [*rng.permutation(UNARY), f"com.example.{rng.choice(INVENTED)}"], {"": 14, "com.example": 1}
    )
    yield graphs.chain([*rng.permutation(UNARY), "com.example.Relu"], {"com.example": 1, "": 18})
    yield graphs.chain(rng.permutation(UNARY)[:4], {"": 21})


def _rule_broken(expected: dict[tuple[str, str], int | None], got: dict[Any, Any]) -> str:
    if not all(isinstance(key, tuple) for key in got):
        return "Each key is a pair, `(node.domain, node.op_type)`."
    if any(first and got.get(key) not in (first, None) for key, first in expected.items()):
        return "An operator has several schemas. Take its first opset, not its newest version."
    if got.keys() - expected.keys():
        return (
            "An operator exists from its first opset on, that one included. Each domain has its "
            "own import, and the standard one need not be the first."
        )
    if absent := expected.keys() - got.keys():
        if all(domain for domain, _ in absent):
            return "An operator is its domain and its name together; look both up."
        return "An operator is missing when its first opset is above the one that is imported."
    if any(got[key] is not None for key in got if key[0]):
        return "No opset has an operator from an unknown domain, so its value is None."
    return "The value is None only when no opset has the operator."


def compare(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    expected = rng.standard_normal((40, 5))
    moved = expected.copy()
    rows = rng.permutation(40)[: rng.integers(3, 12)]
    moved[rows, expected[rows].argmax(1)] -= rng.uniform(20, 30, len(rows))
    for got in (moved, moved + 100, expected + rng.normal(0, 1e-6, expected.shape)):
        given = "two arrays of shape (40, 5)"
        answer = work.call("agreement", expected.copy(), got.copy(), given=given)
        if len(require_type(answer, tuple | list, "agreement", "two numbers")) != 2:
            raise Wrong("`agreement` should return two numbers.", got=answer)
        truth = Agreement.of(expected, got)
        right = (truth.gap.difference, truth.classes)
        reminders = (
            "Take the absolute value first, then the maximum over the whole array.",
            "Use `argmax(axis=1)`, one class for each row, and give a share from 0 to 1.",
        )
        for name, value, number, reminder in zip(
            ("largest difference", "share"), right, answer, reminders, strict=True
        ):
            if not isinstance(number, Real) or not math.isclose(number, value, rel_tol=1e-4):
                message = f"The {name} is not right."
                raise Wrong(
                    message, given=given, expected=value, got=str(number), reminder=reminder
                )
    return "Both numbers are right, for two large changes and for rounding."


def convert(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    for source, target in ((12, int(rng.integers(13, 17))), (11, int(rng.integers(17, 21)))):
        case, given = graphs.softmax(seed, source), f"a model at opset {source}, and {target}"
        relabelled = scores(graphs.relabelled(case.model, target), case.x)
        cause = "Only the number changed, and Softmax means something else from 13."
        model = work.call("change_opset", case.model, target, given=given)
        require_model(model, "change_opset")
        message = "The model that you return has another opset."
        reminder = "The converter returns a new model, and leaves its argument as it was."
        require_equal(target, graphs.opset_of(model), message, given=given, reminder=reminder)
        got = require_scores("the converted model", model, case.x)
        found = require_agreement(case.expected, got, given, mistakes={cause: relabelled})
    return f"From opset {source} to {target}: {found}."


def mish(work: Work, seed: int) -> str:
    formula = "Mish is x times tanh(softplus(x)): the last Mul reads the original x."
    return _check_rewrite(work, "mish_nodes", graphs.mish(seed), "Mish", formula)


def einsum(work: Work, seed: int) -> str:
    formula = "Swap the last two axes of the second input, and keep the inputs in their order."
    return _check_rewrite(work, "einsum_nodes", graphs.attention(seed), "Einsum", formula)


def _check_rewrite(work: Work, function: str, case: graphs.Case, op_type: str, formula: str) -> str:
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
    wiring = f"Read the names in `node.input`, and use operators that opset {opset} has. {formula}"
    require_scores("the rewritten model", model, case.x, reminder=wiring)
    try:
        older = onnx.version_converter.convert_version(model, opset)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        message = f"The rewritten model does not convert to opset {opset}."
        raise Wrong(message, got=str(error), reminder=wiring) from None
    got = require_scores(f"the model at opset {opset}", older, case.x, reminder=wiring)
    found = require_agreement(case.expected, got, f"a classifier that uses {op_type}", formula)
    return f"No {op_type} is left, and the model runs at opset {opset}: {found}."


def _check_wiring(nodes: list[onnx.NodeProto], output: str, names: set[str], given: str) -> None:
    written = [name for node in nodes for name in node.output]
    if output not in written:
        raise Wrong(
            "Nothing writes the tensor that the rest of the model reads.",
            given=given,
            expected=output,
            got=written,
            reminder="The last new node must write `node.output[0]`.",
        )
    for name in written:
        if name != output and name in names:
            reminder = "A model can hold the operator twice; build new names from `node.output[0]`."
            raise Wrong(f"Two nodes write the tensor `{name}`.", given=given, reminder=reminder)
        names.add(name)
