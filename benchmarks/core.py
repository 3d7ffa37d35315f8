"""The report, the replay and our own code's scaling, each against the least that could do it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from benchmarks.harness import Ratio, peak_memory, python, side_by_side
from labkit import Study
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.passes.history import History, Stage
from labkit.measure.shipping.portability import assess
from labkit.report import objects
from labkit.report.document import Report
from tests.cases import lab, model
from tests.support import download_minilm

BARE = Path(__file__).with_name("peers") / "four_sessions.py"
POLYGRAPHY = Path(__file__).with_name("peers") / "polygraphy_levels.py"


def labkit(*args: object) -> float:
    return python("-m", "labkit", *args)


def layers(count: int) -> onnx.ModelProto:
    """Six nodes a layer, on which the four passes of lab 1 all act."""
    rng, lines, weights = np.random.RandomState(0), [], {}
    for i in range(count):
        lines.append(
            f"h{i} = MatMul(t{i}, W{i})  b{i} = Add(c{i}, c{i})  z{i} = Add(h{i}, b{i})"
            f"  r{i} = Relu(z{i})  i{i} = Identity(r{i})  t{i + 1} = Tanh(i{i})"
        )
        weights[f"W{i}"] = rng.standard_normal((16, 16)).astype(np.float32) / 4
        weights[f"c{i}"] = rng.standard_normal(16).astype(np.float32)
    return model(f"g (float[N,16] t0) => (float[N,16] t{count}) {{ {' '.join(lines)} }}", **weights)


def own_work(path: Path):
    """Everything that labkit does to these graphs once the runtime has made them."""
    study = Study(path)
    saved = [(stage.name, stage.level, stage.outline) for stage in study.history.stages]

    def work() -> None:
        stages: list[Stage] = []
        for name, level, outline in saved:
            stages.append(Stage(name, level, load(outline), stages[-1] if stages else None))
        objects.passes(History(tuple(stages)))
        assess(study.at(Level.ALL).outline)
        Report(study).markdown()

    return work


def measure() -> Iterator[Ratio]:
    minilm = download_minilm()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        inputs = folder / "inputs.npz"  # what both peers feed
        names = ("input_ids", "attention_mask", "token_type_ids")
        np.savez(inputs, **dict.fromkeys(names, np.ones((4, 16), np.int64)))
        searching = ["-m", "labkit", "report", minilm, "--out", folder]
        given = [*searching, "--inputs", inputs]
        bare, polygraphy = [BARE, minilm], [POLYGRAPHY, minilm]
        for what, ours, peer, time_target, memory_target in (
            ("`--inputs`, against a script of four bare sessions", given, bare, 1.15, None),
            ("`--inputs`, against that script saving too", given, [*bare, folder], None, None),
            ("the search, against Polygraphy on one input", searching, polygraphy, 0.75, 1),
        ):
            times = side_by_side(partial(python, *ours), partial(python, *peer))
            yield Ratio(f"`report` on MiniLM with {what}", *times, time_target)
            memory = peak_memory(*ours), peak_memory(*peer)
            yield Ratio("The same, peak memory over all processes", *memory, memory_target, "MB")

        small = folder / "graph.onnx"
        onnx.save(lab(), small)
        six = [["nodes"], ["optimize", "all", folder / "o.onnx"], ["levels"], ["fusion"]]
        six += [["equal", 0, 4], ["portable"]]
        times = side_by_side(
            lambda: labkit("report", small, "--out", folder),
            lambda: [labkit(command, small, *rest) for command, *rest in six],
        )
        yield Ratio("`report` on lab 1's graph against the six commands", *times, 0.25)

        paths = {count: folder / f"layers{count}.onnx" for count in (100, 1000)}
        for count, path in paths.items():
            onnx.save(layers(count), path)
        for name, path in (("600 nodes of dense layers", paths[100]), ("MiniLM", minilm)):
            times = side_by_side(
                lambda path=path: labkit("passes", path),
                lambda path=path: labkit("levels", path),
                3,
            )
            yield Ratio(f"`passes` against `levels` on {name}", *times, 4)

        times = side_by_side(own_work(paths[1000]), own_work(paths[100]), 9)
        yield Ratio("Our own code on 6,000 nodes against 600", *times, 12)
