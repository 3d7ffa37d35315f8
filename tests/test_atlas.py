"""Every claim of the atlas, against plain onnxruntime and the files that `--models` writes."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from labkit.measure.levels import Level
from labkit.measure.model.text_syntax import parse
from labkit.measure.passes import atlas
from labkit.measure.passes.examples import run_example
from labkit.measure.verdict.remedy import KEYS, RULES, pass_of
from labkit.views.atlas import page
from tests.support import cli

ENTRIES = atlas.entries()
WITH_GRAPH = [name for name, entry in ENTRIES.items() if entry.text]
OVERRIDE = "FreeDimensionOverrideTransformer"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("atlas") / "new"
    ran = cli("atlas", folder / "atlas.html", "--models", folder, "--json")
    assert (ran.code, ran.err) == (0, "")
    return folder, {entry["name"]: entry for entry in json.loads(ran.out)["entries"]}


@pytest.fixture
def plain(tmp_path, capfd):
    def optimise(model, level=Level.ALL, config=(), off=(), override=False):
        options = ort.SessionOptions()
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
        options.log_severity_level, options.intra_op_num_threads = 1, 1
        options.optimized_model_filepath = str(tmp_path / "saved.onnx")
        for pair in dict(config).items():
            options.add_session_config_entry(*pair)
        if override:
            options.add_free_dimension_override_by_name("N", 2)
        session = ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=off)
        log = re.findall(r"GraphTransformer (\S+) modified: (\d)", capfd.readouterr().err)
        return SimpleNamespace(
            session=session,
            saved=onnx.load(tmp_path / "saved.onnx"),
            logged={name for name, _ in log},
            acted={name for name, changed in log if changed == "1"},
        )

    return optimise


def acts(plain, name, model, *how):
    found = plain(model, *how)
    if pass_of(name) == name:
        return name in found.acted
    return list(plain(model, *how, off=[name]).saved.graph.node) != list(found.saved.graph.node)


def test_every_pass_that_the_runtime_logs_and_every_rule_has_an_entry(plain):
    keys = KEYS | {key: value for e in ENTRIES.values() for key, value in e.config.items()}
    model = parse(ENTRIES["ConstantFolding"].text).model
    logged = plain(model).logged | plain(model, config=keys).logged
    known = logged.union(*RULES.values())
    assert known - set(ENTRIES) == set()
    assert [name for name in set(ENTRIES) - known if not ENTRIES[name].needs] == []


@pytest.mark.parametrize("name", [name for name in WITH_GRAPH if name != OVERRIDE])
def test_an_example_acts_from_its_level_up_and_its_edit_stops_it(name, written, plain):
    entry, said = ENTRIES[name], written[1][name]
    model = onnx.load(written[0] / f"{name}.onnx")
    assert parse((atlas.FOLDER / f"{name}.txt").read_text(encoding="utf-8")).model == model
    found = plain(model, entry.level, entry.config)
    # On a CPU that lacks what an entry needs, the runtime leaves the pass out altogether.
    expected = not entry.needs or name in found.logged
    assert acts(plain, name, model, entry.level, entry.config) == expected
    assert said["acts_with_config"] == expected
    assert acts(plain, name, model) == said["acts"] == (expected and not entry.config)
    if entry.level is not Level.DISABLE_ALL:
        assert not acts(plain, name, model, entry.level.below, entry.config)
    stopped = parse(entry.text.replace(*entry.stop)).model
    assert not acts(plain, name, stopped, entry.level, entry.config)
    assert said["portable"] == (("result is portable" in entry.about) if expected else None)

    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        feeds[value.name] = np.ones([axis.dim_value or 2 for axis in tensor.shape.dim], dtype)
    unoptimised = plain(model, Level.DISABLE_ALL, entry.config).session.run(None, feeds)
    answers = found.session.run(None, feeds)
    assert [(a.shape, a.dtype) for a in answers] == [(a.shape, a.dtype) for a in unoptimised]


def test_an_override_acts_only_when_it_is_asked_for(written, plain):
    model = onnx.load(written[0] / f"{OVERRIDE}.onnx")
    assert not written[1][OVERRIDE]["acts"] and OVERRIDE not in plain(model).acted
    assert {OVERRIDE, "ConstantFolding"} <= plain(model, override=True).acted
    renamed = parse(ENTRIES[OVERRIDE].text.replace("[N,", "[M,")).model
    assert OVERRIDE not in plain(renamed, override=True).acted


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("BiasSoftmaxFusion", "sum = Add(a, b)  y = Softmax(sum)"),
        ("BiasDropoutFusion", "sum = Add(a, B)  y, mask = Dropout(sum)"),
        ("SwiGluFusion", "gate = com.microsoft.QuickGelu(a)  y = Mul(gate, b)"),
        ("MatMulActivationFusion", "p = com.microsoft.FusedMatMul(a, b)  y = Softmax(p)"),
    ],
)
def test_a_pass_for_other_devices_leaves_its_pattern_on_the_cpu(name, nodes, plain):
    found = plain(parse(f"g (float[4,4] a, float[4,4] b) => (y) <float[4] B> {{{nodes}}}").model)
    assert name in found.logged - found.acted and not ENTRIES[name].text


def test_the_command_lists_every_entry_and_writes_every_graph(written):
    folder, said = written
    assert set(said) == set(ENTRIES)
    assert {path.stem for path in folder.glob("*.onnx")} == set(WITH_GRAPH)
    assert sum(entry["acts"] for entry in said.values()) >= 55
    for name, entry in ENTRIES.items():
        assert 2 <= len(re.findall(r"\.(?: |$)", entry.about)) <= 3, name
        assert entry.text or ("cannot act" in entry.about and not said[name]["acts"]), name


def test_the_page_says_only_what_was_measured_and_keeps_text_as_text():
    entry = ENTRIES["GemmActivationFusion"]
    assert "To stop it" in page([run_example(entry)])
    assert "To stop it" not in page([run_example(replace(entry, stop=("Relu", "Tanh")))])
    for operator, words in {"Erf": "did not change", "Unknown": "does not load"}.items():
        idle = replace(entry, text=entry.text.replace("Relu", operator), about="<b>")
        html = page([run_example(idle)])
        assert words in html and "does not act here" in html
        assert "<svg" not in html and "<b>" not in html


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["kept.onnx"], "end it with .html"),
        (["missing/atlas.html"], "does not exist"),
        (["atlas.html", "--models", "kept.onnx"], "cannot be made"),
    ],
)
def test_a_bad_path_gets_one_sentence(args, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.onnx").write_text("mine")
    ran = cli("atlas", *args)
    assert ran.code == 1 and words in ran.err and ran.err.count("\n") == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
