"""What labkit says of loading and of ConstantFolding, against the real runtime."""

import numpy as np
import pytest

from labkit.course.builder import build
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.notes import explain_pass
from labkit.measure.passes.atlas import find
from labkit.measure.sessions.runtime import SessionError, open_session
from labkit.measure.sessions.snapshot import optimise


def operators(model, level):
    return optimise(load(model), level)[0].graph.op_types


@pytest.mark.parametrize(
    ("node", "left", "words"),
    [
        ("Neg(w)", [], "inputs are all known"),
        ("DequantizeLinear(q, scale)", ["DequantizeLinear"], "DequantizeLinear"),
        ("RandomUniformLike(w)", ["RandomUniformLike"], "random operators"),
    ],
)
def test_constant_folding_leaves_what_its_note_says(node, left, words):
    weights = {"w": np.ones(2, np.float32), "q": np.ones(2, np.int8), "scale": 0.5}
    model = build("g (float[2] x) => (float[2] y)", f"c = {node}  y = Add(x, c)", weights)
    assert operators(model, Level.BASIC) == [*left, "Add"]
    assert words in find("ConstantFolding").about


def test_loading_adds_casts_for_float16_and_not_for_every_type_without_a_kernel():
    half, double = (
        build(f"g ({t}[2] x) => ({t}[2] y)", "y = Erf(x)") for t in ("float16", "double")
    )
    assert operators(half, Level.DISABLE_ALL) == ["Cast", "Erf", "Cast"]
    with pytest.raises(SessionError, match="Could not find an implementation"):
        open_session(load(double), Level.DISABLE_ALL)
    assert "float16" in explain_pass(Level.DISABLE_ALL.value)


def test_a_pass_is_explained_by_its_first_sentence_and_an_unknown_one_by_a_general_one():
    assert explain_pass("EliminateIdentity") == "Removes an Identity."
    assert "no note" in explain_pass("NewFusion")
