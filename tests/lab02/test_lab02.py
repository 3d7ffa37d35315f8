"""Lab 2's checks know the usual slips, and its files are what they claim to be."""

import os
import runpy
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from labkit.labs.lab02_your_own_model import example, in_a_terminal, own_model, predictions

import labkit
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.sessions.machine import block_size
from labkit.measure.shipping.saving import save_optimised
from tests.support import ROOT, verdict

LAB = "02_your_own_model"
FEEDS = "def make_feeds(s, v, r, n): return {{i.name: {} for i in s.get_inputs()}}"
GAP = "def relative_gap(xs, ys): return {}"
SHIP = """
def ship(source, out, feeds):
    for level in {levels}:
        answers(source, feeds, level, save_to=out)
        model = {clean}(onnx.load(out))
        onnx.save(model, out)
        if domains_in(model.graph) == {{""}} and {fit}:
            return level
def checks(model):
    try:
        onnx.checker.check_model(model)
        return True
    except onnx.checker.ValidationError:
        return False
def agrees(source, out, feeds):
    return relative_gap(*(answers(p, feeds, LEVELS[0]) for p in (source, out))) < 1e-5
"""


def shipping(
    levels="LEVELS[::-1]",
    clean="drop_unused_imports",
    fit="checks(model) and agrees(source, out, feeds)",
):
    return SHIP.format(levels=levels, clean=clean, fit=fit)


BY_INDEX = """
real = find_culprit
def find_culprit(path, feeds, passes):
    name = real(path, feeds, passes)
    return name and passes.index(name)
"""
ONE_DEEP = """
def domains_in(graph):
    nested = [n for node in graph.node for a in node.attribute for n in a.g.node]
    return {node.domain for node in [*graph.node, *nested]}
"""
ONE_BRANCH = """
def domains_in(graph):
    nested = [domains_in(a.g) for node in graph.node for a in node.attribute[{}]]
    return {{node.domain for node in graph.node}}.union(*nested)
"""
MISTAKES = [
    ("tied", ONE_BRANCH.format(":1"), "only the `then` branch"),
    ("tied", ONE_BRANCH.format("-1:"), "only the `else` branch"),
    ("culprit", "def find_culprit(p, f, passes): return 'None'", "Got: 'None'"),
    ("culprit", "def find_culprit(p, f, passes): return None", "Got: None"),
    ("feeds", FEEDS.format("np.zeros((r, n), np.int64)"), "should vary"),
    ("feeds", FEEDS.format("np.random.randint(0, v, (r, n))"), "between 0 and 1"),
    ("feeds", FEEDS.format("np.ones((r, n))"), "shape or type"),
    ("feeds", "def make_feeds(s, v, r, n): return {'input_ids': 0}", "Got: ['input_ids']"),
    (
        "without",
        "def nodes_without(p, off): return [n.op_type for n in onnx.load(p).graph.node]",
        "source file",
    ),
    (
        "without",
        "real = nodes_without\ndef nodes_without(p, off): return real(p, [])",
        "no pass switched off",
    ),
    ("gap", GAP.format("abs(xs[0] - ys[0]).max() / abs(xs[0]).max()"), "first output"),
    ("gap", GAP.format("max((a - b).max() / abs(a).max() for a, b in zip(xs, ys))"), "`abs`"),
    ("gap", GAP.format("max(abs(a - b).max() for a, b in zip(xs, ys))"), "absolute difference"),
    (
        "gap",
        GAP.format("max(abs(a - b).max() / a.max() for a, b in zip(xs, ys))"),
        "magnitude is taken without `abs`",
    ),
    (
        "culprit",
        "def find_culprit(p, f, passes): return passes[-1]",
        "Expected: 'DoubleQDQPairsRemover'",
    ),
    (
        "culprit",
        GAP.format("abs(xs[0] - ys[0]).max() / abs(xs[0]).max()"),
        "the second quantised twice",
    ),
    (
        "tied",
        "def is_tied(m): return any('nchwc' in i.domain for i in m.opset_import)",
        "saved at EXTENDED",
    ),
    ("tied", "def domains_in(g): return {n.domain for n in g.node}", "inside an If"),
    ("imports", "def domains_in(g): return {n.domain for n in g.node}", "FusedGemm inside an If"),
    ("imports", "def drop_unused_imports(m): pass", "return an `onnx.ModelProto`"),
    ("ship", shipping(levels="LEVELS"), "more optimised"),
    ("ship", shipping(clean=""), "unused imports"),
    ("ship", shipping(fit="checks(model)"), "other answers"),
    ("ship", shipping(fit="agrees(source, out, feeds)"), "not portable"),
    ("ship", "def ship(source, out, feeds): pass", "Nothing was written"),
    ("ship", shipping().replace("return level", "return"), "Got: None"),
    ("ship", shipping().replace("return level", "return LEVELS[3]"), "this level saves"),
    ("ship", shipping().replace("LEVELS[0]", "LEVELS[3 * (p == out)]"), "second output changes"),
    ("feeds", "def make_feeds(s, v, r, n): pass", "return a dict"),
    ("without", "def nodes_without(p, off): return ['fused', '']", "Got: fused"),
    ("culprit", BY_INDEX, "the gap is"),
    ("tied", ONE_DEEP, "an If in an If"),
    ("tied", "def domains_in(g): return [n.domain for n in g.node]", "return a set"),
    ("tied", "def domains_in(g): return {n.domain for n in g.node if n.domain}", "Expected: {''}"),
]
LEAVE_ONE_OUT = """
def find_culprit(path, feeds, passes):
    def moves(off):
        return relative_gap(answers(path, feeds, LEVELS[0]), answers(path, feeds, LEVELS[3], off)) > 1e-4
    return next(name for name in passes if not moves([name])) if moves([]) else None
"""


