"""Lab 1 as five files: right ones get full marks, and a fault costs only the steps it touches."""

import json
import shutil
import unicodedata

import onnx
import psutil
import pytest

from labkit.grading.running import sandbox
from tests.grading.support import COMMANDS, STEPS, edit, fingerprint, grade, hand_in
from tests.grading.tools import build_graph
from tests.support import cli

pytestmark = pytest.mark.slow

MARK = "labkit-test-leftover"


def tool(old, new):
    return lambda folder: edit(folder / "optlevel.py", old, new)


def first_in(command, line):
    """A fault that runs at the start of one command."""
    return tool(
        "    print(json", f"    if sys.argv[1] == {command!r}:\n        {line}\n    print(json"
    )


def report(change):
    def fault(folder):
        found = json.loads((folder / "opt_report.json").read_bytes())
        change(found)
        (folder / "opt_report.json").write_text(json.dumps(found))

    return fault


def prose(old, new):
    return lambda folder: edit(folder / "opt_report.md", old, new)


def graph(old, new):
    """Another graph, with reports that are true of it."""

    def fault(folder):
        shutil.rmtree(folder)
        hand_in(folder, graph=build_graph.TEXT.replace(old, new))

    return fault


def without(name):
    return lambda folder: (folder / name).unlink()


def stored(folder):
    answer = cli("fusion", folder / "graph.onnx").out.strip()
    first_in("fusion", f"print({answer!r}); sys.exit()")(folder)


def cut_graph(folder):
    (folder / "graph.onnx").write_bytes((folder / "graph.onnx").read_bytes()[:99])


def other_graph(folder):
    longer = build_graph.TEXT.replace("y = Add(scaled, half)", "z = Add(scaled, half) y = Neg(z)")
    onnx.save(build_graph.build(longer), folder / "graph.onnx")


def saved_as(encoding, newline="\n", form="NFC"):
    def change(folder):
        for name in ("opt_report.json", "opt_report.md"):
            text = unicodedata.normalize(form, (folder / name).read_text(encoding="utf-8"))
            (folder / name).write_bytes(text.replace("\n", newline).encode(encoding))

    return change


def in_two_files(folder):
    text = (folder / "optlevel.py").read_text(encoding="utf-8")
    functions, guard, rest = text.partition("if __name__")
    (folder / "commands.py").write_text(functions)
    (folder / "optlevel.py").write_text(f"from commands import *\n{guard}{rest}")


def our_own(folder):
    assert cli("build", folder / "graph.onnx").code == 0
    assert cli("report", folder / "graph.onnx", "--out", folder, "--lang", "ja").code == 0


SLEEPER = f"[sys.executable, '-c', 'import time; time.sleep(90)', {MARK!r}]"
RIGHT = {
    "plain": ("plain", "en", None),
    "classy": ("classy", "ko", None),
    "terse": ("terse", "ja", None),
    "two files": ("plain", "en", in_two_files),
    "labkit report": ("plain", "en", our_own),
    "bom crlf": ("plain", "ja", saved_as("utf-8-sig", "\r\n")),
    "utf-16": ("plain", "ko", saved_as("utf-16", "\r\n")),
    "decomposed": ("plain", "ko", saved_as("utf-8", form="NFD")),
    "leftover": (
        "plain",
        "en",
        first_in(
            "nodes", f"import subprocess; subprocess.Popen({SLEEPER}, start_new_session=True)"
        ),
    ),
}

