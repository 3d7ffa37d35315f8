"""Each check takes other right answers, and shows the evidence of the usual mistakes."""

from textwrap import dedent

import pytest

from labkit import labs
from labkit.course.exercise import attempt
from tests.support import answers, require, verdict

LAB = "04_unsupported_operators"


def body(signature, *lines):
    return "\n    ".join([f"def {signature}:", *lines])


def limit(*lines):
    return body("limit_without_if(x)", "import torch", "peak = x.abs().max()", *lines)


def encode(*lines):
    start = ["import torch", "steps = gru(words)[0]", "rows = torch.arange(len(steps))"]
    return body("encode_unpacked(gru, words, lengths)", *start, *lines)


def nodes(function, *made):
    lines = ["x, k, y = node.input[0], node.input[-1], node.output[0]", "n = helper.make_node"]
    return body(f"{function}(node)", *lines, f"return [{', '.join(made)}]")


def snake(text, name="Snake"):
    header = '<domain: "com.example", opset_import: ["": 17]>'
    source = f"{header} {name} (v, a) => (y) {{ {text} }}"
    return body("snake_function()", f"return onnx.parser.parse_function({source!r})")


def python_operator(result, op_type="SingularValues"):
    return dedent(f"""
        def svd(m):
            return {result}
        def open_with_python_operator(path):
            import onnxruntime_extensions as extensions
            extensions.onnx_op(op_type="{op_type}")(svd)
            options = ort.SessionOptions()
            options.register_custom_ops_library(extensions.get_library_path())
            return ort.InferenceSession(path, options)
    """)


def diagnosis(change):
    return f"right = missing_operators\nmissing_operators = lambda model: {change}"


def export_at(result):
    return f"right = export_at\nexport_at = lambda model, inputs, path, opset, dynamo: {result}"


def extraction(model, end):
    names = f"[model.graph.input[0].name], model.graph.node[2].{end}"
    return f"split = lambda model: onnx.utils.Extractor({model}).extract_model({names})"


TRACER_FIRST = """
def export_either(model, inputs, path):
    try:
        export_at(model, inputs, path, 17, False)
    except Exception:
        export_at(model, inputs, path, 18, True)
"""

RIGHT = [
    (
        "compare",
        "agreement = lambda a, b: [float(abs(b - a).max()), np.mean(a.argmax(1) == b.argmax(1))]",
    ),
    (
        "mish",
        nodes(
            "mish_nodes",
            "n('Constant', [], [y + '1'], value_float=1.0)",
            "n('Exp', [x], [y + 'e'])",
            "n('Add', [y + 'e', y + '1'], [y + 's'])",
            "n('Log', [y + 's'], [y + 'l'])",
            "n('Tanh', [y + 'l'], [y + 't'])",
            "n('Mul', [y + 't', x], [y])",
        ),
    ),
    (
        "einsum",
        nodes(
            "einsum_nodes",
            "n('Transpose', [x], ['t'], perm=[0, 2, 1])",
            "n('MatMul', [k, 't'], ['u'])",
            "n('Transpose', ['u'], [y], perm=[0, 2, 1])",
        ),
    ),
    ("branch", limit("return x / peak.clamp(min=1)")),
    ("branch", limit("return torch.cond(peak > 1, torch.div, lambda x, p: x.clone(), (x, peak))")),
    ("gru", encode("return steps[rows, lengths - 1]")),
    ("gru", encode("return steps.gather(1, (lengths - 1).view(-1, 1, 1).expand(-1, 1, 12))[:, 0]")),
    (
        "split",
        dedent("""
            def split(model):
                node = model.graph.node[2]
                for name, shape in (node.input[0], ["N", 4, 4]), (node.output[0], ["N", 4]):
                    model.graph.value_info.append(helper.make_tensor_value_info(name, 1, shape))
                onnx.save(model, "m.onnx")
                cut = onnx.utils.extract_model
                cut("m.onnx", "a.onnx", [model.graph.input[0].name], node.input)
                cut("m.onnx", "b.onnx", node.output, [model.graph.output[0].name])
                return [onnx.load("a.onnx"), onnx.load("b.onnx")]
        """),
    ),
    (
        "local_function",
        snake("t = Mul(v, a) s = Sin(t) q = Div(s, a) r = Mul(q, s) y = Sum(r, v)"),
    ),
    ("python_operator", python_operator("np.linalg.svd(m.astype(float))[1]")),
]

