"""The mark seen is the mark graded, however a right answer is written."""

import json
import random
import re
from textwrap import indent

import pytest

from labkit.course import sources
from labkit.grading.collecting import lab_work
from labkit.grading.collecting.filetree import Node
from tests.grading.cases import ADDED_CELLS, ONE, STYLES, TWO, notebook
from tests.grading.support import code, grade, save
from tests.support import python

pytestmark = pytest.mark.slow


def test_every_style_gets_full_marks(tmp_path):
    styles = STYLES | ADDED_CELLS
    for style, files in styles.items():
        for name, content in files.items():
            save(tmp_path / "class" / style / name, content)
    grades = grade(tmp_path / "class", out=tmp_path / "out")
    assert {name: grades.lost(name) for name in grades.scores} == {style: {} for style in styles}
    assert {row["max_score"] for row in grades.rows} == {"7", "8"}


def through_a_registry(text, n):
    """The names are hidden in an object that only a side effect fills, and then put back."""
    names = re.findall(r"^def (\w+)", text, re.MULTILINE)
    return [
        f"{text}\nimport collections\nbox{n} = collections.deque()\nalias{n} = box{n}",
        f"for key in {names!r}:\n    alias{n}.appendleft((key, globals().pop(key)))",
        f"vars(__import__('__main__')).update(box{n})",
    ]


def defined_twice(text, n):
    return [re.sub(r"(?m)^(def .*:)$", r"\1\n    return None", text), text]


# Each gives cells that mean the same as the cell `text`. `n` is for names of its own.
REWRITES = [
    lambda text, n: [f"if __name__ == '__main__':\n{indent(text, '    ')}"],
    lambda text, n: [f"try:\n    1 / 0\nexcept ZeroDivisionError:\n{indent(text, '    ')}"],
    lambda text, n: [f"for _n in range(2):\n{indent(text, '  ')}"],
    lambda text, n: [f"%%time\n{text}"],
    lambda text, n: [f"%%capture quiet\n{text}"],
    lambda text, n: [f"exec({text!r})"],
    lambda text, n: [f"%%writefile part{n}.py\n{text}", f"%run -i part{n}.py"],
    lambda text, n: [f"%env PART{n}=1", f"if os.environ['PART{n}']:\n{indent(text, '    ')}"],
    lambda text, n: [repr(text), "get_ipython().run_cell(_);"],
    lambda text, n: [
        f"open('part{n}.txt', 'w').write({text!r})",
        f"exec(open('part{n}.txt').read())",
    ],
    through_a_registry,
    defined_twice,
]


@pytest.mark.parametrize(("name", "seed"), [(ONE, 1), (TWO, 2)])
def test_rewritten_answers_get_the_notebooks_own_marks(name, seed, tmp_path):
    rng, book, cells = random.Random(seed), json.loads(notebook(name)), []
    answers = [c for c in book["cells"] if "-answer" in c["id"]]
    spoilt = rng.choice([c for c in answers if c["id"] in ("fusion-answer", "without-answer")])
    rewrites = rng.sample(REWRITES, len(REWRITES))
    for n, cell in enumerate(book["cells"]):
        text = sources.source_of(cell)
        if cell in answers:
            text = text.replace("return ", "return 0 and ") if cell is spoilt else text
            cells += rewrites.pop()(text, n)
        elif not sources.CHECK.search(text):
            cells.append(text)
    book["cells"] = [
        code(text) | {"id": f"c{n}"} for n, text in enumerate([*cells, "lab.finish()"])
    ]
    path = save(tmp_path / "kernel" / name, book)
    flags = ("--to", "notebook", "--execute", "--output-dir", tmp_path / "ann")
    assert python("-m", "nbconvert", *flags, path).code == 0
    seen = json.loads((path.parent / "scores" / f"{path.stem}.json").read_bytes())["tests"]
    assert [test["name"] for test in seen if not test["score"]] == [spoilt["id"].split("-")[0]]
    grades = grade(tmp_path / "ann", out=tmp_path / "out")
    assert [t["score"] for t in grades.results("ann")["tests"]] == [t["score"] for t in seen]
    assert grades.rows[0]["note"] == ""
    # The grader reads the saved score from the text that `finish` shows, so the two must agree.
    version = lab_work.notebook(Node(name, tmp_path / "ann" / name), (name,))
    assert version.saved_score == (len(seen) - 1, len(seen))
