"""Making a set of inputs that is valid for a model and exercises it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.measure.inputs.axes import Axes, Shape, Sizes
from labkit.measure.inputs.roles import Roles
from labkit.measure.inputs.spec import (
    MAX_INPUT_BYTES,
    InputSpec,
    check_size,
    chosen_sizes,
    dtype_of,
    fit,
)
from labkit.measure.sessions.runtime import Feeds

Array = NDArray[Any]
Form = Shape | list[Shape] | None  # a tensor's shape, those in a sequence, or an input left out
ValueChange = Callable[[Array, np.random.RandomState], Any]  # from the usual values to others
# `varied` is tried first. The others are fallbacks, with values that almost any operator accepts.
Style = Literal["varied", "safe", "zeros", "counting"]
# A `control` is a few floats that decide how much work there is, such as a speed.
Role = Literal["floats", "control", "mask", "flags", "integers", "words", "map"]

WORDS = ["the", "graph", "runs", "faster", "when", "fused"]
MAX_GUESS_ELEMENTS = 2**24  # the limit on the input values of any guess but the first


@dataclass(frozen=True)
class Plan:
    """Everything that determines one set of inputs.

    `forms` replace the shapes that follow from `sizes`, and `changes` alter the values once drawn.
    `overrides` are fed in place of the default values of some inputs.
    """

    sizes: Sizes
    seed: int
    style: Style = "varied"
    changes: Mapping[str, ValueChange] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)
    overrides: Feeds = field(default_factory=dict)

    def redrawn(self, draw: int) -> "Plan":
        return replace(self, seed=(self.seed + draw) % 2**32)


class Generator:
    """Makes the inputs in `needed` that the user did not give."""

    def __init__(self, model: onnx.ModelProto, needed: list[str], spec: InputSpec) -> None:
        chosen = chosen_sizes(model, spec)
        declared = {value.name: value.type for value in model.graph.input}
        self.spec, self.roles, self._single_input = spec, Roles(model), len(needed) == 1
        self._given = {
            name: fit(name, value, declared[name])
            for name, value in spec.given.items()
            if value is not None
        }
        self.types = {name: declared[name] for name in needed if name not in spec.given}
        if spec.given:
            self.types = {n: t for n, t in self.types.items() if not t.HasField("optional_type")}
        self.axes = Axes(self.roles, self.types, chosen)
        self.role = {name: self._role(name) for name in self.types}

    def inputs_with_role(self, *roles: Role) -> list[str]:
        return [name for name, role in self.role.items() if role in roles]

    def elements(self, sizes: Sizes) -> int:
        return sum(
            math.prod(shape) * (sizes[self.axes.items[name]] if name in self.axes.items else 1)
            for name, shape in self.axes.shapes(sizes).items()
        )

    def guesses(self, *styles: Style) -> Iterator[Plan]:
        """Plans to try until the model runs, best first."""
        best = self.elements(next(self.axes.guesses(self.spec.rows)))
        if self.spec.dims or self.spec.rows > InputSpec.rows:  # the user asked for this much
            check_size(4 * best)
        limit = min(max(best, MAX_GUESS_ELEMENTS), MAX_INPUT_BYTES // 4)
        for style in styles:
            for sizes in self.axes.guesses(self.spec.rows):
                if self.elements(sizes) <= limit:
                    yield Plan(sizes, self.spec.seed, style)

    def feeds(self, plan: Plan) -> Feeds:
        rng, feeds = np.random.RandomState(plan.seed), {**self._given, **plan.overrides}
        for name, shape in self.axes.shapes(plan.sizes).items():
            usual = (
                [shape] * plan.sizes[self.axes.items[name]] if name in self.axes.items else shape
            )
            form = plan.forms.get(name, usual)
            if isinstance(form, list):
                feeds[name] = [self._value(name, each, plan, rng) for each in form]
            elif form is not None:
                feeds[name] = self._value(name, form, plan, rng)
        return feeds

    def _role(self, name: str) -> Role:
        type_proto, layout = self.types[name], self.axes.layout[name]
        if type_proto.HasField("map_type"):
            return "map"
        dtype_kind = dtype_of(name, type_proto).kind
        if dtype_kind == "O":
            return "words"
        if dtype_kind == "f" and self._single_input and len(layout) == 2:
            return "floats"  # whatever its name, since lab 1 specifies a standard normal draw
        if dtype_kind == "b" and set(layout) <= {1}:
            return "flags"  # one switch, even if it is called `use_mask`
        if "mask" in name.lower() and not (dtype_kind == "f" and self._single_input):
            return "mask"
        if dtype_kind == "f":
            few = all(isinstance(size, int) and size <= 8 for size in layout[1:])
            controls = (few or self.roles.is_divisor(name)) and self.roles.controls_workload(name)
            return "control" if controls else "floats"
        if dtype_kind == "b":
            return "flags"
        return "mask" if self.roles.is_mask(name) else "integers"

    def _value(self, name: str, shape: Shape, plan: Plan, rng: np.random.RandomState) -> Any:
        type_proto = self.types[name]
        if type_proto.HasField("map_type"):
            words = type_proto.map_type.key_type == onnx.TensorProto.STRING
            keys = self.roles.keys(name) or (WORDS if words else range(3))
            if name in plan.changes:
                keys = plan.changes[name](np.array(keys), rng).tolist()
            return {key: float(rng.standard_normal()) for key in keys}
        values = np.asarray(self._draw(name, shape, plan, rng))
        if name in plan.changes:
            values = np.broadcast_to(plan.changes[name](values, rng), shape)
        with np.errstate(all="ignore"):  # a changed value may not fit the type
            return values.astype(dtype_of(name, type_proto), order="C")

    def _draw(self, name: str, shape: Shape, plan: Plan, rng: np.random.RandomState) -> Any:
        varied = plan.style == "varied"
        match self.role[name]:
            case "floats" if varied and self._is_voice_embedding(name):
                return rng.standard_normal(shape) / 10
            case "floats" if varied:
                return rng.standard_normal(shape)
            case "floats" if len(shape) > 1 or plan.style != "safe":  # a ratio must be below 1
                return rng.uniform(0.5, 1, shape)
            case "control" if plan.seed != self.spec.seed:
                return rng.uniform(0.8, 1.25, shape)
            case "mask" if varied and len(shape) > 1 and shape[-1] > 1:
                mask = np.ones(shape)  # with padding after every second row, as in a real batch
                mask[1::2, ..., -max(shape[-1] // 4, 1) :] = 0
                return mask
            case "flags":
                flags = rng.random_sample(math.prod(shape)) < 0.5
                flags[:1] = True
                return flags.reshape(shape)
            case "words":
                words = [key for key in self.roles.keys(name) if isinstance(key, str)]
                return rng.choice((words or WORDS) if varied else ["1", "2"], shape)
            case "integers":
                return self._integers(name, shape, plan, rng)
        return np.ones(shape)

    def _is_voice_embedding(self, name: str) -> bool:
        """Whether `name` looks like the voice vector of a speech model, which needs small values.

        Such a vector sets the output's length. With standard normal values, Kokoro's speech is five
        times as long.
        """
        return (
            not self._single_input
            and len(self.axes.layout[name]) == 2
            and self.roles.controls_workload(name)
        )

    def _integers(self, name: str, shape: Shape, plan: Plan, rng: np.random.RandomState) -> Any:
        limits = np.iinfo(dtype_of(name, self.types[name]))
        if plan.style == "zeros":
            return np.zeros(shape)
        if plan.style == "counting":  # such as a list of axes, which must all differ
            return np.arange(math.prod(shape)).reshape(shape)
        if plan.style == "safe" and self.roles.is_shape(name):
            return np.resize([-1] + [1] * math.prod(shape), shape)  # fits a tensor of any size
        if limit := self.roles.index_limit(name):
            if plan.style == "safe":
                limit = max(limit // 2, 1)  # room for an offset
            return rng.randint(0, min(limit, limits.max), shape, dtype=np.int64)
        if plan.style == "safe":
            return np.ones(shape)
        if keys := [key for key in self.roles.keys(name) if isinstance(key, int)]:
            return rng.choice(keys, shape)
        if limits.bits == 8:  # pixels or quantised values
            return rng.randint(limits.min, limits.max + 1, shape)
        if "type" in name.lower() or "segment" in name.lower():
            return rng.randint(0, 2, shape)
        lengths = self.axes.of_kind("length")
        if name.lower().endswith(("lengths", "lens")) and len(shape) == 1 and lengths:
            longest = plan.sizes[lengths[0]]
            return np.resize([longest, longest - longest // 4], shape)
        return rng.randint(1, 5, shape)  # never 0, so valid as a size, a count or a divisor
