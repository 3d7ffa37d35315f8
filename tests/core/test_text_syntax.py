"""Graphs as people type them."""

import pickle

import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.model.text_syntax import TextError, parse

DENSE = """# A dense layer, where y = Relu(x @ W + b).
dense (float[N,6] x) => (y) <float[6,5] W, float[5] b, float two = {2}> {
    product = MatMul(x, W)  shifted = Add(product, b)

    t = Transpose<perm = [0, 1]>(shifted)  # an attribute has an = too
    "a = b" = Mul(t, two)
    y = Relu("a = b")
}"""


def weights(text):
    return {t.name: onnx.numpy_helper.to_array(t) for t in parse(text).model.graph.initializer}


def test_a_text_without_header_types_or_values_is_a_valid_model():
    typed = parse(DENSE)
    onnx.checker.check_model(typed.model, full_check=True)
    assert typed.lines == (3, 3, 5, 6, 7)
    assert labkit.Study(typed.model).equality.verdict == "same"


def test_a_weight_keeps_its_values_through_an_edit():
    before, after = (
        weights(DENSE),
        weights(DENSE.replace("<float[6,5] W", "<float[3] a, float[6,5] W")),
    )
    assert before["W"].std() > 0
    assert all(np.array_equal(before[name], after[name]) for name in ("W", "b"))


def test_a_header_is_kept_and_a_vendors_domain_is_imported():
    text = '<opset_import: ["": 21]>\ng (float[2] x) => (y) {\n y = com.microsoft.Gelu(x) }'
    model = parse(text).model
    assert {i.domain: i.version for i in model.opset_import} == {"": 21, "com.microsoft": 1}
    assert (model.ir_version, parse(text).lines) == (10, (3,))


def test_the_nodes_of_a_body_take_no_line():
    text = """g (bool c, float[2] x) => (y) {
        r = If(c) <then_branch = a () => (float[2] p) { p = Neg(x) },
                   else_branch = b () => (float[2] q) <float[2] w> { q = Add(x, w) }>
        y = Relu(r) }"""
    assert parse(text).lines == (2, 4)
    assert labkit.Study(parse(text).model).equality.verdict == "same"


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("Add(product, b)", "Add(prodcut, b)", 3, "`prodcut` is not an input"),
        ("t = Transpose", "b2, x = Transpose", 5, "`x` exists already"),
        ("y = Relu", "z = Relu", 2, "No node writes the output `y`"),
        ("Mul(t, two)", "Mul(t two)", 6, "expected `)`"),
        ("\n}", "\n", 7, "not closed"),
        ("float[N,6] x", "x", 2, "needs a type"),
        ("float[5] b", "float[N] b", 2, "needs a type and sizes"),
        ("float[5] b", "float[99999,99999] b", 2, "shrink it"),
        (DENSE, "y = Relu(x)", 1, "A graph starts with"),
        (DENSE, "", 1, "A graph starts with"),
    ],
)
def test_a_mistake_gets_one_sentence_at_its_line(old, new, line, said):
    with pytest.raises(TextError) as caught:
        parse(DENSE.replace(old, new))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.line, said in str(error)) == (line, True), error
