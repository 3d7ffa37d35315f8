"""Right answers in unusual styles, and imitations of three platforms' downloads.

All are made from the released notebooks, which keeps those gradeable too.
"""

import io
import json
import re
import tarfile

from labkit.course import sources
from tests.grading.support import code
from tests.released.support import V1

ONE, TWO = "01_six_nodes_to_two.ipynb", "02_your_own_model.ipynb"
SEVEN = "07_why_did_it_not_fuse.ipynb"


def answer(name, cell):
    return next(sources.source_of(c) for c in sources.read(V1 / name)["cells"] if c["id"] == cell)


def notebook(name, solved=True, whole=False, **edits):
    """The notebook's bytes. `gap=[...]` replaces the cell `gap-answer` with those cells.

    Unless it is `whole`, it has only its set-up, answers and checks, which is quicker to run.
    """
    book, cells = sources.read(V1 / name), []
    for cell in (book if solved else sources.for_learners(book))["cells"]:
        exercise = cell["id"].removesuffix("-answer")
        if exercise != cell["id"] and exercise in edits:
            cells += map(code, edits[exercise])
        elif whole or cell["metadata"].keys() & {"nbgrader", "tags"}:
            cells.append(cell | {"outputs": []})
    return json.dumps(book | {"cells": cells}).encode()


