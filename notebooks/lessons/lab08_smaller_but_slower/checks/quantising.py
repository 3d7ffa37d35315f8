"""Checks of quantising a network, reading what became of it, and repairing it."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import onnx

from labkit.course import (
    Level,
    Work,
    Wrong,
    build,
    require_equal,
    require_model,
    require_runs,
    require_same,
    require_type,
    run_model,
    tally,
)

from .. import measuring, models
from ..models import Array
from .support import unambiguous


def quantise(work: Work, seed: int) -> str:
    from onnxruntime.quantization import QuantType

    model = models.small_network(seed)
    # The middle image has the widest range, so the result shows whether every image was read.
    first, middle, last = models.images(model, 3, seed)
    images = [first, 3 * middle, 2 * last]
    cases: list[tuple[str, dict[str, Any]]] = [
        ("no options", {}),
        ("`activation_type=QuantType.QUInt8`", {"activation_type": QuantType.QUInt8}),
        ("`per_channel=True` and `reduce_range=True`", {"per_channel": True, "reduce_range": True}),
    ]
    for words, options in cases:
        given = f"a small network, three images, and {words}"
        got = _call_quantise(work, model, images, options, given)
        expected = models.quantised(model, images, **options)
        if _contents(got) == _contents(expected):
            continue
        mistakes = {
            "This is the float model. The tool writes its result to `out`.": model,
            "The options do not reach `quantize_static`.": models.quantised(model, images),
            "Only the first image is used.": models.quantised(model, images[:1], **options),
            "Only the last image is used.": models.quantised(model, images[-1:], **options),
        }
        wanted, found = _contents(expected), _contents(got)
        differs = next(key for key in wanted | found if wanted.get(key) != found.get(key))
        raise Wrong(
            f"This is not the model that `quantize_static` writes. It differs in {differs}.",
            given=given,
            expected=wanted.get(differs, "Nothing of that name"),
            got=found.get(differs, "Nothing of that name"),
            cause=next((cause for cause, one in mistakes.items() if _contents(one) == found), ""),
        )
    return "It returns the tool's model, with its defaults and with other options."


def _call_quantise(
    work: Work, model: onnx.ModelProto, images: list[Array], options: dict[str, Any], given: str
) -> onnx.ModelProto:
    argument = deepcopy(model)
    # `call` passes no keywords, so they are bound to the function first.
    bound = Work({"quantise": partial(work.function("quantise"), **options)}, work.folder)
    with models.no_warnings():
        result = bound.call("quantise", argument, list(images), given=given)
    if argument != model:
        emptied = any(tensor.external_data for tensor in argument.graph.initializer)
        cause = "`quantize_static` takes the weights out of a model in memory. Give it `source`."
        message = "`quantise` changed the model that it was given."
        raise Wrong(message, given=given, cause=cause if emptied else "")
    return require_model(result, "quantise")


def _contents(model: onnx.ModelProto) -> dict[str, str]:
    """A model's operators and stored values in words, by a label for each."""
    contents = {"its nodes": tally(sorted(node.op_type for node in model.graph.node))}
    for name, values in models.stored(model).items():
        contents[f"`{name}`"] = f"{values.dtype} {values.tolist()}"
    return contents


def floats(work: Work, seed: int) -> str:
    network = models.small_network(seed)
    signed = models.quantised(network, models.images(network, 1, seed))
    cases = {
        "one Conv between its DequantizeLinear and QuantizeLinear nodes": models.one_conv(),
        "a small network, optimised": measuring.optimised(
            signed, measuring.X86_RULE, Level.EXTENDED
        ),
        "a network that is fused whole": measuring.optimised(models.unsigned(signed), {}),
        "a graph with other operators": _other_operators(seed),
    }
    for what, model in cases.items():
        given = f"{what}: {tally(node.op_type for node in model.graph.node)}"
        got = work.call("left_in_float", deepcopy(model), given=given)
        require_type(got, Mapping, "left_in_float", "a dict of counts by op type")
        require_equal(
            dict(Counter(models.float_nodes(model).values())),
            {op_type: count for op_type, count in got.items() if count != 0},
            "The counts are not right.",
            given=given,
            mistakes=unambiguous(_miscounts(model)),
        )
    return "It counts each node that reads a dequantised tensor, and counts it once."


def _other_operators(seed: int) -> onnx.ModelProto:
    """A chain of float nodes, which read a dequantised tensor as either input, or as both."""
    activation = ["Elu", "Softplus", "HardSwish"][seed % 3]
    steps = [f"{activation}(d0)", "Sub(scale, d1)", "Mul(d2, d2)", "Div(d3, scale)"]
    nodes = [
        f"q{i} = QuantizeLinear(t{i}, scale, zero)  d{i} = DequantizeLinear(q{i}, scale, zero)  "
        f"t{i + 1} = {step}"
        for i, step in enumerate(steps)
    ]
    return build("g (float[4] t0) => (float[4] t4)", nodes, {"scale": 0.1, "zero": np.int8(0)})


