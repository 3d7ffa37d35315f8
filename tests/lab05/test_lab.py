"""Lab 5's checks against other right answers and the usual slips, and the lab without WebGPU."""

import json
import re
import shutil

import onnx
import pytest
from labkit.labs.lab05_falling_back_to_the_cpu import LAB, models, prove, survey
from labkit.labs.lab05_falling_back_to_the_cpu.models import running

from labkit.backends.targets import place
from labkit.backends.webgpu import WEBGPU
from labkit.course import sources
from tests.support import ROOT, answers, edited, nbconvert, python, require, verdict

SOLVED = ROOT / "notebooks" / "solutions" / f"{LAB.name}.ipynb"


RIGHT = [
    ("split", '["boxes", "scores"]', '["scores", "boxes"]'),
    (
        "fits",
        "bool(limits.min <= values.min() and values.max() <= limits.max)",
        "((values >= limits.min) & (values <= limits.max)).all()",
    ),
    ("narrow", "copy.deepcopy(model)", "model"),
    (
        "activations",
        'step("Tanh", step("Log", step("Add", step("Exp", x), 1)))',
        'step("Sub", step("Div", 2, step("Add", step("Pow", '
        'step("Sigmoid", step("Neg", x)), 2), 1)), 1)',
    ),
    ("drift", "float(np.abs(got - expected).max()", "np.float32(np.abs(expected - got).max()"),
    ("merge_axes", "return sizes,", "return np.array(sizes),"),
    ("lower_ranks", "copy.deepcopy(model)", "model"),
    ("unroll", 'f"{name}_{trip}"', 'f"trip{trip}/{name}"'),
    ("select", "*yes.node, *no.node", "*no.node, *yes.node"),
    ("profile", "    return ran", "    return {name: sorted(ops) for name, ops in ran.items()}"),
    ("strict", "providers=[provider]", "providers=[(provider, {})]"),
    (
        "repair",
        "unroll, select, replace_activations, narrow",
        "narrow, replace_activations, select, unroll",
    ),
]

