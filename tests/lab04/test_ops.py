"""`labkit ops` against the real runtime."""

import random

import numpy as np
import onnx
import pytest
from labkit.labs.lab04_unsupported_operators.models.graphs import chain

from labkit.backends.operators import operators
from labkit.backends.operators.probe import Support
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.sessions.runtime import SessionError, open_session
from labkit.measure.sessions.snapshot import optimise
from tests.cases import CASES, model
from tests.support import cli, light, python

EXAMPLE = ', "com.example": 1'
LOCAL = '<domain: "com.example", opset_import: ["": 17, "com.example": 1]>'
REFUSED_CASES = {"unknown_operator", "ir_too_new", "opset_too_new"}


def supports(proto):
    return [(entry.op_type, entry.support) for entry in operators(proto).operators]


def entry(proto, op_type, opset=None):
    (found,) = [one for one in operators(proto, opset).operators if one.op_type == op_type]
    return found


def loads(proto):
    try:
        open_session(load(proto), Level.DISABLE_ALL)
    except SessionError:
        return False
    return True


@pytest.mark.parametrize("name", [*CASES, "external_data", "saved_block8", "saved_block16"])
def test_every_case_gets_an_answer_that_counts_each_node(cases, name):
    path = cases / f"{name}.onnx"
    found = cli("ops", path, "--json", "--opset", 13).json
    assert found["schema"] == 1
    assert found["loads"] == (name not in REFUSED_CASES) == (found["error"] is None)
    missing = [one["op_type"] for one in found["operators"] if not one["supported"]]
    assert missing == (["Swirl"] if name == "unknown_operator" else [])
    nodes = {"if_branch": 8, "local_function": 5}.get(name, len(load(path).graph.nodes))
    assert sum(one["count"] for one in found["operators"]) == nodes


@pytest.mark.parametrize("name", ["truncated", "empty_file", "html_page", "nowhere"])
def test_a_file_that_is_no_model_is_refused(cases, name):
    assert f"{name}.onnx" in cli("ops", cases / f"{name}.onnx").refusal()


def test_a_bad_opset_is_refused(cases):
    assert "whole number" in cli("ops", cases / "conv.onnx", "--opset", "0").refusal(2)
    assert "no opset 999" in cli("ops", cases / "conv.onnx", "--opset", 999).refusal()


def test_the_table_says_what_is_wrong_and_what_to_do(cases):
    ran = cli("ops", cases / "unknown_operator.onnx")
    assert (ran.code, ran.err) == (0, "")
    assert "does not load" in ran.out
    assert "NO: unknown operator" in ran.out
    assert "local function" in ran.out


def test_json_loads_no_plots_widgets_or_torch(cases):
    code = (
        "import sys; from labkit.cli import main; main(['ops', sys.argv[1], '--json']);"
        "assert not {'matplotlib', 'ipywidgets', 'torch'} & set(sys.modules)"
    )
    assert python("-c", code, cases / "conv.onnx").json["loads"]


@pytest.mark.parametrize(
    ("op_type", "kind", "opset", "support", "needs"),
    [
        ("Erf", "float", 17, Support.KERNEL, 9),
        ("Erf", "double", 17, Support.NO_KERNEL, 9),
        ("Erf", "float16", 17, Support.CAST, 9),
        ("Erf", "bool", 17, Support.REFUSED, 9),
        ("Relu", "int32", 17, Support.KERNEL, 14),
        ("Relu", "int32", 13, Support.REFUSED, 14),
        ("Relu", "float", 5, Support.NO_KERNEL, 1),
        ("Mish", "float", 17, Support.NOT_IN_OPSET, 18),
        ("Mish", "float", 18, Support.EXPANDED, 18),
        ("Gelu", "double", 20, Support.NO_KERNEL, 20),  # its expansion needs Erf
        ("Nothing", "float", 17, Support.UNKNOWN_OPERATOR, None),
    ],
)
def test_one_operator(op_type, kind, opset, support, needs):
    found = entry(chain([op_type], {"": opset}, kind), op_type)
    assert (found.support, found.needs, found.opset) == (support, needs, opset)
    assert found.types == (kind,)


def test_an_expanded_operator_names_its_parts():
    assert entry(chain(["Mish"], {"": 18}), "Mish").detail == "Softplus, Tanh, Mul"


def test_random_chains_are_judged_as_the_runtime_judges_them():
    rng, outcomes = random.Random(0), set()
    names = ["Relu", "Erf", "Mish", "Gelu", "HardSwish", "Abs", "Sin", "Softplus", "Round", "Neg"]
    for _ in range(80):
        kind = rng.choice(["float", "float", "double", "float16", "int32", "int64"])
        proto = chain(rng.sample(names, 2), {"": rng.randint(7, 22)}, kind)
        expected = loads(proto)
        proto.ir_version = 99  # so that the answer cannot come from loading the whole
        assert (not operators(proto).missing) == expected, onnx.printer.to_text(proto)
        outcomes.add(expected)
    assert outcomes == {True, False}


def test_every_problem_is_listed_though_the_runtime_names_only_the_first():
    proto = model(
        """g (float[2] x) => (float[2] a, double[2] b, float[2] c, float[2] e) {
            a = Mish(x)  d = Cast<to=11>(x)  b = Erf(d)  c = com.example.Swirl(x)  e = Erf(x) }""",
        imports=EXAMPLE,
    )
    assert supports(proto) == [
        ("Erf", Support.NO_KERNEL),
        ("Mish", Support.NOT_IN_OPSET),
        ("Swirl", Support.UNKNOWN_OPERATOR),
        ("Cast", Support.KERNEL),
        ("Erf", Support.KERNEL),
    ]


