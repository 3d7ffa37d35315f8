"""An error in a learner's function is shown with its expression and values, and with no guess."""

import json
import linecache
import textwrap
from dataclasses import astuple

import pytest

from labkit.course import Exercise, build
from labkit.course.exercise import attempt

GIVEN = """
import json, numpy as np, onnx, onnxruntime as ort
from collections import defaultdict
from onnx import TensorProto, helper
RAN = []
class Noisy:
    def __repr__(self): RAN.append("repr"); raise SystemExit
    def __getitem__(self, key): RAN.append("item"); return 1
    @property
    def size(self): RAN.append("size"); return 1
def answer(model):
    graph, node = model.graph, model.graph.node[0]
"""


def checked(body, *, has_source=True):
    """The result and the names, for a cell whose source is kept as IPython keeps it."""
    source, names = GIVEN + textwrap.indent(body, "    "), {"__name__": "__main__"}
    lines = source.splitlines(keepends=True) if has_source else []
    linecache.cache["<cell>"] = (len(source), None, lines, "<cell>")
    exec(compile(source, "<cell>", "exec"), names)
    model = build("g (float[2] x) => (float[2] y)", ["y = Add(x, x)"])
    result = attempt(Exercise("any", (), lambda work, seed: work.call("answer", model)), names, 0)
    assert (result.status, result.feedback.cause) == ("wrong", None)
    json.dumps(astuple(result.feedback))
    return result, names


def shown(body, label):
    return [text for each, text in checked(body)[0].details if each == label]


@pytest.mark.parametrize(
    ("body", "marked", "values"),
    [
        ("return 1 + node.input[7]", "node.input[7]", ["`node.input` is a list field, `['x', 'x']`"]),
        ("n = 5\nreturn [\n  n.input[7]\n  for n in graph.node\n]", "n.input[7]", ["`n.input` is a list field, `['x', 'x']`"]),
        ("n = 5\nreturn 1 + [n for n in 'ab']", "1 + [n for n in 'ab']", []),
        ("return sum(t[9] for t in node.input)", "t[9]", ["`t` is a str, `'x'`"]),
        ("for n in graph:\n  pass", "graph", ["`graph` is `<GraphProto g>`"]),
        ("return (print()  # a note\n  .real)", "print().real", ["`print()` is `None`"]),
        ("graph.node()", "graph.node()", ["`graph.node` is a list field, `[<NodeProto Add>]`"]),
        ("d = {'한': 1}; return d['한'] + d['글']", "d['글']", ["`d` is a dict, `{'한': 1}`"]),
        ("json.dumps(list(graph.node))", "json.dumps(list(graph.node))", ["`list(graph.node)` is a list, `[<NodeProto Add>]`"]),
        ("x = np.broadcast_to(1.0, (10**5, 10**5))\nx @ 'a'", "x @ 'a'", ["`x` is `<float64 array of shape (100000, 100000)>`"]),
        ("np.random.RandomState(0).rand('a')", "np.random.RandomState(0).rand('a')", []),
    ],
)  # fmt: skip
def test_the_failing_expression_is_marked_and_its_parts_are_shown(body, marked, values):
    (where,) = shown(body, "Where")
    assert f"»{marked}«" in where
    assert shown(body, "Value") == values