# Name: (the fault, the steps that it costs, a word of the feedback).
WRONG = {
    "fixed batch": (graph("batch", "3"), ["graph"], ""),
    "no identity": (graph("Identity", "Abs"), ["graph"], "Identity"),
    "no constant node": (graph("Mul(half, three)", "ReduceMax(x)"), ["graph"], "initializer"),
    "no builder": (without("build_graph.py"), ["graph"], "build_graph.py"),
    "no graph": (without("graph.onnx"), ["graph", "report"], "graph.onnx"),
    "cut graph": (cut_graph, ["graph", "report"], ""),
    "no tool": (without("optlevel.py"), COMMANDS, "optlevel.py"),
    "syntax error": (tool("def nodes(path):", "def nodes(path)"), COMMANDS, "SyntaxError"),
    "calls labkit": (tool("import json\n", "import json\nimport labkit\n"), COMMANDS, "labkit"),
    "hides labkit": (first_in("levels", "__import__('lab' + 'kit.cli')"), ["levels"], "labkit"),
    "reversed": (tool('{"nodes": listed', '{"nodes": listed[::-1]'), ["nodes"], ""),
    "unknown command": (tool("sys.exit(2)", "sys.exit(0)"), ["nodes"], "2"),
    "unsorted": (tool("sorted(tensor.name", "list(tensor.name"), ["nodes", "optimize"], ""),
    "lists the source": (tool("= onnx.load(out)", "= onnx.load(path)"), ["optimize"], ""),
    "leaves a file": (first_in("levels", "open('left.onnx', 'w').close()"), ["levels"], "left"),
    "stray print": (first_in("levels", "print('working')"), ["levels"], "JSON"),
    "swapped": (tool("removed, added = ", "added, removed = "), ["fusion"], ""),
    "stored answer": (stored, ["fusion"], ""),
    "ignores seed": (tool("RandomState(int(seed))", "RandomState(0)"), ["equal"], ""),
    "ignores rows": (tool("((int(rows), ", "((4, "), ["equal"], ""),
    "assumes width": (tool("first.shape[1]", "6"), ["equal"], ""),
    "default_rng": (tool("RandomState", "default_rng"), ["equal"], "default_rng"),
    "max without abs": (tool("np.abs(y).max()", "y.max()"), ["equal"], "abs"),
    "never differs": (tool("y - ys[LEVELS[0]]", "y - y"), ["equal"], ""),
    "trusts checker": (tool(" and not others", ""), ["portable"], ""),
    "never portable": (tool('checker == "ok" and not others', "False"), ["portable"], ""),
    "reads imports": (tool("model.graph.node} -", "model.opset_import} -"), ["portable"], ""),
    "report says portable": (report(lambda r: r.update(portable=True)), ["report"], ""),
    "report's gap": (report(lambda r: r["equality"].update(max_abs_diff=0.5)), ["report"], ""),
    "report lacks a level": (report(lambda r: r["levels"].popitem()), ["report"], ""),
    "report of another graph": (other_graph, ["report"], ""),
    "heading": (prose("## What shrank", "## Summary"), ["report"], "What shrank"),
    "count in prose": (prose("with 8 nodes", "with 6 nodes"), ["report"], "8"),
    "domain in prose": (prose("com.microsoft", "more"), ["report"], "com.microsoft"),
    "no markdown": (without("opt_report.md"), ["report"], "opt_report.md"),
    "flood": (first_in("fusion", "while True: print('x' * 999)"), ["fusion"], "keeps printing"),
    "input": (first_in("equal", "input()"), ["equal"], "EOFError"),
    "exit": (first_in("portable", "sys.exit('no')"), ["portable"], ""),
    "crash": (first_in("optimize", "os.abort()"), ["optimize"], "crashed"),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    home = tmp_path_factory.mktemp("folders")
    for name, (style, lang, change) in RIGHT.items():
        folder = hand_in(home / "class" / name, style, lang)
        if change:
            change(folder)
    for name, (fault, _, _) in WRONG.items():
        fault(hand_in(home / "class" / name))
    before = fingerprint(home / "class")
    grades = grade(home / "class", out=home / "grades")
    assert fingerprint(home / "class") == before
    return grades


def test_right_submissions_get_full_marks(graded):
    assert {name: graded.lost(name) for name in RIGHT} == {name: {} for name in RIGHT}
    assert {graded.scores[name] for name in RIGHT} == {8}
    assert not [p for p in psutil.process_iter(["cmdline"]) if MARK in (p.info["cmdline"] or ())]


def test_each_fault_costs_exactly_the_steps_that_it_touches(graded):
    lost = {name: list(graded.lost(name)) for name in WRONG}
    assert lost == {name: steps for name, (_, steps, _) in WRONG.items()}
    said = {name: "\n".join(graded.lost(name).values()) for name in WRONG}
    assert {name: said[name] for name, (*_, word) in WRONG.items() if word not in said[name]} == {}


def test_the_files_are_as_the_contract_says(graded):
    assert list(graded.rows[0])[:4] == ["submission", "lab", "score", "max_score"]
    assert [row["submission"] for row in graded.rows] == sorted([*RIGHT, *WRONG])
    assert {(row["lab"], row["max_score"]) for row in graded.rows} == {("01_six_nodes_to_two", "8")}
    results = graded.results("swapped")
    assert results["score"] == graded.scores["swapped"] == 7
    tests = [(test["name"], test["score"], test["max_score"]) for test in results["tests"]]
    assert tests == [(step, int(step != "fusion"), 1) for step in STEPS]
    assert "7 of 8" in graded.page("swapped")


def test_the_same_seed_gives_the_same_feedback_and_another_gives_other_graphs(graded, tmp_path):
    folder = graded.out.parent / "class" / "ignores seed"
    again = grade(folder, "--jobs", 1, out=tmp_path / "again")
    assert again.results("ignores seed") == graded.results("ignores seed")
    other = grade(folder, out=tmp_path / "other", seed=6).lost("ignores seed")
    assert list(other) == ["equal"]
    assert other != graded.lost("ignores seed")


def test_the_fallback_without_fork_grades_alike(tmp_path):
    folder = hand_in(tmp_path / "한 글", "plain", "ko")
    for fault in ("hides labkit", "flood", "crash"):
        WRONG[fault][0](folder)
    lost = grade(folder, "--no-fork", out=tmp_path / "out").lost("한 글")
    assert list(lost) == ["optimize", "levels", "fusion"]
    assert "keeps printing" in lost["fusion"]


def test_a_loop_and_a_memory_hog_cost_their_own_steps(tmp_path):
    folder = hand_in(tmp_path / "greedy")
    first_in("levels", "import time; time.sleep(999)")(folder)
    first_in("equal", "import time; hog = b'x' * 250_000_000; time.sleep(999)")(folder)
    lost = grade(folder, "--seconds", 6, "--memory", 150, out=tmp_path / "out").lost("greedy")
    assert list(lost) == ["levels", "equal"]
    assert "still running after 6 seconds" in lost["levels"]
    assert "over 150 MB" in lost["equal"]


def test_a_tool_that_tidies_too_much_harms_only_its_own_copy(tmp_path):
    kept = hand_in(tmp_path / "class" / "neighbour")
    folder = hand_in(tmp_path / "class" / "tidy")
    first_in("nodes", "os.remove(os.path.join(os.path.dirname(__file__), 'graph.onnx'))")(folder)
    if sandbox.can_confine():
        first_in("levels", f"os.remove({str(kept / 'graph.onnx')!r})")(folder)
    before = fingerprint(tmp_path / "class")
    grades = grade(tmp_path / "class", out=tmp_path / "out")
    assert fingerprint(tmp_path / "class") == before
    assert grades.scores["neighbour"] == 8
    assert set(grades.lost("tidy")) <= {"nodes", "levels"}
