"""Nodes inside If and Loop bodies are counted, and followed through the passes."""

from collections import Counter

import numpy as np
import onnx

import labkit
from tests.cases import model, normal
from tests.core import oracle
from tests.support import cli

NESTED = """g (float[N,4] x, bool go) => (float[N,4] y) {
    i = Identity(x)
    y = If(go) <
        then_branch = deep () => (float[N,4] a) {
            a = Loop(twice, "", i) <body = step (int64 n, bool c, float[N,4] v) => (bool d, float[N,4] w) {
                d = Not(c)  m = MatMul(v, W)  s = Add(m, B)  w = Relu(s) }> },
        else_branch = flat () => (float[N,4] b) { k = Add(B, B)  b = Mul(i, k) }> }"""


def nested(text=NESTED, **more):
    return model(text, W=normal(4, 4), B=normal(4), twice=np.array(2), **more)


def every_operator(graph):
    found = Counter(node.op_type for node in graph.node)
    for attribute in (each for node in graph.node for each in node.attribute):
        found += every_operator(attribute.g)
    return found


def test_a_report_counts_bodies_and_its_lists_stay_top_level(saved, report, tmp_path):
    path = saved(nested())
    found = report(path)["levels"]
    sizes = []
    for level in oracle.LEVELS:
        oracle.session(path, level, tmp_path / "saved.onnx")
        graph = onnx.load(tmp_path / "saved.onnx").graph
        assert found[level]["nodes"] == [node.op_type for node in graph.node]
        sizes.append(every_operator(graph).total())
        assert len(graph.node) + sum(found[level]["bodies"].values()) == sizes[-1]
    text = (tmp_path / "report" / "opt_report.md").read_text(encoding="utf-8")
    assert f"has {sizes[0]} nodes before optimisation and {sizes[-1]} at" in text
    assert "com.microsoft.FusedGemm | 0 | 1" in text


def test_passes_says_what_each_did_in_which_body(saved):
    found = {step["name"]: step for step in cli("passes", saved(nested())).json["passes"]}
    (folded,), (fused,) = (
        found["ConstantFolding"]["bodies"],
        found["GemmActivationFusion"]["bodies"],
    )
    assert (folded["name"], folded["removed"]) == ("else_branch of If #1", ["Add"])
    assert fused["name"] == "body of Loop #0 in then_branch of If #1"
    assert [source["index"] for source in fused["rewrites"][0]["sources"]] == [1, 2, 3]
    assert (found["GemmActivationFusion"]["removed"], found["GemmActivationFusion"]["total"]) == (
        [],
        1,
    )


def test_a_body_is_followed_for_as_long_as_it_lasts():
    history = labkit.Study(nested(), run=False).history
    assert [(body.owner, len(body.stages)) for body in history.bodies] == [
        (1, len(history.stages))
    ] * 3
    known = nested(NESTED.replace(", bool go", ""), go=np.array(False))
    history = labkit.Study(known, run=False).history
    assert history.stages[-1].size == 1
    assert all(len(body.stages) < len(history.stages) for body in history.bodies)
