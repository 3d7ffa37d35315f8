"""The shared assertions say what they saw, and give only the cause that fits it."""

import numpy as np
import pytest

from labkit.course.asserts import require_same, require_type
from labkit.course.work import Wrong

RIGHT = np.array([1.0, -200.0], np.float32)
CAUSES = {"cause": "numbers", "shape_cause": "shape", "nan_cause": "overflow"}


def test_rounding_passes_and_its_size_is_returned():
    gap = require_same([RIGHT, RIGHT], [RIGHT, RIGHT + 0.125], 1e-3, given="two runs")
    assert (gap.difference, gap.magnitude) == (0.125, 200)


@pytest.mark.parametrize(
    ("got", "seen", "cause"),
    [
        ([RIGHT, RIGHT + 1], "A difference of 1, where the largest is 200", "numbers"),
        ([RIGHT, RIGHT[None]], "(1, 2)", "shape"),
        ([RIGHT], "1 array", "shape"),
        ([RIGHT, RIGHT * np.nan], "NaN in place of a number", "overflow"),
        ([RIGHT, RIGHT * np.inf], "Infinity in place of a number", "overflow"),
    ],
)
def test_each_kind_of_difference_has_its_own_cause(got, seen, cause):
    with pytest.raises(Wrong) as caught:
        require_same([RIGHT, RIGHT], got, 1e-3, given="two runs", **CAUSES)
    details = dict(caught.value.details)
    assert (details["Got"], details["Likely cause"]) == (seen, cause)


@pytest.mark.parametrize(("value", "cause"), [(None, "A missing `return`."), ("text", None)])
def test_only_none_is_put_down_to_a_missing_return(value, cause):
    with pytest.raises(Wrong, match="`count` should return a number") as caught:
        require_type(value, int | float, "count", "a number")
    assert dict(caught.value.details).get("Likely cause") == cause
