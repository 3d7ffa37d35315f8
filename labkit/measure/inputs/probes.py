"""What a good tester would try once a model runs: other sizes, and awkward values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from labkit.measure.inputs.axes import Sizes
from labkit.measure.inputs.generate import Array, Change, Generator, Plan
from labkit.measure.inputs.roles import Condition
from labkit.measure.inputs.spec import dtype_of

Purpose = Literal[
    "first", "finite", "cache", "sizes", "arms", "integers", "range", "scale", "draws"
]

QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
LONG = 64  # an axis past this, such as an image's side, is not tried at a handful
MOST_PARTS = 6  # axes, inputs or conditions that are varied one at a time


@dataclass(frozen=True)
class Probe:
    """One thing to try. The first of `plans` that the model accepts is the one that counts.

    `parts` vary one axis or input at a time. They are needed if the model accepts no plan.
    """

    purpose: Purpose
    plans: Sequence[Plan]
    parts: Sequence["Probe"] = ()
    needed: bool = True  # if not, it is tried only while the budget lasts


def with_a_cache(generator: Generator, base: Plan) -> Probe:
    """A decoder's later step. Some take only one new token then."""
    filled = dict.fromkeys(generator.axes.of_kind("cache"), 5)
    one_token = dict.fromkeys(generator.axes.of_kind("length"), 1)
    return _resized(generator, base, [filled, filled | one_token] if filled else [], "cache")


