"""Small PyTorch classifiers, each hard to export in its own way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .agreement import Array

ROWS, WIDTH, STEPS, WORDS, CLASSES = 100, 16, 8, 30, 5

Inputs = dict[str, Array]
Forward = Callable[..., Any]


@dataclass(frozen=True)
class Network:
    """A module, the `example` to export it with, and `fresh` inputs of the same shapes."""

    module: Any
    example: Inputs
    fresh: Inputs

    def using(self, step: Forward) -> "Network":
        """The same weights, with another function for the step that is hard to export."""
        return replace(self, module=_module(self.module.wiring, step, self.module.layers))

    def arguments(self, inputs: Inputs | None = None) -> tuple[Any, ...]:
        import torch

        return tuple(map(torch.tensor, (inputs or self.example).values()))

    def scores(self, inputs: Inputs | None = None) -> Array:
        """What PyTorch itself answers, by default for the fresh inputs."""
        return np.asarray(self.module(*self.arguments(inputs or self.fresh)).detach().numpy())

    def export(self, path: Path, dynamo: bool, opset: int | None = None) -> None:
        import torch

        options = {"dynamo": dynamo, "opset_version": opset, "input_names": list(self.example)}
        torch.onnx.export(self.module, self.arguments(), str(path), **options)


def _module(wiring: Forward, step: Forward, layers: Any) -> Any:
    """A module that computes `wiring(layers, step, *inputs)`, so that `step` can be replaced."""
    import torch

    class Classifier(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.wiring, self.layers = wiring, layers

        def forward(self, *inputs: Any) -> Any:
            return wiring(self.layers, step, *inputs)

    return Classifier().eval()


@contextmanager
def _seeded(seed: int) -> Iterator[Any]:
    """`torch.nn`, making the same weights each time and leaving the learner's generator alone."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield torch.nn


def signal(seed: int, peak: float) -> Inputs:
    """A batch of recordings whose loudest sample has exactly this size."""
    x = np.random.default_rng(seed).uniform(-1, 1, (ROWS, WIDTH)).astype(np.float32)
    return {"x": x / np.abs(x).max() * np.float32(peak)}


def _classifier(seed: int, step: Forward, features: int = WIDTH, peak: float = 3) -> Network:
    """`step`, then Linear, Mish and Linear."""
    with _seeded(seed) as nn:
        head = nn.Sequential(nn.Linear(features, 12), nn.Mish(), nn.Linear(12, CLASSES, bias=False))
    module = _module(lambda head, step, x: head(step(x)), step, head)
    return Network(module, signal(seed, peak), signal(seed + 1, 3))


def mish(seed: int) -> Network:
    return _classifier(seed, lambda x: x)


def attention(seed: int) -> Network:
    from torch.nn.functional import scaled_dot_product_attention

    def attend(x: Any) -> Any:
        tokens = x.reshape(-1, 4, WIDTH // 4)
        return scaled_dot_product_attention(tokens, tokens, tokens).flatten(1)

    return _classifier(seed, attend)


def spectrum(seed: int) -> Network:
    import torch

    return _classifier(seed, lambda x: torch.fft.rfft(x).abs(), WIDTH // 2 + 1)


def limiter(seed: int) -> Network:
    """Its example is quiet and its fresh input is loud, so they take different branches."""

    def limit(x: Any) -> Any:
        peak = x.abs().max()
        if peak > 1:
            x = x / peak
        return x

    return _classifier(seed, limit, peak=0.5)


def text(seed: int) -> Network:
    def packed(gru: Any, words: Any, lengths: Any) -> Any:
        pack = nn.utils.rnn.pack_padded_sequence
        return gru(pack(words, lengths, batch_first=True, enforce_sorted=False))[1][0]

    def wiring(layers: Any, encode: Forward, tokens: Any, lengths: Any) -> Any:
        embed, gru, head = layers
        return head(encode(gru, embed(tokens), lengths))

    def sentences() -> Inputs:
        lengths = rng.permutation(np.arange(ROWS, dtype=np.int64) % STEPS + 1)
        tokens = rng.integers(1, WORDS, (ROWS, STEPS), dtype=np.int64)
        return {"tokens": tokens * (np.arange(STEPS) < lengths[:, None]), "lengths": lengths}

    rng = np.random.default_rng(seed)
    with _seeded(seed) as nn:
        layers = nn.ModuleList(
            [
                nn.Embedding(WORDS, 10, padding_idx=0),
                nn.GRU(10, 12, batch_first=True),
                nn.Linear(12, CLASSES, bias=False),
            ]
        )
    return Network(_module(wiring, packed, layers), sentences(), sentences())


def _mean_of_real_steps(gru: Any, words: Any, lengths: Any) -> Any:
    import torch

    real = torch.arange(words.shape[1]) < lengths[:, None]
    return (gru(words)[0] * real[:, :, None]).sum(1) / lengths[:, None]


# Rewrites of the text encoder that export without an error, but compute something else.
WRONG_ENCODERS: dict[str, Forward] = {
    "Mean of the real steps": _mean_of_real_steps,
    "Mean of all steps": lambda gru, words, lengths: gru(words)[0].mean(1),
    "Last step, padding included": lambda gru, words, lengths: gru(words)[0][:, -1],
}

NETWORKS = {build.__name__: build for build in (mish, attention, spectrum, limiter, text)}
