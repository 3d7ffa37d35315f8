"""Which of the file's tensors each tensor of an optimised graph stands for.

Passes rename what they touch, and may transpose it, reshape it or change int8 to uint8. After
several passes nothing may be left to recognise. One pass changes little, so the names are followed
through the optimiser one pass at a time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import Graph
from labkit.measure.passes.diff import aliases
from labkit.measure.passes.replay import Replay
from labkit.measure.sessions.evaluation import Evaluation, evaluate
from labkit.measure.sessions.snapshot import Snapshot

SAME_VALUES = {"Identity", "Transpose", "Reshape"}  # these only move the values of their input
MAX_AXES = 6  # every order of the axes is tried, and seven have 5,040


def stages_up_to(model: Model, end: Snapshot, loaded: Snapshot | None = None) -> list[Graph]:
    """The graphs from `model` as it is `loaded` to `end`, or nothing if no tensor was renamed.

    Only a level that makes new names is replayed pass by pass.
    """
    if end.level is Level.DISABLE_ALL or end.graph.producers.keys() <= model.graph.producers.keys():
        return []
    start = loaded or evaluate(model, Level.DISABLE_ALL).snapshot
    stages, replay = [start], Replay(model, feeds=[], seconds=0)
    for level in list(Level)[1 : list(Level).index(end.level) + 1]:
        made = end if level is end.level else evaluate(model, level).snapshot
        if made.error:  # a fault of a lower level, which a later pass removes
            continue
        if not made.graph.producers.keys() <= start.graph.producers.keys():
            steps = replay.steps(Evaluation(start), Evaluation(made))
            stages += [step.snapshot for _, step in steps]
        stages.append(made)
        start = made
    return [stage.graph for stage in dict.fromkeys(stages) if not stage.error]


def file_names(model: Model, stages: Sequence[Graph]) -> dict[str, str]:
    """The file's name for each tensor of the last of `stages` that has one."""
    file, loaded = model.graph, stages[0]
    names = {new: old for new, old in _renamed(file, loaded).items() if old in file.producers}
    # Loading inlines local functions. `h` in the second call of Block is then named `Block#2/h`.
    calls = Counter[tuple[str, str]]()
    functions = "|".join(re.escape(function.name) for function in model.outline.functions)
    for name in loaded.producers if functions else ():
        if found := re.fullmatch(rf"_inlfunc_({functions})_(?:token_\d+_)?(.+)", name):
            calls[found[1], found[2]] += 1
            names[name] = f"{found[1]}#{calls[found[1], found[2]]}/{found[2]}"
    for before, after in pairwise(stages):
        names = {new: names[old] for new, old in _renamed(before, after).items() if old in names}
    return names


def _renamed(before: Graph, after: Graph) -> dict[str, str]:
    """The tensor before one pass that each tensor after it stands for.

    `aliases` knows a tensor by the node that makes it. The rest are known by the node that reads
    them: if Sigmoid read `r` and now reads `r_post_dq`, then `r_post_dq` stands for `r`.
    """
    alias = aliases(before, after)[0]
    for node in reversed(after.nodes):
        old_name = next((alias[name] for name in node.outputs if name in alias), "")
        while old_name in before.producers:
            old = before.nodes[before.producers[old_name]]
            if old.label == node.label:
                for name, old_input in zip(node.inputs, old.inputs, strict=False):
                    alias.setdefault(name, old_input)
            elif node.op_type in SAME_VALUES:  # the pass added this node
                alias.setdefault(node.inputs[0], old_name)
            elif old.op_type in SAME_VALUES:  # the pass removed that one, so look behind it
                old_name = old.inputs[0]
                continue
            break
    return alias


def restored(value: Any, like: Any) -> Any:
    """A renamed tensor in the type and shape of `like`, in the way that brings it closest.

    The result is None if it cannot be the same tensor, or if its layout cannot be undone.
    """
    if not all(isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in (value, like)):
        return None
    if {value.dtype.name, like.dtype.name} == {"int8", "uint8"}:
        value = np.asarray(value.view(np.uint8) ^ 128).view(like.dtype)  # adds or subtracts 128
    if value.size != like.size or value.dtype.kind != like.dtype.kind:
        return None
    value, shape = value.squeeze(), like.squeeze().shape
    orders = permutations(range(value.ndim)) if value.ndim <= MAX_AXES else ()
    transposed = [view for view in map(value.transpose, orders) if view.shape == shape]
    options = (each.reshape(like.shape) for each in transposed or [value])
    distance, best = min(((_distance(x, like), x) for x in options), key=lambda pair: pair[0])
    # Transposes and Reshapes together give layouts that were not tried. The values are then the
    # same in another order, which must not pass for a difference.
    if distance and distance > 1000 * _distance(np.sort(best, None), np.sort(like, None)):
        return None
    return best


def _distance(a: Any, b: Any) -> float:
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(a, b, dtype=np.float64))
        return float(np.sum(apart, where=np.isfinite(apart)) + np.sum(np.isnan(a) != np.isnan(b)))
