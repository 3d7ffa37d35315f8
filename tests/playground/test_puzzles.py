"""Each puzzle's starter fails and its solution passes, and no cheat does."""

import re

import pytest

from labkit import Study
from labkit.measure.model.text_syntax import parse
from labkit.play.puzzles import judge, puzzles

each_puzzle = pytest.mark.parametrize("name", puzzles())


def judged(name, text):
    return judge(puzzles()[name], Study(parse(text).model))


@each_puzzle
def test_the_starter_misses_only_the_goal_and_the_solution_passes(name):
    puzzle = puzzles()[name]
    start, end = judged(name, puzzle.text), judged(name, puzzle.solution)
    assert (start.solved, str(puzzle.level) in start.sentence) == (False, True), start
    assert end.solved, end


@each_puzzle
def test_a_solution_with_other_answers_does_not_pass(name):
    """A weight or a constant that changes leaves the graph, and so the goal, as they were."""
    solution = puzzles()[name].solution
    weight = re.search(r"(?:float|int4)\[[\d,]+\] (\w+)[,>]", solution)
    cheat = (
        re.sub(rf"\b{weight[1]}\b", "other", solution) if weight else solution.replace("{1}", "{2}")
    )
    found = judged(name, cheat)
    assert (found.solved, "first graph did" in found.sentence) == (False, True), found


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("sum", "y = Relu(shifted)", 'y = com.microsoft.FusedGemm<activation="Relu">(x, W, b)', "do not write"),
        ("two", "y = Softmax(copy)", "y = com.microsoft.Gelu(copy)", "only standard"),
        ("stop", "=> (y)", "=> (y, product)", "outputs must stay"),
        ("watched", "(y, shifted)", "(shifted)", "outputs must stay"),
        ("tokens", "float[N,7,6] x", "float[N,6] x", "inputs must stay"),
        ("stop", "float[N,6] x) => (y)\n<float[6,5] W, ", "float[N,6] x, float[6,5] W) => (y)\n<", "inputs must stay"),
        ("stop", "Add(product, b)", "RandomNormalLike(product)", "first graph did"),
        ("stop", "Add(product, b)", "Plus(product, b)", "Plus"),
    ],
)  # fmt: skip
def test_a_way_round_the_goal_is_named(name, old, new, said):
    text = puzzles()[name].text
    assert old in text
    found = judged(name, text.replace(old, new))
    assert (found.solved, said in found.sentence) == (False, True), found