def test_types_are_followed_through_a_vendor_operator():
    proto = model(
        """g (double[2,2] x) => (double[2,2] y) {
            m = com.microsoft.FusedMatMul(x, x)  e = Erf(m)  y = Neg(e) }""",
        imports=', "com.microsoft": 1',
    )
    assert [(one.op_type, one.types) for one in operators(proto).missing] == [("Erf", ("double",))]


def test_nothing_is_blamed_for_following_an_unknown_operator():
    proto = model(
        """g (float[2] x) => (float[2] y) {
            a, s = com.example.Swirl(x)  b = Mish(a)  c = Reshape(b, s)  y = Add(c, x) }""",
        opset=18,
        imports=EXAMPLE,
    )
    assert [one.op_type for one in operators(proto).missing] == ["Swirl"]
    assert entry(proto, "Mish").support is Support.EXPANDED


def test_a_nested_graph_is_blamed_and_not_its_loop():
    proto = model(
        """g (int64 n, bool go, double[2] x) => (double[2] y) {
            y = Loop(n, go, x) <body = b (int64 i, bool c, double[2] v) => (bool d, double[2] w) {
                d = Identity(c)  e = Erf(x)  w = Add(e, v) }> }"""
    )
    (missing,) = operators(proto).missing
    assert (missing.op_type, missing.within) == ("Erf", ("Loop body",))


def test_a_function_is_judged_for_each_call_with_its_attributes():
    proto = model(
        f"""g (float[2] x) => (float[2] a, double[2] b) {{
            a = com.example.F<kind=1>(x)  b = com.example.F<kind=11>(x) }}
            {LOCAL} F <kind> (x) => (y) {{ c = Cast<to: int = @kind>(x)  y = Erf(c) }}""",
        imports=EXAMPLE,
    )
    assert supports(proto) == [
        ("Erf", Support.NO_KERNEL),
        ("F", Support.BROKEN_FUNCTION),
        ("Cast", Support.KERNEL),
        ("Erf", Support.KERNEL),
        ("F", Support.LOCAL_FUNCTION),
    ]
    assert entry(proto, "Cast").count == 1


def test_a_function_that_calls_itself_is_reported():
    proto = model(
        f"""g (float[2] x) => (float[2] y) {{ y = com.example.F(x) }}
            {LOCAL} F (x) => (y) {{ y = com.example.F(x) }}""",
        imports=EXAMPLE,
    )
    assert "calls itself" in repr(operators(proto))


def test_an_attribute_that_the_kernel_refuses_is_found():
    weights = {"W": np.ones((1, 6, 3), np.float32), "R": np.ones((1, 6, 2), np.float32)}
    text = "g (float[1,4,3] x) => (float[1,4,1,2] y) { y = GRU<hidden_size=2, layout=1>(x, W, R) }"
    found = entry(model(text, **weights), "GRU")
    assert found.support is Support.REFUSED
    assert "layout" in found.detail


def test_an_opset_beyond_the_runtime_is_judged_at_its_real_limit(cases):
    limit = operators(cases / "opset_too_new.onnx").limits["ai.onnx"]
    assert loads(chain(["Identity"], {"": limit}))
    assert not loads(chain(["Identity"], {"": limit + 1}))


def test_an_operator_that_only_this_runtime_has_at_that_opset_is_pointed_out(cases):
    saved, _ = optimise(load(cases / "layernorm_opset13.onnx"), Level.EXTENDED)
    found = entry(saved.outline, "LayerNormalization")
    assert (found.support, found.opset, found.needs) == (Support.KERNEL, 13, 17)
    assert "other runtimes may refuse it" in found.advice[0]


def test_a_target_opset_tells_absent_from_changed():
    proto = chain(["Mish", "Softmax", "Softplus"], {"": 18})
    found = operators(proto, 12)
    fits = {one.op_type: one.at_target for one in found.operators}
    assert fits == {"Mish": "absent", "Softmax": "changed", "Softplus": "same"}
    assert found.target.absent == ("Mish",)
    assert "Mish" in found.target.converter_error
    assert operators(proto, 19).target.converter_error is None
    (said,) = operators(chain(["Identity"], {"": 14}), 11).target.sentences
    assert "to opset 11 (it has no rule for Identity as opset 14 defines it)" in said


def test_the_converter_is_not_credited_with_local_functions(cases):
    assert "inline" in operators(cases / "local_function.onnx", 18).target.converter_error


def test_a_real_model_has_everything():
    found = operators(light("resnet50"))
    assert found.error is None
    assert {one.support for one in found.operators} == {Support.KERNEL}


def test_a_hostile_name_stays_text(tmp_path):
    proto = chain(["Relu"], {"": 17})
    proto.graph.node[0].op_type = "<img src=x>\x1b[2J{0}@@"
    path = tmp_path / "모델 1.onnx"
    path.write_bytes(proto.SerializeToString().replace(b"@@", b"\xff\xfe"))
    assert "<img" not in operators(path)._repr_html_()
    assert "\x1b" not in cli("ops", path, "--opset", 13).out
    assert cli("ops", path, "--json").json["operators"][0]["supported"] is False
