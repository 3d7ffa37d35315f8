"""The rule that tells rounding from a real difference.

Optimising reorders float arithmetic, so the last bits of an output are expected to change. Each
float type has a tolerance for that (`distance.PRECISIONS`), as a share of the output's largest
magnitude, and a gap within it is always rounding. But a model can magnify a last bit far past any
fixed tolerance. So for a larger gap we measure the model's own *noise*: we perturb its inputs or
weights by a rounding error, run it unoptimised, and see how far the output moves. These runs are
made only when a gap needs them, and for floats never if the user fixed the tolerance.

On the first trial, the noise can widen the tolerance (`Rounding.first_trial_tolerance`):

1. Move every float input by its last bit. The noise explains the gaps if each of them is at most
   `NOISE_MARGIN` times the noise of its own output.
2. If it does not, and no gap is above `NOISE_CEILING`, move the weights by their last bit. This is
   for models whose inputs are token ids, which have no last bit to move.
3. If neither explains the gaps, the type's tolerance stands and the answers are different.
4. If the gaps and the noise are at most `NOISE_CEILING`, the tolerance grows to cover them. Above
   that, a fault could hide in the noise: the tolerance is `too_wide`, and nothing is decided.

For example, take a float32 model, whose tolerance is 1e-5, with a gap of 4e-5. If its noise is
1e-5, the tolerance becomes 8e-5 and the answers are the same. If it is 1e-7, they are different.

A model that quantises gets no wider tolerance. One last bit can push a value to the next integer,
so its noise would excuse the very differences that we look for. Its first few draws keep the
type's tolerance too.

The search's other trials need another rule. On an unusual input (one row, huge values), or on one
of dozens of draws, an output may be a single value that happens to be near 0, or two scores may be
all but tied, so a large gap can be harmless. `Rounding.explains` excuses a gap within any of these:

1. `NOISE_MARGIN` times the tolerance, of this trial's magnitude or the first's if that is larger.
2. In a model that quantises, one quantisation step of the output, or `QUANTISED_SHARE` of it.
3. `TIE_MARGIN` times the noise from moving this trial's inputs, or the weights, by the tolerance.
   That is far more than a last bit, so it breaks any tie that rounding could break. For labels,
   the number of values that changed must be within that margin too.
4. `NOISE_MARGIN` times the noise from the weights' last bit, up to `NOISE_CEILING`.

A tolerance that the user fixed bounds floats only, so a tie between labels is still excused.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx

from labkit.measure.inputs.search import Trial
from labkit.measure.levels import Level
from labkit.measure.model import SMALL_BYTES, Model, load
from labkit.measure.model.graph import all_nodes, all_tensors
from labkit.measure.notes import note
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.distance import Gap, Tolerance

# The noise is one sample, from a change in one place, while optimising rounds differently at many
# nodes. So a harmless gap can be several times the noise.
NOISE_MARGIN = 8
# The same, where the inputs or weights were moved by the whole tolerance and not by a last bit.
TIE_MARGIN = 2
# One random move may run along a tie and not across it, so a small model is moved in several ways.
TIE_MOVES, SMALL_MODEL_BYTES = 4, 2**24
# A gap above this share of an output matters to its user whatever caused it, so on an ordinary
# draw no noise can make it count as the same.
NOISE_CEILING = 1e-3
# A few inner values that round to the next integer can move a quantised model's output this far.
QUANTISED_SHARE = 0.02
# Perturbing the weights needs a second copy of them in memory, so a larger model goes without.
MAX_PERTURBED_BYTES = 2**30

Move = Callable[[Any, Any], Any]  # from an array, and a random sign for each value, to another
NoiseCache = dict[tuple[Trial, float, bool], list[Gap]]  # by the arguments of `Rounding._noise_on`


@dataclass(frozen=True, eq=False)
class Rounding:
    """The rule for one model. `precision` is the tolerance before any allowance for noise.

    `noise` caches runs by trial, and can be shared by rules that have trials in common.
    """

    model: Model
    trials: Sequence[Trial]
    precision: Tolerance
    fixed: bool
    quantises: bool
    noise: NoiseCache

    def first_trial_tolerance(self, gaps: list[Gap]) -> Tolerance:
        """The tolerance that these gaps on the first trial are held to."""
        excess = [gap for gap in gaps if not gap.within(self.precision.relative)]
        never_rounding = any(gap.exact or math.isinf(gap.relative) for gap in excess)
        if not excess or never_rounding or self.fixed or self.quantises:
            return self.precision
        small = all(gap.within(NOISE_CEILING) for gap in excess)
        noise = _noise_that_explains(excess, self._last_bit_of_inputs)
        if noise is None and small:
            noise = _noise_that_explains(excess, self._last_bit_of_weights)
            if noise is not None and noise > NOISE_CEILING:
                noise = None
        if noise is None:
            return self.precision
        if noise > NOISE_CEILING or not small:
            reason = note("swamped", noise=f"{noise:.2g}")
            return Tolerance(NOISE_MARGIN * noise, reason, too_wide=True)
        share = min(NOISE_MARGIN * noise, NOISE_CEILING)
        return Tolerance(share, note("sensitive", tolerance=f"{share:.2g}", noise=f"{noise:.2g}"))

    def explains(self, trial: Trial, gap: Gap) -> bool:
        """Whether rounding explains a gap on one of the search's unusual inputs."""
        share = self.precision.relative
        if gap.within(share):
            return True
        magnitude = max(gap.magnitude, distance.magnitude(self.trials[0].outputs[gap.output]))
        margin = 1 if self.fixed else NOISE_MARGIN
        if not gap.exact and gap.difference <= margin * share * magnitude:
            return True
        if self.fixed:
            return gap.exact and self._is_within_noise(trial, gap)
        if self.quantises and gap.difference <= self._quantisation_allowance(gap.output, magnitude):
            return True
        if self._is_within_noise(trial, gap):
            return True
        small = gap.within(NOISE_CEILING)
        return small and _noise_that_explains([gap], self._last_bit_of_weights) is not None

    def _is_within_noise(self, trial: Trial, gap: Gap) -> bool:
        """Whether slightly other inputs or weights move the unoptimised output about as far."""
        share = distance.float_tolerance(self.model.outline).relative
        if not self.fixed:
            share = max(share, self.precision.relative)
        if self.quantises and gap.exact and not self._quantisation_allowance(gap.output, 1):
            share = QUANTISED_SHARE  # the scores behind a label may be a step or two apart
        for of_weights in (False, True) if self._is_small(trial) else (False,):
            noise = [n for n in self._noise_on(trial, share, of_weights) if n.output == gap.output]
            far = any(gap.difference <= TIE_MARGIN * each.difference for each in noise)
            many = any(gap.changed <= TIE_MARGIN * each.changed for each in noise)
            if far and (many or not gap.exact):
                return True
        return False

    def _is_small(self, trial: Trial) -> bool:
        fed = sum(array.nbytes for array in distance.arrays(list(trial.feeds.values())))
        return self.model.stored_bytes + 64 * fed < SMALL_MODEL_BYTES

    def _quantisation_allowance(self, output: str, magnitude: float) -> float:
        """How far an output may move when quantised values round to the next integer.

        Its step is the smallest distance between the values that it took in any trial. One and a
        half steps admit one step, whatever its own rounding, and do not admit two.
        """
        values = [
            array.ravel()[: 2**16]  # a sample is enough to find the step
            for array in distance.arrays([trial.outputs[output] for trial in self.trials])
            # Integers wider than 16 bits are indices or counts, and not quantised values.
            if array.dtype.kind == "f" or (array.dtype.kind in "iu" and array.itemsize <= 2)
        ]
        if not values:
            return 0
        pooled = np.concatenate(values).astype(np.float64)
        steps = np.diff(np.unique(pooled[np.isfinite(pooled)]))
        return max(QUANTISED_SHARE * magnitude, 1.5 * steps.min() if steps.size else 0)

    def _noise_on(self, trial: Trial, share: float, of_weights: bool) -> list[Gap]:
        """How far the outputs move when a trial's inputs, or the weights, move by `share`.

        Each move is made in both directions, since a discontinuity is on one side only.
        """
        if (key := (trial, share, of_weights)) not in self.noise:
            seeds = range(TIE_MOVES if self._is_small(trial) else 1)
            moves = [(partial(_scaled, by), seed) for seed in seeds for by in (share, -share)]
            if of_weights:
                runs = [(_perturb_weights(self.model, *move), [trial.feeds]) for move in moves]
            else:
                # What replaces a default may be exact by design, such as an exponent.
                exact = {n: trial.feeds[n] for n in trial.feeds.keys() - self.model.graph.inputs}
                runs = [(self.model, [{**_perturb(trial.feeds, *move), **exact} for move in moves])]
            self.noise[key] = [gap for model, feeds in runs for gap in _rerun(model, trial, feeds)]
        return self.noise[key]

    @cached_property
    def _last_bit_of_inputs(self) -> list[Gap]:
        return _rerun(self.model, self.trials[0], [_perturb(self.trials[0].feeds, _next_float)])

    @cached_property
    def _last_bit_of_weights(self) -> list[Gap]:
        if self.model.stored_bytes > MAX_PERTURBED_BYTES:
            return []
        perturbed = _perturb_weights(self.model, _next_float)
        return _rerun(perturbed, self.trials[0], [self.trials[0].feeds])


