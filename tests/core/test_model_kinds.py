"""Ordinary models of every kind get valid inputs, a verdict and a shipped file."""

import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.levels import Level
from labkit.measure.shipping.portability import assess
from tests.cases import DENSE, lab, model, normal, one
from tests.support import cli

ML = ', "ai.onnx.ml": 3'


def ints(*values):
    return np.array(values, np.int64)


def with_strings():
    built = model("g (int64[N] i) => (string[N] y) { y = Gather(words, i) }")
    words = [f"word{n}" for n in range(500)]
    built.graph.initializer.append(
        onnx.helper.make_tensor("words", onnx.TensorProto.STRING, [500], words)
    )
    return built


def unknown_rank():
    built = model("g (float[N] x) => (float[N] y) { y = Relu(x) }")
    for value in (*built.graph.input, *built.graph.output):
        value.type.tensor_type.ClearField("shape")
    return built


KINDS = {
    "bool": lambda: model(
        "g (bool[N,4] c, float[N,4] a, float[N,4] b) => (float[N,4] y) { y = Where(c, a, b) }"
    ),
    "double": lambda: lab("double", np.float64),
    "pixels": lambda: model(
        "g (uint8[N,3,H,W] x) => (float[N,4,A,B] y) { f = Cast<to=1>(x) y = Conv(f, K) }",
        K=normal(4, 3, 5, 5),
    ),
    "open_width": lambda: model(
        f"g (float[N,K] x) => (float[N,5] r) {{ {DENSE} }}", W=normal(37, 5), b=normal(5)
    ),
    "open_channels": lambda: model(
        "g (float[N,C,H,W] x) => (float[N,4,A,B] y) { y = Conv(x, K) }", K=normal(4, 7, 21, 21)
    ),
    "batch_baked_in": lambda: model(
        "g (float[N,6] x) => (float[2,3] y) { y = Reshape(x, s) }", s=ints(2, 3)
    ),
    "scalar": lambda: model(
        "g (float x, int64 n) => (float y) { f = Cast<to=1>(n) y = Mul(x, f) }"
    ),
    "no_inputs": lambda: model("g () => (float[5] y) { y = Add(a, b) }", a=normal(5), b=normal(5)),
    "no_nodes": lambda: model("g (float[N,2] x) => (float[N,2] x) { }"),
    "unknown_rank": unknown_rank,
    "integer_division": lambda: model(
        "g (int32[N,3] a, int32[N,3] b) => (int32[N,3] y) { y = Div(a, b) }"
    ),
    "class_index": lambda: model(
        f"g (float[N,6] x) => (int64[N,1] y) {{ {DENSE} y = ArgMax<axis=1>(z) }}",
        W=normal(6, 5),
        b=normal(5),
    ),
    "ids_through_casts": lambda: model(
        "g (int32[N,S] ids) => (float[M,4] y) { c = Cast<to=7>(ids) f = Reshape(c, flat) y = Gather(T, f) }",
        flat=ints(-1),
        T=normal(2, 4),
    ),
    "ids_in_a_function": lambda: model(
        """g (int64[N,S] ids) => (float[N,S,4] y) { y = local.Look(T, ids) }
        <domain: "local", opset_import: ["": 17]> Look (table, which) => (rows) { rows = Gather(table, which) }""",
        imports=', "local": 1',
        T=normal(1, 4),
    ),
    "ids_plus_offset": lambda: model(
        "g (int64[N,S] ids) => (float[N,S,4] y) { s = Add(ids, two) y = Gather(T, s) }",
        two=one(2, np.int64),
        T=normal(3, 4),
    ),
    "top_k": lambda: model(
        "g (float[N,2] x, int64[1] k) => (float[N,K] v, int64[N,K] i) { v, i = TopK(x, k) }"
    ),
    "strings_in": lambda: model(
        'g (string[N] s) => (int64[N] y) { y = ai.onnx.ml.LabelEncoder<keys_strings=["a","b"], values_int64s=[1,2]>(s) }',
        imports=ML,
    ),
    "strings_out": with_strings,
    "map_out": lambda: model(
        'g (float[N,2] x) => (seq(map(string, float)) y) { s = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_strings=["a","b"]>(s) }',
        imports=ML,
    ),
    "map_in": lambda: model(
        'g (map(string, float) x) => (float[1,2] y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b"]>(x) }',
        imports=ML,
    ),
    "sequence_in": lambda: model(
        "g (seq(float[N,2]) x) => (float[M,2] y) { y = ConcatFromSequence<axis=0>(x) }"
    ),
    "optional_in": lambda: model(
        "g (optional(float[N,2]) x) => (float[N,2] y) { y = OptionalGetElement(x) }"
    ),
    "loop": lambda: model(
        """g (float[N,20] x, int64 n) => (float[N,20] y) { y = Loop(n, go, x) <body = b (int64 i, bool c, float[N,20] v) => (bool d, float[N,20] w) {
            d = Identity(c) h = MatMul(v, W) z = Add(h, bias) w = Tanh(z) }> }""",
        go=one(True, bool),
        W=normal(20, 20),
        bias=normal(20),
    ),
    "decoder_cache": lambda: model(
        """g (float[batch,length,4] x, float[batch,past_length,4] cache, float[batch,total] mask) => (float[batch,total,4] y) {
            all = Concat<axis=1>(cache, x) m = Unsqueeze(mask, last) y = Mul(all, m) }""",
        last=ints(-1),
    ),
    "dropout_off": lambda: model(
        "g (float[N,6] x) => (float[N,6] y) { y = Dropout(x, p, off) }",
        p=one(0.5),
        off=one(False, bool),
    ),
    "wrong_declared_shape": lambda: model("g (float[N,6] x) => (float[1,6] y) { y = Relu(x) }"),
    "needs_positive_numbers": lambda: model(
        "g (float[N,6] x) => (float[1,1] y) { r = Log(x) y = ReduceSum(r) }"
    ),
    "opset_7": lambda: lab(opset=7, ir=4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_command_works(kind, saved, report, tmp_path):
    path, out = saved(KINDS[kind]()), tmp_path / "out.onnx"
    assert report(path)["equality"]["verdict"] == "same"
    for command, *rest in (
        ["nodes"],
        ["levels"],
        ["fusion"],
        ["portable"],
        ["passes"],
        ["equal", 1, 1 if kind == "batch_baked_in" else 2],  # it refuses rows that do not run
    ):
        assert cli(command, path, *rest).json
    assert cli("ship", path, out).json["verdict"] == "same"
    source, shipped = (onnx.load(file).graph for file in (path, out))
    assert (shipped.input, shipped.output) == (source.input, source.output)


def test_token_inputs_exercise_the_model(cases):
    feeds = labkit.Study(cases / "token_ids.onnx").baseline.feeds[0]
    assert 10 < len(np.unique(feeds["input_ids"])) <= feeds["input_ids"].max() + 1 <= 50
    assert set(feeds["token_type_ids"].flat) == set(feeds["attention_mask"].flat) == {0, 1}
    assert feeds["attention_mask"][:, 0].all()


def test_given_inputs_and_sizes_override(cases, report, tmp_path):
    path, npz = cases / "token_ids.onnx", tmp_path / "in.npz"
    assert (
        report(path, "--dim", "S=7", "--dim", "N=2")["equality"]["inputs"]["input_ids"]
        == "int64[2, 7]"
    )
    np.savez(npz, attention_mask=np.zeros((3, 5), np.int32))
    assert cli("equal", path, 0, 4, "--inputs", npz).json["levels"]["ORT_DISABLE_ALL"]["max"] == 0
    assert set(report(path, "--inputs", npz)["equality"]["inputs"].values()) == {"int64[3, 5]"}
    assert "overwrite" in cli("ship", path, npz, "--inputs", npz).refusal()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"ids": ints(1)}, "no input ids"),
        ({"input_ids": np.full((1, 2), 0.5)}, "takes int64"),
        ({"input_ids": np.full((1, 2), 99)}, "fails on these inputs"),
        ({"input_ids": np.array([None])}, "plain arrays"),
    ],
)
def test_bad_given_inputs_are_refused(arrays, words, cases, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    ran = cli(
        "report", cases / "token_ids.onnx", "--out", tmp_path / "r", "--inputs", tmp_path / "in.npz"
    )
    assert words in ran.refusal()
    assert not (tmp_path / "r").exists()


def test_an_unknown_axis_name_is_refused(cases):
    assert "use N, S" in cli("equal", cases / "token_ids.onnx", 0, 1, "--dim", "batch=2").refusal()


def test_structure_is_there_when_no_input_can_be_made():
    study = labkit.Study(model("g (bfloat16[N] x) => (float[N] y) { y = Cast<to=1>(x) }"))
    assert study.at(Level.ALL).graph.op_types == ["Cast"]
    assert study.equality.verdict == "undecided"
    assert "bfloat16" in str(study.equality.reason)


def test_a_domain_that_the_source_needs_is_kept_with_a_warning(saved, tmp_path):
    said = cli("ship", saved(KINDS["map_out"]()), tmp_path / "out.onnx").json
    assert any("ai.onnx.ml" in warning for warning in said["warnings"])
    assert {entry.domain for entry in onnx.load(tmp_path / "out.onnx").opset_import} == {
        "",
        "ai.onnx.ml",
    }


def test_shipping_adds_no_domain_to_a_vendor_source(saved, tmp_path):
    text = "g (float[1,8,8,8] x) => (float[1,8,8,8] y) { c = Conv(x, K) r = Relu(c) y = com.microsoft.Gelu(r) }"
    path = saved(model(text, imports=', "com.microsoft": 1', K=normal(8, 8, 1, 1)))
    assert "com.microsoft" in cli("ship", path, tmp_path / "out.onnx").json["warnings"][0]
    assert {node.domain for node in onnx.load(tmp_path / "out.onnx").graph.node} <= {
        "",
        "com.microsoft",
    }


def test_shipping_keeps_the_metadata(saved, tmp_path):
    source = lab()
    onnx.helper.set_model_props(source, {"labels": "cat,dog"})
    assert cli("ship", saved(source), tmp_path / "out.onnx").json["gave_up"]
    assert onnx.load(tmp_path / "out.onnx").metadata_props == source.metadata_props


def test_shipping_adds_no_standard_import_to_a_model_without_one(saved, tmp_path):
    source = KINDS["strings_in"]()
    del source.opset_import[0]
    assert cli("ship", saved(source), tmp_path / "out.onnx").json["level"] == "ORT_ENABLE_ALL"
    assert onnx.load(tmp_path / "out.onnx").opset_import == source.opset_import


def test_shipping_sorts_nodes_that_are_out_of_order(saved, tmp_path):
    source = model("g (float[N] x) => (float[N] y) { y = Cos(s)  s = Sin(x) }")
    assert cli("ship", saved(source), tmp_path / "out.onnx").json["warnings"] == []
    onnx.checker.check_model(tmp_path / "out.onnx")


def test_the_standard_domain_may_be_spelled_out(saved, report, tmp_path):
    source = model("g (float[N] x) => (float[N] y) { i = Identity(x)  y = Sin(i) }")
    source.opset_import[0].domain = "ai.onnx"
    assert report(saved(source))["nondefault_domains"] == []
    assert cli("ship", saved(source), tmp_path / "out.onnx").json["warnings"] == []
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert [entry.domain for entry in onnx.load(tmp_path / "out.onnx").opset_import] == [""]


def test_a_vendor_node_in_a_list_of_graphs_is_found():
    source = lab()
    body = model("g (float[N] x) => (float[N] y) { y = com.example.Swirl(x) }").graph
    source.graph.node[0].attribute.append(onnx.helper.make_attribute("bodies", [body]))
    assert assess(source).nondefault_domains == ("com.example",)
