"""The eight checks on a notebook's functions: other right answers, and the usual mistakes."""

import os
from functools import partial

import onnx
import pytest
from labkit.labs.lab01_six_nodes_to_two import LAB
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
    ("graph", changed('["shifted"], ["positive"]', '["shiftd"], ["positive"]'), "spelling"),
    ("graph", changed('"Relu"', '"ReLU"'), "misspelt"),
    ("graph", changed('"Relu"', '"Tanh"'), "no Relu"),
    ("graph", changed('["rows", 6]', "[4, 6]"), "any number of rows"),
    ("graph", changed('["rows", 5]', "[None, 5]"), "any number of rows"),
    ("graph", changed("shape).astype(np.float32)", "shape)"), "float64"),
    ("graph", changed('"W": (6, 5)', '"W": (5, 6)'), "shapes do not fit"),
    ("graph", changed('["x", "W"]', '["x"]'), "number of inputs"),
    ("graph", changed('["copy", "scale"], ["y"]', '["copy", "scale"], ["z"]'), 'write the name "y"'),
    ("graph", changed('["b", "gain"]', '["b", "x"]'), "shapes do not fit"),
    ("graph", changed("ir_version=8", "ir_version=99"), "ir_version=8"),
    ("graph", changed('("", 17)', '("", 99)'), "make_opsetid"),
    ("graph", after("build_graph", "r = r.graph"), "make_model"),
    ("graph", after("build_graph", "del r.graph.node[0]; r.graph.node[1].input[1] = 'b'"), "alone"),
    ("graph", "def build_graph(): return lesson.models.six_nodes()", "labkit"),
    ("graph", "ours = lesson.models.six_nodes()\ndef build_graph(): return ours", "workbook's"),
    ("nodes", changed('"domain": n.domain', '"domain": ""'), "node.domain"),
    ("nodes", changed('"name": n.name', '"name": n.name or n.op_type'), "even when it is empty"),
    ("nodes", changed("sorted(tensor.name for tensor in graph.", "list(tensor.name for tensor in graph."), "sorted"),
    ("nodes", after("nodes", "r['nodes'].sort(key=lambda n: n['op_type'])"), "not what was"),
    ("nodes", after("nodes", "r['count'] = dict.fromkeys(r['count'], 1)"), "Counter"),
    ("nodes", after("nodes", "r['extra'] = 1"), "exactly these keys"),
    ("nodes", after("nodes", "print('loading')"), "stray `print`"),
    ("nodes", after("nodes", "r = None"), "no `return`"),
    ("nodes", changed(PRINT, "print(COMMANDS[argv[0]](*argv[1:]))"), "json.dumps"),
    ("nodes", changed("return 2", "return 1"), "exit code 2"),
    ("nodes", changed("not argv or argv[0] not in COMMANDS", "False"), "KeyError"),
    ("nodes", "nodes = []", "run its `def` again"),
    ("nodes", changed("graph = onnx.load(path)", "graph = onnx.load('graph.onnx')"), "empty folder"),
    ("nodes", changed("graph = onnx.load(path).graph", "graph = onnx.load(path)"), "model's graph"),
    ("nodes", changed("(*argv[1:])", "(argv[1:])"), "with a star"),
    ("graph", changed('["bias"])', '"bias")'), '`["bias"]`, not `"bias"`'),
    ("graph", changed('["shifted"], ["positive"]', '"shifted", ["positive"]'), '`["shifted"]`, not'),
    ("graph", changed('outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 5])]', 'outputs=helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 5])'), "square brackets"),
    ("nodes", changed("for n in graph.node]", "for n in graph.nodes]"), "it has `node`"),
    ("nodes", changed("graph = onnx.load(path)", "graph = onnx.load(MODEL)") + "\nMODEL = 'lab01_files/graph.onnx'", "That is `MODEL`"),
    ("nodes", changed(PRINT, PRINT.replace("print", "return ")), "should `print` that"),
    ("nodes", after("nodes", "r = json.dumps(r)"), "into text twice"),
    ("nodes", changed("not argv or ", ""), "No command at all"),
    ("optimize", changed("return ort.Inf", "ort.Inf"), "`open_session` should return the session"),
    ("optimize", changed("SessionOptions()", "SessionOptions"), "Write `ort.SessionOptions()`"),
    ("optimize", changed("filepath = out", "filepath = path"), "which is the source"),
    ("optimize", changed("(path, options, ", "(path, "), "with those options"),
    ("optimize", changed("if out:", "if True:"), "only `if out`"),
    ("levels", changed("return onnx.load(out)", "return onnx.load(out).graph").replace("level).graph", "level)"), "the whole model"),
    ("equal", changed("first.shape[1]", "first.shape[0]"), "its width is `shape[1]`"),
    ("equal", changed("{first.name: x}", "{first.name: draw.standard_normal(x.shape).astype(x.dtype)}").replace("    outputs = {", f"    draw = {DRAW}\n    outputs = {{"), "Draw it once"),
    ("portable", changed('model_at(path, "ORT_ENABLE_ALL")', "model_at(path, LEVELS[1])"), "saved at ORT_ENABLE_BASIC"),
    ("report", changed(VERDICT, "Yes, it is portable and safe to send"), "contradicts"),
    ("report", changed(VERDICT, "No"), "contradicts"),
    ("report", changed(VERDICT, "{'No' if file['portable'] else 'Yes'}"), "contradicts"),
    ("report", changed(VERDICT, "Off it goes"), "says the same"),
    ("report", changed("before, after = ", "after, before = "), "changed places"),
    ("optimize", changed("saved = onnx.load(out)", "saved = onnx.load(path)"), "source file"),
    ("optimize", changed("Level, level)", "Level, 'ORT_ENABLE_ALL')"), "That is the graph at"),
    ("optimize", changed("Level, level)", "Level, level.replace('BASIC', 'EXTENDED'))"), "graph at"),
    ("optimize", changed("getattr(ort.GraphOptimizationLevel, level)", "level"), "arrives as text"),
    ("optimize", after("optimize", "os.remove(a[2])"), "leave the file there"),
    ("optimize", after("optimize", "old(a[0], a[1], a[0])"), "which is the source"),
    ("optimize", after("optimize", "r['out'] = os.path.abspath(a[2])"), "as it was given"),
    ("optimize", after("optimize", "r['nodes'].sort()"), "own order"),
    ("optimize", "del COMMANDS['optimize']", "does not know this command"),
    ("levels", after("levels", "optimize(a[0], LEVELS[0], 'tmp.onnx')"), "no file behind"),
    ("levels", after("levels", "optimize(a[0], LEVELS[0], tempfile.mktemp('.onnx'))"), "behind"),
    ("levels", "def model_at(path, level): return onnx.load(path)", "source file"),
    ("levels", changed('os.path.join(folder, "saved.onnx")', "__import__('pathlib').Path(folder, 'a')"), "only a string"),
    ("levels", changed('os.path.join(folder, "saved.onnx")', "folder"), "is a folder"),
    ("levels", changed("        return onnx.load(out)", "    return onnx.load(out)"), "temporary folder ends"),
    ("levels", "del open_session", "since the kernel started"),
    ("levels", STORED.format("levels"), "not what was measured"),
    ("levels", "def levels(p):\n    import labkit.report.objects as o\n    return o.levels(labkit.Study(p))", "calls labkit"),
    ("levels", "import subprocess\ndef levels(p): return json.loads(subprocess.check_output([sys.executable, '-m', 'labkit', 'levels', p]))", "runs labkit"),
    ("fusion", changed('"total": len(op_types)', '"total": len(set(op_types))'), "repeats"),
    ("fusion", after("fusion", "r = {k: v | {'removed': v['added'], 'added': v['removed']} for k, v in r.items()}"), "changed places"),
    ("fusion", changed('"total": len(op_types),\n        }', '"total": len(op_types),\n        }\n        source = set(op_types)'), "level below"),
    ("fusion", changed("sorted(source - set(op_types))", "sorted((Counter(n.op_type for n in onnx.load(path).graph.node) - Counter(op_types)).elements())"), "Compare sets"),
    ("fusion", changed("sorted(source - set(op_types))", "source - set(op_types)"), "plain Python"),
    ("equal", changed(DRAW, "np.random.default_rng(seed)"), "default_rng"),
    ("equal", changed(DRAW, "np.random.RandomState(0)"), "seed given is not used"),
    ("equal", changed("(rows, first", "(4, first"), "`rows` given"),
    ("equal", changed("first.shape[1]", "6"), "this model's width"),
    ("equal", changed("{first.name: x}", "{'x': x}"), "get_inputs()[0].name"),
    ("equal", changed("[1])).astype(np.float32)", "[1]))"), "float64"),
    ("equal", changed("np.abs(y).max()", "y.max()"), "without `abs`"),
    ("equal", changed("np.abs(y - outputs", "(y - outputs"), "without `abs`"),
    ("equal", changed("np.abs(y - outputs", "(-y + outputs"), "without `abs`"),
    ("equal", changed("float(y.sum())", "y.sum()"), "float()"),
    ("equal", changed("{level: open_session(path, level)", "{level: open_session(path, LEVELS[0])"), "session for each level"),
    ("equal", after("equal", "r['max_abs_diff'] = 0.0"), "largest of those four"),
    ("equal", changed("if out:", "if True:"), "only `if out`"),
    ("equal", "TOLERANCE = 0", "too tight"),
    ("equal", "TOLERANCE = 0.01", "too loose"),
    ("equal", "TOLERANCE = '1e-5'", "should be a number"),
    ("portable", changed(DOMAINS, "{e.domain for e in model.opset_import}"), "used or not"),
    ("portable", changed('model_at(path, "ORT_ENABLE_ALL")', "onnx.load(path)"), "source file"),
    ("portable", changed('not domains and checker == "ok"', 'checker == "ok"'), "no proof alone"),
    ("portable", changed('not domains and checker == "ok"', "False"), "True only if"),
    ("portable", changed('checker = "error"', 'checker = "ok"'), "if it raises"),
    ("portable", changed('checker = "error"', "raise"), "catch it"),
    ("report", after("report_json", "r['portable'] = False"), "typed in"),
    ("report", after("report_json", "r['equality']['max_abs_diff'] = 0"), "typed in"),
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
    ("equal", "TOLERANCE = 10^-5", "`^` is not a power"),
    ("equal", changed("float(y.sum())", "round(float(y.sum()), -2)"), "without rounding"),
    ("portable", after("portable", "r['checker'] = 'error'"), "always `None`"),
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
    ("report", changed(VERDICT, "Portable: {not file['nondefault_domains']}")),
    ("optimize", changed("open_session(path, level, out)\n    saved", "opener(path, level, out)\n    saved") + "\nopener = open_session\ndel open_session"),
    ("report", changed("{answers['max_abs_diff']:.3g}", "{answers['max_abs_diff'] / allowed:.0%} of what is allowed")),
    ("report", after("report_json", "r['levels'] = {k: v['nodes'] for k, v in r['levels'].items()}")),
    ("report", "levels = fusion = equal = portable = main = build_graph = TOLERANCE = ..."),
]  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_each_mistake_fails_with_its_cause_and_each_other_right_answer_passes(seed):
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
    fusing, plain, invalid = (
        probe(k, seed, run=True).study for k in ("fusing", "portable", "invalid")
    )
    assert plain.portability.portable
    assert fusing.portability.checker_ok and not fusing.portability.portable
    assert not invalid.portability.checker_ok and invalid.portability.nondefault_domains
    for study in (plain, invalid):
        assert study.baseline.gaps(study.answers(Level.BASIC))[0].relative > 1e-4
    assert probe("fusing", seed + 1).content != probe("fusing", seed).content


