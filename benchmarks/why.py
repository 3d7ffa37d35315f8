"""`why` against `report`, on MiniLM."""

import tempfile
from collections.abc import Iterator

from benchmarks.harness import Ratio, python, side_by_side
from tests.support import download_minilm


def measure() -> Iterator[Ratio]:
    minilm = download_minilm()
    with tempfile.TemporaryDirectory() as folder:
        times = side_by_side(
            lambda: python("-m", "labkit", "why", minilm),
            lambda: python("-m", "labkit", "report", minilm, "--out", folder),
        )
    yield Ratio("`why` on MiniLM against `report`", *times, at_most=3)
