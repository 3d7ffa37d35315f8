"""The eight checks on a notebook's functions: other right answers, and the usual mistakes."""

import os
import re
from functools import partial

import onnx
import pytest
from labkit.labs.lab01_six_nodes_to_two import LAB
from labkit.labs.lab01_six_nodes_to_two.checks.claims import opening_answer
from labkit.labs.lab01_six_nodes_to_two.checks.probes import probe

from labkit.course import sources
from labkit.course.exercise import attempt
from labkit.measure.levels import Level
from tests.support import answers, edited, verdict

SEEDS = range(int(os.environ.get("LABKIT_TEST_SEEDS", "2")))
SOLVED = "\n\n".join(sources.solution(LAB.name, exercise.name) for exercise in LAB.exercises)
DOMAINS = "{node.domain for node in model.graph.node}"
DRAW = "np.random.RandomState(seed)"
PRINT = "print(json.dumps(COMMANDS[argv[0]](*argv[1:])))"
VERDICT = "{'Yes' if file['portable'] else 'No'}"
BLANK_MAIN = "def main(argv):\n    raise NotImplementedError"


changed = partial(edited, LAB.name, None)


def after(name, change):
    """The solution's function, with `change` made to its result `r`."""
    return f"old = {name}\ndef {name}(*a):\n    r = old(*a)\n    {change}\n    return r"


STORED = "old, kept = {0}, []\ndef {0}(*a):\n    kept.append(old(*a))\n    return kept[0]"