GAP, TIED, OPTIMIZE = (
    answer(TWO, "gap-answer"),
    answer(TWO, "tied-answer"),
    answer(ONE, "optimize-answer"),
)
PARTS = """rng = np.random.RandomState(0)
shapes = {"W": (6, 5), "b": (5,), "gain": (5,), "scale": (5,)}
weights = [numpy_helper.from_array(rng.standard_normal(s).astype("f"), n) for n, s in shapes.items()]
ends = [[helper.make_tensor_value_info(n, 1, ["rows", width])] for n, width in (("x", 6), ("y", 5))]
opset = dict(opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
steps = [("Mul", ["b", "gain"], "bias"), ("MatMul", ["x", "W"], "p"), ("Add", ["p", "bias"], "s"),
         ("Relu", ["s"], "r"), ("Identity", ["r"], "c"), ("Mul", ["c", "scale"], "y")]
"""
STYLES = {
    "named_tuple": {
        TWO: notebook(
            TWO,
            gap=[
                """from typing import NamedTuple
class Pair(NamedTuple):
    a: np.ndarray
    b: np.ndarray
def relative_gap(baseline, other):
    return max(float(abs(p.a - p.b).max() / abs(p.a).max()) for p in map(Pair, baseline, other))"""
            ],
        )
    },
    "writefile": {
        TWO: notebook(
            TWO,
            gap=[
                "%%writefile gaps.py\nimport numpy as np\n" + GAP,
                "from gaps import relative_gap",
            ],
        )
    },
    "helper_package": {
        TWO: notebook(TWO, tied=["from utils.graphs import domains_in, is_tied"]),
        "utils/__init__.py": b"",
        "utils/graphs.py": TIED.encode(),
    },
    "main_guard": {
        TWO: notebook(
            TWO,
            tied=[
                'if __name__ == "__main__":\n    BLOCKED = "com.microsoft.nchwc"\n'
                + TIED.replace('"com.microsoft.nchwc" in', "BLOCKED in")
            ],
        )
    },
    "options_in_a_loop": {
        ONE: notebook(
            ONE,
            optimize=[
                OPTIMIZE[: OPTIMIZE.index("def open_session")]
                + """
OPTIONS = {level: ort.SessionOptions() for level in LEVELS}
for level, options in OPTIONS.items():
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.log_severity_level = 3
def open_session(path, level, out=None):
    OPTIONS[level].optimized_model_filepath = out or ""
    return ort.InferenceSession(path, OPTIONS[level], providers=["CPUExecutionProvider"])
"""
                + OPTIMIZE[OPTIMIZE.index("def optimize") :]
            ],
        )
    },
    "alias": {
        ONE: notebook(
            ONE,
            graph=[
                PARTS
                + """model = helper.make_model(helper.make_graph([], "g", *ends, weights), **opset)
graph = model.graph
for kind, reads, name in steps:
    graph.node.append(helper.make_node(kind, reads, [name]))
def build_graph():
    return model"""
            ],
        )
    },
    "helper_file": {
        ONE: notebook(ONE, nodes=["from my_helpers import nodes"]),
        "my_helpers.py": (
            "import onnx\nfrom collections import Counter\n" + answer(ONE, "nodes-answer")
        ).encode(),
    },
    "leftover_raise": {
        ONE: notebook(ONE, graph=[answer(ONE, "graph-answer") + "\n    raise NotImplementedError"])
    },
    # The released notebook in full: an answer reads what the lesson's own cells left.
    "reads_the_lesson": {
        ONE: notebook(
            ONE,
            whole=True,
            portable=[
                'STANDARD = {entry.domain for entry in onnx.load("lab01_files/graph.onnx").opset_import}',
                'if lab.check("levels").status == "passed" and os.path.exists(TO_SHIP):\n    STANDARD.add("ai.onnx")',
                answer(ONE, "portable-answer").replace('{"", "ai.onnx"}', "STANDARD"),
            ],
        )
    },
    "magics": {
        ONE: notebook(
            ONE,
            nodes=[
                "%%writefile listing.py\nimport onnx\nfrom collections import Counter\n"
                + answer(ONE, "nodes-answer"),
                "%run listing.py",
            ],
            levels=["%%capture\n" + answer(ONE, "levels-answer")],
            fusion=["%%time\n" + answer(ONE, "fusion-answer")],
            equal=[
                "words = !echo ORT_DISABLE_ALL",
                "import asyncio\nawait asyncio.sleep(0, words[0].strip())",
                "BASE = _",
                answer(ONE, "equal-answer").replace('"ORT_DISABLE_ALL"', "BASE"),
            ],
        )
    },
    "files_above_and_below": {
        "lib/names.py": b"import json\nBASE = json.load(open('data/base.json'))",
        "work/data/base.json": b'"ORT_DISABLE_ALL"',
        f"work/{ONE}": notebook(
            ONE,
            equal=[
                "sys.path.append('../lib')\nfrom names import BASE",
                answer(ONE, "equal-answer").replace('"ORT_DISABLE_ALL"', "BASE"),
            ],
        ),
    },
    "needs_a_check_to_have_run": {
        ONE: notebook(
            ONE,
            nodes=[
                answer(ONE, "nodes-answer").replace(
                    "    return {",
                    "    global STANDARD\n    STANDARD = {'', 'ai.onnx'}\n    return {",
                )
            ],
            portable=[
                "KEPT = STANDARD",
                answer(ONE, "portable-answer").replace('{"", "ai.onnx"}', "KEPT"),
            ],
        )
    },
    "threads": {
        ONE: notebook(
            ONE,
            fusion=[
                "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\npool.submit(int).result()",
                answer(ONE, "fusion-answer").replace(
                    "onnx.load(path)", "pool.submit(onnx.load, path).result()"
                ),
            ],
        )
    },
    "talkative": {
        ONE: notebook(
            ONE,
            fusion=[
                "for n in range(3000):\n    print('x' * 999)\n    DONE = n",
                "assert DONE == 2999\n" + answer(ONE, "fusion-answer"),
            ],
        )
    },
}


