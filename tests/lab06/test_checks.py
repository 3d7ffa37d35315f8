"""Each check passes other right answers, and shows the evidence of the usual mistakes."""

import gc
import re
from dataclasses import replace

import pytest
from labkit.labs.lab06_delegates import LAB, sustain

from labkit.course.exercise import attempt
from tests.support import answers, edited, verdict

pytestmark = pytest.mark.usefixtures("extra")

# Exercise, a piece of the solution, what replaces it, and a pattern for what the card must show.
MISTAKES = [
    ("interpreter", "    interpreter.allocate_tensors()\n", "", "not ready to run"),
    ("interpreter", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN", "should be off"),
    ("interpreter", "model_path=path", "model_path=MODELS['float32']", "another model"),
    ("interpreter", "    interpreter.invoke()\n", "", "`infer` on a random model"),
    (
        "interpreter",
        "return interpreter.get_tensor(",
        "return (lambda i: interpreter.tensor(i)())(",
        "view",
    ),
    ("interpreter", "num_threads=1", "num_threads=4", "one thread"),
    ("starts", "return cold, warm", "return warm, cold", "not cold"),
    ("starts", "return cold, warm", "return cold, cold", "prepares the model again"),
    ("starts", "return cold, warm", "return cold(), warm()", "Got: ndarray, ndarray"),
    ("starts", "infer(ready, image)", "[infer(ready, image) for _ in range(3)][0]", "3 runs"),
    ("starts", "ready = open_model(path, xnnpack)", "ready = open_model(path, True)", "off"),
    ("delegation", "list(found.values())", "interpreter._get_ops_details()", "has replaced"),
    ("delegation", "len(on_cpu) / total", "len(on_cpu) / len(names)", "`share` is wrong"),
    ("delegation", 'names.count("DELEGATE")', "len(names)", "`partitions` is wrong"),
    ("crossing", ' * np.dtype(tensor["dtype"]).itemsize', "", "counts elements"),
    ("crossing", 'np.dtype(tensor["dtype"]).itemsize', "4", "four bytes"),
    ("crossing", " | (made[False] & read[True])", "", "one direction"),
    ("crossing", "(made[True] & read[False])", "made[True]", "Expected: 0, in 0 tensors"),
    ("int8", "np.round(image / scale) + zero_point", "image / scale + zero_point", "not rounded"),
    ("int8", "np.round(image / scale) + zero_point", "np.round(image / scale)", "input's zero"),
    ("int8", "-128, 127)", "-999, 999).astype(int)", "not clipped"),
    ("int8", ".astype(np.float32) - zero_point", " - zero_point", "which overflows"),
    ("int8", ".astype(np.float32) - zero_point", "", "output's zero"),
    ("int8", ".get_output_details()", ".get_input_details()", "input's scale"),
    ("assess", " / np.abs(expected).max()", "", "not divided"),
    ("assess", "expected).max() /", "expected).mean() /", "the mean difference"),
    ("assess", "float(error)", "error * 100", "percentage"),
    ("assess", "in images", "in images[:1]", "`error` is wrong"),
    ("assess", "np.abs(expected).max()", "expected.max()", "negative answers"),
    ("assess", "np.abs(got - expected)", "(got - expected)", "without `abs`"),
    ("assess", "np.abs(got - expected)", "(expected - got)", "without `abs`"),
    ("assess", "np.abs(expected)", "np.abs(got)", "the build's largest"),
    (
        "assess",
        "np.abs(got - expected).max() / np.abs(expected).max()",
        "max(np.abs(a - b).max() / np.abs(b).max() for a, b in zip(got, expected))",
        "`error` is wrong",
    ),
    ("loader", "got = infer_any(", "got = infer(", "expected type INT8"),
    ("loader", "(OSError, ValueError, RuntimeError)", "KeyError", "raised an error"),
    ("assess", "open_model(path, True)", "open_model(path, False)", "XNNPACK on"),
    ("loader", "np.abs(got - expected)", "(got - expected)", "all too low"),
    ("loader", "np.abs(got - expected)", "(expected - got)", "all too high"),
    ("loader", "np.abs(expected)", "expected", "chose the wrong one"),
    ("loader", "load_delegate(library)", "load_delegate(path)", "other than a `library`"),
    ("assess", "getsize(path)", "getsize(reference)", "size of `path`"),
    ("vela", ' if node["op_name"] != "ethos-u"', "", "each `ethos-u`"),
    ("loader", "(OSError, ValueError, RuntimeError)", "(ValueError, RuntimeError)", "OSError"),
    ("loader", "(OSError, ValueError, RuntimeError)", "(OSError, RuntimeError)", "ValueError"),
    ("loader", "(OSError, ValueError, RuntimeError)", "(OSError, ValueError)", "RuntimeError"),
    ("loader", "[load_delegate(library)] if library else []", "[]", "a library that is missing"),
    ("loader", "error <= tolerance", "not error > tolerance", "gives NaN"),
    ("loader", "error <= tolerance", "np.isfinite(error)", "with an error of"),
    ("loader", "error <= tolerance", "error <= 0.1", "with an error of"),
    ("loader", " / np.abs(expected).max()", "", "its answers are off by"),
    ("loader", "open_model(reference, False)", "open_model(reference, True)", "XNNPACK off"),
    ("loader", "skipped[name] = str(failure)", "pass", "a reason for each"),
    (
        "budget",
        'np.percentile(option["ms"], 95)',
        'np.median(option["ms"])',
        "Got: .* slows down when hot: its 95th percentile",
    ),
    (
        "budget",
        'np.percentile(option["ms"], 95)',
        'np.mean(option["ms"])',
        "Got: .* slows down when hot: its 95th percentile",
    ),
    ("budget", 'np.percentile(option["ms"], 95)', 'max(option["ms"])', "Got: .* is the quickest"),
    ("budget", ' and option["error"] <= tolerance', "", "Got: .* quick but inaccurate"),
    ("budget", "95", "90", "Got: .* slows down when hot: its 95th percentile"),
    ("budget", "95", "99", "Got: .* is the quickest"),
    ("budget", 'np.percentile(option["ms"], 95)', 'option["ms"][190]', "not the first option"),
    ("budget", "return None", "return options[-1]['name']", "not the first option"),
]

OTHER_WAYS = [
    ("interpreter", "model_path=path", "model_content=Path(path).read_bytes()"),
    ("interpreter", "OpResolverType.AUTO", "OpResolverType.BUILTIN"),
    ("interpreter", "num_threads=1, ", ""),
    ("starts", "return cold, warm", "warm()\n    return [cold, warm]"),
    ("delegation", "list(found.values())", "tuple(found[i] for i in sorted(found))"),
    ("delegation", "1 - len(on_cpu) / total", "round(1 - len(on_cpu) / total, 2)"),
    ("crossing", 'int(np.prod(tensor["shape"]))', 'np.prod(tensor["shape"], dtype=float)'),
    ("int8", "np.round(image / scale) + zero_point", "np.floor(image / scale + zero_point + 0.5)"),
    ("int8", "astype(np.float32)", "astype(np.int64)"),
    ("assess", "float(error)", "error"),
    ("loader", "str(failure)", "failure"),
    ("loader", "(OSError, ValueError, RuntimeError)", "Exception"),
    (
        "budget",
        'np.percentile(option["ms"], 95)',
        'sorted(option["ms"])[len(option["ms"]) * 95 // 100]',
    ),
]


@pytest.mark.parametrize(("exercise", "old", "new", "words"), MISTAKES)
def test_a_mistake_fails_with_its_evidence(exercise, old, new, words):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new))
    assert found.status == "wrong"
    assert re.search(words, repr(found)), found


