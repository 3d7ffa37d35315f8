"""The public surface of the release at 7cf4da8. Later releases may add to it, but never take from it.

If one of these tests fails, restore the name; do not edit the expectation. In the tables a string
is a callable's parameters, and None marks a value or a property.
"""

import ast
import re
from importlib import import_module

import onnx
import pytest

import labkit
from tests.released.support import (
    D3B2583,
    LEVELS,
    V1,
    assert_offers,
    code_of,
    missing_keys,
    read_json,
)
from tests.support import cli, python

EXPORTS = {
    "labkit": {
        "LabkitError": "message",
        "Study": "model, *, seed=0, rows=4, dims=None, inputs=None, run=True",
        "doctor": "",
        "draw": "*models, level=None, captions=(), groups=(), marked=(), marked_as='marked tensor', colours=None, limit=40, large=False",
        "explore": "model, level='ORT_ENABLE_ALL', *, large=False",
        "netron": "model, other=None, *, level=None, height=520, large=False",
        "ship": "model, out",
        "start": "name",
        "write_report": "model, folder, lang='en'",
    },
    "labkit.labs.lab01_six_nodes_to_two": {
        "HAND_IN": None,
        "HEADINGS": None,
        "LAB": None,
        "example": "name",
        "from_folder": "folder, run_script",
        "hand_in": "",
        "level_toggle": "path",
        "rounding_plot": "path",
        "runtime_log": "",
        "second_opinions": "path",
        "working_graph": "",
    },
    "labkit.labs.lab02_your_own_model": {
        "LAB": None,
        "example": "name",
        "own_model": "path='', **options",
        "saved_elsewhere": "",
    },
    "labkit.labs.lab03_the_channel_cliff": {
        "Evidence": "",
        "cnn": "width",
        "layers": "width",
        "show_drift": "",
        "show_graphs": "evidence",
        "show_probe": "evidence",
        "show_profile": "evidence",
        "show_sweep": "evidence, extended=False",
        "show_targets": "evidence",
    },
    "labkit.labs.lab04_unsupported_operators": {
        "LAB": None,
        "example": "name",
        "operators": "model, opset=None",
        "plot_encoders": "encode",
        "plot_limiter": "limit",
        "plot_opset_change": "change_opset",
        "replace_nodes": "model, op_type, rewrite",
        "try_export": "*names, exporter='both', opset=None, using=None",
    },
    "labkit.labs.lab05_falling_back_to_the_cpu": {
        "LAB": None,
        "feeds": "model, seed=0",
        "models": None,
        "on_webgpu": "function, *args",
        "prove": "before, after, target",
        "quantised": "model, how",
        "show": "model, target='nnapi', **options",
        "survey": "*models",
    },
    "labkit.labs.lab06_delegates": {
        "LAB": None,
        "MODELS": None,
        "compare_builds": "seconds=2",
        "compare_splits": "seconds=2",
        "measure_options": "seconds=1",
        "not_run": "target='xnnpack'",
        "race": "jobs, seconds=2, clock=perf_counter",
        "sample_images": "count=8",
        "show_placement": "*models, target='xnnpack'",
        "sustain": "seconds=4",
        "time_starts": "cold_and_warm=None, seconds=3",
    },
}
STUDY = {
    "answers": "level",
    "at": "level",
    "baseline": None,
    "blame": "level",
    "equality": None,
    "error": "level",
    "history": None,
    "portability": None,
    "table": "",
}
LAB_OBJECT = {
    "check": "name",
    "finish": "",
    "fresh_copy": "",
    "hint": "name",
    "passed": "name",
    "predict": "name, answer=None",
    "reveal": "name, *args",
    "run": "name, *args",
    "solution": "name",
}
LAB3_EVIDENCE = {
    "block": None,
    "ratio": "name",
    "recorded": None,
    "result": "name, afresh=False",
    "source": "name='all'",
    "table": "",
}
LAB5_MODELS = {
    "activations": "seed=0, kinds=('Gelu', 'HardSwish', 'Mish')",
    "branch": "seed=0, mask=False",
    "detector": "seed=0, tail='NonMaxSuppression'",
    "everything": "seed=0, trips=2",
    "flatten": "",
    "gated": "opset",
    "loop": "seed=0, trips=3",
    "plain": "seed=0",
    "scaled": "model, factor",
    "wide_types": "seed=0, offset=3, mean=0.0",
    "windows": "seed=0, shape=(1, 2, 4, 2, 4, 16), perm=(0, 1, 3, 2, 4, 5)",
}
# What the author of a lab imports. ANY stands for a default that is private.
AUTHORING = {
    "labkit.course.exercise": {"Exercise": "name, answers, check, needs=(), seconds=30"},
    "labkit.course.lab": {
        "Lab": "home, exercises, predictions=ANY, hand_in=None",
        "Outcome": "choice, measured",
    },
    "labkit.course.work": {
        "Work": "namespace, folder",
        "Wrong": "message, *, given=ANY, expected=ANY, got=ANY, cause=ANY",
    },
}
WORK = {"value": "name", "call": "name, *args, given=ANY, causes=None, exits=False"}