def _rerun(model: Model, trial: Trial, feeds: list[Feeds]) -> list[Gap]:
    """The gaps between a trial's outputs and those of the unoptimised `model` on each `feeds`."""
    return [
        gap
        for outputs in evaluate(model, Level.DISABLE_ALL, feeds=feeds, save=False).results
        if not isinstance(outputs, SessionError)
        for gap in distance.gaps(trial.outputs, outputs, finite_only=not trial.ordinary)
    ]


def _noise_that_explains(gaps: list[Gap], noise: list[Gap]) -> float | None:
    """The largest relative noise in the outputs of `gaps`, or None unless it explains them all."""
    shares = [
        max((each.relative for each in noise if each.output == gap.output), default=0)
        for gap in gaps
    ]
    explained = all(gap.within(NOISE_MARGIN * n) for gap, n in zip(gaps, shares, strict=True))
    return max(shares) if explained and math.isfinite(max(shares)) else None


def _next_float(array: Any, signs: Any) -> Any:
    return np.nextafter(array, (signs * np.inf).astype(array.dtype))


def _scaled(share: float, array: Any, signs: Any) -> Any:
    return array * (1 + share * signs)


def _perturb(feeds: Feeds, move: Move, seed: int = 0) -> Feeds:
    """`feeds` with each float array changed by `move`, those in sequences included."""
    rng = np.random.RandomState(seed)
    return {name: _moved(value, move, rng) for name, value in feeds.items()}


