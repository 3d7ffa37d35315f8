"""Each check takes other right answers and shows the evidence of mistakes; the lesson's claims hold."""

import re

import pytest
from labkit.labs.lab07_why_did_it_not_fuse import LAB, encoder, figures, four_bit, models

import labkit
from labkit.measure.levels import Level
from tests.support import ROOT, answers, edited, verdict

SUM = 'if node.op_type == "Add":\n            node.op_type = "Sum"'
LEAKY = 'if node.op_type == "Relu":\n            node.op_type = "LeakyRelu"'
SQUARE = 'node.op_type = "Pow"\n            node.input[1] = "two"'
APPEND = "helper.make_empty_tensor_value_info(name)"
STORE_ROOT = 'store(model, "root", np.sqrt(2))'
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
    ("expose", "if name not in already", "if True", "['y', 'y', 'positive'"),
    ("expose", "for name in names", "for name in sorted(names)", "Expected: yew_W"),
    ("expose", APPEND, "name", "Expected a message object"),
    ("expose", "    return model", "    return model.graph", "should return an `onnx.ModelProto`"),
    ("expose", APPEND, 'helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None)', "cannot run"),
    ("reader", 'expose(model, ["peak"])', 'expose(model, ["peak", name])', "outputs are not right"),
    ("reader", "[name]", '["product"]', "from `ReduceMax(product)`"),
    ("reader", "ReduceMax", "ReduceMin", "not the largest value"),
    ("reader", '["peak"]))', '["peak"], axes=[1]))', "shape (8, 1), from `ReduceMax(product, axes=[1])`"),
    ("reader", '[name], ["peak"]', '[name], ["top"]', "(peak) does not exist"),
    ("sabotage", '"Sum"', '"Add"', "unchanged"),
    ("sabotage", '"Sum"', '"Sub"', "The answers changed"),
    ("sabotage", 'node.op_type = "Sum"', "node.input.reverse()", "It still fuses"),
    ("sabotage", SUM, LEAKY, "FusedGemm takes the LeakyRelu"),
    ("sabotage", SUM, LEAKY + '; node.attribute.append(helper.make_attribute("alpha", 0.0))', "FusedGemm takes the LeakyRelu"),
    ("sabotage", SUM, relu_as("Clip", 0, 50), "The answers changed"),
    ("sabotage", 'node.op_type = "Sum"', 'model.graph.node.append(helper.make_node("Neg", node.output, ["n"]))', "second reader again"),
    ("norm", " and node.input[0] == node.input[1]", "", "norm1_normal, two=2)"),
    ("norm", '            node.input[1] = "two"\n', "", "`Pow(block1_4_norm1_centred, block1_4_norm1_centred)`"),
    ("norm", '            node.op_type = "Pow"\n', "", "`Mul(block1_4_norm1_centred, two=2)`"),
    ("norm", 'store(model, "two", 2)', "pass", "'two' is not a graph input"),
    ("norm", SQUARE, SQUARE + '; store(model, "two", 2)', "stored more than once"),
    ("norm", SQUARE, SQUARE + "; break", "the square is written with Mul"),
    ("norm", 'node.input[1] = "two"', 'node.input = [node.input[0], "two"]', "Assignment not allowed"),
    ("norm", "    return model", '    return optimised(model, "ORT_ENABLE_ALL")', "not in the standard"),
    ("gelu", "np.sqrt(2)", "1.414", "1.414"),
    ("gelu", "np.sqrt(2)", "2**-0.5", "root=0.7071068)"),
    ("gelu", STORE_ROOT, 'model.graph.initializer.append(numpy_helper.from_array(np.array(2**0.5), "root"))', "tensor(double)"),
    ("gelu", 'node.input[1] = "root"', "[t.CopyFrom(numpy_helper.from_array(np.float32(2**0.5), t.name)) for t in model.graph.initializer if t.name == node.input[1]]", "`Mul(block1_4_sum, inverse_root_4=1.414214)`"),
    ("tensors", "saved = optimised(model, level)", "saved = model", "before it is optimised"),
    ("tensors", "expose(saved, names)", "saved", "no tensor exposed"),
    ("tensors", "optimised(model, level)", 'optimised(model, "ORT_ENABLE_EXTENDED")', "the tensors at ORT_ENABLE_EXTENDED"),
    ("tensors", "expose(saved, names)", "expose(model, names)", "without any fusion"),
    ("parting", "if name in fused", "if True", "KeyError"),
    ("parting", "in model.graph.node", "in reversed(model.graph.node)", "Got: 'y', which moves by"),
    ("parting", " * np.abs(plain[name]).max()", "", "very small values"),
    ("parting", "np.abs(plain[name] - fused[name])", "(plain[name] - fused[name])", "Expected: 'oak_product', which moves by"),
    ("parting", "np.abs(plain[name] - fused[name])", "(fused[name] - plain[name])", "Expected: 'oak_product', which moves by"),
    ("parting", "> tolerance", "> 1e-4", "not the first tensor"),
    ("parting", "return name", "return None", "returned `None`, although a tensor moves"),
    ("share", COUNTED, "0.5", "not the share of the time"),
    ("parting", "return name", "return node", "Return a tensor's name"),
    ("share", "node.share", "node.seconds", "`.seconds`"),
    ("share", COUNTED, f"100 * {COUNTED}", "percentage"),
    ("share", "wanted & set(node.sources)", "node.sources and wanted >= set(node.sources)", "only if all of its sources"),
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