# (exercise, code, words in the feedback)
MISTAKES = [
    ("graph", changed('["shifted"], ["positive"]', '["shiftd"], ["positive"]'), "'shiftd'"),
    ("graph", changed('"Relu"', '"ReLU"'), "ReLU"),
    ("graph", changed('"Relu"', '"Tanh"'), "no Relu"),
    ("graph", changed('["rows", 6]', "[4, 6]"), "any number of rows"),
    ("graph", changed('["rows", 5]', "[None, 5]"), "any number of rows"),
    ("graph", changed("shape).astype(np.float32)", "shape)"), "tensor(double)"),
    ("graph", changed('"W": (6, 5)', '"W": (5, 6)'), "Incompatible dimensions"),
    ("graph", changed('["x", "W"]', '["x"]'), "input size 1"),
    ("graph", changed('["copy", "scale"], ["y"]', '["copy", "scale"], ["z"]'), "output 'y'"),
    ("graph", changed('["b", "gain"]', '["b", "x"]'), "Incompatible dimensions"),
    ("graph", changed("ir_version=8", "ir_version=99"), "ir_version 99"),
    ("graph", changed('("", 17)', '("", 99)'), "opset 99"),
    ("graph", after("build_graph", "r = r.graph"), "make_model"),
    ("graph", after("build_graph", "del r.graph.node[0]; r.graph.node[1].input[1] = 'b'"), "alone"),
    ("graph", "def build_graph(): return lesson.models.six_nodes()", "labkit"),
    ("graph", "ours = lesson.models.six_nodes()\ndef build_graph(): return ours", "workbook's"),
    ("nodes", changed('"domain": n.domain', '"domain": ""'), '["domain"]'),
    ("nodes", changed('"name": n.name', '"name": n.name or n.op_type'), '["nodes"][0]["name"]'),
    ("nodes", changed("sorted(tensor.name for tensor in graph.", "list(tensor.name for tensor in graph."), "not sorted"),
    ("nodes", after("nodes", "r['nodes'].sort(key=lambda n: n['op_type'])"), '["nodes"][0]["op_type"]'),
    ("nodes", after("nodes", "r['count'] = dict.fromkeys(r['count'], 1)"), '["count"]'),
    ("nodes", after("nodes", "r['extra'] = 1"), '["extra"]'),
    ("nodes", after("nodes", "print('loading')"), "should print nothing"),
    ("nodes", after("nodes", "r = None"), "`nodes` should return a dict"),
    ("nodes", changed(PRINT, "print(COMMANDS[argv[0]](*argv[1:]))"), "json.dumps"),
    ("nodes", changed("return 2", "return 1"), "exit code 2"),
    ("nodes", changed("not argv or argv[0] not in COMMANDS", "False"), "KeyError"),
    ("nodes", "nodes = []", "should be a function"),
    ("nodes", changed("graph = onnx.load(path)", "graph = onnx.load('graph.onnx')"), "graph.onnx"),
    ("nodes", changed("graph = onnx.load(path).graph", "graph = onnx.load(path)"), "AttributeError"),
    ("nodes", changed("(*argv[1:])", "(argv[1:])"), "not through `main`"),
    ("graph", changed('["bias"])', '"bias")'), '`["bias"]`, not `"bias"`'),
    ("graph", changed('["shifted"], ["positive"]', '"shifted", ["positive"]'), '`["shifted"]`, not'),
    ("graph", changed('outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 5])]', 'outputs=helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 5])'), "TypeError"),
    ("nodes", changed("for n in graph.node]", "for n in graph.nodes]"), "AttributeError"),
    ("nodes", changed("graph = onnx.load(path)", "graph = onnx.load(MODEL)") + "\nMODEL = 'lab01_files/graph.onnx'", "MODEL"),
    ("nodes", changed(PRINT, PRINT.replace("print", "return ")), "exit code should be 0"),
    ("nodes", after("nodes", "r = json.dumps(r)"), "should return a dict"),
    ("nodes", changed("not argv or ", ""), "An empty command line"),
    ("optimize", changed("return ort.Inf", "ort.Inf"), "should return the `InferenceSession`"),
    ("optimize", changed("SessionOptions()", "SessionOptions"), "Write `ort.SessionOptions()`"),
    ("optimize", changed("filepath = out", "filepath = path"), "changed the source"),
    ("optimize", changed("(path, options, ", "(path, "), "`open_session` wrote no file at `out`"),
    ("optimize", changed("if out:", "if True:"), "`open_session` raised"),
    ("levels", changed("return onnx.load(out)", "return onnx.load(out).graph").replace("level).graph", "level)"), "should return the `ModelProto`"),
    ("equal", changed("first.shape[1]", "first.shape[0]"), "TypeError"),
    ("equal", changed("{first.name: x}", "{first.name: draw.standard_normal(x.shape).astype(x.dtype)}").replace("    outputs = {", f"    draw = {DRAW}\n    outputs = {{"), "new input is drawn"),
    ("portable", changed('model_at(path, "ORT_ENABLE_ALL")', "model_at(path, LEVELS[1])"), "saved below"),
    ("report", changed(VERDICT, "Yes, it is portable and safe to send"), "wrong word"),
    ("report", changed(VERDICT, "No"), "wrong word"),
    ("report", changed(VERDICT, "{'No' if file['portable'] else 'Yes'}"), "wrong word"),
    ("report", changed("<= allowed", "< 1e9"), "wrong word on whether the answers agree"),
    ("report", changed("<= allowed", "< 0"), "wrong word on whether the answers agree"),
    ("report", changed("    sections = ", "    moved = 'It uses com.microsoft, com.microsoft.nchwc.'\n    sections = "), "is the same for a portable file"),
    ("optimize", changed("saved = onnx.load(out)", "saved = onnx.load(path)"), "source file"),
    ("optimize", changed("Level, level)", "Level, 'ORT_ENABLE_ALL')"), "graph that ORT_ENABLE_ALL gives"),
    ("optimize", changed("Level, level)", "Level, level.replace('BASIC', 'EXTENDED'))"), "level asked for is ORT_ENABLE_BASIC"),
    ("optimize", changed("getattr(ort.GraphOptimizationLevel, level)", "level"), "TypeError"),
    ("optimize", after("optimize", "os.remove(a[2])"), "no model of that name"),
    ("optimize", after("optimize", "old(a[0], a[1], a[0])"), "changed the source"),
    ("optimize", after("optimize", "r['out'] = os.path.abspath(a[2])"), '["out"]'),
    ("optimize", after("optimize", "r['nodes'].sort()"), '["nodes"][1]'),
    ("optimize", "del COMMANDS['optimize']", "not through `main`"),
    ("levels", after("levels", "optimize(a[0], LEVELS[0], 'tmp.onnx')"), "no file behind"),
    ("levels", after("levels", "optimize(a[0], LEVELS[0], tempfile.mktemp('.onnx'))"), "behind"),
    ("levels", "def model_at(path, level): return onnx.load(path)", "graph that ORT_DISABLE_ALL gives"),
    ("levels", changed('os.path.join(folder, "saved.onnx")', "__import__('pathlib').Path(folder, 'a')"), "TypeError"),
    ("levels", changed('os.path.join(folder, "saved.onnx")', "folder"), "`levels` raised"),
    ("levels", changed("        return onnx.load(out)", "    return onnx.load(out)"), "FileNotFoundError"),
    ("levels", "del open_session", "NameError"),
    ("levels", STORED.format("levels"), "a random graph"),
    ("levels", "def levels(p):\n    import labkit.report.objects as o\n    return o.levels(labkit.Study(p))", "calls labkit"),
    ("levels", "import subprocess\ndef levels(p): return json.loads(subprocess.check_output([sys.executable, '-m', 'labkit', 'levels', p]))", "runs labkit"),
    ("fusion", changed('"total": len(op_types)', '"total": len(set(op_types))'), '["total"]'),
    ("fusion", after("fusion", "r = {k: v | {'removed': v['added'], 'added': v['removed']} for k, v in r.items()}"), "changed places"),
    ("fusion", changed('"total": len(op_types),\n        }', '"total": len(op_types),\n        }\n        source = set(op_types)'), "level below"),
    ("fusion", changed("sorted(source - set(op_types))", "sorted((Counter(n.op_type for n in onnx.load(path).graph.node) - Counter(op_types)).elements())"), "compares counts"),
    ("fusion", changed("sorted(source - set(op_types))", "source - set(op_types)"), "a `set`"),
    ("equal", changed(DRAW, "np.random.default_rng(seed)"), "default_rng"),
    ("equal", changed(DRAW, "np.random.RandomState(0)"), "drawn with seed 0"),
    ("equal", changed("(rows, first", "(4, first"), '["sum"]'),
    ("equal", changed("first.shape[1]", "6"), "invalid dimensions"),
    ("equal", changed("{first.name: x}", "{'x': x}"), "Required inputs"),
    ("equal", changed("[1])).astype(np.float32)", "[1]))"), "tensor(double)"),
    ("equal", changed("np.abs(y).max()", "y.max()"), "without `abs`"),
    ("equal", changed("np.abs(y - outputs", "(y - outputs"), "without `abs`"),
    ("equal", changed("np.abs(y - outputs", "(-y + outputs"), "without `abs`"),
    ("equal", changed("float(y.sum())", "y.sum()"), "a `float32`"),
    ("equal", changed("{level: open_session(path, level)", "{level: open_session(path, LEVELS[0])"), "the same output"),
    ("equal", after("equal", "r['max_abs_diff'] = 0.0"), 'at `["max_abs_diff"]`'),
    ("equal", "TOLERANCE = 0", "too small"),
    ("equal", "TOLERANCE = 0.01", "too large"),
    ("equal", "TOLERANCE = '1e-5'", "should be a number"),
    ("portable", changed(DOMAINS, "{e.domain for e in model.opset_import}"), "used or not"),
    ("portable", changed('model_at(path, "ORT_ENABLE_ALL")', "onnx.load(path)"), "source file"),
    ("portable", changed('not domains and checker == "ok"', 'checker == "ok"'), '["portable"]'),
    ("portable", changed('not domains and checker == "ok"', "False"), '["portable"]'),
    ("portable", changed('checker = "error"', 'checker = "ok"'), '["checker"]'),
    ("portable", changed('checker = "error"', "raise"), "ValidationError"),
    ("report", after("report_json", "r['portable'] = False"), '["portable"]'),
    ("report", after("report_json", "r['equality']['max_abs_diff'] = 0"), '["max_abs_diff"]'),
    ("report", after("report_json", "del r['equality']['rows']"), '["equality"]["rows"]'),
    ("report", changed("has {before} nodes", "has 6 nodes"), "how many nodes"),
    ("report", after("report_markdown", "r = r.replace('com.microsoft', 'a vendor')"), "name each"),
    ("report", after("report_markdown", "r = r.replace('## What shrank', '# What shrank')"), "heading"),
    ("report", changed("    sections = ", "    changes = ''\n    sections = "), "is empty"),
    ("report", changed("{REASON}", ""), "your `REASON`"),
    ("report", changed("{measured['tolerance']:g}", "small"), "state the tolerance"),
    ("report", changed("and {after} at", "and 2 at"), "after optimisation"),
    ("report", changed("{answers['max_abs_diff']:.3g}", "0"), "largest difference"),
    ("report", "REASON = 'ok'", "a sentence"),
    ("report", changed("{REASON}", "{{REASON}}"), "lacks the `f`"),
    ("graph", changed('["rows", 5]', '["rows", "5"]'), "without quotes"),
    ("equal", "TOLERANCE = 10^-5", "`^` is not a power. For `10^-5`, write `1e-5`."),
    ("graph", changed('["positive"], ["copy"]', '["positive"], "copy"'), "The Identity node has"),
    ("portable", changed('checker = "ok"', 'checker = "ok" if onnx.checker.check_model(model) else "error"'), "returns `None`"),
    ("equal", changed("float(y.sum())", "round(float(y.sum()), -2)"), '["sum"]'),
    ("portable", after("portable", "r['checker'] = 'error'"), '["checker"]'),
]  # fmt: skip

