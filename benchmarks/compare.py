"""`compare` against Polygraphy with every tensor marked as an output."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Ratio, python, side_by_side
from tests.support import download_minilm

POLYGRAPHY = Path(__file__).with_name("peers") / "polygraphy_tensors.py"


def measure() -> Iterator[Ratio]:
    minilm = download_minilm()

    def ours() -> float:
        return python("-m", "labkit", "compare", minilm)

    def theirs() -> float:
        return python(POLYGRAPHY, minilm)

    yield Ratio("`compare` on MiniLM against Polygraphy", *side_by_side(ours, theirs), 1)
    yield Ratio("The same, peak memory", ours(), theirs(), 1, "MB")
