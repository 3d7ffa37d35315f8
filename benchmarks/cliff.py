"""Lab 3's cliff on each target, and the timer on one model against itself. There are no targets."""

from collections.abc import Iterator

from labkit.labs.lab03_the_channel_cliff.figures.experiments import duel

from benchmarks.harness import Ratio
from labkit.backends.web import WEB
from labkit.measure.levels import Level
from labkit.timing import timer
from labkit.timing.layout import PASS

SECONDS = 5


def measure() -> Iterator[Ratio]:
    races = {
        "Width 17 against 16 at ORT_ENABLE_ALL": {},
        "Width 17 against 16 at ORT_ENABLE_EXTENDED": {"level": Level.EXTENDED},
        f"Width 17 against 16 without {PASS}": {"disabled": [PASS]},
        "Width 16 against itself": {"widths": (16, 16)},
    }
    if WEB.present():
        races["Width 17 against 16 in WebAssembly"] = {"target": "web"}
    for what, settings in races.items():
        result = duel(SECONDS, **settings)
        ratio, base = timer.Ratio(*result["ratio"]), 1000 * result["seconds"][0]
        said = f"{what} ({ratio.low:.2f} to {ratio.high:.2f}: {ratio.verdict})"
        # The timer's ratio is the median of the rounds' ratios, not the ratio of two medians.
        yield Ratio(said, base * ratio.value, base, unit="ms")
