"""`compare` against Polygraphy with every tensor marked as an output."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Ratio, peak_memory, python, side_by_side
from tests.support import download_minilm

POLYGRAPHY = Path(__file__).with_name("peers") / "polygraphy_tensors.py"


def measure() -> Iterator[Ratio]:
    minilm = download_minilm()
    ours, theirs = ["-m", "labkit", "compare", minilm], [POLYGRAPHY, minilm]
    times = side_by_side(lambda: python(*ours), lambda: python(*theirs), 3)
    yield Ratio("`compare` on MiniLM against Polygraphy", *times, 1)
    memory = peak_memory(*ours), peak_memory(*theirs)
    yield Ratio("The same, peak memory over all processes", *memory, 1, "MB")
