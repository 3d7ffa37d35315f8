"""The lab's test of a fix: does the new model give the old one's scores and classes?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.course import load, run_model
from labkit.measure.model import ModelLike
from labkit.measure.verdict.distance import Gap, gaps

Array = NDArray[Any]

# Looser than float32's own tolerance, because a rewrite rounds differently at every step.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Agreement:
    """`classes` is the share of rows whose highest score is in the same place."""

    gap: Gap
    classes: float

    @classmethod
    def of(cls, expected: Array, got: Array) -> "Agreement":
        (gap,) = gaps({"scores": expected}, {"scores": got})
        if got.shape != expected.shape:
            return cls(gap, 0.0)
        agree = (expected.argmax(-1) == got.argmax(-1)) & ~np.isnan(got).any(-1)
        return cls(gap, float(agree.mean()))

    @property
    def same(self) -> bool:
        return self.gap.within(TOLERANCE)

    def __str__(self) -> str:
        return (
            f"largest difference {self.gap.difference:.2g}, same class for {self.classes:.0%} "
            "of the inputs"
        )


def scores(model: ModelLike, *inputs: Array | Mapping[str, Array]) -> Array:
    """The model's first output. Give the inputs in order, or as one dict by name.

    Names in the dict that the model does not have are left out, since an exporter drops an input
    that nothing reads.
    """
    loaded = load(model)
    names = loaded.graph.inputs
    named = inputs[0] if isinstance(inputs[0], Mapping) else dict(zip(names, inputs, strict=False))
    outputs = run_model(loaded, {name: named[name] for name in names if name in named})
    return np.asarray(next(iter(outputs.values())))
