"""Each check takes other right answers and explains mistakes; the lesson's claims hold on this CPU."""

import logging
from collections import Counter
from functools import cache

import numpy as np
import pytest
from labkit.labs.lab08_smaller_but_slower import LAB, figures, measuring, models, saturation
from onnxruntime.quantization import QuantType

from labkit.course import Level
from tests.support import edited, verdict

CALL = "quantize_static(source, out, Images(images), **options)"
READS = "for node in nodes if floats.intersection(node.input)"
SHIFT = "numpy_helper.to_array(tensor).astype(np.int32) + 128"
ZERO_POINTS = '{node.input[2] for node in model.graph.node if node.op_type == "QuantizeLinear"}'
EACH_TENSOR = "for tensor in model.graph.initializer:"
EACH_NODE = 'for tensor in [t for n in model.graph.node if n.op_type == "QuantizeLinear" for t in model.graph.initializer if t.name == n.input[2]]:'
RATIO = "float(np.linalg.norm(got - expected) / np.linalg.norm(expected))"
CLIPPED = "int(np.clip(sums, -32768, 32767).sum())"
HALF_RANGE = '"reduce_range": True'
FASTEST = "min(allowed, key=lambda v: v.time).name if allowed else None"

RIGHT = [
    ("quantise", CALL, "quantize_static(model_input=deepcopy(model), model_output=out, calibration_data_reader=Images(images[::-1]), **options)"),
    ("floats", "dict(Counter(", "(Counter("),
    ("uint8", SHIFT, "np.uint8(int(numpy_helper.to_array(tensor)) + 128)"),
    ("session", "config.items()", "sorted(config.items(), reverse=True)"),
    ("error", RATIO, "np.sqrt(((got - expected) ** 2).mean() / (expected**2).mean())"),
    ("pairs", CLIPPED, "sum(max(-32768.0, min(32767.0, s)) for s in sums.tolist())"),
    ("safe", HALF_RANGE, '"weight_type": QuantType.QUInt8'),
    ("safe", HALF_RANGE, HALF_RANGE + ', "per_channel": True'),
    ("choose", FASTEST, "next((v.name for v in sorted(allowed, key=lambda v: v.time)), None)"),
]  # fmt: skip

# The words are on the card. The cause starts as given, or there is none.
MISTAKES = [
    ("quantise", ", **options)\n        return", ")\n        return", "Expected: uint8", "The options do not reach"),
    ("quantise", "onnx.load(out)", "onnx.load(source)", "its nodes", "This is the float model"),
    ("quantise", "Images(images)", "Images(images[:1])", "differs in", "Only the first image"),
    ("quantise", "Images(images)", "Images(images[:2] + [9 * images[2]])", "differs in", None),
    ("quantise", "onnx.load(out)", "out", "should return an `onnx.ModelProto`", None),
    ("quantise", "Images(images)", "images", "get_next", None),
    ("floats", READS, "for node in nodes for name in node.input if name in floats", "Got: 3", "A node is counted once for each"),
    ("floats", READS, "for node in nodes if node.input[0] in floats", '["Sub"]', "Only a node's first input"),
    ("floats", READS, 'for node in nodes if node.op_type in ("Conv", "Add")', "other operators", None),
    ("floats", READS, "for node in nodes if floats.issuperset(node.input)", "other operators", "A node is counted only if all"),
    ("session", "model.Ser", "FLOAT.Ser", "not of the model that was given", None),
    ("uint8", ", tensor.name))", "))", "stored zero point", "A stored tensor has no name"),
    ("session", "= 1", "= 2", '["intra_op_num_threads"]', None),
    ("session", "options.add_session_config_entry(key, value)", "pass", '["keys"]', None),
    ("session", "(), options,", "(), None,", "options that were asked for", "These are the defaults"),
    ("uint8", "+ 128", "+ 127", "Expected: uint8", None),
    ("uint8", " + 128", "", "Got: uint8 128", "Converting to uint8 does not add"),
    ("uint8", ".astype(np.uint8)", "", "Got: int32", "The value is right"),
    ("uint8", EACH_TENSOR, EACH_NODE, "share a zero point", "128 is added once for each node"),
    ("uint8", ZERO_POINTS, '{t.name for t in model.graph.initializer if "zero_point" in t.name}', "not the zero point of an activation", None),
    ("uint8", "model = deepcopy(model)", "pass", "changed the model that it was given", None),
    ("error", "norm(expected))", "norm(got))", "not right", "The difference is divided by the variant's"),
    ("error", "variant, level, config))", "variant, level, {}))", "qdq_cleanup", "The variant is opened without `config`"),
    ("error", "variant, level, config))", 'variant, "ORT_ENABLE_ALL", config))', "ORT_DISABLE_ALL", "The variant is not opened at"),
    ("error", '"ORT_DISABLE_ALL", {}', "level, config", "not right", "The source is opened"),
    ("pairs", ".astype(np.int32)", "", "Expected: 32877", "The pairs are added in int16"),
    ("pairs", CLIPPED, "sums.sum()", "[255, 250, 10, 20]", "This is the exact dot product"),
    ("pairs", CLIPPED, "np.clip(sums.sum(), -32768, 32767)", "Got: 32767", "The total is clipped"),
    ("pairs", "-32768", "0", "[-128, -120, 3, 4]", None),
    ("safe", HALF_RANGE, '"per_channel": True', "2 × 255 × 127", None),
    ("safe", '"activation_type": QuantType.QUInt8, ', "", "activations are not uint8", None),
    ("safe", HALF_RANGE, '"reduce_ranges": True', "reduce_ranges", None),
    ("safe", HALF_RANGE, HALF_RANGE + ', "op_types_to_quantize": ["Add"]', "do not have 8 bits", None),
    ("choose", "v.size <= max_size and ", "", "not the fastest", "That variant is larger"),
    ("choose", "<= max_error", "< max_error", "not the fastest", "A variant that is exactly at"),
    ("choose", "v: v.time", "v: v.size", "not the fastest", None),
    ("choose", " if allowed else None", "", "raised an error", None),
]  # fmt: skip