MASK = (
    'make_node("Cast", node.input, ["on"], to=1), constant("one", 1), '
    'make_node("Sub", ["one", "on"], ["off"]), make_node("Mul", ["on", inputs[1]], ["p"]), '
    'make_node("Mul", ["off", inputs[2]], ["q"]), make_node("Add", ["p", "q"], node.output)'
)
TANH_GELU = 'step("Mul", step("Add", step("Tanh", step("Mul", inner, 0.7978846)), 1), 0.5)'
MISTAKES = [
    ("split", '["boxes", "scores"]', '["features"]', "could do is in `post`"),
    ("split", '"scores"]', '"raw_scores"]', "could do is in `post`"),
    ("split", '["boxes", "scores"]', '["kept"]', "On the CPU: NonMaxSuppression"),
    ("split", ', extractor.extract_model(cut, ["y"])', "", "two ModelProtos"),
    ("split", '["boxes", "scores"]', '["boxes"]', "`post` reads `x`"),
    ("split", "onnx.shape_inference.infer_shapes(model)", "model", "not found in value_infos"),
    ("fits", "limits.min <= values.min() and ", "", "range is -2147483648"),
    (
        "fits",
        "values.max() <= limits.max",
        "values.max() < limits.max",
        "[-2147483648, 2147483647]",
    ),
    (
        "fits",
        "limits.min <= values.min() and values.max() <= limits.max",
        "(values.astype(dtype) == values).all()",
        "-1e+30], np.float32",
    ),
    ("narrow", "tensor.name in operands and ", "", "(Reshape)"),
    ("narrow", "if not fits(values, dtype)", "if False", "did not refuse"),
    ("narrow", "to.i = NARROWER.get(to.i, to.i)", "pass", "bound to different types"),
    ("narrow", "model, operands =", "return model; model, operands =", "wide (float64)"),
    ("narrow", '"Mul", ', "", "bound to different types"),
    ("narrow", " and tensor.data_type in NARROWER", "", "KeyError"),
    ("lower_ranks", " and node.input[0] in reshapes", "", "Transpose reads from a MatMul"),
    ("strict", "[provider]", "provider", "explicitly added the CPU"),
    ("narrow", ', "Div"', "", "bound to different types"),
    ("narrow", "astype(dtype), tensor.name", "astype(dtype)", "it is an initializer"),
    ("activations", "return [node]", "return node", "is not iterable"),
    ("activations", "return [node]", "return", "extend(rule(node))"),
    ("activations", TANH_GELU, 'step("Sigmoid", step("Mul", x, 1.702))', "the `Gelu` model"),
    ("activations", '"Add", x, 3', '"Add", x, 2', "x = 1\n  Expected: 0.6667\n  Got: 0.5"),
    (
        "activations",
        'step("Log", step("Add", step("Exp", x), 1))',
        'step("Softplus", x)',
        "On the CPU: Softplus",
    ),
    (
        "activations",
        'step("Tanh", step("Log", step("Add", step("Exp", x), 1)))',
        'step("Div", step("Sub", n := step("Pow", step("Add", step("Exp", x), 1), 2), 1), '
        'step("Add", n, 1))',
        "x = 100\n  Expected: 100\n  Got: nan",
    ),
    ("activations", "{node.output[0]}_", "t", "Duplicate definition"),
    ("drift", " / np.abs(expected).max()", "", "not divided"),
    ("drift", "np.abs(got - expected).max()", "np.abs(got - expected).mean()", "mean difference"),
    (
        "drift",
        "np.abs(got - expected).max()",
        "(got - expected).max()",
        "difference is taken without `abs`",
    ),
    ("drift", "np.abs(expected).max()", "expected.max()", "output is taken without `abs`"),
    ("merge_axes", "if size > 1", "", "a rank of 2 is enough"),
    (
        "merge_axes",
        "before.index(run) for run in runs",
        "runs.index(run) for run in before",
        "another order",
    ),
    ("lower_ranks", "shape, perm[:] =", "shape, _ =", "Invalid attribute perm"),
    (
        "lower_ranks",
        "shape, perm[:] =",
        "shape, node.attribute[0].ints =",
        "Assignment not allowed",
    ),
    (
        "lower_ranks",
        "in reshapes:",
        "in reshapes and len(node.attribute[0].ints) > 5:",
        "four axes",
    ),
    ("unroll", "weights(model)[node.input[0]]", "3", "answers of 3 trips, not of 2"),
    ("unroll", "{name}_{trip}", "{name}_copy", "Duplicate definition"),
    (
        "unroll",
        "{body.input[2].name: state}",
        "{body.input[2].name: node.input[2]}",
        "answers of 1 trip",
    ),
    ("select", 'make_node("Where", inputs, node.output)', MASK, "Got: NaN"),
    ("unroll", "body.output[0].name not in inner.output", "True", "an input of a body"),
    (
        "select",
        'branches["then_branch"], branches["else_branch"]',
        "branches.values()",
        "the other order",
    ),
    ("select", "yes.output[0].name", "yes.output[0]", "TypeError"),
    ("profile", "session.run(None, inputs)", "pass", "Got: nothing there"),
    ("select", "yes, no =", "no, yes =", "two branches swapped"),
    ("select", '!= "If"', '!= "if"', "On the CPU: If"),
    (
        "profile",
        "providers=providers",
        'providers=["CPUExecutionProvider"]',
        '["WebGpuExecutionProvider"]',
    ),
    (
        "profile",
        "session.run(None, inputs)",
        "session.run(None, inputs), session.run(None, inputs)",
        "one run",
    ),
    ("strict", '"1"', '"0"', "did not raise"),
    ("strict", "[provider]", '[provider, "CPUExecutionProvider"]', "explicitly added the CPU"),
    ("repair", "narrow, ", "", "64 bits"),
    ("repair", "replace_activations, ", "", "Got: Gelu"),
    ("repair", "unroll, ", "", "Loop"),
    ("repair", ", lower_ranks", "", "6 axes"),
    (
        "repair",
        "return split(model)",
        "return split(model)[0], split(models.detector())[1]",
        "boxes changed",
    ),
]


@pytest.mark.parametrize(("exercise", "old", "new"), RIGHT, ids=[case[0] for case in RIGHT])
def test_another_right_answer_passes(exercise, old, new):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new))
    assert found, found


@pytest.mark.parametrize(
    ("exercise", "old", "new", "words"), MISTAKES, ids=[s[0] for s in MISTAKES]
)
def test_a_mistake_fails_with_its_evidence(exercise, old, new, words):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new))
    assert found.status == "wrong"
    assert words in repr(found)


def test_a_split_that_drops_an_input_is_named_when_the_repair_fails():
    code = edited(LAB.name, "split", "[value.name for value in model.graph.input]", '["x"]')
    assert "`network` reads `flag`" in repr(verdict(LAB.name, "repair", code))


@pytest.mark.parametrize(
    "order",
    [
        "split, unroll, select, replace_activations, narrow, lower_ranks",
        "select, split, unroll, replace_activations, narrow, lower_ranks",
    ],
)
def test_splitting_before_the_bodies_are_gone_shows_the_lost_tensor(order):
    code = f"""
def repair(model):
    for fix in ({order}):
        model, *rest = fix(model) if fix is split else [fix(model)]
        if rest:
            (post,) = rest
    return model, post
"""
    found = repr(verdict(LAB.name, "repair", code))
    assert "only the body of an If or a Loop reads it" in found
    assert "Earlier step" not in found


