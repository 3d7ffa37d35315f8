"""A fusion is reported where the plain runtime misses it, and nowhere else."""

import cProfile
import pstats
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import labkit
from labkit.explain.why import attention, fix
from labkit.explain.why.patterns import find
from labkit.explain.why.source import LAYOUT_PASSES, Source
from labkit.measure.model import load
from tests.slow_models import MISREAD, SLOW
from tests.support import ROOT, light
from tests.why.graphs import DENSE, DYNAMIC, GELU, NORM, RMS, graph

SKIP = "k = Sin(x)  a = Add(x, k)  y = LayerNormalization(a, g, o)"
GATE = "k = Mul(x, alpha)  e = Sigmoid(k)  y = Mul(x, e)"
RESIDUAL = "p = Conv(x, J, m)  u = Relu(p)  c = Conv(u, K, m)  a = Add(c, u)  y = Relu(a)"
PADDED = "p = Pad(x, pads)  y = Conv(p, K)"
BATCH_NORM = "h = MatMul(x, W)  y = BatchNormalization(h, s, b, b, s)"
TRANSPOSED = "k = Sin(x)  t = Transpose<perm=[0,2,1]>(k)  y = MatMul(x, t)"
SCALED = "h = MatMul(x, W)  y = Mul(h, half)"
TANH_GELU = """u = Sin(x)  c = Pow(u, three)  k = Mul(c, bend)  i = Add(u, k)  d = Mul(i, slope)
    e = Tanh(d)  a = Add(e, unit)  p = Mul(u, half)  v = Mul(p, a)  y = Cos(v)"""
IMAGE = "1,4,8,8"


def operators(model, folder, disabled=LAYOUT_PASSES):
    """What the plain runtime makes of a model at ORT_ENABLE_ALL."""
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "saved.onnx"), 3
    ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=list(disabled))
    return Counter(node.op_type for node in onnx.load(folder / "saved.onnx").graph.node)


def missed(model):
    return labkit.why(model, attention=False, what_if=False).missed


def maker(text, **usual):
    return lambda *edits, **more: graph(text, *edits, **usual | more)


skip = maker(SKIP, x="N,T,6")
gate = maker(GATE, alpha=1.702)
residual = maker(RESIDUAL, x=IMAGE, y=IMAGE, J=(4, 4, 1, 1), K=(4, 4, 1, 1))
padded = maker(PADDED, x="1,3,8,8", y=IMAGE, pads=np.array([0, 0, 1, 1] * 2))
batch_norm = maker(BATCH_NORM, s=np.full(5, 0.7))
transposed = maker(TRANSPOSED, x="N,3,6", y="N,3,3")
scaled = maker(SCALED)
tanh_gelu = maker(TANH_GELU, three=3.0, bend=0.044715, slope=0.7978846)


def dequantised(text):
    start = "xq = QuantizeLinear(x, step, zp)  u = DequantizeLinear(xq, step, zp)  "
    return graph(start + text.replace("(x", "(u"))


# Pattern: (a graph that fuses, what it becomes).
FUSED = {
    "skip_layer_norm": (skip(), "SkipLayerNormalization"),
    "quick_gelu": (gate(), "QuickGelu"),
    "conv_residual": (residual(), "FusedConv"),
    "pad_conv": (padded(), "Conv"),
    "matmul_batch_norm": (batch_norm(), "Gemm"),
    "matmul_transpose": (transposed(), "FusedMatMul"),
    "matmul_scale": (scaled(), "FusedMatMul"),
    "gelu": (tanh_gelu(), "FastGelu"),
    "rms_norm": (graph(RMS), "SimplifiedLayerNormalization"),
    "layer_norm": (graph(NORM), "LayerNormalization"),
}