@pytest.mark.parametrize(("exercise", "old", "new"), OTHER_WAYS)
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_another_right_answer_passes_quietly(exercise, old, new, capfd):
    found = verdict(LAB.name, exercise, edited(LAB.name, exercise, old, new))
    assert found, found
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_loading_no_library_fails_without_a_traceback():
    found = verdict(LAB.name, "loader", edited(LAB.name, "loader", " if library else []", ""))
    gc.collect()
    assert "tflite_plugin_create_delegate" in repr(found)


@pytest.mark.parametrize(("share", "doubted"), [(0.3, True), (1.0, False)])
def test_a_shared_core_is_not_taken_for_heat(share, doubted):
    load = replace(sustain(0.01), had_core={"XNNPACK on": share})
    assert ("says little about heat" in repr(LAB.predictions["heat"](load))) == doubted


def test_the_solutions_pass_for_many_seeds():
    solved = answers(LAB.name)
    for exercise in LAB.exercises:
        for seed in range(1 if exercise.name == "vela" else 5):
            found = attempt(exercise, solved, seed)
            assert found, (seed, found)


@pytest.mark.parametrize("later", ["starts", "int8", "assess", "loader"])
def test_a_mistake_in_infer_is_traced_to_it(later):
    code = edited(LAB.name, "interpreter", "    interpreter.invoke()\n", "")
    assert '`lab.check("interpreter")` does not pass yet' in repr(verdict(LAB.name, later, code))


def test_vela_stays_off_the_page_when_its_output_is_not_captured(capfd):
    assert verdict(LAB.name, "vela", edited(LAB.name, "vela", ", capture_output=True", ""))
    assert capfd.readouterr() == ("", "")


def test_the_notebooks_own_result_typed_in_fails():
    code = "def left_by_vela(path, folder): return ['DEQUANTIZE', 'SIN', 'QUANTIZE']"
    assert verdict(LAB.name, "vela", code).status == "wrong"