def _perturb_weights(model: Model, move: Move, seed: int = 0) -> Model:
    """A copy of `model` with its weights and its dequantisation scales changed by `move`."""
    proto, rng = model.whole(), np.random.RandomState(seed)
    scales = {node.input[1] for node in all_nodes(proto) if node.op_type == "DequantizeLinear"}
    for tensor in all_tensors(proto):
        # Other tensors may be exact by design, such as an exponent or the scales of a Resize.
        inexact = len(tensor.dims) > 1 or tensor.ByteSize() > SMALL_BYTES or tensor.name in scales
        if inexact and tensor.data_type in distance.PRECISIONS:
            values = onnx.numpy_helper.to_array(tensor)
            if (values != np.rint(values)).any():  # whole numbers may be a mask, or indices
                moved = _moved(values, move, rng)
                tensor.CopyFrom(onnx.numpy_helper.from_array(moved, tensor.name))
    return load(proto)


def _moved(value: Any, move: Move, rng: np.random.RandomState) -> Any:
    if isinstance(value, list):
        return [_moved(item, move, rng) for item in value]
    if not (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        return value
    signs = np.asarray(rng.choice([-1.0, 1.0], value.shape))
    with np.errstate(over="ignore"):  # a mask's lowest float may become infinite
        return np.asarray(move(value, signs)).astype(value.dtype)
