"""What the notebook writes to `submission/`, and what it shows on the way."""

import json
import re
import shutil
import zipfile

import onnx
import pytest
from labkit.labs.lab01_six_nodes_to_two.handin import modules, submission

from labkit.course import sources
from labkit.grading.collecting.lab_work import code_cells
from labkit.labs import lab01_six_nodes_to_two as lesson
from tests.grading.cases import ONE, STYLES, answer, notebook
from tests.grading.support import save
from tests.lab01.support import hand_in, lost
from tests.released.support import LEVELS
from tests.support import ROOT, answers, cli, nbconvert

FULL = "5 of 5 files are in submission/, and submission.zip scores 8 of 8"
OWN_NODES = "def nodes(path):\n    return {}  # mine"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = tmp_path_factory.mktemp("first")
    assert hand_in(home).title == FULL
    return home


@pytest.fixture
def handed_in(first, tmp_path):
    """`tmp_path` as a hand-in of the solution leaves it."""
    shutil.copytree(first, tmp_path, dirs_exist_ok=True)


def test_the_five_files_and_their_zip(tmp_path, handed_in):
    with zipfile.ZipFile(tmp_path / "submission.zip") as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    assert zipped == contents(tmp_path / "submission")
    assert tuple(zipped) == lesson.HAND_IN
    for name in ("build_graph.py", "optlevel.py"):
        text = zipped[name].decode()
        assert text.index("ORT_DISABLE_TELEMETRY") < re.search("(import|from) onnx", text).start()
        assert not any(word in text for word in ("labkit", "SOLUTION", "MODEL =", "tiny"))
    assert {state for _, state in hand_in(tmp_path).rows} == {"Up to date."}


@pytest.mark.slow
def test_nbconvert_writes_a_submission_that_gets_full_marks(tmp_path):
    """The kernel's own history is the source here, a first try and an experiment included."""
    notebook = sources.read(ROOT / "notebooks" / "solutions" / f"{lesson.LAB.name}.ipynb")
    first_try = notebook["cells"][1] | {"id": "try", "source": f"%pwd\n{OWN_NODES}\nnodes('x')"}
    notebook["cells"].insert(2, first_try)
    path = tmp_path / "my lab.ipynb"
    path.write_text(sources.dumps(notebook), encoding="utf-8")
    assert nbconvert(path).code == 0
    assert sorted(contents(tmp_path / "submission")) == sorted(lesson.HAND_IN)
    assert lost(tmp_path / "submission") == []


def test_the_untouched_notebook_writes_nothing(tmp_path):
    assert hand_in(tmp_path, solved=False).title.startswith("0 of 5")
    assert list(tmp_path.iterdir()) == []


def test_a_blank_notebook_leaves_earlier_work_alone(tmp_path, handed_in):
    before = contents(tmp_path / "submission")
    hand_in(tmp_path, solved=False)
    assert contents(tmp_path / "submission") == before


def test_after_a_restart_a_few_cells_do_not_replace_the_whole_tool(tmp_path, handed_in):
    before = contents(tmp_path / "submission"), (tmp_path / "submission.zip").read_bytes()
    states = dict(hand_in(tmp_path, OWN_NODES, solved=False).rows)
    assert "would lose main, optimize" in states["submission/optlevel.py"]
    assert (contents(tmp_path / "submission"), (tmp_path / "submission.zip").read_bytes()) == before


def test_part_of_the_work_gives_only_that_part(tmp_path):
    table = hand_in(tmp_path, OWN_NODES, solved=False)
    assert list(contents(tmp_path / "submission")) == ["optlevel.py"]
    assert "lacks main, optimize" in table.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("forgotten", [False, True])
def test_running_again_refreshes_but_never_over_a_hand_edit(tmp_path, handed_in, forgotten):
    report = tmp_path / "submission" / "opt_report.md"
    report.write_bytes(mine := report.read_bytes() + b"My own words.\n")
    if forgotten:
        (tmp_path / ".progress" / "01_submission.json").write_bytes(b"[")
    states = dict(hand_in(tmp_path, OWN_NODES, "LANGUAGE = 'ko'").rows)
    assert report.read_bytes() == mine and states["submission/opt_report.md"].startswith("Kept")
    assert (b"# mine" in contents(report.parent)["optlevel.py"]) != forgotten
    if not forgotten:
        with zipfile.ZipFile(tmp_path / "submission.zip") as archive:
            assert archive.read("opt_report.md") == mine


@pytest.mark.slow
def test_a_command_that_uses_labkit_is_handed_in_without_it(tmp_path):
    borrowed = "Study = labkit.Study\ndef fusion(path):\n    return Study(path).table()"
    assert "must do without Study" in hand_in(tmp_path, borrowed).notes[0]
    assert lost(tmp_path / "submission") == ["fusion", "report"]


