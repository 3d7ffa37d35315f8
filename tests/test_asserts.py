"""The shared assertions say what they saw, and give only the cause that fits it."""

import numpy as np
import pytest

from labkit.course.asserts import builds_on, require_same, require_type
from labkit.course.exercise import Exercise, attempt
from labkit.course.work import Wrong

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
def test_a_cause_is_given_only_for_the_answers_that_its_slip_gives(got, seen, cause):
    slips = {"The sign.": [-RIGHT, -RIGHT]}
    with pytest.raises(Wrong) as caught:
        require_same([RIGHT, RIGHT], got, 1e-3, given="two runs", reminder="The task.", slips=slips)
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


@pytest.mark.parametrize(("value", "cause"), [(None, "A missing `return`."), ("text", None)])
def test_only_none_is_put_down_to_a_missing_return(value, cause):
    with pytest.raises(Wrong, match="`count` should return a number") as caught:
        require_type(value, int | float, "count", "a number")
    assert dict(caught.value.details).get("Likely cause") == cause