def test_a_valid_graph_in_another_order_keeps_its_point_and_is_told_why_it_will_not_fuse():
    swap = "r.graph.node[2].op_type, r.graph.node[5].op_type = 'Mul', 'Add'"
    found = verdict(LAB.name, "graph", after("build_graph", swap))
    assert found and "It gives no FusedGemm" in found.message
    shared = verdict(LAB.name, "graph", changed('["copy", "scale"]', '["copy", "shifted"]'))
    assert shared and "with no second reader" in shared.message
    listed = "r.graph.input.append(helper.make_tensor_value_info('b', 1, [5]))"
    assert "still there" in verdict(LAB.name, "graph", after("build_graph", listed)).message
    assert "look again" not in verdict(LAB.name, "graph").message


def test_a_graph_with_a_node_that_nothing_reads_keeps_its_point_and_is_told():
    found = verdict(LAB.name, "graph", changed('["product", "bias"]', '["product", "b"]'))
    assert found and "Nothing reads `bias`" in found.message


def test_a_graph_of_another_calculation_keeps_its_point_and_is_told_where():
    assert "`y` is that of the six numpy lines" in verdict(LAB.name, "graph").message
    found = verdict(LAB.name, "graph", changed('["copy", "scale"]', '["copy", "gain"]'))
    assert found and "`y` is not that of" in found.message and "Mul(copy, gain)" in found.message
    renamed = verdict(LAB.name, "graph", changed('"gain"', '"g"'))
    assert renamed and "not compared" in renamed.message