@pytest.mark.parametrize(("exercise", "old", "new"), RIGHT)
def test_another_right_answer_passes(exercise, old, new):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new), seed=5)
    assert found, found


@pytest.mark.parametrize(("exercise", "old", "new", "words", "cause"), MISTAKES)
def test_a_mistake_gets_evidence_and_only_its_own_cause(exercise, old, new, words, cause):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new), seed=3)
    assert found.status == "wrong"
    assert words in repr(found), found
    assert (found.feedback.cause or "").startswith(cause) if cause else not found.feedback.cause


def test_the_quantisers_advice_is_not_logged_and_logging_is_left_as_it_was(caplog):
    root = logging.getLogger()
    before = root.level, list(root.handlers)
    assert verdict(LAB.name, "quantise")
    assert not caplog.records
    assert (root.level, root.handlers) == before


@cache
def variant(**options):
    """The lab's network on small images: the float model, a quantised one, and a test image."""
    network = models.network(side=12)
    quantised = models.quantised(network, models.images(network, 4), **options)
    return network, quantised, models.images(network, 1, seed=1)


def left_in_float(model, config):
    return Counter(models.float_nodes(measuring.optimised(model, config, Level.EXTENDED)).values())


def test_both_repairs_fuse_what_the_rule_of_x86_leaves_in_float():
    _, signed, images = variant()
    unsigned = models.unsigned(signed)
    assert 0 < left_in_float(signed, measuring.X86_RULE)["Conv"] < 8
    assert not left_in_float(signed, {"session.qdqisint8allowed": "1"})
    assert not left_in_float(unsigned, measuring.X86_RULE)
    assert np.array_equal(measuring.outputs(signed, images), measuring.outputs(unsigned, images))


def this_cpu_saturates():
    largest = np.full(64, 255, np.uint8), np.full(64, 127, np.int8)
    return saturation.dot_on_this_cpu(*largest) != 64 * 255 * 127


def test_the_kernel_gives_the_clipped_sum_if_this_cpu_saturates_and_else_the_exact_one():
    _, model, [image] = variant(activation_type=QuantType.QUInt8)
    operands = saturation.first_conv_operands(model, image)
    exact, clipped = saturation.pair_sums(*operands).sum(), saturation.saturating_dot(*operands)
    assert exact != clipped
    assert saturation.dot_on_this_cpu(*operands) == (clipped if this_cpu_saturates() else exact)
    assert (
        "This CPU saturates" in repr(figures.show_one_sum(model, image))
    ) == this_cpu_saturates()


def test_the_simulation_of_a_whole_network_agrees_with_this_cpu():
    network, model, images = variant(activation_type=QuantType.QUInt8)
    expected = measuring.outputs(network, images)
    simulated = saturation.simulate(model, images)
    rounding, clipping, measured = (
        measuring.relative_error(expected, got)
        for got in (
            measuring.outputs(model, images),
            simulated.outputs,
            measuring.outputs(model, images, Level.ALL),
        )
    )
    assert 0 < simulated.clipped_share < 0.01
    assert clipping > 3 * rounding  # as the prediction's question says
    assert measured == pytest.approx(clipping if this_cpu_saturates() else rounding, rel=0.1)
    precise = measuring.outputs(model, images, Level.ALL, {"session.x64quantprecision": "1"})
    assert measuring.relative_error(expected, precise) == pytest.approx(rounding, rel=0.1)


@pytest.mark.parametrize(
    "options",
    [{"reduce_range": True}, {"reduce_range": True, "per_channel": True}, {"weight_type": QuantType.QUInt8}],
)  # fmt: skip
def test_safe_options_give_the_same_error_unoptimised_on_this_cpu_and_simulated(options):
    network, model, images = variant(activation_type=QuantType.QUInt8, **options)
    expected = measuring.outputs(network, images)
    rounding = measuring.relative_error(expected, measuring.outputs(model, images))
    for got in (
        measuring.outputs(model, images, Level.ALL),
        saturation.simulate(model, images).outputs,
    ):
        assert measuring.relative_error(expected, got) == pytest.approx(rounding, rel=0.1)
    assert "simulated" in repr(figures.show_saturation(network, {"safe": model}, images))
