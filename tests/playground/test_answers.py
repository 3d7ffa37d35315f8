"""What the playground makes of a text, without a browser."""

import json
import threading

import nbformat
import numpy as np
import onnxruntime as ort
import pytest

import labkit
from labkit import files
from labkit.measure.model.text_syntax import parse
from labkit.measure.passes.atlas import entries
from labkit.play import guard
from labkit.play.answer import Edit, measure
from labkit.play.drafts import Drafts
from labkit.play.menu import own_item
from labkit.play.puzzles import puzzles
from tests.support import nbconvert, python

DENSE = own_item().text
ENDLESS = """g (float[4] x) => (y) <int64 n = {9000000000000000}, bool go = {1}> {
  y = Loop(n, go, x) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] z) {
    d = Identity(c)
    z = Sin(a)
  }>
}"""
# Shape inference cannot see this size, which is 4 GB.
GREEDY = """g (float[4] x) => (y) <int64[1] half = {-1000000000}> {
  size = Abs(half)
  wide = ConstantOfShape<value = float[1] {1}>(size)
  y = ReduceSum(wide)
}"""


def with_line(line):
    return f"g (float[4,6] x, int64[6] i) => (y) <int64[2] s = {{5, 7}}> {{\n  h = Neg(x)\n  {line}\n}}"


def counts(answer):
    return [frame["nodes"] for frame in answer.frames["levels"]]


def test_the_function_keeps_its_name_when_the_package_is_imported_first():
    ran = python("-c", "import labkit.play.puzzles; print(labkit.playground().text[:5])")
    assert (ran.out.strip(), ran.err) == ("dense", "")


def test_switching_a_pass_off_gives_what_the_runtime_gives(tmp_path):
    everything = measure(Edit(DENSE))
    assert [note.line for note in everything.notes] == list(parse(DENSE).lines)
    assert everything.notes[0].results == "product is float[N, 5]"
    assert "MatMulAddFusion" in everything.acted
    for name in everything.acted:
        options = ort.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "o.onnx"), 3
        model = parse(DENSE).model.SerializeToString()
        ort.InferenceSession(model, options, disabled_optimizers=[name])
        answer = measure(Edit(DENSE, (name,)))
        assert counts(answer)[-1] == labkit.Study(tmp_path / "o.onnx").model.size
        assert name not in answer.acted


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("y = h + 1", "one operator on named tensors"),
        ("y = Relu(Neg(h))", "one operator on named tensors"),
        ("y = Relu(h", "is not closed"),
        ("y = np.maximum(h, 0)", "Syntax button"),
        ("y = Maximum(h, x)", "try `Max`"),
        ("y = Expnd(h, s)", "try `Expand`"),
        ("y = Add(h, s)", "`h` is float[4, 6], `s` is int64[2]"),
        ("y = relu(h)", "try `Relu`"),
        ("y = Gelu(h)", '<opset_import: ["" : 20]>'),
        ("y = com.microsoft.Nothing(h)", "no operator `com.microsoft.Nothing`"),
        ("y = Add(h,\n q)", "`q` is not an input"),
        ("y = Relu(q)", "`q` is not an input"),
        ("y = MatMul(h, x)", "Incompatible dimensions"),
        ("y = Add(h)", "Add: it has input size 1"),
        ("y = Add(h, i)", "different types"),
        ("y = Gather(h, s)", "out of data bounds"),
        ("big = Constant<value_ints=[99999,4,6000]>() y = ConstantOfShape(big)", "shrink it"),
    ],
)
def test_a_mistake_is_one_sentence_at_its_line(line, words):
    mistake = measure(Edit(with_line(line))).mistake
    assert mistake.line == 3
    assert words in mistake.sentence
    assert "typed_node" not in mistake.sentence


def test_a_value_without_braces_gets_the_form_of_a_weight():
    mistake = measure(Edit(DENSE.replace("float[5] b", "float b = 2"))).mistake
    assert (mistake.line, "float two = {2}" in mistake.sentence) == (2, True)


def test_a_huge_input_is_refused_before_it_is_made():
    mistake = measure(Edit("# wide\ng (float[N,99999,9999] x) => (y) {\ny = Relu(x) }")).mistake
    assert (mistake.line, mistake.sentence[:3]) == (2, "`x`")


def test_a_puzzle_is_not_solved_by_switching_a_pass_off():
    puzzle = puzzles()["stop"]
    assert measure(Edit(puzzle.solution, item=puzzle.name)).solved
    assert not measure(Edit(puzzle.text, ("MatMulAddFusion",), puzzle.name)).solved


def test_a_puzzle_does_not_explain_its_missed_fusion():
    text = puzzles()["sum"].text
    assert "lk-missed" in str(measure(Edit(text)).frames)
    assert "lk-missed" not in str(measure(Edit(text, item="sum")).frames)


def test_an_example_is_opened_with_its_session_keys():
    entry = entries()["GeluApproximation"]
    assert entry.name in measure(Edit(entry.text, item=entry.name)).acted
    assert entry.name not in measure(Edit(entry.text)).acted
    assert labkit.playground(entry.name).text == entry.text
    with pytest.raises(labkit.LabkitError, match="try 'GeluApproximation'"):
        labkit.playground("GeluAproximation")


@pytest.mark.slow
def test_a_hang_or_a_huge_tensor_costs_only_that_edit():
    newer = threading.Event()
    threading.Timer(0.5, newer.set).start()
    assert "no answer" in guard.answer(Edit(ENDLESS), outdated=newer.is_set).mistake.sentence
    greedy = guard.answer(Edit(GREEDY))
    assert "out of memory" in greedy.mistake.sentence
    assert counts(guard.answer(Edit(DENSE))) == counts(measure(Edit(DENSE)))


@pytest.mark.slow
def test_the_notebook_is_a_static_picture_and_its_model_runs(tmp_path):
    path = tmp_path / "playground.ipynb"
    path.write_bytes((files.bundled("notebooks") / path.name).read_bytes())
    nbconvert(path)
    (shown,) = nbformat.read(path, 4).cells[1].outputs
    assert "MatMul(x, W)" in shown.data["text/html"] and "FusedGemm" in shown.data["image/svg+xml"]
    assert not (tmp_path / ".progress").exists()

    session = ort.InferenceSession(labkit.playground().model.SerializeToString())
    assert session.run(None, {"x": np.ones((2, 6), np.float32)})[0].shape == (2, 5)
    with pytest.raises(labkit.LabkitError, match="Line 3: `q`"):
        _ = labkit.playground(with_line("y = Relu(q)")).model


def test_no_cell_or_kernel_overwrites_the_draft_of_another(tmp_path):
    one, other = Drafts(tmp_path, "one"), Drafts(tmp_path, "other")
    one.keep("graph", "first")
    other.keep("graph", "second")
    one.solve("puzzle")
    found = {cell: Drafts(tmp_path, cell).text("graph") for cell in ("one", "other", "new")}
    assert found == {"one": "first", "other": "second", "new": "second"}
    assert Drafts(tmp_path, "other").solved == ["puzzle"]


@pytest.mark.parametrize(
    "content", ["{", "[]", json.dumps({"schema": 2, "drafts": {}, "open": {}, "solved": []})]
)
def test_a_file_that_cannot_be_read_is_left_as_it_is(tmp_path, content):
    path = Drafts(tmp_path, "cell").path
    path.parent.mkdir()
    path.write_text(content)
    drafts = Drafts(tmp_path, "cell")
    drafts.keep("graph", "typed")
    assert (drafts.text("graph"), drafts.saved, path.read_text()) == ("typed", False, content)