MISTAKES = [
    ("diagnose", diagnosis("{op: v for (_, op), v in right(model).items()}"), "{'Mish': 18}"),
    ("diagnose", diagnosis("{k: v for k, v in right(model).items() if v}"), "[('com.example', "),
    ("diagnose", diagnosis("{k: v and 22 for k, v in right(model).items()}"), "Got: 22"),
    ("diagnose", diagnosis("right(model) | {('', 'Relu'): 1}"), "[('', 'Relu')]"),
    ("diagnose", diagnosis("{}"), "nodes Relu, Mish\n"),
    ("diagnose", diagnosis("{k: 22 for k in right(model)} | {('', 'Relu'): 14}"), "Got: 22"),
    (
        "compare",
        "agreement = lambda a, b: ((a - b).max(), (a.argmax(1) == b.argmax(1)).mean())",
        "Expected: 5.0",
    ),
    (
        "compare",
        "agreement = lambda a, b: (abs(a - b).max(), a.argmax() == b.argmax())",
        "Expected: 0.5",
    ),
    ("compare", "agreement = lambda a, b: (abs(a - b).max, 1)", "largest difference is not"),
    ("compare", "agreement = lambda a, b: None", "Got: `None`"),
    ("convert", "change_opset = lambda model, opset: model", "Got: 12"),
    (
        "convert",
        body("change_opset(model, opset)", "model.opset_import[0].version = opset", "return model"),
        "Only the number changed",
    ),
    (
        "opset",
        export_at("right(model, inputs, path, opset, dynamo) and opset"),
        "not the opset in the file",
    ),
    (
        "opset",
        export_at("right(model, inputs, path, opset, False)"),
        "aten::fft_rfft",
    ),
    (
        "opset",
        export_at("right(model, inputs, path, None, dynamo)"),
        "Expected: 14",
    ),
    ("either", "export_either = lambda m, i, p: export_at(m, i, p, 17, False)", "aten::fft_rfft"),
    ("either", TRACER_FIRST, "tries the tracer first"),
    ("either", "export_either = lambda m, i, p: None", "wrote no file"),
    ("mish", "mish_nodes = lambda node: [node]", "still hold Mish"),
    ("mish", nodes("mish_nodes", "n('Relu', [x], [y])"), "The answers changed"),
    ("mish", nodes("mish_nodes", "n('Relu', [x], ['out'])"), "node.output[0]"),
    (
        "mish",
        nodes(
            "mish_nodes",
            "n('Softplus', [x], ['s'])",
            "n('Tanh', ['s'], ['t'])",
            "n('Mul', [x, 't'], [y])",
        ),
        "Two nodes write",
    ),
    (
        "einsum",
        nodes(
            "einsum_nodes",
            "n('Transpose', [x], ['t'], perm=[0, 2, 1])",
            "n('MatMul', [k, 't'], [y])",
        ),
        "The answers changed",
    ),
    (
        "einsum",
        nodes("einsum_nodes", "n('Transpose', [k], ['t'])", "n('MatMul', [x, 't'], [y])"),
        "Incompatible dimensions",
    ),
    ("branch", limit("return x / max(peak, 1)"), "Python made the choice"),
    ("branch", limit("return x / peak if peak > 1 else x"), "Python made the choice"),
    ("branch", limit("return (peak > 1) * (x / peak) + (peak <= 1) * x"), "Got: NaN"),
    ("branch", limit("return x / peak"), "a peak of 0.98"),
    ("branch", limit("return x / x.max().clamp(min=1)"), "The answers changed"),
    ("branch", limit("return torch.where(peak > 2, x / peak, x)"), "a peak of 1.02"),
    ("branch", limit("return torch.where(peak > 0.9, x / peak, x)"), "a peak of 0.98"),
    ("gru", encode("return steps.mean(1)"), "Mean of all steps"),
    (
        "gru",
        encode(
            "mask = (torch.arange(8) < lengths[:, None]).float()",
            "return torch.einsum('bth,bt->bh', steps, mask / lengths[:, None])",
        ),
        "Mean of the real steps",
    ),
    ("gru", encode("return gru(words)[1][0]"), "padding included"),
    ("gru", encode("return steps[rows, lengths.clamp(max=7)]"), "padded to 8, in PyTorch"),
    ("gru", encode("return steps[rows, lengths]"), "index 8 is out of bounds"),
    ("gru", encode("return steps[:, lengths - 1]"), "[batch, hidden]"),
    (
        "gru",
        encode("return steps[rows, [n - 1 for n in lengths.tolist()]]"),
        "other lengths than the example's",
    ),
    (
        "gru",
        encode(
            "pack = torch.nn.utils.rnn.pack_padded_sequence",
            "return gru(pack(words, lengths, True, False))[1][0]",
        ),
        "neither exporter",
    ),
    (
        "split",
        "right = split\nsplit = lambda model: right(model)[::-1]",
        "cannot run the front part",
    ),
    ("split", "split = lambda model: (model, model)", "cannot run the front part"),
    ("split", "right = run_in_parts\nrun_in_parts = lambda *a: [right(*a)]", "Got: a list"),
    ("split", extraction("model", "input"), "value_infos: matrices"),
    (
        "split",
        extraction("onnx.shape_inference.infer_shapes(model)", "output"),
        "value_infos: values",
    ),
    (
        "split",
        "run_in_parts = lambda f, b, x: ort.InferenceSession(f.SerializeToString()).run(None, {'x': x})",
        "Required inputs",
    ),
    ("local_function", snake("s = Pow(v, two) y = Add(s, a)"), "reads `two`"),
    (
        "local_function",
        "snake_function = lambda: helper.make_node('Pow', ['s', 2], ['y'])",
        "TypeError",
    ),
    ("local_function", snake("y = Add(v, a)", "snake"), "'snake'"),
    (
        "local_function",
        snake("t = Mul(v, a) s = Sin(t) r = Div(s, a) y = Add(v, r)"),
        "The answers changed",
    ),
    ("python_operator", python_operator("m.singular_values"), "no attribute 'singular_values'"),
    ("python_operator", python_operator("m.sum(1)"), "The answers changed"),
    ("python_operator", python_operator("m", "Svd"), "not a registered function"),
]