@pytest.mark.parametrize(
    ("body", "marked", "sentence"),
    [
        ("helper.make_node('Relu', ['x', 0], ['y'])", "['x', 0]", "`inputs` of `make_node` takes a list of str; it got a list that holds an int."),
        ("helper.make_tensor_value_info('x', np.float32, [2])", "np.float32", "`elem_type` of `make_tensor_value_info` takes an int; it got the class float32."),
        ("w = [TensorProto()]\nhelper.make_graph(\n  [], 'g', [], [],\n  initializer=[w],\n)", "[w]", "takes a list of TensorProto; it got a list that holds a list."),
        ("helper.make_graph(helper.make_node('Relu', [], []), 'g', [], [])", "helper.make_node('Relu', [], [])", "it got a NodeProto."),
        ("ort.InferenceSession(model.SerializeToString(), ort.SessionOptions)", "ort.SessionOptions", "it got the class SessionOptions."),
        ("onnx.load(model)", "model", "it got a ModelProto."),
        ("node.input[1] = 2", "2", "`node.input[1]` takes a str; it got an int."),
        ("graph.output.append('y')", "'y'", "takes a ValueInfoProto; it got a str."),
        ("o = ort.SessionOptions()\no.graph_optimization_level = 'ALL'", "'ALL'", "takes a GraphOptimizationLevel; it got a str."),
    ],
)  # fmt: skip
def test_the_argument_that_does_not_fit_is_named(body, marked, sentence):
    details = dict(checked(body)[0].details)
    assert f"»{marked}«" in details["Where"]
    assert details["Wrong type"].endswith(sentence)


@pytest.mark.parametrize(
    "body",
    [
        "helper.make_tensor('w', TensorProto.FLOAT, np.array([3]), (1.0, np.float32(2)))",
        "helper.make_node('Relu', node.input, {'y': 1}.keys(), alpha=object())",
        "pair = ('a', 'b')\npair[0] = 1",
        "graph.node[0] = node",
    ],
)
def test_no_argument_is_blamed_if_all_of_them_fit(body):
    assert shown(body, "Where")
    assert not shown(body, "Wrong type")


@pytest.mark.parametrize(
    ("body", "close"),
    [
        ("graph.nodes", "`.node`"),
        ("model.initializers", "`.graph.initializer`"),
        ("node.optype = 'Pow'", "`.op_type`"),
        ("[].apend(1)", "`.append`"),
        ("ort.GraphOptimizationLevel.BASIC", "`.ORT_ENABLE_BASIC`"),
        ("grph.node", "`graph`"),
        ("shapes = {'gain': 5}\nhelper.make_node('Relu', [gain], [])", '`"gain"`'),
        ("np.flaot32", "`.float32`"),
        ("onnx.numpy_helper.to_array(graph.input[0])", None),
        ("graph.frobnicate", None),
        ("found.items()", None),
        ("graph.name.node", None),
        ("build_model = 1\nreturn build", None),
        ("return checker\nchecker = 'checker'", None),
        ("node.input = ['a']", None),
    ],
)
def test_a_close_name_is_offered_if_there_is_one(body, close):
    assert [close in text for text in shown(body, "Close name")] == ([True] if close else [])


def test_a_checks_random_folder_is_left_out_of_a_path():
    body = "import os\npath = os.path.abspath('model.onnx')\nreturn path[999]"
    assert shown(body, "Value") == ["`path` is a str, `'.../model.onnx'`"]


def test_none_of_the_learners_code_runs_a_second_time():
    body = "n, d = Noisy(), defaultdict(list)\nRAN.append(d)\n"
    result, names = checked(body + "len(n.size, n[0], RAN.append('call'), n or d['key'])")
    assert names["RAN"] == [{}, "size", "item", "call"]
    assert ("Value", "`n` is `<Noisy>`") in result.details


def test_the_parameters_and_all_callers_but_the_outermost_are_folded_away():
    body = "def inner(k):\n  return k[3]\ndef outer(k):\n  return inner(k)\n"
    result, _ = checked(body + "return outer(node.input)")
    assert "»outer(node.input)«" in dict(result.feedback.evidence)["Called from"]
    assert "`return »k[3]«` in `inner`" in dict(result.feedback.evidence)["Where"]
    assert "»inner(k)«" in dict(result.feedback.more)["Called from"]
    assert dict(result.feedback.more)["Parameter"] == "`k` is a list field, `['x', 'x']`"
    assert ">k[3]</mark>" in result._repr_html_()


def test_code_with_no_source_gives_only_its_error():
    result, _ = checked("return 1 / 0", has_source=False)
    assert result.details == (("Got", "ZeroDivisionError: division by zero"),)