ARGPARSE = """
import argparse
def main(argv):
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("rest", nargs="*")
    args = parser.parse_args(argv)
    print("working", file=sys.stderr)
    json.dump(COMMANDS[args.command](*args.rest), sys.stdout, indent=1, sort_keys=True)
"""
EXTERNAL = "options.add_session_config_entry('session.optimized_model_external_initializers_file_name', 'w.data')"
RIGHT = [
    ("nodes", ARGPARSE),
    ("nodes", changed("dict(Counter(node.op_type for node in graph.node))", "Counter(node.op_type for node in graph.node)")),
    ("optimize", changed("options.log_severity_level = 3", "options.intra_op_num_threads = 1")),
    ("levels", changed("options.log_severity_level = 3", EXTERNAL)),
    ("levels", BLANK_MAIN),
    ("fusion", "del main"),
    ("equal", changed("float(y.sum())", "round(float(y.astype(np.float64).sum()), 6)") + "\nTOLERANCE = np.float32(2**-16)"),
    ("equal", changed(f"x = {DRAW}.standard_normal((rows, first.shape[1]))", "np.random.seed(seed)\n    x = np.random.randn(rows, first.shape[1])")),
    ("portable", changed("check_model(model)", "check_model(model, full_check=True)")),
    ("report", "LANGUAGE = 'ko'\nREASON = 'float32는 유효 숫자가 일곱 자리쯤이기 때문이다.'"),
    ("report", "LANGUAGE = 'ja'"),
    ("report", changed(VERDICT, "{'✅' if file['portable'] else '❌'}")),
    ("report", changed(VERDICT, "It is portable only if the list below is empty")),
    ("report", changed(VERDICT, "It is portable according to the checker. Really com.microsoft blocks it")),
    ("report", changed(VERDICT, "Portable: {not file['nondefault_domains']}")),
    ("optimize", changed("open_session(path, level, out)\n    saved", "opener(path, level, out)\n    saved") + "\nopener = open_session\ndel open_session"),
    ("report", changed("{answers['max_abs_diff']:.3g}", "{answers['max_abs_diff'] / allowed:.0%} of what is allowed")),
    ("report", after("report_json", "r['levels'] = {k: v['nodes'] for k, v in r['levels'].items()}")),
    ("report", "levels = fusion = equal = portable = main = build_graph = TOLERANCE = ..."),
]  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_each_mistake_fails_with_its_evidence_and_each_other_right_answer_passes(seed):
    surprises = []
    for name, code, words in MISTAKES:
        found = verdict(LAB.name, name, code, seed)
        if found.status != "wrong" or words not in repr(found) or "Traceback" in repr(found):
            surprises.append(f"{name}, {words!r}: {found!r}")
    for number, (name, code) in enumerate(RIGHT):
        if not (found := verdict(LAB.name, name, code, seed)):
            surprises.append(f"{name}, right answer {number}: {found!r}")
    assert not surprises, "\n".join(surprises)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_probes_are_portable_and_not_and_differ_by_level(seed):
    fusing, plain, invalid = (probe(k, seed, True).study for k in ("fusing", "portable", "invalid"))
    assert plain.portability.portable
    assert fusing.portability.checker_ok and not fusing.portability.portable
    assert not invalid.portability.checker_ok and invalid.portability.nondefault_domains
    for study in (plain, invalid):
        assert study.baseline.gaps(study.answers(Level.BASIC))[0].relative > 1e-4
    assert probe("fusing", seed + 1, False).content != probe("fusing", seed, False).content


