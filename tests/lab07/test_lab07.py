"""Each check takes other right answers and names the usual slips; the lesson's claims hold."""

import pytest
from labkit.labs.lab07_why_did_it_not_fuse import LAB, encoder, four_bit, models

import labkit
from labkit.measure.levels import Level
from tests.support import edited, verdict

SUM = 'if node.op_type == "Add":\n            node.op_type = "Sum"'
SQUARE = 'node.op_type = "Pow"\n            node.input[1] = "two"'
APPEND = "helper.make_empty_tensor_value_info(name)"
ROOT = 'store(model, "root", np.sqrt(2))'
COUNTED = "sum(node.share for node in nodes if wanted & set(node.sources))"


def relu_as(op_type, *bounds):
    stores = "; ".join(f'store(model, "bound{i}", {bound})' for i, bound in enumerate(bounds))
    names = [f"bound{i}" for i in range(len(bounds))]
    return f'if node.op_type == "Relu":\n            node.op_type = "{op_type}"; {stores}; node.input.extend({names})'


RIGHT = [
    ("expose", APPEND, "helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)"),
    ("reader", '["peak"]))', '["peak"], keepdims=0))'),
    ("sabotage", SUM, relu_as("Max", 0)),
    ("sabotage", SUM, 'if node.op_type == "MatMul":\n            node.op_type = "Einsum"; node.attribute.append(helper.make_attribute("equation", "ij,jk->ik"))'),
    ("gelu", "node.output[0] in into_erf", 'node.op_type == "Mul" and "inverse_root" in node.input[1]'),
    ("tensors", '"ORT_DISABLE_ALL"', '"ORT_ENABLE_BASIC"'),
    ("share", COUNTED, "np.sum([n.share for n in nodes if any(s in wanted for s in n.sources)])"),
]  # fmt: skip

MISTAKES = [
    ("expose", "model = deepcopy(model)", "pass", "changed the model that it was given"),
    ("expose", "if name not in already", "if True", "an output already"),
    ("expose", "for name in names", "for name in sorted(names)", "another order"),
    ("expose", APPEND, "name", "not a bare name"),
    ("expose", "    return model", "    return model.graph", "should return an `onnx.ModelProto`"),
    ("expose", APPEND, 'helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None)', "cannot run"),
    ("reader", 'expose(model, ["peak"])', 'expose(model, ["peak", name])', "outputs are not right"),
    ("reader", "[name]", '["product"]', "Its node reads `product`"),
    ("reader", "ReduceMax", "ReduceMin", "not the largest value"),
    ("reader", '["peak"]))', '["peak"], axes=[1]))', "one number"),
    ("reader", '[name], ["peak"]', '[name], ["top"]', "no node writes"),
    ("sabotage", '"Sum"', '"Add"', "unchanged"),
    ("sabotage", '"Sum"', '"Sub"', "The answers changed"),
    ("sabotage", 'node.op_type = "Sum"', "node.input.reverse()", "It still fuses"),
    ("sabotage", SUM, relu_as("Clip", 0, 50), "The answers changed"),
    ("sabotage", 'node.op_type = "Sum"', 'model.graph.node.append(helper.make_node("Neg", node.output, ["n"]))', "second reader again"),
    ("norm", " and node.input[0] == node.input[1]", "", "should not have"),
    ("norm", '            node.input[1] = "two"\n', "", "the same inputs as before"),
    ("norm", '            node.op_type = "Pow"\n', "", "still a Mul"),
    ("norm", 'store(model, "two", 2)', "pass", "nothing writes or stores"),
    ("norm", SQUARE, SQUARE + '; store(model, "two", 2)', "stored more than once"),
    ("norm", SQUARE, SQUARE + "; break", "the square is written with Mul"),
    ("norm", 'node.input[1] = "two"', 'node.input = [node.input[0], "two"]', "changed in place"),
    ("norm", "    return model", '    return optimised(model, "ORT_ENABLE_ALL")', "not in the standard"),
    ("gelu", "np.sqrt(2)", "1.414", "1.414"),
    ("gelu", "np.sqrt(2)", "2**-0.5", "`root` is 0.7071"),
    ("gelu", ROOT, 'model.graph.initializer.append(numpy_helper.from_array(np.array(2**0.5), "root"))', "float64"),
    ("gelu", 'node.input[1] = "root"', "[t.CopyFrom(numpy_helper.from_array(np.float32(2**0.5), t.name)) for t in model.graph.initializer if t.name == node.input[1]]", "other nodes read it too"),
    ("tensors", "saved = optimised(model, level)", "saved = model", "Optimise first, then expose"),
    ("tensors", "expose(saved, names)", "saved", "No tensor was exposed"),
    ("tensors", "optimised(model, level)", 'optimised(model, "ORT_ENABLE_EXTENDED")', "`level` is not used"),
    ("tensors", "expose(saved, names)", "expose(model, names)", "The source model was run"),
    ("parting", "if name in fused", "if True", "skip names that one side lacks"),
    ("parting", "in model.graph.node", "in reversed(model.graph.node)", "comes later"),
    ("parting", " * np.abs(plain[name]).max()", "", "It is the share"),
    ("parting", "np.abs(plain[name] - fused[name])", "(plain[name] - fused[name])", "absolute difference"),
    ("parting", "np.abs(plain[name] - fused[name])", "(fused[name] - plain[name])", "absolute difference"),
    ("parting", "> tolerance", "> 1e-4", "not the first tensor"),
    ("parting", "return name", "return node", "Return a tensor's name"),
    ("share", "node.share", "node.seconds", "`.seconds`"),
    ("share", COUNTED, f"100 * {COUNTED}", "percentage"),
    ("share", "wanted & set(node.sources)", "node.sources and wanted >= set(node.sources)", "not only if all are"),
    ("share", COUNTED, "sum(n.share for n in nodes for s in n.sources if s in wanted)", "once for each source"),
]  # fmt: skip