@pytest.mark.parametrize(
    ("exercise", "old", "new", "shown", "cause"),
    [
        ("parting", "\n    return None", "\n        return None", "Got: None", None),
        ("reader", '"ReduceMax"', '"Max"', "from `Max\\(product\\)`", None),
        ("norm", 'node.input[1] = "two"', "node.input[1] = 2", "takes a str; it got an int", None),
        (
            "share",
            "wanted & set(node.sources)",
            "node.sources and node.sources[0] in wanted",
            "from the nodes with the sources",
            "Only a node's first source is looked at.",
        ),
    ],
)
def test_an_everyday_mistake_gets_evidence_and_no_false_advice(exercise, old, new, shown, cause):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new))
    assert found.status == "wrong"
    assert re.search(shown, repr(found)), found
    assert not found.feedback.reminder
    assert found.feedback.cause == cause


def test_an_error_inside_a_given_helper_shows_the_learners_line_and_no_internals():
    found = verdict(LAB.name, "tensors", edited(LAB.name, "tensors", "node.output", "[node.name]"))
    assert "expose(saved, names)" in dict(found.feedback.evidence)["Called from"]
    assert " bytes>`" in repr(found)
    assert not re.search(r"ONNXRuntimeError|\.cc:|\\x08", repr(found)), found


@pytest.mark.parametrize(
    ("exposed", "unfused"), [("shifted", ["Relu"]), ("product", ["MatMul", "Add", "Relu"])]
)
def test_only_nodes_that_joined_no_other_are_tagged(exposed, unfused):
    model = models.exposed(models.layer(), [exposed])
    study = labkit.Study(model, run=False)
    tagged = figures.unfused_nodes(study, labkit.why(study))
    assert [model.graph.node[index].op_type for index in tagged] == unfused


def test_the_closing_command_passes_the_repaired_model_and_fails_the_original():
    text = (ROOT / "notebooks" / f"{LAB.name}.ipynb").read_text(encoding="utf-8")
    expect = {name: int(count) for name, count in re.findall(r"--expect (\w+)=(\d+)", text)}
    solved = answers(LAB.name)
    assert labkit.check(solved["repair_gelus"](solved["repair_norms"](encoder())), expect=expect)
    assert not labkit.check(encoder(), expect=expect)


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