@pytest.mark.parametrize(("exercise", "code"), RIGHT, ids=[row[0] for row in RIGHT])
def test_another_right_answer_passes(exercise, code):
    found = verdict(LAB, exercise, code, seed=3)
    assert found, found


@pytest.mark.parametrize(("exercise", "code", "words"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_is_caught_and_explained(exercise, code, words):
    found = verdict(LAB, exercise, code, seed=3)
    assert found.status == "wrong"
    assert words in repr(found)


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("opset", export_at("1 / 0")),
        ("either", "export_either = lambda m, i, p: 1 / 0"),
        ("convert", "change_opset = lambda m, opset: convert(example('softmax'), opset)"),
    ],
)
def test_a_mistake_that_was_not_recognised_is_given_no_cause(exercise, code):
    found = verdict(LAB, exercise, f"convert = change_opset\n{code}", seed=3)
    assert found.status == "wrong"
    assert "Likely cause" not in repr(found)


@pytest.mark.parametrize(
    "name", ["diagnose", "compare", "convert", "mish", "einsum", "split", "local_function"]
)
def test_the_seed_does_not_matter(name):
    solved, exercise = answers(LAB), labs.find(LAB).exercise(name)
    for seed in (0, 1, 1000, 123456, 2**31 - 1):
        assert attempt(exercise, solved, seed)


def test_a_failed_export_prints_nothing_and_leaves_the_random_generator_alone(capfd):
    from labkit.labs.lab04_unsupported_operators import try_export
    from labkit.labs.lab04_unsupported_operators.models import extras

    require(extras.TORCH)
    import torch

    before = torch.random.get_rng_state()
    assert "aten::fft_rfft" in repr(try_export("spectrum", exporter="tracer"))
    assert tuple(capfd.readouterr()) == ("", "")
    assert torch.equal(before, torch.random.get_rng_state())