def _miscounts(model: onnx.ModelProto) -> dict[str, dict[str, int]]:
    nodes = model.graph.node
    floats = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    counted: dict[str, Callable[[onnx.NodeProto], int]] = {
        "A node is counted once for each dequantised input, and should count once in all.": (
            lambda node: sum(name in floats for name in node.input)
        ),
        "Only a node's first input is looked at.": lambda node: node.input[0] in floats,
        "A node is counted only if all of its inputs are dequantised, but one is enough.": (
            lambda node: floats.issuperset(node.input)
        ),
        "These are the DequantizeLinear nodes themselves, and not the nodes that read them.": (
            lambda node: node.output[0] in floats
        ),
        "Every node is counted, whatever it reads.": lambda node: 1,
    }
    return {
        cause: dict(Counter(node.op_type for node in nodes for _ in range(times(node))))
        for cause, times in counted.items()
    }


def uint8(work: Work, seed: int) -> str:
    for pool in (False, True):
        network = models.small_network(seed, pool=pool)
        images = models.images(network, 2, seed)
        signed = models.quantised(network, images)
        given = "a small network with int8 activations"
        given += ", in which two QuantizeLinear nodes share a zero point" if pool else ""
        argument = deepcopy(signed)
        got = require_model(work.call("to_uint8", argument, given=given), "to_uint8")
        if argument != signed:
            message = "`to_uint8` changed the model that it was given, and should change a copy."
            raise Wrong(message, given=given)
        if got == signed:
            raise Wrong("The model that comes back is unchanged.", given=given)
        _require_shifted_zero_points(signed, got, given)
        _require_same_weights(signed, got, given)
        feeds = {"x": images[0]}
        with require_runs("the changed model", given=given):
            outputs = run_model(got, feeds)
        require_same(run_model(signed, feeds)["y"], next(iter(outputs.values())), 0, given=given)
    return "Every activation is uint8, the weights are still int8, and the model runs."


def _require_shifted_zero_points(signed: onnx.ModelProto, got: onnx.ModelProto, given: str) -> None:
    """Compare node by node, because an answer may store its zero points under new names."""
    before, after = _zero_point_by_tensor(signed), _zero_point_by_tensor(got)
    nodes = (node for node in signed.graph.node if node.op_type == "QuantizeLinear")
    zero_point_of = {node.input[0]: node.input[2] for node in nodes}
    readers = Counter(zero_point_of.values())
    for tensor, old in before.items():
        if tensor not in after:
            message = f"No QuantizeLinear of `{tensor}` has a stored zero point any longer."
            unnamed = "A stored tensor has no name. Give `from_array` the name too."
            raise Wrong(message, given=given, cause=unnamed if "" in models.stored(got) else "")
        new, shifted = after[tensor], old.item() + 128
        if new.dtype != np.uint8 or new.ravel().tolist() != [shifted]:
            # In 8 bits, adding 128 twice equals not adding it. The network without a shared zero
            # point is checked first, so an answer that fails only at a shared one adds it twice.
            unshifted = "Converting to uint8 does not add 128. Add it first, in int32."
            if readers[zero_point_of[tensor]] > 1:
                unshifted = "128 is added once for each node that shares this zero point."
            causes = {
                shifted: "The value is right, but it is not stored as uint8.",
                old.item() % 256: unshifted,
            }
            raise Wrong(
                f"The zero point of `{tensor}`, which was int8 {old}, is not right.",
                given=given,
                expected=f"uint8 {shifted}",
                got=f"{new.dtype} {new}",
                cause=causes.get(new.item(), "") if new.size == 1 else "",
            )


def _zero_point_by_tensor(model: onnx.ModelProto) -> dict[str, Array]:
    values = models.stored(model)
    nodes = (node for node in model.graph.node if node.op_type == "QuantizeLinear")
    return {node.input[0]: values[z] for node in nodes for z in node.input[2:] if z in values}


def _require_same_weights(signed: onnx.ModelProto, got: onnx.ModelProto, given: str) -> None:
    activations, after = models.activation_zero_points(signed), models.stored(got)
    for name, old in models.stored(signed).items():
        new = after.get(name, old)
        if name not in activations and (new.dtype != old.dtype or not np.array_equal(new, old)):
            raise Wrong(
                f"`{name}` changed, and it is not the zero point of an activation.",
                given=given,
                expected=old,
                got=new,
                reminder="Change only the zero points that a QuantizeLinear reads.",
            )
