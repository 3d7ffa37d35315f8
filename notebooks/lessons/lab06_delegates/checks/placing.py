"""Checks on reading where a model runs. The right answers come from LiteRT and Vela themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from labkit.backends import litert
from labkit.backends.placement import Placement
from labkit.course import Work, Wrong, matching_cause, plural, require_equal, require_type

from ..models import pictures, quantised, random_network, running
from ..models.tflite_writer import FLOAT_ONLY, Layer, encode
from .support import require_keys, save_model

CPU_ONLY_OPS = ("LOG_SOFTMAX", "CUMSUM", "L2_NORMALIZATION")


def _cases(work: Work, seed: int) -> Iterator[tuple[str, Placement, str]]:
    """Random models, each with XNNPACK's real answer and a description for feedback."""
    random = np.random.default_rng(seed)
    split = random_network(random, random.choice(CPU_ONLY_OPS, random.integers(2, 5)).tolist())
    short = random_network(random, ["CUMSUM"])
    # The input goes straight to the CPU, and two operators there pass a tensor between them.
    cpu_at_both_ends = [Layer("CUMSUM"), *short.layers[:-1], Layer("LOG_SOFTMAX"), Layer("CUMSUM")]
    # Two partitions both read what the one CPU operator before them made.
    cumsum = [layer.op for layer in short.layers].index("CUMSUM") + 1
    forked = [*short.layers, Layer("LOG_SOFTMAX"), Layer("ADD", skip=cumsum)]
    whole = random_network(random, ["GELU"])
    contents = [
        encode(whole),
        encode(split),
        encode(replace(short, layers=cpu_at_both_ends)),
        encode(replace(short, layers=forked)),
        quantised(whole, pictures(random, whole.shape, 2)),
    ]
    for number, content in enumerate(contents):
        path = save_model(work, f"model{number}", content)
        placement = litert.place_trusted(Path(path))
        kind = "an int8" if content is contents[-1] else "a float32"
        yield path, placement, f"{kind} model: {', '.join(placement.graph.op_types)}"


def check_delegation(work: Work, seed: int) -> str:
    for path, placement, given in _cases(work, seed):
        interpreter, total = running.open_model(path), len(placement.graph.nodes)
        nodes = work.call("running_nodes", interpreter, given=given)
        wanted = "a list of the nodes' dicts"
        for node in require_type(nodes, list | tuple, "running_nodes", wanted):
            require_type(node, Mapping, "running_nodes", wanted)
        count = len(placement.partitions)
        expected = [*placement.left, *range(total, total + count)]
        if (got := sorted(node["index"] for node in nodes)) != expected:
            cause = ""
            if set(got) & set(placement.taken):
                cause = "It includes operators that a DELEGATE node has replaced."
            elif set(got) == set(expected):
                cause = "A node is listed more than once."
            raise Wrong(
                "These are not the nodes that run.",
                given=given,
                expected=f"the nodes with index {expected}",
                got=got,
                cause=cause,
            )
        report = work.call("delegation", interpreter, given=given)
        partitions, on_cpu, share = require_keys(
            "delegation", report, "partitions", "on_cpu", "share"
        )
        require_equal(count, partitions, "`partitions` is wrong.", given=given)
        left = sorted(placement.on_cpu)
        require_equal(left, sorted(on_cpu), "`on_cpu` is wrong; it is sorted here.", given=given)
        if not np.isclose(share, placement.share, atol=0.0051):
            raise Wrong("`share` is wrong.", given=given, expected=placement.share, got=share)
    return "It agreed with the interpreter on five random models."


def check_crossing(work: Work, seed: int) -> str:
    for path, placement, given in _cases(work, seed):
        crossings = [(crossing, crossing.type.bytes or 0) for crossing in placement.crossings]
        expected = sum(size for _, size in crossings)
        got = work.call("crossing_bytes", running.open_model(path), given=given)
        if require_type(got, Real, "crossing_bytes", "one number") != expected:
            mistakes = {
                "It counts elements, and not bytes.": sum(
                    size // c.type.itemsize for c, size in crossings
                ),
                "It counts one direction only.": sum(size for c, size in crossings if c.to_cpu),
                "It counts a tensor once for each of its readers.": sum(
                    size * len(c.readers) for c, size in crossings
                ),
                "It counts four bytes for an int8 element.": sum(
                    size // c.type.itemsize * 4 for c, size in crossings
                ),
            }
            raise Wrong(
                "That is not the number of bytes that change sides.",
                given=given,
                expected=f"{expected}, in {plural(len(crossings), 'tensor')}",
                got=got,
                cause=matching_cause(got, mistakes),
            )
    return "It counted the right bytes on five random models."


def check_vela(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    extra_ops = [*random.choice(FLOAT_ONLY, random.integers(2, 4)).tolist(), "GELU"]
    network = random_network(random, extra_ops)
    name = f"model{random.integers(1000)}"
    path = save_model(work, name, quantised(network, pictures(random, network.shape, 4)))
    folder = work.folder / "compiled"
    folder.mkdir()
    given = f"{name}.tflite, a random int8 model with {', '.join(extra_ops)}"
    got = work.call("left_by_vela", path, str(folder), given=given)
    require_type(got, list | tuple, "left_by_vela", "a list of operators' names")
    if not all(isinstance(op, str) for op in got):
        raise Wrong("`left_by_vela` should return a list of operators' names.", got=got)
    placement = litert.place(Path(path), "vela")
    with_partitions = [*placement.on_cpu, *["ethos-u"] * len(placement.partitions)]
    mistakes = {
        "It also lists each `ethos-u`, which is a partition on the NPU.": Counter(with_partitions),
        "Those are the operators of the original file.": Counter(placement.graph.op_types),
    }
    message = "Vela leaves other operators on the CPU, counted here by name."
    require_equal(
        dict(Counter(placement.on_cpu)), dict(Counter(got)), message, given=given, mistakes=mistakes
    )
    return f"It named the {plural(len(got), 'operator')} that Vela left on the CPU."