def with_cells(name, after, *added):
    """The second release's notebook, with cells added below the cell whose id is `after`.

    It keeps only its set-up, answers, checks and the cells that assign a constant or finish.
    """
    book, cells = sources.read(V1.with_name("d3b2583") / name), []
    for cell in book["cells"]:
        needed = re.match(r"(FOUR_BIT|MODEL) =|lab.finish", sources.source_of(cell))
        if needed or cell["metadata"].keys() & {"nbgrader", "tags"}:
            cells.append(cell | {"outputs": []} if cell["cell_type"] == "code" else cell)
        cells += added if cell["id"] == (after or book["cells"][-1]["id"]) else ()
    return {name: json.dumps(book | {"cells": cells}).encode()}


OLD_TRY = "def share_in(nodes, places):\n    return 0"
# Full marks under nbconvert, for a reason that lies outside the answer cells.
ADDED_CELLS = {
    "plays_after_finishing": with_cells(
        SEVEN, None, code('tensors = tensors(FOUR_BIT, FEEDS, "ORT_DISABLE_ALL")')
    ),
    "skip_execution_tag": with_cells(SEVEN, "share-answer", code(OLD_TRY, "skip-execution")),
    "raises_exception_tag": with_cells(
        SEVEN, "share-answer", code(f'assert False, "old idea"\n{OLD_TRY}', "raises-exception")
    ),
    "needs_a_bare_call": with_cells(
        ONE,
        "equal-answer-2",
        code('lab.run("optimize", MODEL, "ORT_ENABLE_BASIC", "mine.onnx")'),
        code('TOLERANCE = 1e-5 if os.path.exists("mine.onnx") else 0'),
    ),
}


def tar(name, content):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


RIGHT, BLANK = notebook(TWO), notebook(TWO, solved=False)
EXPORTS = {  # name: (files, {a part of each learner's name: their mark out of 7})
    "canvas": (
        {
            f"learnera_1001_501_{TWO}": RIGHT,
            f"learnerb_LATE_1002_502_{TWO}": notebook(TWO, tied=["from helpers import *"]),
            "learnerb_LATE_1002_503_helpers.py": TIED.encode(),
            f"learnerc_1003_504_{TWO}.txt": RIGHT,
            "learnerd_1004_505_lab2.tar.gz": tar(TWO, RIGHT),
            "learnere_1005_506_lab2.html": b"<html></html>",
        },
        {"learnera": 7, "learnerb": 7, "learnerc": 7, "learnerd": 7, "learnere": 0},
    ),
    "moodle": (
        {
            f"Learner A_11_assignsubmission_file/{TWO}": RIGHT,
            "Learner A_11_assignsubmission_onlinetext/onlinetext.html": b"<p>Here it is.</p>",
            "Learner B_12_assignsubmission_file/lab2_v1.ipynb": BLANK,
            "Learner B_12_assignsubmission_file/lab2_v2.ipynb": RIGHT,
            "Learner C_13_assignsubmission_file/lab2.ipynb": RIGHT,
            "Learner C_13_assignsubmission_file/Untitled.ipynb": b"",
        },
        {"Learner A": 7, "Learner B": 7, "Learner C": 7},
    ),
    "blackboard": (
        {
            "Lab 2_usera_attempt_2026-03-01-10-15-30.txt": b"Name: Learner A (usera)",
            f"Lab 2_usera_attempt_2026-03-01-10-15-30_{TWO}": BLANK,
            "Lab 2_usera_attempt_2026-03-02-09-00-00.txt": b"Name: Learner A (usera)",
            f"Lab 2_usera_attempt_2026-03-02-09-00-00_{TWO}": RIGHT,
            "Lab 2_userb_attempt_2026-03-01-11-00-00.txt": b"Name: Learner B (userb)",
        },
        {"usera": 7, "userb": 0},
    ),
}
CANVAS_ROSTER = """Student,ID,SIS User ID,SIS Login ID,Section
    Points Possible,,,,
"A, Learner",1001,s1,usera,One
"B, Learner",1002,s2,userb,One
"C, Learner",1003,s3,userc,One
"D, Learner",1004,s4,userd,Two
"E, Learner",1005,s5,usere,Two
"F, Learner",1006,s6,userf,Two
"""
