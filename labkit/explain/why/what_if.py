"""Experiments on the whole model: change one thing, optimise, and compare the graphs.

They need no pattern, so they find every fusion and layout that the runtime has.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import onnx

from labkit.errors import InputError
from labkit.explain.why import changes, saturation
from labkit.explain.why.causes import OPSET
from labkit.explain.why.results import CHANGES, NO_GAIN, WhatIf
from labkit.explain.why.source import Source, optimised
from labkit.explain.why.unsigned import uint8
from labkit.measure.inputs.axes import USUAL_SIZES
from labkit.measure.inputs.spec import describe_inputs
from labkit.measure.model import Model, lacks_values
from labkit.measure.model.graph import Graph, all_nodes, text
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.shipping.portability import NCHWC
from labkit.measure.study import Study
from labkit.progress import working
from labkit.text import plural, tally
from labkit.timing.bench import Entry, time_entries
from labkit.timing.timer import Ratio
from labkit.worker import scratch

SECONDS = 1.5  # of timing, for each change
MAX_NAMED = 5  # kinds of operator, or outputs, in a sentence

Names = tuple[str, ...]


class Experiments:
    """Whole-model changes to a study's model, whose `source` has every node named.

    Args:
        names: The changes to try.
        timed: Whether the model may be run. Open axes then get the sizes that are timed.
    """

    def __init__(self, study: Study, source: Source, names: Iterable[str], timed: bool) -> None:
        self.study, self.source, self.model = study, source, source.model
        self.names, self.timed = tuple(names), timed
        self.shapes = _input_shapes(study, timed)
        self.failed: dict[str, str] = {}
        self.edits: dict[str, Callable[[onnx.ModelProto], bool]] = {
            "constant_weights": changes.constant_weights,
            "private_tensors": changes.private_tensors,
            "fixed_axes": partial(changes.fixed_axes, shapes=self.shapes),
            "uint8": uint8,
            "opset": changes.opset,
        }
        self._graphs: dict[tuple[frozenset[str], bool], Graph] = {}
        self._examined: dict[Names, saturation.Kernels] = {}

    @cached_property
    def applicable(self) -> Names:
        """The changes for which the model has anything to change, after the earlier ones."""
        found, copy = [], onnx.ModelProto()
        copy.CopyFrom(self.model.outline)
        for name in self.names:
            try:
                found += [name] if self.edits[name](copy) else []
            except InputError as error:
                self.failed[name] = _reason(error)
        return tuple(found)

    @cached_property
    def effective(self) -> list[Names]:
        """The changes that alter the optimised graph, each after those that it needs first.

        One that does nothing alone is tried again on the model without its other faults.
        """
        found = []
        if self.applicable:
            self.graph(())  # if the model itself fails here, no change is to blame
        for name in sorted(self.applicable, key=lambda name: not CHANGES[name].fault):
            others = tuple(n for n in self.applicable if n != name and CHANGES[n].fault)
            try:
                for first in dict.fromkeys([(), others]):
                    if _kernels(self.graph((*first, name))) != _kernels(self.graph(first)):
                        found.append((*first, name))
                        break
            except InputError as error:
                self.failed[name] = _reason(error)
        return found

    @property
    def combinations(self) -> list[Names]:
        """`effective`, and then the cures of all the faults together if there are several."""
        faults = tuple(names[-1] for names in self.effective if CHANGES[names[-1]].fault)
        return [*self.effective, faults] if faults[1:] else self.effective

    def variant(self, names: Names) -> Model:
        def edit(proto: onnx.ModelProto) -> None:
            for name in CHANGES:
                if name in names:
                    self.edits[name](proto)

        return self.model.edited(edit) if names else self.model

    def graph(self, names: Names, layout: bool = True) -> Graph:
        """The changed model at ORT_ENABLE_ALL. Without `layout`, its nodes keep their names."""
        layout = layout and self._has_layouts
        if not names and not layout:
            return self.source.optimised
        if (key := (frozenset(names), layout)) not in self._graphs:
            self._graphs[key] = _optimise_from_file(self.variant(names), layout)
        return self._graphs[key]

    def cure(self, gone: Callable[[Graph], bool], layout: bool = True) -> Names:
        """The first changes in whose optimised graph something is `gone`, if there are any.

        A fault that --fix can remove goes before those that only the user can.
        """
        repairs = [
            n for n in self.effective if all(CHANGES[m].fixable and CHANGES[m].fault for m in n)
        ]
        for names in dict.fromkeys([*repairs, *self.combinations]):
            with suppress(InputError):
                if gone(self.graph(names, layout)):
                    return names
        return ()

    def fixable(self, names: Names) -> bool:
        """Whether --fix may make these changes, and they were not seen to give wrong outputs."""
        if not all(CHANGES[name].fixable for name in names):
            return False
        kernels = self._saturation(names)
        return not (kernels and kernels.wrong)

    @cached_property
    def allowance(self) -> float:
        return saturation.rounding_allowance(self.study.baseline)

    def words(self, field: str, names: Names) -> str:
        """The `condition`, `because` or `advice` of these changes."""
        outputs: list[str] = []
        if "private_tensors" in names:
            kept = set(self.graph(("private_tensors",)).outputs)
            outputs = [name for name in self.model.graph.outputs if name not in kept]
        phrase = " and ".join(getattr(CHANGES[name], field) for name in names)
        return phrase.format(
            opset=OPSET, shapes=describe_inputs(self.shapes), outputs=_first_few(outputs)
        )

    def results(self) -> tuple[WhatIf, ...]:
        """Each effective change; if timed, the largest gain first."""
        found = [self._describe(names) for names in self.effective]
        return tuple(sorted(found, key=lambda each: each.ratio or 1))

    def together(self) -> Ratio | None:
        """If a timed model has several faults, its time without any over its time now."""
        several = self.combinations != self.effective
        return self._time((), self.combinations[-1]) if several else None

    def _describe(self, names: Names) -> WhatIf:
        first, name = names[:-1], names[-1]
        before, after = _kernels(self.graph(first)), _kernels(self.graph(names))
        condition = self.words("condition", (name,))
        sentences = [
            f"{condition[0].upper()}{condition[1:]}, the optimised graph has "
            f"{plural(after.total(), 'node')}, against {before.total():,} now."
        ]
        if first:
            sentences.append(f"That is {self.words('condition', first)}; alone, it does nothing.")
        for verb, kinds in (("loses", before - after), ("gains", after - before)):
            counted = [tally([kind] * count) for kind, count in kinds.most_common()]
            sentences += [f"It {verb} {_first_few(counted)}."] if kinds else []
        ratio, kernels = self._time(first, names), self._saturation(names)
        wrong = bool(kernels and kernels.wrong)
        if not (wrong or (ratio and ratio.verdict in NO_GAIN)):
            sentences.append(self.words("advice", (name,)))
        if kernels:
            sentences.append(kernels.sentence)
        if self.timed and not ratio:
            sentences.append("The changed model failed to run, so it was not timed.")
        config = kernels.config if kernels else {}
        return WhatIf(name, " ".join(sentences), self.fixable(names), first, ratio, config, wrong)

    def _saturation(self, names: Names) -> saturation.Kernels | None:
        """What the uint8 kernels do to the outputs, if the changed model has any and was run."""
        if self.timed and "uint8" in names and names not in self._examined:
            with suppress(InputError):
                changed, baseline = self.variant(names), self.study.baseline
                self._examined[names] = saturation.examine(baseline, changed, self.allowance)
        return self._examined.get(names)

    def _time(self, first: Names, names: Names) -> Ratio | None:
        """The time with `names` over the time with `first`, each with the keys that it needs."""

        def entry(made: Names) -> Entry:
            model, kernels = self.variant(made), self._saturation(made)
            config = {**model.config, **(kernels.config if kernels else {})}
            return Entry(replace(model, config=config), self.study.baseline.feeds[0])

        if self.timed:
            with suppress(InputError), working(f"Timing the change {names[-1]}"):
                entries = {"without": entry(first), "with": entry(names)}
                return time_entries(entries, SECONDS).ratio("with")
        return None

    @cached_property
    def _has_layouts(self) -> bool:
        """Whether the layout passes could act. If not, one optimisation serves both purposes."""
        return any(
            "Conv" in n.op_type or "Pool" in n.op_type for n in all_nodes(self.model.outline)
        )


def _optimise_from_file(model: Model, layout: bool) -> Graph:
    """A large model reaches the worker in half the time as a file, and not as bytes."""
    with scratch() as folder:
        if isinstance(model.source, bytes) and not model.data_files:
            with suppress(OSError):  # if the disk is full, the bytes will do
                (path := folder / "changed.onnx").write_bytes(model.source)
                model = replace(model, source=path)
        return optimised(model, layout=layout)


def _kernels(graph: Graph) -> Counter[str]:
    """A graph's operators at any depth, told apart by whatever selects another kernel."""
    outline = graph.outline
    stored = {tensor.name: tensor for tensor in outline.graph.initializer}
    listed = [v.name for v in outline.graph.input if v.name in stored and outline.ir_version >= 4]
    replaceable = {name for name in listed if lacks_values(stored[name])}  # the large ones
    signed = {name for name, tensor in stored.items() if tensor.data_type == onnx.TensorProto.INT8}

    def describe(node: onnx.NodeProto) -> str:
        op_type = text(node.op_type)
        if node.domain == NCHWC and not op_type.startswith("Reorder"):
            return f"NCHWc {op_type}"
        if op_type.startswith(("QLinear", "QGemm")) and signed.intersection(node.input[2:3]):
            return f"int8 {op_type}"
        return op_type if replaceable.isdisjoint(node.input) else f"variable-weight {op_type}"

    return Counter(map(describe, all_nodes(outline)))


def _input_shapes(study: Study, timed: bool) -> dict[str, list[int]]:
    """A shape for each input that has open axes: the one that is fed, or else a usual one."""
    recipe, shapes = study.recipe, {}
    fed = study.baseline.feeds[0] if timed else recipe.given
    needed = set(study.model.graph.inputs)
    for value in (v for v in study.model.outline.graph.input if text(v.name) in needed):
        name, declared = text(value.name), TensorType.of(value)
        if value.type.HasField("tensor_type") and declared.axes and not declared.fixed:
            usual = [recipe.rows, *[USUAL_SIZES[0]] * len(declared.axes)]
            sizes = [
                axis if isinstance(axis, int) else recipe.dims.get(axis or "", size)
                for axis, size in zip(declared.axes, usual, strict=False)
            ]
            shapes[name] = list(np.shape(fed[name])) if name in fed else sizes
    return shapes


def _reason(error: InputError) -> str:
    if isinstance(error, SessionError):
        return f"The changed model does not load ({error.cause})."
    return str(error)


def _first_few(items: Sequence[str]) -> str:
    rest = f" and {len(items) - MAX_NAMED} more" if items[MAX_NAMED:] else ""
    return ", ".join(items[:MAX_NAMED]) + rest