EXERCISES = {
    "01_six_nodes_to_two": "graph nodes optimize levels fusion equal portable report",
    "02_your_own_model": "feeds without gap culprit tied imports ship",
    "03_the_channel_cliff": "macs session timer interval saved layouts profile rule width web",
    "04_unsupported_operators": "diagnose compare convert opset either mish einsum branch gru split local_function python_operator",
    "05_falling_back_to_the_cpu": "split fits narrow activations drift merge_axes lower_ranks unroll select profile strict repair",
    "06_delegates": "interpreter starts delegation crossing int8 assess vela loader budget",
}
PREDICTIONS = {
    "01_six_nodes_to_two": "constant top_level convolutions bits variants checker elsewhere",
    "02_your_own_model": "zero_mask misspelt quantised other_cpu",
    "03_the_channel_cliff": "slowdown extended disabled unseen web",
    "04_unsupported_operators": "float64 relabel asked branch pooling",
    "05_falling_back_to_the_cpu": "tail types pieces relu6 rank loop mask order unlisted opset simplify quantise",
    "06_delegates": "speed heat leftovers seams half whole npu",
}

FLAGS = {
    "lab": "",
    "init": "--fresh --solutions",
    "slides": "--notebook --saved",
    "report": "--dim --html --inputs --lang --out --rows --seed",
    "passes": "--table",
    "ship": "--dim --inputs --rows --seed --verify",
    "nodes": "--full",
    "optimize": "--full",
    "levels": "--full",
    "fusion": "--full",
    "equal": "--dim --full --inputs",
    "portable": "--dim --full --inputs --rows --seed --verify",
    "build": "--seed",
    "bench": "--dim --disable --inputs --json --level --rows --seconds --seed --target --threads",
    "ops": "--json --opset",
    "place": "--dim --json --level --picture --target",
    "grade": "--jobs --lab --memory --no-fork --one --out --seconds --seed --skip-unavailable",
    "gradescope": "--lab --seed --setup --skip-unavailable",
    "doctor": "--json",
}


def keys(names, **nested):
    """An object with these keys. Where a value is a list, `nested` describes each of its items."""
    return dict.fromkeys(names.split()) | nested


def each_level(names):
    return dict.fromkeys(LEVELS, keys(names))


ENVIRONMENT = "labkit python onnx onnxruntime numpy system cpu block_size"
VERDICT = "verdict reason tolerance tolerance_reason first_level pass"
PORTABLE = "nondefault_domains opset_domains checker portable"
SHIP = "out level verdict max_abs_diff total disabled_passes gave_up warnings"
STAGE = "name level removed added total explanation"
OPINION = keys("runtime result message max_abs_diff")
EQUAL = keys("seed rows max_abs_diff", levels=each_level("sum max max_abs_diff"))