# fmt: off
# Name: (pattern, its graph with one thing wrong, the cause, whether --fix can do it).
BLOCKED = {
    "skip_by_sum": ("skip_layer_norm", skip("Add", "Sum"), "spelling", True),
    "skip_of_matrices": ("skip_layer_norm", skip(x="N,6"), "shape", False),
    "skip_is_an_output": ("skip_layer_norm", skip(outputs=", float[N,T,6] a"), "graph_output", False),
    "gate_by_div": ("quick_gelu", gate("Mul(x, alpha)", "Div(x, alpha)"), "spelling", True),
    "gate_by_exp": ("quick_gelu", gate("e = Sigmoid(k)", "n = Neg(k)  p = Exp(n)  a = Add(p, unit)  e = Reciprocal(a)"), "spelling", True),
    "gate_factor_has_axes": ("quick_gelu", gate(alpha=np.full((1, 1), 1.702)), "shape", True),
    "residual_conv_is_an_output": ("conv_residual", residual(outputs=f", float[{IMAGE}] c"), "graph_output", False),
    "residual_sum_is_an_output": ("conv_residual", residual(outputs=f", float[{IMAGE}] a"), "graph_output", False),
    "pads_are_an_input": ("pad_conv", padded(inputs=", int64[8] pads"), "overridable", False),
    "conv_pads_validly": ("pad_conv", padded("Conv(", 'Conv<auto_pad="VALID">('), "spelling", True),
    "bias_before_batch_norm": ("matmul_batch_norm", batch_norm("y = BatchNormalization(h", "z = Add(h, b)  y = BatchNormalization(z"), "order", True),
    "statistics_are_inputs": ("matmul_batch_norm", batch_norm(inputs=", float[5] s"), "overridable", False),
    "transpose_is_an_output": ("matmul_transpose", transposed(outputs=", float[N,6,3] t"), "graph_output", False),
    "product_is_read_twice": ("matmul_scale", scaled("y =", "r = Neg(h)  y =", outputs=", float[N,5] r"), "second_reader", False),
    "factor_is_an_input": ("matmul_scale", scaled(inputs=", float half"), "overridable", False),
    "tanh_gelu_halves_the_gate": ("gelu", tanh_gelu("(u, half)", "(a, half)", "(p, a)", "(u, p)"), "spelling", True),
    "tanh_gelu_rounded": ("gelu", tanh_gelu(slope=0.8), "constant", False),
    "rms_after_dequantize": ("rms_norm", dequantised(RMS), "dequantised_input", True),
    "norm_after_dequantize": ("layer_norm", dequantised(NORM), "dequantised_input", True),
}

GATED = ("y = Mul(f, both)", "u = Mul(f, both)  y = Mul(u, b)")
# These look like a pattern, and keep some of its operators, but nothing is missed.
LOOKALIKES = {
    "sum_goes_round_the_norm": (skip("y = L", "n = L", "g, o)", "g, o)  y = Add(a, n)"), "Add"),
    "constant_before_the_norm": (skip("(x, k)", "(k, half)"), "Add"),
    "gate_of_another_tensor": (gate("Mul(x, alpha)", "Sin(x)"), "Sigmoid"),
    "fixed_input_is_no_bias": (graph("c = Conv(x, K, m)  y = Add(c, x)", x="1,4,8", y="1,4,8", K=(4, 4, 1)), "Add"),
    "reflecting_pad": (padded("Pad(", 'Pad<mode="reflect">('), "Pad"),
    "transpose_of_heads": (graph("t = Transpose<perm=[0,2,1,3]>(x)  y = MatMul(t, W)", x="N,2,3,6", y="N,3,2,5"), "Transpose"),
    "factor_fuses_though_an_output": (graph("h = Mul(x, half)  y = MatMul(h, W)", y="N,5", outputs=", float[N,6] h"), "Mul"),
    "gain_after_integer_matmul": (graph(DYNAMIC, *GATED), "Mul"),
    "gelu_before_matmul": (graph(GELU, "y =", "u =", "half)", "half)  y = MatMul(u, W)", y="N,5"), "MatMul"),
}
# fmt: on


@pytest.mark.parametrize("pattern", FUSED)
def test_a_pattern_that_fuses_is_found_and_not_reported(pattern, tmp_path):
    model, becomes = FUSED[pattern]
    made = operators(model, tmp_path)
    assert becomes in made
    assert made.total() < len(model.graph.node)
    assert pattern in [match.pattern.name for match in find(Source(load(model)))]
    assert missed(model) == ()


@pytest.mark.parametrize("name", BLOCKED)
def test_a_blocked_pattern_is_reported_with_its_cause(name, tmp_path):
    pattern, model, cause, fixable = BLOCKED[name]
    fusing, becomes = FUSED[pattern]
    before = operators(model, tmp_path)
    assert before.total() > operators(fusing, tmp_path).total()
    (miss,) = missed(model)
    assert (miss.pattern, miss.causes, miss.becomes) == (pattern, (cause,), (becomes,))
    assert miss.fixable == fixable
    if fixable:
        out = labkit.why(model, fix=tmp_path / "out.onnx", what_if=False).fix.out
        after = operators(onnx.load(out), tmp_path)
        assert becomes in after
        assert after.total() < before.total()


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_is_no_miss(name, tmp_path):
    model, left = LOOKALIKES[name]
    assert left in operators(model, tmp_path)
    assert missed(model) == ()


@pytest.mark.parametrize("name", MISREAD)
def test_a_graph_that_is_easy_to_misread(name, tmp_path):
    model, becomes = MISREAD[name]
    made, found = operators(model, tmp_path), labkit.why(model, fix=tmp_path / "out.onnx")
    if becomes is None:
        assert made == {"DynamicQuantizeMatMul": 1, "Mul": 1}
        assert (found.missed, found.fused, found.fix.out) == ((), 1, None)
        return
    (miss,) = found.missed
    assert becomes not in made
    assert miss.becomes == (becomes,)
    assert miss.fixable == (name not in ("skip_norm_broadcast", "sigmoid_is_an_output"))
    if miss.fixable:
        assert becomes in operators(onnx.load(found.fix.out), tmp_path)