LISTED = "r.graph.input.append(helper.make_tensor_value_info('b', 1, [5]))"
SWAP = "r.graph.node[2].op_type, r.graph.node[5].op_type = 'Mul', 'Add'"
WARNED = [
    ("graph", after("build_graph", SWAP), "It gives no FusedGemm"),
    ("graph", changed('["copy", "scale"]', '["copy", "shifted"]'), "with no second reader"),
    ("graph", after("build_graph", LISTED), "still there"),
    ("graph", changed('["product", "bias"]', '["product", "b"]'), "Nothing reads `bias`"),
    ("graph", changed('["copy", "scale"]', '["copy", "gain"]'), "Your `y` is `Mul(copy, gain)`"),
    ("portable", changed(' and checker == "ok"', ""), "the checker says no"),
    ("report", changed(VERDICT, "Go ahead and ship it"), "`moved` should begin with"),
    ("report", changed("['max_abs_diff']:.3g}", "['max_abs_diff']:.4f}"), "does not show that number"),
    ("report", changed("<= allowed", "<= measured['tolerance']"), "rule of step 6"),
    ("report", changed("join(file['nondefault_domains'])", "join(file['opset_domains'])"), "com.example"),
]  # fmt: skip


@pytest.mark.parametrize(("exercise", "code", "words"), WARNED, ids=[w[2] for w in WARNED])
def test_a_doubtful_answer_keeps_its_point_with_a_warning(exercise, code, words):
    found = verdict(LAB.name, exercise, code)
    assert found and words in " ".join(found.feedback.warnings)