@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        ("pass", "graph", "your graph"),
        ("m.graph.node[2].input[1] = 'b'", "reference", "Nothing reads"),
        ("raise NotImplementedError", "reference", "run this cell again"),
        (
            "m.graph.node[2].op_type, m.graph.node[5].op_type = 'Mul', 'Add'",
            "reference",
            "no FusedGemm",
        ),
    ],
)
def test_later_steps_use_a_graph_that_fuses(tmp_path, monkeypatch, capsys, change, name, words):
    monkeypatch.chdir(tmp_path)
    namespace = answers(lesson.LAB.name)
    exec(f"m = build_graph()\ndef build_graph():\n    {change}\n    return m", namespace)
    path = eval("lesson.working_graph()", namespace)
    assert path == f"lab01_files/{name}.onnx" and words in capsys.readouterr().out
    assert "FusedGemm" in cli("levels", path).json["ORT_ENABLE_EXTENDED"]["nodes"]


def test_the_discoveries_that_hold_on_every_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("build", "g.onnx")
    cli("optimize", "g.onnx", "all", "all.onnx")
    cli("optimize", "g.onnx", "basic", "basic.onnx")
    measure = lesson.LAB.predictions
    assert measure["constant"]("g.onnx").choice == "stores"
    assert measure["top_level"]("g.onnx").choice == "same"
    assert measure["checker"]("all.onnx").choice == "passes"
    assert measure["elsewhere"]("all.onnx").choice == "refuses"
    assert measure["elsewhere"]("basic.onnx").choice == "runs"
    assert measure["bits"](lesson.example("wide_layer")).choice == "last_digits"
    convnet = lesson.example("small_convnet")
    blocked = "com.microsoft.nchwc" in cli("portable", convnet).json["nondefault_domains"]
    assert measure["convolutions"](convnet).choice == ("more" if blocked else "same")
    variants = [lesson.example(name) for name in ("float32", "int8")]
    fused = "MatMulNBits" in cli("levels", variants[1]).json["ORT_ENABLE_ALL"]["nodes"]
    assert measure["variants"](*variants).choice == ("smaller" if fused else "same")
    for path in (convnet, *variants):
        onnx.checker.check_model(path, full_check=True)


def test_the_rounding_plot_counts_what_moved_even_if_nothing_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert lesson.rounding_plot(lesson.example("float32")).alt.startswith("0 numbers moved")
    assert re.match("[1-9]", lesson.rounding_plot(lesson.example("wide_layer")).alt)


def in_style(home, monkeypatch, files):
    """The table of a hand-in from a notebook of `STYLES`."""
    for name, content in files.items():
        save(home / name, content)
    monkeypatch.syspath_prepend(home)
    namespace, cells = {}, code_cells(home / ONE)
    for cell in cells:
        if not sources.CHECK.search(cell):
            exec(cell, namespace)
    return submission.write(home, cells, namespace)


@pytest.mark.slow
def test_unusual_styles_are_carried_over_and_the_mark_is_shown(tmp_path, monkeypatch):
    edits = {
        exercise: [
            cell for cell in code_cells(save(tmp_path / style, STYLES[style][ONE])) if mark in cell
        ]
        for style, exercise, mark in [
            ("options_in_a_loop", "optimize", "OPTIONS"),
            ("alias", "graph", "def build_graph"),
            ("helper_file", "nodes", "my_helpers"),
        ]
    }
    edits["fusion"] = [answer(ONE, "fusion-answer") + "\n    raise NotImplementedError"]
    table = in_style(
        tmp_path / "home", monkeypatch, STYLES["helper_file"] | {ONE: notebook(ONE, **edits)}
    )
    assert (table.title, table.notes) == (FULL, [])
    with zipfile.ZipFile(tmp_path / "home" / "submission.zip") as archive:
        assert archive.namelist() == [*lesson.HAND_IN, "my_helpers.py"]
        assert b"graph.node.append" in archive.read("build_graph.py")


@pytest.mark.slow
def test_what_cannot_be_carried_over_is_named_with_its_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reads = answer(ONE, "fusion-answer").replace("in LEVELS", "in ORDER")
    files = {ONE: notebook(ONE, fusion=["ORDER = json.loads(open('order.json').read())", reads])}
    table = in_style(tmp_path, monkeypatch, files | {"order.json": json.dumps(LEVELS).encode()})
    assert table.title.endswith("scores 7 of 8")
    assert table.notes[0].startswith("fusion passes in the notebook, but not from the files.")
    assert "'ORDER' is not defined" in table.notes[0] and "order.json" in table.notes[0]
    assert "misspelt" not in table.notes[0]


def test_a_module_that_has_the_tools_own_name_goes_in_under_another(tmp_path):
    save(tmp_path / "optlevel.py", b"from parts.inner import *")
    save(tmp_path / "parts" / "inner.py", b"import json, onnx")
    script, files = modules.with_local_modules(
        "import optlevel\nfrom optlevel import main\n", tmp_path
    )
    assert script == "import my_optlevel as optlevel\nfrom my_optlevel import main\n"
    assert list(files) == ["my_optlevel.py", "parts/inner.py"]