def test_a_change_that_undoes_a_fusion_as_good_does_not_count(tmp_path):
    """Reshaping the input would give a Gemm, but the MatMul would then lose its Transpose."""
    text = "t = Transpose<perm=[0,2,1]>(x)  h = MatMul(t, W)  y = Add(h, b)"
    model = graph(text, x="N,6,T", y="N,T,5")
    assert operators(model, tmp_path) == {"FusedMatMul": 1, "Add": 1}
    assert missed(model) == ()
    assert missed(graph(text, "Transpose<perm=[0,2,1]>", "Sin", x="N,T,6", y="N,T,5"))


def test_a_residual_sum_is_a_miss_only_where_a_default_session_gains_by_add(tmp_path):
    """The NCHWc layout pass takes a Sum too, on the CPUs that have it."""
    by_add, by_sum = residual(), residual("Add", "Sum")
    gains = operators(by_add, tmp_path, ()).total() < operators(by_sum, tmp_path, ()).total()
    assert [miss.cause for miss in missed(by_sum)] == ["spelling"] * gains


def test_a_healthy_residual_network_has_no_miss():
    assert missed(SLOW["healthy_float"]()) == ()


@pytest.mark.slow
def test_shufflenet_misses_as_many_residuals_as_fuse_once_written_with_add(tmp_path):
    model = onnx.load(light("shufflenet"))
    found = sum(miss.count for miss in missed(model) if miss.pattern == "conv_residual")
    before = operators(model, tmp_path, ())["Sum"]
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sum", "Add")
    assert found == before - operators(model, tmp_path, ())["Add"]


@pytest.mark.parametrize("opset", [9, 13, 17])
def test_a_fixed_model_still_takes_empty_axes(opset, tmp_path):
    """Below opset 14 the fix converts the model, and the converter rewrites this Softmax."""
    model = graph(DENSE, "y = Relu(z)", "r = Relu(z)  y = Softmax(r)", x="N,T,6", opset=opset)
    out = labkit.why(model, fix=tmp_path / "out.onnx", what_if=False).fix.out
    assert "FusedGemm" in operators(onnx.load(out), tmp_path)
    for rows, tokens in [(2, 0), (0, 3), (0, 0)]:
        feeds = {"x": np.zeros((rows, tokens, 6), np.float32)}
        for each in (model.SerializeToString(), out):
            assert ort.InferenceSession(each).run(None, feeds)[0].shape == (rows, tokens, 5)


def test_a_change_that_fails_on_an_empty_axis_is_written_only_if_allowed(tmp_path, monkeypatch):
    """Without `allowzero`, a Reshape takes a size of 0 to mean that of its input."""

    def without_allowzero(source, pieces, apply=fix._apply_pieces):
        model = apply(source, pieces)
        for node in model.graph.node:
            if node.op_type == "Reshape":
                del node.attribute[:]
        return model

    monkeypatch.setattr(fix, "_apply_pieces", without_allowzero)
    model, out = graph(DENSE, x="N,T,6"), tmp_path / "out.onnx"
    done = labkit.why(model, fix=out, what_if=False).fix
    assert done.out is None
    assert "an empty axis" in done.sentences[0]
    allowed = labkit.why(model, fix=out, what_if=False, never_empty=True).fix
    assert allowed.out == out
    assert any("an empty axis" in sentence for sentence in allowed.sentences)


@pytest.mark.slow
def test_the_work_grows_linearly_with_the_graph():
    def calls(blocks):
        """Python's function calls, for a chain of blocks that each miss three fusions."""
        block = """h{0} = MatMul(y{1}, W)  z{0} = Add(h{0}, g)  k{0} = Div(z{0}, half)
            e{0} = Sigmoid(k{0})  p{0} = Mul(z{0}, e{0})  a{0} = Sum(p{0}, y{1})
            y{0} = LayerNormalization(a{0}, g, o)  """
        text = "".join(block.format(number + 1, number) for number in range(blocks))
        model = graph(f"y0 = Sin(x)  {text}  y = Cos(y{blocks})", x="N,T,6", W=(6, 6))
        profiler = cProfile.Profile()
        assert [miss.count for miss in profiler.runcall(missed, model)] == [blocks] * 3
        return pstats.Stats(profiler).total_calls

    calls(2)  # imports are no part of the work
    few, more, many = calls(10), calls(60), calls(210)
    assert (many - more) / 150 < 1.2 * (more - few) / 50


def test_attention_is_left_to_the_separate_optimiser_by_size_and_not_by_time(monkeypatch):
    monkeypatch.setattr(attention, "MAX_NODES", 5)
    (miss,) = labkit.why(ROOT / "data" / "transformer.onnx", what_if=False).missed
    assert (miss.pattern, miss.cause) == ("attention", None)
    assert miss.sentence.endswith("was not tried, as it is slow on over 5 nodes.")