def test_the_solution_gets_no_warning_and_is_told_what_was_not_checked():
    found = {e.name: verdict(LAB.name, e.name) for e in LAB.exercises}
    assert [result for result in found.values() if result.feedback.warnings] == []
    assert "`y` is that of the six numpy lines" in found["graph"].message
    assert "the rest was not read" in found["report"].message
    assert "counts (in any order)" in found["report"].message
    assert "not compared" in verdict(LAB.name, "graph", changed('"gain"', '"g"')).message


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (True, ["Yes.", "**YES**, it is", "> yes - it is", "예, 같습니다", "はい、同じです"]),
        (False, ["No", "- No: it uses", "_No._", "아니요. 다릅니다", "いいえ。"]),
        (None, ["", "No problem.", "No-one minds", "Nothing.", "Is it? No.", "예를 들면"]),
    ],
)
def test_only_a_yes_or_no_that_opens_a_section_is_read(answer, texts):
    assert [text for text in texts if opening_answer(text) is not answer] == []


NODE_DICTS = '[{"op_type": n.op_type, "domain": n.domain, "name": n.name} for n in graph.node]'
SAVES = "    if out:\n        options.optimized_model_filepath = out"
# name: (exercise, old, new, a pattern that the card must show)
SLIPS = {
    "prints_for_returns": ("nodes", '    return {\n        "nodes"', '    print({})\n    {\n        "nodes"', "^Wrong: `nodes` should return"),
    "nodes_not_dicts": ("nodes", NODE_DICTS, "list(graph.node)", "NodeProto"),
    "command_not_called": ("nodes", "[argv[0]](*argv[1:])", "[argv[0]]", "(?s)through `main`.*function"),
    "step_two_reused": ("optimize", '"out": out,\n        "nodes": op_types', '"out": out,\n        "nodes": nodes(out)["nodes"]', "list of step 2"),
    "names_unquoted": ("graph", '["b", "gain"]', "[b, gain]", 'string|quot|"b"'),
    "list_in_a_list": ("graph", "initializer=weights", "initializer=[weights]", "initializer"),
    "number_as_a_name": ("graph", '["shifted"], ["positive"]', '["shifted", 0], ["positive"]', r"\bstr|name"),
    "numpy_type": ("graph", '"x", TensorProto.FLOAT', '"x", np.float32', "elem_type|TensorProto"),
    "always_saves": ("optimize", SAVES, "    options.optimized_model_filepath = str(out)", r"files \['None'\]"),
}  # fmt: skip


