"""Each near miss gets its cause from the real optimiser, and nothing else gets one."""

import numpy as np
import onnx
import pytest

import labkit
from labkit.course.builder import build, normal
from tests.support import ROOT, cli, light, python
from tests.why.graphs import (
    CONV,
    DENSE,
    FIXABLE,
    FUSING,
    GELU,
    MISSES,
    NORM,
    QDQ,
    assert_explained,
    graph,
)


@pytest.mark.parametrize("name", FUSING)
def test_a_graph_that_fuses_has_nothing_to_explain(name):
    found = labkit.why(FUSING[name])
    assert (found.missed, found.fused > 0) == ((), True)
    assert "nothing to explain" in repr(found)


@pytest.mark.parametrize("name", [name for name in MISSES if name not in FIXABLE])
def test_a_near_miss_gets_its_cause(name):
    """Those that can be fixed are in test_fix.py."""
    assert_explained(name, labkit.why(MISSES[name][0]))


def test_a_suspect_that_is_not_to_blame_is_not_named():
    """A layer norm takes its scale from an input, and a positive last axis, without complaint."""
    model = graph(NORM, "Pow(d, two)", "Mul(d, d)", "[-1]", "[1]", inputs=", float[6] g")
    (miss,) = labkit.why(model).missed
    assert miss.causes == ("spelling",)


def test_where_no_experiment_works_no_cause_is_given():
    """A bias for each token is more than a Gemm can take."""
    (miss,) = labkit.why(graph(DENSE, x="N,3,6", b=(3, 5))).missed
    assert (miss.cause, miss.becomes, miss.fixable) == (None, (), False)
    assert "no cause was found" in miss.sentence


def chained(*texts):
    """The texts one after another, each with its own copy of every tensor that it writes."""
    nodes, x = [], "x"
    for number, text in enumerate(texts):
        part = graph(text).graph.node
        names = {name: f"{name}{number}" for node in part for name in node.output} | {"x": x}
        for node in part:
            for end in (node.input, node.output):
                end[:] = [names.get(name, name) for name in end]
        nodes, x = [*nodes, *part], names["y"]
    rng = np.random.RandomState(0)
    weights = {"g": normal(rng, 6), "o": normal(rng, 6), "eps": 1e-5, "two": 2.0}
    weights |= {"root": 1.41, "unit": 1.0, "half": 0.5}
    return build(f"g (float[N,6] x) => (float[N,6] {x})", nodes, weights)


def test_repeats_are_grouped_and_traced_to_the_file():
    slipped = NORM.replace("Pow(d, two)", "Mul(d, d)")
    found = labkit.why(chained(slipped, GELU, NORM, slipped))
    norms, gelus = found.missed
    assert norms.sentence == (
        "2 layer norms stay 9 nodes each, because the square is written with Mul; "
        "with Pow, each becomes one LayerNormalization."
    )
    assert norms.places == (tuple(range(9)), tuple(range(23, 32)))
    assert (gelus.nodes, found.fused) == (("d1", "e1", "a1", "p1", "y1"), 1)


def test_a_pattern_inside_a_function_is_traced_to_the_call():
    model = build("g (float[N,6] x) => (float[N,6] y)", "n = Neg(x)  y = local.Gelu(n)")
    constants = "root = Constant<value=float{1.41}>() unit = Constant<value_float=1.0>() half = Constant<value=float{0.5}>()"
    header = '<domain: "local", opset_import: ["": 17]> Gelu (x) => (y)'
    model.functions.append(onnx.parser.parse_function(f"{header} {{ {constants} {GELU} }}"))
    (miss,) = labkit.why(model).missed
    assert (miss.cause, miss.places) == ("constant", ((1,),))


def test_large_weights_and_external_data_change_nothing(tmp_path):
    model = graph(DENSE, x="N,T,64", y="N,T,300", W=(64, 300), b=(300,))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    (miss,) = cli("why", tmp_path / "m.onnx", "--json").json["missed"]
    assert {key: miss[key] for key in ("pattern", "count", "nodes", "cause", "becomes")} == {
        "pattern": "dense",
        "count": 1,
        "nodes": ["h", "z", "y"],
        "cause": "shape",
        "becomes": ["FusedGemm"],
    }


