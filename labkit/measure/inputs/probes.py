"""The edge cases to try once a model runs: other sizes and forms, branches and extreme values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, count, cycle, islice
from typing import Literal

import numpy as np

from labkit.measure.inputs.axes import Sizes, shared_axes
from labkit.measure.inputs.generate import Array, Form, Generator, Plan, Role, ValueChange
from labkit.measure.inputs.roles import Condition
from labkit.measure.inputs.spec import dtype_of
from labkit.measure.model.graph import overridable
from labkit.measure.model.tensor_types import TensorType

Purpose = Literal[
    "first", "finite", "cache", "sizes", "omitted", "sequences", "ranks", "defaults",
    "arms", "integers", "range", "scale", "draws", "values",
]  # fmt: skip

QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
LONG_AXIS = 64  # a longer axis, such as an image's side, is scaled and not set to 3 or 5
MAX_SUBPROBES = 6  # axes, inputs or conditions that are varied one at a time
MAX_DEFAULTS = 6  # a file with more has had its weights listed as inputs, and nobody feeds those


@dataclass(frozen=True)
class Probe:
    """One edge case. Its `plans` are alternatives, and the first that the model accepts is used.

    `subprobes` vary one axis or input at a time. They are the fallback if no plan is accepted.
    """

    purpose: Purpose
    plans: Sequence[Plan]
    subprobes: Sequence["Probe"] = ()
    needed: bool = True  # if not, it is tried only while the budget lasts


def cache_probe(generator: Generator, base: Plan) -> Probe:
    """A decoder's later step, with a filled cache. Some decoders then take only one new token."""
    filled = dict.fromkeys(generator.axes.of_kind("cache"), 5)
    one_token = dict.fromkeys(generator.axes.of_kind("length"), 1)
    return _size_probe(generator, base, [filled, filled | one_token] if filled else [], "cache")