@pytest.mark.parametrize(("exercise", "old", "new"), RIGHT)
def test_another_right_answer_passes(exercise, old, new):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new), seed=1000)
    assert found, found


@pytest.mark.parametrize(("exercise", "old", "new", "words"), MISTAKES)
def test_a_mistake_is_caught_and_explained(exercise, old, new, words):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new), seed=3)
    assert found.status == "wrong"
    assert words in repr(found), found


@pytest.mark.parametrize("seed", [0, 2, 2**31 - 1])
def test_the_seed_does_not_matter(seed):
    for exercise in LAB.exercises:
        found = verdict(LAB.name, exercise.name, seed=seed)
        assert found, found


def test_the_predictions_about_graphs_come_out_as_the_lesson_explains():
    outcomes = {name: LAB.predictions[name]() for name in ("output", "tokens", "vanish")}
    assert {name: outcome.choice for name, outcome in outcomes.items()} == {
        "output": "part",
        "tokens": "none",
        "vanish": "gone",
    }
    assert "nothing to lose" not in outcomes["vanish"].measured


def test_the_encoder_misses_what_the_lesson_repairs_and_every_repair_keeps_its_answers():
    source = encoder()
    missed = labkit.why(source, attention=False).missed
    assert [(miss.pattern, miss.count, miss.cause) for miss in missed] == [
        ("dense", 10, "shape"),
        ("layer_norm", 5, "spelling"),
        ("gelu", 2, "spelling"),
        ("attention", 2, None),
    ]
    repaired = encoder(["norms", "gelus"])
    assert "BiasGelu" in models.operators(repaired)
    assert len(models.operators(repaired)) < len(models.operators(source)) / 2
    assert labkit.check(encoder(models.REPAIRS), against=source).ok


def test_compare_names_the_product_of_the_4_bit_layer():
    assert "MatMulNBits" in models.operators(four_bit())
    assert labkit.compare(four_bit(), level=Level.EXTENDED).first.name == "yew_product"
