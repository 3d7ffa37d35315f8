"""The shared assertions say what they saw, and give only the cause that fits it."""

import numpy as np
import pytest

from labkit import labs
from labkit.course import (
    Exercise,
    SessionError,
    Wrong,
    build,
    builds_on,
    require_equal,
    require_model,
    require_runs,
    require_same,
    require_type,
    run_model,
)
from labkit.course.exercise import attempt
from labkit.worker import Worker

RIGHT = np.array([1.0, -200.0], np.float32)


def test_rounding_passes_and_its_size_is_returned():
    gap = require_same([RIGHT, RIGHT], [RIGHT, RIGHT + 0.125], 1e-3, given="two runs")
    assert (gap.difference, gap.magnitude) == (0.125, 200)


@pytest.mark.parametrize(
    ("got", "seen", "cause"),
    [
        ([RIGHT, RIGHT + 1], "A difference of 1, where the largest is 200", None),
        ([RIGHT, RIGHT[None]], "(1, 2)", None),
        ([RIGHT], "1 array", None),
        ([RIGHT, RIGHT * np.nan], "NaN in place of a number", None),
        ([RIGHT, RIGHT * np.inf], "Infinity in place of a number", None),
        ([-RIGHT, -RIGHT], "A difference of 400, where the largest is 200", "The sign."),
    ],
)
def test_a_cause_is_given_only_for_the_answers_that_its_mistake_gives(got, seen, cause):
    mistakes = {"The sign.": [-RIGHT, -RIGHT]}
    with pytest.raises(Wrong) as caught:
        require_same(
            [RIGHT, RIGHT], got, 1e-3, given="two runs", reminder="The task.", mistakes=mistakes
        )
    details = dict(caught.value.details)
    assert (details["Got"], details.get("Likely cause")) == (seen, cause)
    assert details.get("Remember") == (None if cause else "The task.")


@pytest.mark.parametrize(("first", "named"), [(2, True), (1, False), (..., False)])
def test_an_earlier_exercise_is_named_only_while_it_is_wrong(first, named):
    def is_one(name):
        def check(work, seed):
            if work.value(name) != 1:
                raise Wrong("Not one.")
            return "One."

        return check

    earlier = Exercise("first", ("first",), is_one("first"))
    later = Exercise("second", ("second",), builds_on(is_one("second"), earlier))
    found = attempt(later, {"first": first, "second": 2}, 0)
    assert (found.status, 'lab.check("first")' in repr(found)) == ("wrong", named)
    assert attempt(later, {"first": first, "second": 1}, 0)


@pytest.mark.parametrize(("value", "got"), [(None, "`None`"), ("3", "a str, `'3'`")])
def test_a_value_of_another_type_is_shown_with_no_guess(value, got):
    with pytest.raises(Wrong, match="`count` should return a number") as caught:
        require_type(value, int | float, "count", "a number")
    assert caught.value.details == (("Got", got),)


@pytest.mark.parametrize(
    ("got", "place", "expected", "found"),
    [
        ({"nodes": ["Add", "Mul"], "n": 3}, '["nodes"][1]', "Relu", "Mul"),
        ({"nodes": ["Add"], "n": 2}, '["nodes"][1]', "Relu", "nothing there"),
        ({"nodes": [{"a": 1}], "n": 2}, '["nodes"][0]', "a str, `'Add'`", "a dict, `{'a': 1}`"),
        ({"n": "2", "nodes": ["Add", "Relu"]}, '["n"]', "an int, `2`", "a str, `'2'`"),
        ({"nodes": ["Add", "Relu"], "n": 2, "m": 1}, '["m"]', "nothing there", "1"),
        (
            {"nodes": ["Add", "Relu"], "n": np.ones(9)},
            '["n"]',
            "an int, `2`",
            "`<float64 array of shape (9,)>`",
        ),
    ],
)
def test_nested_values_show_their_first_difference_and_fold_the_rest(got, place, expected, found):
    with pytest.raises(Wrong) as caught:
        require_equal({"nodes": ["Add", "Relu"], "n": 2}, got, "It differs.")
    feedback = caught.value.feedback
    assert f"`{place}`" in str(caught.value)
    assert (feedback.expected, feedback.got, len(feedback.more)) == (expected, found, 2)


@pytest.mark.parametrize(
    ("got", "tolerance", "cause"),
    [(50, 0, "A percentage."), (50.01, 1e-3, "A percentage."), (0.5001, 0, None), (None, 0, None)],
)
def test_unequal_values_are_both_shown_with_the_mistake_that_fits(got, tolerance, cause):
    mistakes = {"A percentage.": 50}
    with pytest.raises(Wrong, match="The share is off") as caught:
        require_equal(0.5, got, "The share is off.", mistakes=mistakes, tolerance=tolerance)
    feedback = caught.value.feedback
    assert (feedback.expected, feedback.got) == ("0.5", str(got))
    assert (feedback.given, feedback.cause) == (None, cause)


def test_equal_values_pass_even_if_a_mistake_gives_them_too():
    require_equal({"Relu"}, {"Relu"}, "Other operators.", mistakes={"No filter.": {"Relu"}})
    require_equal(0.5, 0.5001, "The share is off.", tolerance=1e-3)


def one_node(op_type):
    return build("one (float[2] x) => (float[2] y)", [f"y = {op_type}(x)"])


def test_a_model_is_returned_and_its_graph_is_not_a_model():
    model = one_node("Neg")
    assert require_model(model, "repair") is model
    with pytest.raises(Wrong, match=r"`repair` should return an `onnx\.ModelProto`") as caught:
        require_model(model.graph, "repair")
    assert caught.value.feedback.got == "`<GraphProto one>`"


def test_a_model_runs_and_gives_its_outputs_by_name():
    with require_runs("your model"):
        assert run_model(one_node("Neg"), {"x": RIGHT})["y"].tolist() == [-1, 200]
    with pytest.raises(SessionError):
        run_model(one_node("Neg"), {})


@pytest.mark.parametrize(
    ("model", "feeds", "words"),
    [
        (one_node("Negg"), {"x": RIGHT}, "Negg"),
        (one_node("Neg"), {"x": RIGHT[:1]}, "Expected: 2"),
        (b"not a model", {}, "ONNX"),
    ],
)
def test_a_model_that_cannot_be_read_loaded_or_run_becomes_feedback(model, feeds, words):
    with (
        pytest.raises(Wrong, match="ONNX Runtime cannot run your model") as caught,
        require_runs("your model", given="two numbers", reminder="The task."),
    ):
        run_model(model, feeds)
    feedback = caught.value.feedback
    assert (feedback.given, feedback.reminder) == ("two numbers", "The task.")
    assert (words in feedback.got, feedback.cause) == (True, None)


def test_a_worker_that_cannot_start_is_not_the_learners_fault():
    code = """
def check(work, seed):
    with require_runs("your model"), Worker(env={"PYTHONIOENCODING": "no-such"}) as worker:
        return worker.call(str)
"""
    names = {"require_runs": require_runs, "Worker": Worker}
    exec(compile(code, labs.__file__, "exec"), names)  # named as a check of our own would be
    check = names["check"]
    assert attempt(Exercise("any", (), check), {}, 0).status == "not checked"