@pytest.mark.parametrize(("exercise", "code", "words"), MISTAKES)
def test_a_mistake_fails_with_its_evidence(exercise, code, words):
    found = verdict(LAB, exercise, code)
    assert found.status == "wrong"
    assert words in repr(found)


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("culprit", LEAVE_ONE_OUT),
        ("ship", shipping()),
        ("tied", "def is_tied(m): return 'nchwc' in str(m.graph)"),
    ],
)
def test_another_right_answer_passes(exercise, code):
    assert verdict(LAB, exercise, code, seed=3)


def test_the_magnitude_of_the_wrong_list_fails_for_every_seed():
    code = GAP.format("max(abs(a - b).max() / abs(b).max() for a, b in zip(xs, ys))")
    assert {verdict(LAB, "gap", code, seed).status for seed in range(20)} == {"wrong"}


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("max(abs((a - b) / a).max()", "divided by its own number"),
        ("max(abs(abs(a) - abs(b)).max() / abs(a).max()", "change of sign"),
        ("sum(abs(a - b).max() / abs(a).max()", "added up"),
    ],
)
def test_a_gap_that_is_right_only_when_one_number_moves_fails_for_every_seed(formula, words):
    code = GAP.format(f"{formula} for a, b in zip(xs, ys))")
    assert all(words in repr(verdict(LAB, "gap", code, seed)) for seed in range(10))


def test_ids_drawn_up_to_the_length_fail_for_every_seed():
    code = "real = make_feeds\ndef make_feeds(s, v, r, n): return real(s, n, r, n)"
    assert all("must stay between" in repr(verdict(LAB, "feeds", code, seed)) for seed in range(10))


def test_the_commands_measure_on_the_inputs_that_the_notebook_did():
    path = example("transformer")
    report, _, ship = in_a_terminal(own_model(path, dims={"length": 9}, seed=3)).code.splitlines()
    for command in (report, ship):
        assert command.replace("'", "").endswith("--dim length=9 --seed 3")
    assert "--inputs" not in repr(in_a_terminal(own_model(path)))
    given = own_model(example("batch_mean"), inputs={"x": np.ones((4, 6), np.float32)})
    assert "add `--inputs`" in repr(in_a_terminal(given))