# Lab 1's six commands print exactly these keys, as a learner's own tool does.
EXACT_KEYS = {
    "nodes six.onnx": keys("count initializers", nodes=keys("op_type domain name")),
    "optimize six.onnx all out.onnx": keys("level out nodes count initializers"),
    "levels six.onnx": each_level("nodes count"),
    "fusion six.onnx": each_level("removed added total"),
    "equal six.onnx 0 4": EQUAL,
    "portable six.onnx": keys(PORTABLE),
}
KEYS = {
    "nodes six.onnx --full": keys(
        "count initializers inputs outputs", nodes=keys("op_type domain name inputs outputs")
    ),
    "optimize six.onnx all out.onnx --full": keys("level out nodes count domains initializers"),
    "levels six.onnx --full": each_level("nodes count domains"),
    "fusion six.onnx --full": each_level("removed added total passes"),
    "equal six.onnx 0 4 --full": EQUAL | keys(VERDICT),
    "portable six.onnx --full --verify": keys(
        f"{PORTABLE} reasons warnings not_installed", verify=OPINION
    ),
    "build out.onnx": keys("out nodes count"),
    "passes six.onnx": keys(
        "failure warnings",
        loading=keys(f"{STAGE} rewrites"),
        passes=keys(STAGE, rewrites=keys("kind removed added", sources=keys("index op_type name"))),
    ),
    "ship six.onnx out.onnx": keys(SHIP),
    "ship six.onnx out.onnx --verify": keys(f"{SHIP} not_installed", verify=OPINION),
    "bench six.onnx six.onnx --seconds 0.05 --json": keys(
        "schema baseline threads clock rounds warnings",
        runs=keys(
            "name model level target disabled inputs median_seconds ratio interval verdict layouts"
        ),
        environment=keys(ENVIRONMENT),
    ),
    "ops six.onnx --opset 13 --json": keys(
        "schema loads model runtime opsets limits error notes",
        operators=keys(
            "op_type domain count opset needs types within support detail at_target supported"
        ),
        target=keys("opset runtime_accepts absent converter_error"),
    ),
    "place detector.onnx --target nnapi --json": keys(
        "schema model target backend total taken cpu partitions notes",
        crossings=keys("tensor to source readers dtype shape bytes"),
        nodes=keys("op_type domain name partition reason"),
    ),
    "doctor --json": keys(
        "providers",
        environment=keys(
            f"{ENVIRONMENT} jupyterlab ipywidgets anywidget nbconvert matplotlib netron fast_sugiyama"
        ),
        extras=keys("name present used_by fix"),
    ),
}
REPORT_KEYS = keys(
    f"schema model {PORTABLE} reasons warnings",
    source=keys("nodes count"),
    levels=each_level("nodes count"),
    equality=keys(f"seed rows inputs max_abs_diff {VERDICT}"),
    environment=keys(ENVIRONMENT),
)

# The example of "Adding a lab" as it was released, followed by a prediction.
NEW_LAB = """
from pathlib import Path

from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.course.work import Work, Wrong


def check_double(work: Work, seed: int) -> str:
    got = work.call("double", seed, given=seed)
    if got != 2 * seed:
        raise Wrong("That is not double.", given=seed, expected=2 * seed, got=got)
    return "It doubles a number that it has not seen."


LAB = Lab(Path(__file__).parent, [Exercise("double", ("double",), check_double)])

from labkit.course.lab import Outcome

LAB = Lab(LAB.home, LAB.exercises, {"parity": lambda: Outcome("even", "It is even.")})
"""
NEW_LESSON = """
title = "Doubling"
minutes = 1

[exercises.double]
title = "Double a number"
hints = ["Add it to itself.", "Return 2 * n."]

[predictions.parity]
question = "What is a doubled number?"
choices = { even = "Even", odd = "Odd" }
"""
NEW_NOTEBOOK = """
import labkit, labkit.labs

labkit.labs.__path__.append(".")
lab = labkit.start("99_double")
double = lambda n: 3 * n
print(lab.check("double"))
double = lambda n: 2 * n
print(lab.check("double"), lab.hint("double"))
lab.predict("parity", answer="even")
print(lab.reveal("parity"), lab.finish())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with `six.onnx` and `detector.onnx` in it."""
    from labkit.labs.lab05_falling_back_to_the_cpu import models

    monkeypatch.chdir(tmp_path)
    assert cli("build", "six.onnx").code == 0
    onnx.save(models.detector(), "detector.onnx")
    return tmp_path