@pytest.mark.parametrize("name", SLIPS)
def test_an_everyday_slip_is_shown_its_evidence_on_a_familiar_input(name):
    exercise, old, new, shown = SLIPS[name]
    found = verdict(LAB.name, exercise, changed(old, new))
    unquoted = re.sub(r"(?m)^  Where: .*", "", repr(found))
    assert found.status == "wrong" and re.search(shown, unquoted), found
    assert found.feedback.reminder is None and "random" not in (found.feedback.given or "")


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("fusion", changed("sorted(source - set(op_types))", "sorted(set(op_types) - source)")),
        ("portable", changed('- {"", "ai.onnx"}', '- {"ai.onnx"}')),
        ("portable", changed('checker = "error"', 'checker = "ok"')),
        ("graph", changed('["x", "W"], ["product"]', '["product"], ["x", "W"]')),
    ],
    ids=["half_a_swap", "standard_domain", "checker_ignored", "two_short_names"],
)
def test_a_mistake_that_only_resembles_a_known_one_is_given_no_cause(exercise, code):
    found = verdict(LAB.name, exercise, code)
    assert found.status == "wrong" and found.feedback.cause is None


def test_a_wrong_function_is_reported_before_a_wrong_main():
    code = changed(PRINT, "print('done')") + "\n" + after("nodes", "r['count'] = {}")
    found = verdict(LAB.name, "nodes", code)
    assert '["count"]' in found.message and "`main" not in repr(found)


def test_without_a_dispatch_only_the_step_that_asks_for_it_is_lost():
    namespace = answers(LAB.name)
    exec(BLANK_MAIN, namespace)
    found = {e.name: attempt(e, namespace, 0).status for e in LAB.exercises}
    assert {k: v for k, v in found.items() if v != "passed"} == {"nodes": "not attempted"}


def test_a_cell_that_was_never_run_is_not_attempted():
    assert verdict(LAB.name, "fusion", "del fusion").status == "not attempted"


def test_saving_over_the_working_graph_is_undone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = answers(LAB.name)
    path = eval("lesson.working_graph()", namespace)
    exec(changed("filepath = out", "filepath = path"), namespace)
    shown = namespace["lab"].run("optimize", path, "ORT_ENABLE_BASIC", "basic.onnx")
    assert "wrote over the lesson's `graph.onnx`" in repr(shown)
    assert len(onnx.load(path).graph.node) == 6