def test_a_report_that_always_calls_the_answers_the_same_keeps_its_point_and_is_told():
    found = verdict(LAB.name, "report", changed("<= allowed", "< 1e9"))
    assert found and "says that the answers are the same" in found.message
    assert "look again" not in verdict(LAB.name, "report").message


@pytest.mark.parametrize(
    ("opening", "told"),
    [
        ("The answers are the same: ", "says that the answers are the same"),
        ("The outputs differ. ", "says that the answers are not the same"),
        ("The answers are the same if the gap is small. ", None),
        ("The outputs differ by this much: ", None),
    ],
)
def test_a_fixed_verdict_on_the_answers_is_noticed_in_words_too(opening, told):
    heading = "Are the answers the same\n\n"
    code = after("report_markdown", f"r = r.replace({heading!r}, {heading + opening!r})")
    found = verdict(LAB.name, "report", code)
    assert found and (told in found.message if told else "look again" not in found.message)


@pytest.mark.parametrize(("label", "told"), [("Domains", True), ("It also imports", False)])
def test_a_report_that_takes_imports_for_domains_in_use_keeps_its_point_and_is_told(label, told):
    listed = f"r += '{label}: ' + ', '.join(a[0]['portable']['opset_domains'])"
    found = verdict(LAB.name, "report", after("report_markdown", listed))
    assert found and ("domains that no node uses" in found.message) == told


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("nodes", changed("n.domain", "n.domain()")),
        ("fusion", changed("sorted(source - set(op_types))", "sorted(source)")),
        ("portable", changed('- {"", "ai.onnx"}', '- {"ai.onnx"}')),
    ],
)
def test_a_mistake_that_is_not_recognised_is_given_no_cause(exercise, code):
    found = verdict(LAB.name, exercise, code)
    assert found.status == "wrong" and "Likely cause" not in repr(found)


def test_a_verdict_that_ignores_the_checker_keeps_its_point_and_is_told():
    found = verdict(LAB.name, "portable", changed(' and checker == "ok"', ""))
    assert found and "the checker refuses" in found.message
    assert "look again" not in verdict(LAB.name, "portable").message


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