@pytest.mark.parametrize("package", EXPORTS)
def test_a_package_exports_what_it_did(package):
    module = import_module(package)
    assert set(EXPORTS[package]) <= set(module.__all__)
    assert_offers(module, EXPORTS[package])


def test_a_study_has_its_methods_and_properties(folder):
    assert_offers(labkit.Study, STUDY)
    assert_offers(labkit.Study("six.onnx", run=False), {"model": None, "recipe": None})


def test_the_lab_object_has_its_methods(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_offers(labkit.start("01_six_nodes_to_two"), LAB_OBJECT)


def test_lab_3_has_its_evidence_and_lab_5_its_models():
    from labkit.labs.lab03_the_channel_cliff import Evidence
    from labkit.labs.lab05_falling_back_to_the_cpu import models

    assert_offers(Evidence, LAB3_EVIDENCE)
    assert_offers(models, LAB5_MODELS)


@pytest.mark.parametrize("name", EXERCISES)
def test_a_lab_has_its_exercises_and_predictions(name):
    lab = import_module(f"labkit.labs.lab{name}").LAB
    released = EXERCISES[name].split()
    assert lab.name == name
    assert [task.name for task in lab.exercises if task.name in released] == released
    assert set(PREDICTIONS[name].split()) <= set(lab.predictions)


@pytest.mark.parametrize(
    "path",
    [*sorted(V1.glob("*.ipynb")), *sorted(D3B2583.glob("*.ipynb"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_what_a_released_notebook_imports_from_labkit_is_there(path):
    code = "\n".join(code_of(path))
    imports = [
        ast.unparse(node)
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Import | ast.ImportFrom) and "labkit" in ast.unparse(node)
    ]
    namespace = {}
    exec("\n".join(imports), namespace)
    assert namespace["labkit"] is labkit
    assert len(imports) > 1


def test_what_the_author_of_a_lab_imports_is_there():
    for module, released in AUTHORING.items():
        assert_offers(import_module(module), released)
    assert_offers(import_module("labkit.course.work").Work, WORK)


def test_a_lab_written_as_the_released_guide_says_still_works(tmp_path):
    home = tmp_path / "lab99_double"
    home.mkdir()
    (home / "__init__.py").write_text(NEW_LAB, encoding="utf-8")
    (home / "lesson.toml").write_text(NEW_LESSON, encoding="utf-8")
    ran = python("-c", NEW_NOTEBOOK, cwd=tmp_path, env={"LABKIT_SEED": "11", "PYTHONUTF8": "1"})
    assert ran.code == 0, ran.err
    for said in ("That is not double.", "It doubles a number", "Add it to itself.", "It is even."):
        assert said in ran.out
    assert read_json(tmp_path / "scores" / "99_double.json")["score"] == 1


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_has_its_flags(command):
    ran = cli(command, "--help")
    assert ran.code == 0
    assert {"--help", *FLAGS[command].split()} <= set(re.findall(r"--[a-z][a-z-]*", ran.out))


def test_labkit_itself_has_its_flags():
    assert cli("--version").out.split() == ["labkit", labkit.__version__]
    assert set(FLAGS) <= set(re.findall(r"\w+", cli("--help").out))


@pytest.mark.parametrize("line", EXACT_KEYS)
def test_a_command_of_lab_1_prints_exactly_its_keys(line, folder):
    printed = cli(*line.split()).json
    assert missing_keys(EXACT_KEYS[line], printed, exact=True) == []


@pytest.mark.parametrize("line", KEYS)
def test_a_command_prints_at_least_its_keys(line, folder):
    assert missing_keys(KEYS[line], cli(*line.split()).json) == []


def test_the_report_has_at_least_its_keys(folder):
    assert cli("report", "six.onnx", "--out", "report").code == 0
    assert missing_keys(REPORT_KEYS, read_json(folder / "report" / "opt_report.json")) == []