def of_sizes(generator: Generator, base: Plan) -> Iterator[Probe]:
    """Every open axis at 1, and at a size that the file does not mention."""
    axes = generator.axes
    ones = dict.fromkeys(axes.kinds, 1)
    yield _each_axis(generator, base, [ones], [ones])

    mentioned = {*generator.roles.mentioned, *base.sizes.values()}

    def unmentioned(least: int) -> int:
        return next(size for size in count(max(least, 2)) if size not in mentioned)

    now = {axis: base.sizes[axis] for axis in axes.kinds}
    larger = {a: unmentioned(size if size > LONG else 2 * size) for a, size in now.items()}
    smaller = {axis: unmentioned(size // 3) for axis, size in now.items()}
    multiple = {axis: 2 * size for axis, size in now.items()}  # some models take only these
    # Fewer rows pay for the longer axes.
    few_rows = {axis: min(now[axis], 2) for axis in axes.of_kind("rows")}
    together = larger if few_rows.keys() == now.keys() else larger | few_rows
    yield _each_axis(generator, base, [together, smaller], [larger, smaller, multiple])


def with_odd_sizes(generator: Generator, base: Plan) -> Probe:
    """Every open axis at an odd size, and if the model allows it each at a different one."""
    alike, apart, above = {}, {}, {}
    for number, (axis, kind) in enumerate(generator.axes.kinds.items()):
        size = base.sizes[axis]
        alike[axis] = size // 2 | 1 if size > LONG else 3 if kind == "rows" else 5
        apart[axis] = alike[axis] + 2 * (number % 4)
        above[axis] = (size + 1) | 1
    return _each_axis(generator, base, [apart, alike], [alike, above])


def _resized(
    generator: Generator, base: Plan, choices: Sequence[Sizes], purpose: Purpose = "sizes"
) -> Probe:
    readings = [r for sizes in choices for r in generator.axes.readings({**base.sizes, **sizes})]
    return Probe(purpose, [replace(base, sizes=sizes) for sizes in readings])


def _each_axis(
    generator: Generator, base: Plan, together: Sequence[Sizes], alone: Sequence[Sizes]
) -> Probe:
    parts = [
        _resized(generator, base, [{axis: sizes[axis]} for sizes in alone])
        for axis in list(generator.axes.kinds)[:MOST_PARTS]
    ]
    # An axis that is 1 already may be so because nothing else ran.
    others = [{a: size for a, size in sizes.items() if base.sizes[a] != 1} for sizes in together]
    changed = [sizes for sizes in others if sizes]
    return replace(_resized(generator, base, [*together, *changed]), parts=parts)


def of_values(generator: Generator, base: Plan) -> Iterator[Probe]:
    """Other values at the sizes of `base`."""
    roles = generator.roles
    for condition in roles.conditions()[:MOST_PARTS]:
        yield from _other_arms(generator, base, condition)
    yield from _integers(generator, base)
    floats = generator.named("floats")
    free = [name for name in floats if not roles.steers_work(name)]
    if roles.operators & QUANTISERS:
        ranges = {name: roles.quantised_range(name) for name in free}
        # Where other nodes come before the quantiser its range is unknown, so try the usual ones.
        for usual, levels in (((0, 255), 256), ((-16, 16), 256), ((-256, 256), 2)):
            spread = {name: _spread(ranges[name] or usual, levels) for name in free}
            yield _changed("range", base, spread)
    for factor in (20, 0.001):
        yield replace(_changed("scale", base, dict.fromkeys(free, _times(factor))), needed=False)


def redraws(generator: Generator, first: Plan, draws: int) -> Iterator[Probe]:
    """More ordinary draws, for a model that quantises.

    A last-bit difference shows only if it tips some value over to the next integer. On a
    quantised MiniLM, one small draw caught that less than half the time.
    """
    longer = {axis: max(first.sizes[axis], LONG) for axis in generator.axes.of_kind("length")}
    for draw in range(1, draws + 1) if generator.roles.operators & QUANTISERS else ():
        yield _resized(generator, first.redrawn(draw), [longer, {}], "draws")


def _other_arms(generator: Generator, base: Plan, condition: Condition) -> Iterator[Probe]:
    """Inputs on the other side of whatever decides an If."""

    def deciding(names: list[str]) -> list[str]:
        return [name for name in names if name in condition.values_of]

    flags = deciding(generator.named("flags"))
    floats = deciding(generator.named("floats"))
    integers = deciding(generator.named("integers"))
    opposite = dict.fromkeys(flags, _negated) | dict.fromkeys(floats, _times(-1))
    yield _changed("arms", base, opposite)
    # An If inside another needs flags that disagree, so each is also flipped alone.
    for name in generator.named("flags")[:MOST_PARTS] if flags else ():
        yield _changed("arms", base, {name: _negated})
    for value in (False, True):
        yield _changed("arms", base, dict.fromkeys(flags, _filled(value)))
    measured = {
        axis for name in condition.shapes_of for axis in generator.axes.layout.get(name, ())
    }
    for threshold in condition.thresholds[:3]:
        for side in (1, -1, 0):
            changes = dict.fromkeys(integers, _filled(int(threshold) + side))
            changes |= dict.fromkeys(floats, _beyond(threshold, side))
            yield _changed("arms", base, changes)
        for axis in [axis for axis in generator.axes.kinds if axis in measured][:MOST_PARTS]:
            for size in (int(threshold), int(threshold) + 1) if threshold > 1 else ():
                one_row = dict.fromkeys(generator.axes.of_kind("rows"), 1)
                yield _resized(generator, base, [{axis: size}, one_row | {axis: size}], "arms")


def _integers(generator: Generator, base: Plan) -> Iterator[Probe]:
    roles, names = generator.roles, generator.named("integers")
    signed = [
        name
        for name in names
        if dtype_of(name, generator.types[name]).kind == "i" and not roles.is_token(name)
    ]
    may_be_zero = [name for name in names if not roles.is_divisor(name)]
    last_rows = {name: _filled(n - 1) for name in names if (n := roles.index_limit(name))}
    cheap = [name for name in signed if not roles.steers_work(name) and name not in last_rows]
    for changes, needed in (
        (dict.fromkeys(may_be_zero, _filled(0)), True),
        (dict.fromkeys(signed, _filled(-1)), True),
        (dict.fromkeys(signed, _below_minus_one), True),
        (dict.fromkeys(signed, _either_sign), False),
        (dict.fromkeys(cheap, _times(25)), False),
        (last_rows, False),
    ):
        alone = [{name: changes[name]} for name in list(changes)[:MOST_PARTS]]
        parts = [_changed("integers", base, change) for change in alone]
        yield replace(_changed("integers", base, changes), parts=parts, needed=needed)


def _changed(purpose: Purpose, base: Plan, changes: Mapping[str, Change]) -> Probe:
    return Probe(purpose, [replace(base, changes=changes)] if changes else [])


def _filled(value: float) -> Change:
    return lambda usual, rng: value


def _times(factor: float) -> Change:
    return lambda usual, rng: usual * factor


def _beyond(threshold: float, side: int) -> Change:
    """Values that are all above a threshold, all below it, or all on it."""
    return lambda usual, rng: threshold + side * (np.abs(usual) + abs(threshold))


def _spread(ends: tuple[float, float], levels: int) -> Change:
    """Values on a quantiser's own steps, where no rounding can tip them to the next."""
    return lambda usual, rng: rng.choice(np.linspace(*ends, levels), usual.shape)


def _negated(usual: Array, rng: np.random.RandomState) -> object:
    return np.logical_not(usual)


def _below_minus_one(usual: Array, rng: np.random.RandomState) -> object:
    return rng.randint(-3, -1, usual.shape)


def _either_sign(usual: Array, rng: np.random.RandomState) -> object:
    return usual * rng.choice([-1, 1], usual.shape)