def size_probes(generator: Generator, base: Plan) -> Iterator[Probe]:
    """Every open axis at 1, and at a size that the file does not mention."""
    axes = generator.axes
    ones = dict.fromkeys(axes.kinds, 1)
    yield _all_axes_probe(generator, base, [ones], [ones])

    mentioned_sizes = {*generator.roles.mentioned_sizes, *base.sizes.values()}

    def unmentioned_size(least: int) -> int:
        return next(size for size in count(max(least, 2)) if size not in mentioned_sizes)

    now = {axis: base.sizes[axis] for axis in axes.kinds}
    larger = {
        a: unmentioned_size(size if size > LONG_AXIS else 2 * size) for a, size in now.items()
    }
    smaller = {axis: unmentioned_size(size // 3) for axis, size in now.items()}
    multiple = {axis: 2 * size for axis, size in now.items()}  # some models take only these
    # The batch shrinks, so that the longer axes stay within the budget.
    few_rows = {axis: min(now[axis], 2) for axis in axes.of_kind("rows")}
    together = larger if few_rows.keys() == now.keys() else larger | few_rows
    yield _all_axes_probe(generator, base, [together, smaller], [larger, smaller, multiple])


def odd_size_probe(generator: Generator, base: Plan) -> Probe:
    """Every open axis at an odd size, and if the model allows it each at a different one."""
    equal, distinct, above = {}, {}, {}
    for number, (axis, kind) in enumerate(generator.axes.kinds.items()):
        size = base.sizes[axis]
        equal[axis] = size // 2 | 1 if size > LONG_AXIS else 3 if kind == "rows" else 5
        distinct[axis] = equal[axis] + 2 * (number % 4)
        above[axis] = (size + 1) | 1
    return _all_axes_probe(generator, base, [distinct, equal], [equal, above])


def _size_probe(
    generator: Generator, base: Plan, choices: Sequence[Sizes], purpose: Purpose = "sizes"
) -> Probe:
    """A probe with a plan for each of `choices`. Axes that they omit keep their size."""
    interpretations = [
        r for sizes in choices for r in generator.axes.interpretations({**base.sizes, **sizes})
    ]
    return Probe(purpose, [replace(base, sizes=sizes) for sizes in interpretations])


def _all_axes_probe(
    generator: Generator, base: Plan, together: Sequence[Sizes], separately: Sequence[Sizes]
) -> Probe:
    """A probe that resizes all axes `together`, with subprobes that do so `separately`."""
    subprobes = [
        _size_probe(generator, base, [{axis: sizes[axis]} for sizes in separately])
        for axis in list(generator.axes.kinds)[:MAX_SUBPROBES]
    ]
    # An axis may be at 1 because no other size ran, so also try leaving such axes unchanged.
    others = [{a: size for a, size in sizes.items() if base.sizes[a] != 1} for sizes in together]
    changed = [sizes for sizes in others if sizes]
    return replace(_size_probe(generator, base, [*together, *changed]), subprobes=subprobes)


def form_probes(generator: Generator, base: Plan, max_omissions: int) -> Iterator[Probe]:
    """Optional inputs left out, empty and uneven sequences, and ranks that are left open."""
    types, axes, shapes = generator.types, generator.axes, generator.axes.shapes(base.sizes)

    def probe(purpose: Purpose, *choices: Mapping[str, Form]) -> Probe:
        return Probe(purpose, [replace(base, forms=forms) for forms in choices if forms])

    optional = [name for name in types if types[name].HasField("optional_type")]
    # The simplest come first: all are left out, then one, then all but one, and so on.
    counts = sorted(range(1, len(optional) + 1), key=lambda n: min(n, len(optional) - n))
    for names in islice(chain(*(combinations(optional, n) for n in counts)), max_omissions):
        yield probe("omitted", dict.fromkeys(names))

    sequences, shared = list(axes.items), shared_axes(types.values())
    for names in (tuple(sequences), *combinations(sequences[:MAX_SUBPROBES], 1)):
        yield probe("sequences", {name: [] for name in names})
    for axis in [axis for axis in axes.kinds if axis.startswith("#") or axis not in shared]:
        uneven: dict[str, Form] = {
            name: [
                axes.shapes({**base.sizes, axis: (base.sizes[axis], 1, 3)[item % 3]})[name]
                for item in range(base.sizes[axes.items[name]])
            ]
            for name in sequences
            if axis in axes.layout[name]
        }
        yield probe("sequences", uneven)

    unranked = [n for n in types if axes.layout[n] and TensorType.of(types[n]).shape is None]
    for rank in (0, 1, 3, 4):
        forms = {n: (2, 2, *shapes[n])[4 - rank :] for n in unranked if n not in sequences}
        alone = [{name: forms[name]} for name in list(forms)[:MAX_SUBPROBES]]
        yield replace(probe("ranks", forms, *alone), needed=False)


def default_probe(generator: Generator, base: Plan) -> Probe:
    """Other values for the inputs that have a default, which a fusion may take for constants."""
    roles, names = generator.roles, overridable(generator.roles.model)
    overrides = {}
    for name in names if len(names) <= MAX_DEFAULTS else ():
        stored, readers = roles.constant(name), {node.op_type for node, _ in roles.uses(name)}
        # Switching on a Dropout's training mode would make the outputs random.
        if stored.size and stored.dtype.kind in "fiub" and readers and "Dropout" not in readers:
            overrides[name] = _another_value(stored)

    def probe(*names: str) -> Probe:
        chosen = {name: overrides[name] for name in names}
        return Probe("defaults", [replace(base, overrides=chosen)] if chosen else [])

    return replace(probe(*overrides), subprobes=[probe(name) for name in overrides])


def value_probes(generator: Generator, base: Plan) -> Iterator[Probe]:
    """Other values at the sizes of `base`."""
    roles = generator.roles
    for condition in roles.conditions()[:MAX_SUBPROBES]:
        yield from _branch_probes(generator, base, condition)
    yield from _integer_probes(generator, base)
    floats = generator.inputs_with_role("floats")
    free = [name for name in floats if not roles.controls_workload(name)]
    if roles.operators & QUANTISERS:
        ranges = {name: roles.quantised_range(name) for name in free}
        # Where other nodes come before the quantiser its range is unknown, so try the usual ones.
        for usual, levels in (((0, 255), 256), ((-16, 16), 256), ((-256, 256), 2)):
            spread = {name: _on_quantisation_grid(ranges[name] or usual, levels) for name in free}
            yield _value_probe("range", base, spread)
    if "DequantizeLinear" in roles.operators:
        # A sum saturates only where neighbouring values are both near an end, as few draws are.
        ends = {
            name: _on_quantisation_grid((limits.min, limits.max), 2)
            for name in generator.inputs_with_role("integers")
            if (limits := np.iinfo(dtype_of(name, generator.types[name]))).bits == 8
        }
        yield replace(_value_probe("range", base, ends), needed=False)
    for factor in (20, 0.001):
        yield replace(
            _value_probe("scale", base, dict.fromkeys(free, _times(factor))), needed=False
        )


def redraw_probes(generator: Generator, first: Plan, draws: int) -> Iterator[Probe]:
    """More ordinary draws, for a model that quantises.

    A difference in a float's last bit shows only if some value then rounds to another integer. On a
    quantised MiniLM, one small draw caught that less than half the time.
    """
    longer = {axis: max(first.sizes[axis], LONG_AXIS) for axis in generator.axes.of_kind("length")}
    for draw in range(1, draws + 1) if generator.roles.operators & QUANTISERS else ():
        yield _size_probe(generator, first.redrawn(draw), [longer, {}], "draws")


def further_draws(generator: Generator, base: Plan, others: Sequence[Plan]) -> Iterator[Plan]:
    """Endless plans with new random values: `base`, alternating with each of `others`.

    Half of them also vary what an ordinary draw holds steady, which the model may reject.
    """
    varied: dict[Role, ValueChange] = {
        "flags": _random_flags,
        "mask": _random_padding,
        "control": _either_sign,
        "words": _some_unknown_words,
        "map": _some_keys,
    }
    changes = {name: varied[role] for name, role in generator.role.items() if role in varied}
    plans = [plan for other in others or [base] for plan in (base, other)]
    plans += [replace(plan, changes={**changes, **plan.changes}) for plan in plans]
    # The seeds are far apart, so that the draws of seed 1 are not those of seed 0 again.
    return (plan.redrawn(1_000_003 * draw) for draw, plan in enumerate(cycle(plans), 1))


def _branch_probes(generator: Generator, base: Plan, condition: Condition) -> Iterator[Probe]:
    """Inputs meant to send an If down its other branch."""

    def deciding(names: list[str]) -> list[str]:
        return [name for name in names if name in condition.values_of]

    flags = deciding(generator.inputs_with_role("flags"))
    floats = deciding(generator.inputs_with_role("floats"))
    integers = deciding(generator.inputs_with_role("integers"))
    opposite = dict.fromkeys(flags, _negated) | dict.fromkeys(floats, _times(-1))
    yield _value_probe("arms", base, opposite)
    # An If inside another needs flags that disagree, so each is also flipped alone.
    for name in generator.inputs_with_role("flags")[:MAX_SUBPROBES] if flags else ():
        yield _value_probe("arms", base, {name: _negated})
    for value in (False, True):
        yield _value_probe("arms", base, dict.fromkeys(flags, _filled(value)))
    measured = {
        axis
        for name in condition.shapes_of
        for axis in (*generator.axes.layout.get(name, ()), generator.axes.items.get(name))
    }
    for threshold in condition.thresholds[:3]:
        for side in (1, -1, 0):
            changes = dict.fromkeys(integers, _filled(int(threshold) + side))
            changes |= dict.fromkeys(floats, _relative_to_threshold(threshold, side))
            yield _value_probe("arms", base, changes)
        for axis in [axis for axis in generator.axes.kinds if axis in measured][:MAX_SUBPROBES]:
            for size in (int(threshold), int(threshold) + 1) if threshold > 1 else ():
                one_row = dict.fromkeys(generator.axes.of_kind("rows"), 1)
                yield _size_probe(generator, base, [{axis: size}, one_row | {axis: size}], "arms")


def _integer_probes(generator: Generator, base: Plan) -> Iterator[Probe]:
    roles, names = generator.roles, generator.inputs_with_role("integers")
    signed = [
        name
        for name in names
        if dtype_of(name, generator.types[name]).kind == "i" and not roles.is_token(name)
    ]
    may_be_zero = [name for name in names if not roles.is_divisor(name)]
    last_rows = {name: _filled(n - 1) for name in names if (n := roles.index_limit(name))}
    cheap = [name for name in signed if not roles.controls_workload(name) and name not in last_rows]
    for changes, needed in (
        (dict.fromkeys(may_be_zero, _filled(0)), True),
        (dict.fromkeys(signed, _filled(-1)), True),
        (dict.fromkeys(signed, _below_minus_one), True),
        (dict.fromkeys(signed, _either_sign), False),
        (dict.fromkeys(cheap, _times(25)), False),
        (last_rows, False),
    ):
        separately = [{name: changes[name]} for name in list(changes)[:MAX_SUBPROBES]]
        subprobes = [_value_probe("integers", base, change) for change in separately]
        yield replace(_value_probe("integers", base, changes), subprobes=subprobes, needed=needed)


def _value_probe(purpose: Purpose, base: Plan, changes: Mapping[str, ValueChange]) -> Probe:
    return Probe(purpose, [replace(base, changes=changes)] if changes else [])


def _filled(value: float) -> ValueChange:
    return lambda usual, rng: value


def _times(factor: float) -> ValueChange:
    return lambda usual, rng: usual * factor


def _relative_to_threshold(threshold: float, side: int) -> ValueChange:
    """Values that are all above a threshold, all below it, or all on it."""
    return lambda usual, rng: threshold + side * (np.abs(usual) + abs(threshold))


def _on_quantisation_grid(bounds: tuple[float, float], levels: int) -> ValueChange:
    """Values that a quantiser represents exactly, so that rounding cannot change their integer."""
    return lambda values, rng: rng.choice(np.linspace(*bounds, levels), values.shape)


def _another_value(stored: Array) -> Array:
    """The opposite flags, or numbers one further from zero, so that whole ones stay whole."""
    moved = ~stored if stored.dtype.kind == "b" else stored + np.where(stored < 0, -1, 1)
    return np.asarray(moved).astype(stored.dtype)


def _negated(usual: Array, rng: np.random.RandomState) -> object:
    return np.logical_not(usual)


def _below_minus_one(usual: Array, rng: np.random.RandomState) -> object:
    return rng.randint(-3, -1, usual.shape)


def _either_sign(usual: Array, rng: np.random.RandomState) -> object:
    return usual * rng.choice([-1, 1], usual.shape)


def _random_flags(usual: Array, rng: np.random.RandomState) -> object:
    return rng.random_sample(usual.shape) < 0.5


def _random_padding(usual: Array, rng: np.random.RandomState) -> object:
    """A mask whose rows each start with ones and end with zeros, as fused attention requires."""
    width = usual.shape[-1] if usual.ndim else 0
    return np.arange(width) <= rng.randint(0, width, (*usual.shape[:-1], 1)) if width else usual


def _some_unknown_words(usual: Array, rng: np.random.RandomState) -> object:
    unknown = rng.choice(["", "Not in the vocabulary"], usual.shape)
    return np.where(rng.random_sample(usual.shape) < 0.5, usual, unknown)


def _some_keys(keys: Array, rng: np.random.RandomState) -> object:
    return rng.permutation(keys)[: rng.randint(len(keys)) + 1]
