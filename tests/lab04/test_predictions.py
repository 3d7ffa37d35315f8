"""Each prediction comes out as the solved notebook answers it, and gives its evidence."""

import re

import pytest
from labkit.labs.lab04_unsupported_operators import LAB
from labkit.labs.lab04_unsupported_operators.models.extras import TORCH

from labkit.course import sources
from tests.support import ROOT, require

OUTCOMES = [
    ("float64", "load", r"The checker passes it, and it fails to load: .*Erf", ()),
    ("relabel", "different", r"It loads and runs: largest difference \d", ()),
    ("asked", "other", r"The file has opset 18 and holds .*Mish", (TORCH,)),
    ("branch", "different", r"On a loud recording: largest difference \d", (TORCH,)),
    ("pooling", "different", r"same class for \d\d?% of the inputs", (TORCH,)),
]


@pytest.mark.parametrize(("name", "choice", "evidence", "needs"), OUTCOMES)
def test_the_outcome_is_the_one_that_the_lesson_explains(name, choice, evidence, needs):
    require(*needs)
    outcome = LAB.predictions[name]()
    assert outcome.choice == choice
    assert re.search(evidence, outcome.measured), outcome.measured


def test_the_solved_notebook_predicts_those_outcomes():
    cells = sources.read(ROOT / "notebooks" / "solutions" / f"{LAB.name}.ipynb")["cells"]
    code = "\n".join(map(sources.source_of, cells))
    answers = dict(re.findall(r'lab\.predict\("(\w+)", answer="(\w+)"', code))
    assert answers == {name: choice for name, choice, *_ in OUTCOMES}