def test_scales_too_many_for_an_outline_are_read_from_the_file():
    """The runtime fuses a quantised Conv only if its bias's scales follow from the others."""
    scales = np.linspace(0.01, 0.02, 300, dtype=np.float32)
    stored = {"Wq": np.ones((300, 3, 1, 1), np.int8), "bq": np.ones(300, np.int32)}
    stored |= {"w_step": scales, "b_step": scales * np.float32(0.05)}
    layer = """w = DequantizeLinear<axis=0>(Wq, w_step)  bias = DequantizeLinear<axis=0>(bq, b_step)
        h = Conv(xd, w, bias)"""
    text = QDQ.replace("w = DequantizeLinear(Wq, step)", "").replace("h = MatMul(xd, w)", layer)
    model = graph(text, x="1,3,2,2", y="1,300,2,2", outputs=", float[1,300,2,2] h", **stored)
    assert labkit.why(model).missed[0].becomes == ("QLinearConv",)


def test_before_ir_4_a_weight_among_the_inputs_is_no_cause():
    model = graph(CONV, x="1,3,8,8", inputs=", float[4,3,3,3] K, float[4] s, float[4] m", opset=9)
    assert labkit.why(model).missed[0].cause == "overridable"
    model.ir_version = 3
    assert labkit.why(model).missed == ()


def test_a_shape_node_that_is_folded_is_no_second_reader():
    model = graph(f"{DENSE}  k = Shape(h)", x="2,6", outputs=", int64[2] k", b=0.5)
    assert labkit.why(model).missed[0].causes == ("shape",)


def test_a_model_with_no_pattern_says_so_and_names_what_it_did_not_search(cases):
    said = cli("why", cases / "if_branch.onnx")
    assert (said.code, said.err) == (0, "")
    assert "nothing to explain" in said.out
    assert "bodies were not looked into" in said.out


def test_a_real_network_that_fuses_has_nothing_to_explain():
    found = labkit.why(light("squeezenet"))
    assert (found.missed, found.fused) == ((), 26)


def test_a_bad_model_gets_one_sentence(cases, tmp_path):
    assert "cut short" in cli("why", cases / "truncated.onnx").refusal()
    assert "Swirl" in cli("why", cases / "unknown_operator.onnx").refusal()
    # The runtime cannot merge a Relu with a Clip in float64, and gives up.
    failing = graph(DENSE, "y = Relu(z)", "r = Relu(z)  y = Clip(r, zero, six)", kind="double")
    onnx.save(failing, tmp_path / "m.onnx")
    assert "fails to load at ORT_ENABLE_ALL" in cli("why", tmp_path / "m.onnx").refusal()


def test_a_hostile_name_stays_text():
    model = graph(DENSE, x="N,T,6")
    model.graph.node[0].name = "<script>{x}\x1b[2J"
    found = labkit.why(model)
    assert "<script>" not in found._repr_html_()
    assert "\x1b" not in repr(found)


def test_if_the_separate_optimiser_does_not_import_attention_is_still_reported(tmp_path):
    (tmp_path / "packaging.py").write_text("raise ModuleNotFoundError(name='packaging')")
    model = ROOT / "data" / "transformer.onnx"
    ran = python("-m", "labkit", "why", model, "--json", env={"PYTHONPATH": str(tmp_path)})
    (miss,) = ran.json["missed"]
    assert (miss["pattern"], miss["cause"], miss["becomes"]) == ("attention", None, [])
    assert miss["sentence"].endswith("was not tried, as it needs the package packaging.")


def test_minilm_keeps_its_dense_layers_and_its_attention_unfused(minilm):
    dense, *norms, attention = labkit.why(minilm()).missed
    assert {(miss.cause, *miss.becomes) for miss in norms} == {("shape", "SkipLayerNormalization")}
    assert sum(miss.count for miss in norms) == 13
    assert (dense.pattern, dense.cause, dense.becomes) == ("dense", "shape", ("Gemm",))
    assert (attention.count, attention.becomes, attention.fixable) == (6, ("Attention",), False)
    assert "makes 6 Attention nodes" in attention.sentence