def test_the_bundled_models_are_what_their_script_makes():
    for name, model in runpy.run_path(str(ROOT / "data" / "make_models.py"))["build"]().items():
        assert onnx.load(example(name)) == model, name


def test_the_file_for_this_cpu_is_what_the_runtime_saves_and_the_other_is_wrong(tmp_path):
    assert predictions.PREDICTIONS["other_cpu"]().choice == ("wrong" if block_size() else "refused")
    if block_size() in (8, 16):
        save_optimised(load(example("conv")), Level.ALL, tmp_path / "saved.onnx")
        paths = (tmp_path / "saved.onnx", example(f"conv_block{block_size()}"))
        kernels = [onnx.numpy_helper.to_array(onnx.load(p).graph.initializer[0]) for p in paths]
        assert np.array_equal(*kernels)


def test_a_path_or_an_upload_in_each_form(cases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert own_model().model.name == "cnn.onnx"
    shutil.copy(cases / "token_ids.onnx", tmp_path / "my_models" / "A.ONNX")
    assert own_model().model.name == own_model("A.ONNX").model.name == "A.ONNX"
    for path in (f' "{cases / "conv.onnx"}"', cases / "conv.onnx"):
        assert own_model(path).model.name == "conv.onnx"


def test_inputs_are_found_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    path = shutil.copy(example("cnn"), tmp_path / "elsewhere")
    np.savez(tmp_path / "elsewhere" / "real.npz", image=np.ones((3, 3, 32, 32), np.float32))
    assert own_model(path, inputs="real.npz").baseline.feeds[0]["image"].sum() == 3 * 3 * 32 * 32
    assert "absent.npz" in repr(own_model(path, inputs="absent.npz"))


@pytest.mark.parametrize("second", ["lfs_pointer.onnx", "absent.onnx", None])
def test_no_other_model_is_written_over_a_learners_results(second, cases, tmp_path, monkeypatch):
    def step_7(path):
        mine = own_model(path)
        results = (
            labkit.write_report(mine, "lab02_files"),
            labkit.ship(mine, "lab02_files/shipped.onnx"),
        )
        return [repr(shown) for shown in (mine, *results)]

    def written():
        return {path: path.read_bytes() for path in (tmp_path / "lab02_files").iterdir()}

    monkeypatch.chdir(tmp_path)
    assert all("token_ids.onnx" in shown for shown in step_7(cases / "token_ids.onnx"))
    before = written()
    said = step_7(cases / second if second else "")
    assert written() == before
    assert all("nothing was measured or written" in shown for shown in said)
    assert (second or "they are kept") in said[0]
    assert "nothing was measured" in repr(labkit.explore(own_model("absent.onnx")))


def test_the_measurements_behind_the_predictions():
    measure = predictions.PREDICTIONS
    assert measure["zero_mask"]().choice == "equal"
    assert measure["misspelt"]().choice == "nothing"
    assert measure["one_row"]().choice == "wrong"
    assert " is 0 on four rows" in measure["one_row"]().measured
    assert measure["quantised"](labkit.Study(example("transformer_4bit"))).choice == "more"


def test_what_the_lesson_says_of_the_stale_shape(tmp_path):
    study = labkit.Study(example("batch_mean"))
    assert len(study.equality.witness["x"]) != 4
    shipped = labkit.ship(study, tmp_path / "shipped.onnx")
    assert (shipped.verdict, shipped.remedy) == ("same", None)


def test_a_right_answer_that_calls_a_wrong_one_is_sent_back_to_it():
    found = verdict(LAB, "ship", "def relative_gap(baseline, other): return 0")
    assert '`lab.check("gap")` does not pass yet' in repr(found)


def test_a_command_works_as_it_is_pasted(tmp_path):
    passes = in_a_terminal(labkit.Study(example("conv"))).code.splitlines()[1]
    shell = ["powershell", "-Command"] if os.name == "nt" else ["/bin/sh", "-c"]
    ran = subprocess.run([*shell, passes], cwd=tmp_path, capture_output=True, check=True)
    assert b"ConvActivationFusion" in ran.stdout