@pytest.mark.parametrize(
    ("later", "earlier", "old", "new"),
    [
        ("narrow", "fits", "values.max() <= limits.max", "True"),
        ("lower_ranks", "merge_axes", "sorted(runs)", "runs"),
        ("repair", "select", "yes, no =", "no, yes ="),
    ],
)
def test_a_mistake_in_an_earlier_answer_is_traced_to_it(later, earlier, old, new):
    found = verdict(LAB.name, later, edited(LAB.name, earlier, old, new))
    assert f'`lab.check("{earlier}")` does not pass yet' in repr(found)


@pytest.mark.parametrize(
    ("exercise", "function", "build", "target"),
    [
        ("split", "split", models.detector, "nnapi"),
        ("activations", "replace_activations", models.activations, "nnapi"),
        ("lower_ranks", "lower_ranks", models.windows, "coreml"),
        ("unroll", "unroll", models.loop, "coreml"),
        ("select", "select", models.branch, "coreml"),
        ("repair", "repair", models.everything, "coreml"),
    ],
)
def test_a_verdict_counts_what_its_picture_shows(exercise, function, build, target):
    fixed = answers(LAB.name)[function](build())
    network = fixed[0] if isinstance(fixed, tuple) else fixed
    counted = f"{place(build(), target).summary}. Now: {place(network, target).summary}."
    assert counted in verdict(LAB.name, exercise, seed=1).message


def test_each_remedy_alone_leaves_what_the_explanation_says():
    def left(**options):
        return place(models.flatten(), "nnapi", **options).on_cpu

    assert left(level="disable", dims={"batch": 1}) == ["Shape", "MatMul"]
    assert left() == ["Relu", "Reshape", "MatMul"]


def test_a_model_made_in_advance_fails():
    code = "done = select(models.branch())\ndef select(model): return done"
    assert verdict(LAB.name, "select", code, seed=5).status == "wrong"


@pytest.mark.parametrize("seed", range(10))
def test_the_detectors_find_boxes_so_that_comparing_them_means_something(seed):
    for model in (models.detector(seed), models.detector(seed, "NonZero"), models.everything(seed)):
        assert all(
            out["y"].size for out in running.run_stages([model], running.trial_feeds(model, seed))
        )


def test_each_prediction_comes_out_as_the_solution_says():
    require(WEBGPU)
    code = "".join(map(sources.source_of, sources.read(SOLVED)["cells"]))
    said = dict(re.findall(r'lab\.predict\("(\w+)", answer="(\w+)"\)', code))
    assert {name: measure().choice for name, measure in LAB.predictions.items()} == said


@pytest.mark.parametrize("answer", [None, (), "model.onnx", onnx.ModelProto(), models.branch()])
def test_a_broken_answer_is_shown_kindly(answer):
    assert "Nothing to show yet" in repr(prove(models.loop(), answer, "coreml"))


def test_a_proof_owns_up_to_changed_answers():
    shown = repr(prove(models.branch(), models.branch(mask=True), "nnapi"))
    assert "the answers differ: in their shape, or by a NaN" in shown


def test_two_models_of_one_name_each_get_a_column():
    assert survey(models.loop(), models.loop(trips=2)).header == ["Target", "1. loop", "2. loop"]


def test_a_fix_for_one_backend_splits_another():
    fixed = answers(LAB.name)["replace_activations"](models.activations())
    assert (place(fixed, "nnapi").on_cpu, place(fixed, "coreml").on_cpu) == ([], ["Log"])


@pytest.mark.parametrize("exercise", [exercise.name for exercise in LAB.exercises])
def test_the_largest_seed_works(exercise):
    found = verdict(LAB.name, exercise, seed=2**31 - 1)
    assert found, found


@pytest.mark.slow
def test_without_the_extra_the_rest_still_scores(tmp_path):
    # None in sys.modules is how Python itself marks a module that cannot be imported.
    hide = "import sys\nsys.modules['onnxruntime_ep_webgpu'] = None\n"
    (tmp_path / "sitecustomize.py").write_text(hide, encoding="utf-8")
    env = {"PYTHONPATH": str(tmp_path)}
    path = shutil.copy(SOLVED, tmp_path / SOLVED.name)
    ran = nbconvert(path, LABKIT_STRICT="1", **env)
    assert ran.code == 0, ran.err
    shown = [out for cell in sources.read(path)["cells"] for out in cell.get("outputs", ())]
    assert [out for out in shown if out.get("name") == "stderr"] == []
    scores = json.loads((tmp_path / "scores" / f"{LAB.name}.json").read_bytes())
    left_out = [test for test in scores["tests"] if not test["max_score"]]
    assert [test["name"] for test in left_out] == ["profile", "strict"]
    assert scores["score"] == len(LAB.exercises) - 2
    assert all("pip install onnxruntime-ep-webgpu" in test["output"] for test in left_out)

    onnx.save(models.plain(), model := tmp_path / "plain.onnx")
    ran = python("-m", "labkit", "place", model, "--target", "webgpu", env=env)
    assert "pip install onnxruntime-ep-webgpu" in ran.refusal()
