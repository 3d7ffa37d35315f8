"""Checks of the exercises that need PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, calls_to, load, require_equal, require_type

from ..models import networks
from ..models.agreement import Agreement
from ..models.extras import quiet_torch
from ..models.graphs import opset_of
from ..models.networks import Network
from ..models.trials import export_with_either
from .support import require_agreement, require_scores


def _as_step(work: Work, function: str) -> Callable[..., Any]:
    """A learner's function as a step of a network, for running in PyTorch."""
    import torch

    def step(*args: Any) -> Any:
        result = work.call(function, *args, given="a batch, in PyTorch")
        return require_type(result, torch.Tensor, function, "a tensor")

    return step


@quiet_torch()
def opset(work: Work, seed: int) -> str:
    lines = []
    # Only the exporter asked for can export each of these, so ignoring `dynamo` fails.
    for build, asked, dynamo in (
        (networks.attention, 14 + seed % 3, False),
        (networks.spectrum, 17, True),
    ):
        given = f"the {build.__name__} model, opset={asked}, dynamo={dynamo}"
        extra_args = (asked, dynamo)
        answer, path, _ = _run_export(work, "export_at", build(seed), extra_args, given)
        real = opset_of(load(path).outline)
        if not dynamo:
            message = "The file does not have the opset that was asked for."
            require_equal(asked, real, message, given=given)
        require_type(answer, int | np.integer, "export_at", "an `int`")
        message = "That is not the opset in the file."
        require_equal(real, answer, message, given=given)
        lines.append(
            f"{'dynamo' if dynamo else 'the tracer'} was asked for {asked} and gave {real}"
        )
    return f"You read it from the file: {'; '.join(lines)}."


@quiet_torch()
def either(work: Work, seed: int) -> str:
    import torch

    lines = []
    for build in (networks.spectrum, networks.attention):
        given = f"the {build.__name__} model"
        with calls_to(torch.onnx, "export") as tries:
            *_, found = _run_export(work, "export_either", build(seed), (), given)
        if tries and not tries[0].keywords.get("dynamo", True):
            raise Wrong("It tries the tracer first, and should try dynamo first.", given=given)
        lines.append(f"{build.__name__.capitalize()}: {found}.")
    return " ".join(lines)


def _run_export(
    work: Work, function: str, network: Network, extra_args: tuple[object, ...], given: str
) -> tuple[Any, Path, Agreement]:
    """Let the learner's function write a file, and compare that file with PyTorch."""
    path = work.folder / f"model{len(list(work.folder.iterdir()))}.onnx"
    expected = network.scores()
    args = (network.module, network.arguments(), str(path), *extra_args)
    answer = work.call(function, *args, given=given)
    if not path.is_file():
        raise Wrong(f"`{function}` wrote no file at `path`.", given=given)
    got = require_scores("the exported file", path, *network.fresh.values())
    found = require_agreement(expected, got, given)
    return answer, path, found


@quiet_torch()
def branch(work: Work, seed: int) -> str:
    original = networks.limiter(seed)
    one_loud = networks.signal(seed, 0.5)
    one_loud["x"][0, 0] = -4
    cases = {
        "a loud batch": original.fresh,
        "a batch with a peak of 1.02": networks.signal(seed + 3, 1.02),
        "a batch with a peak of 0.98": networks.signal(seed + 2, 0.98),
        "a quiet batch with one loud, negative sample": one_loud,
        "silence (all zeros)": networks.signal(seed, 0),
    }
    in_torch = original.using(_as_step(work, "limit_without_if"))
    for given, inputs in cases.items():
        require_agreement(original.scores(inputs), in_torch.scores(inputs), f"{given}, in PyTorch")
    model = export_with_either(original.using(work.value("limit_without_if")))
    unlimited = original.using(lambda x: x)
    cause = "Python made the choice, so the file holds only the path that the quiet example took."
    found = [
        require_agreement(
            original.scores(inputs),
            require_scores("the exported file", model, inputs),
            f"{given}, in ONNX Runtime, after exporting with a quiet one",
            {cause: unlimited.scores(inputs)},
        )
        for given, inputs in cases.items()
    ]
    return (
        f"Exported with a quiet batch, and right on {len(cases)} others. On a loud one: {found[0]}."
    )


@quiet_torch()
def gru(work: Work, seed: int) -> str:
    original, given = networks.text(seed), "sentences of 1 to 8 words, padded to 8"
    encode = _as_step(work, "encode_unpacked")

    def encode_and_check_shape(layer: Any, words: Any, lengths: Any) -> Any:
        state, wanted = encode(layer, words, lengths), (len(words), layer.hidden_size)
        message = "The state should have the shape [batch, hidden]."
        require_equal(wanted, tuple(state.shape), message, given=given)
        return state

    expected, got = original.scores(), original.using(encode_and_check_shape).scores()
    cause = "that exports, but the classifier needs the last real step."
    mistakes = {
        f"{name}: {cause}": original.using(step).scores()
        for name, step in networks.WRONG_ENCODERS.items()
    }
    require_agreement(expected, got, f"{given}, in PyTorch", mistakes)
    model = export_with_either(original.using(work.value("encode_unpacked")))
    found = require_agreement(
        expected,
        require_scores("the exported file", model, original.fresh),
        "sentences of other lengths than the example's, in ONNX Runtime",
    )
    return f"It exports, and matches the packed encoder on new sentences: {found}."
