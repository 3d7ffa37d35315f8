"""Reading `patterns.toml`, and finding its patterns in a graph."""

import ast
import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from labkit.explain.why.source import Source
from labkit.measure.model.graph import Graph, Node

CONSTANT_TOLERANCE = 0.1  # a constant within this share of a pattern's number is taken to mean it
COMMUTATIVE = ("Add", "Mul", "Sum", "Max")
MAX_DEPTH = 16  # of steps within steps; it ends the walk down a long chain of Adds


@dataclass(frozen=True)
class Call:
    """An operator in a form. With `open_ended`, its node may have further inputs."""

    operator: str
    arguments: tuple["Term", ...]
    open_ended: bool


Term = Call | str | float


@dataclass(frozen=True)
class Variant:
    """A way to write a step that may block the fusion, its replacement, and the words for both."""

    to: Term
    because: str
    repair: str
    cause: str = "spelling"
    same_maths: bool = True


@dataclass(frozen=True, eq=False)
class Pattern:
    """One table of `patterns.toml`, which describes the fields."""

    name: str
    noun: str
    steps: Mapping[str, Sequence[tuple[Term, Variant | None]]]
    operators: Mapping[str, Sequence[str]] = field(default_factory=dict)
    weights: Sequence[str] = ()
    keeps: Sequence[str] = ()
    neighbours: Sequence[str] = ()
    scalars: Sequence[str] = ()
    vectors: Sequence[str] = ()
    borrows: Sequence[str] = ()
    common: bool = False
    layout: bool = False


@dataclass(frozen=True)
class Match:
    """A pattern at one place in a graph.

    `names` gives the tensor or operator that each of the pattern's names stands for. `nodes` ends
    with the one that makes the result, and `variants` has inner steps first. `numbers` gives the
    value that each constant is taken to mean.
    """

    pattern: Pattern
    names: Mapping[str, str] = field(default_factory=dict)
    nodes: tuple[Node, ...] = ()
    variants: tuple[tuple[str, Variant], ...] = ()
    numbers: tuple[tuple[str, float], ...] = ()

    @property
    def output(self) -> str:
        return self.nodes[-1].outputs[0]

    def bind(self, name: str, meaning: str) -> "Match":
        """The first meaning of a name stays."""
        return self if name in self.names else replace(self, names={name: meaning, **self.names})


def find(source: Source) -> list[Match]:
    """Every match of a pattern, whether or not the runtime fuses it."""
    found: list[Match] = []
    owners: dict[str, Match] = {}
    # From the end, so that a layer with its activation is found before the layer alone.
    tensors = [name for name in reversed(source.producers) if name not in source.graph.constants]
    for pattern in _load_patterns():
        start, last_operators = Match(pattern), _last_operators(pattern, "y")
        for tensor in tensors:
            if source.producers[tensor].label not in last_operators:
                continue
            for match in _match_term(source, "y", tensor, start, 0):
                # Several quantised operators can read one DequantizeLinear.
                own = [node for node in match.nodes if node.op_type != "DequantizeLinear"]
                taken = [owners[node.name] for node in own if node.name in owners]
                if (
                    len(match.nodes) > 1
                    and all(_can_borrow(source, pattern, owner) for owner in taken)
                    and not _is_by_design(source, match)
                ):
                    owners |= dict.fromkeys((node.name for node in own), match)
                    found.append(match)
                    break
    return sorted(found, key=lambda match: source.graph.producers[match.output])


def _last_operators(pattern: Pattern, term: Term) -> set[str]:
    """The operators that can compute `term`. Trying only those makes the search much quicker."""
    if isinstance(term, Call):
        return set(pattern.operators.get(term.operator, [term.operator]))
    forms = pattern.steps[str(term)]
    return {operator for form, _ in forms for operator in _last_operators(pattern, form)}


def _can_borrow(source: Source, pattern: Pattern, owner: Match) -> bool:
    """One fusion may build on another that was made. Two misses never share a node."""
    allowed = owner.pattern.name in pattern.borrows
    return allowed and not survives(owner.pattern, owner.nodes, source.optimised)


def _is_by_design(source: Source, match: Match) -> bool:
    """Whether a match that stays unfused is an ordinary part of a model, and no miss."""
    pattern, reached = match.pattern, source.outputs_reached
    if not (pattern.common and survives(pattern, match.nodes, source.optimised)):
        return False
    # A second reader that feeds the same output, as a residual connection does, cannot be removed.
    if any(
        reached[reader.outputs[0]] & reached[match.output]
        for node in match.nodes[:-1]
        for reader in source.consumers[node.outputs[0]]
        if reader not in match.nodes and reader.op_type != "Shape"
    ):
        return True
    return pattern.layout and not survives(pattern, match.nodes, source.laid_out)


def survives(pattern: Pattern, nodes: Sequence[Node], optimised: Graph) -> bool:
    """Whether the optimiser left any node that a fusion would have removed."""
    left = optimised.by_name
    # A quantised Conv that took in its activation is a FusedConv, and still computes in floats.
    return any(
        node.name in left and left[node.name].op_type.removeprefix("Fused") == node.op_type
        for node in nodes
        if node.op_type not in pattern.keeps
    )


def _match_term(
    source: Source, term: Term, tensor: str, match: Match, depth: int
) -> Iterator[Match]:
    """Each way to extend `match` so that `term` stands for `tensor`.

    This is a backtracking match, upstream from `tensor`. A term is an operator, a number, `_` for
    anything, the name of a step with several forms, or a name to bind to the tensor.
    """
    if isinstance(term, Call):
        yield from _match_operator(source, term, tensor, match, depth)
    elif isinstance(term, float):
        value = source.value(tensor)
        if (
            value is not None
            and value.size == 1
            and math.isclose(value.item(), term, rel_tol=CONSTANT_TOLERANCE)
        ):
            yield replace(match, numbers=(*match.numbers, (tensor, term)))
    elif term == "_" or match.names.get(term) == tensor:
        yield match
    elif term in match.pattern.steps:
        for form, variant in match.pattern.steps[term] if depth < MAX_DEPTH else ():
            for inner in _match_term(source, form, tensor, match, depth + 1):
                variants = (*inner.variants, (tensor, variant)) if variant else inner.variants
                yield replace(inner.bind(term, tensor), variants=variants)
    elif term not in match.names and _can_bind(source, match.pattern, term, tensor):
        yield match.bind(term, tensor)


def _can_bind(source: Source, pattern: Pattern, name: str, tensor: str) -> bool:
    long_axes = sum(axis != 1 for axis in source.type_of(tensor).axes)
    if name in pattern.vectors and long_axes > 1 and tensor not in source.graph.constants:
        return False
    if name in pattern.scalars:
        return source.is_weight(tensor) and not long_axes
    if name in pattern.weights:
        return source.is_weight(tensor)
    return name not in ("x", "keys", "skip") or tensor not in source.graph.constants


def _match_operator(
    source: Source, call: Call, tensor: str, match: Match, depth: int
) -> Iterator[Match]:
    node = source.producers.get(tensor)
    allowed = match.pattern.operators.get(call.operator, [call.operator])
    if node is None or node.label not in allowed or node.outputs[0] != tensor:
        return
    inputs, count = list(node.inputs), len(call.arguments)
    if len(inputs) < count or (any(inputs[count:]) and not call.open_ended):
        return
    for order in [inputs, inputs[::-1]] if node.op_type in COMMUTATIVE else [inputs]:
        partial = [match]
        for term, name in zip(call.arguments, order, strict=False):
            partial = [m for one in partial for m in _match_term(source, term, name, one, depth)]
        for one in (each.bind(call.operator, node.op_type) for each in partial):
            yield one if node in one.nodes else replace(one, nodes=(*one.nodes, node))


@cache
def _load_patterns() -> list[Pattern]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    patterns: dict[str, Pattern] = {}
    for key, table in tables.items():
        steps = _parse_steps(table.pop("steps"), table.pop("variants", []))
        table.setdefault("name", key)
        if base := patterns.get(table.pop("like", "")):
            patterns[key] = replace(base, steps={**base.steps, **steps}, **table)
        else:
            patterns[key] = Pattern(steps=steps, **table)
    return list(patterns.values())


def _parse_steps(
    forms: dict[str, list[str]], variants: list[dict[str, Any]]
) -> dict[str, list[tuple[Term, Variant | None]]]:
    steps: dict[str, list[tuple[Term, Variant | None]]] = {
        step: [(_parse_form(form), None) for form in own] for step, own in forms.items()
    }
    for fields in variants:
        step, written = fields.pop("step"), fields.pop("form")
        variant = Variant(_parse_form(fields.pop("to", forms[step][0])), **fields)
        for form in [written] if isinstance(written, str) else written:
            steps[step].append((_parse_form(form), variant))
    for own in steps.values():
        own.sort(key=lambda choice: isinstance(choice[0], str))  # a bare name takes fewer nodes
    return steps


def _parse_form(form: str) -> Term:
    def term(tree: ast.expr) -> Term:
        if isinstance(tree, ast.Call):
            given = [argument for argument in tree.args if ast.unparse(argument) != "..."]
            return Call(ast.unparse(tree.func), tuple(map(term, given)), given != tree.args)
        return tree.id if isinstance(tree, ast.Name) else float(ast.literal_eval(tree))

    return term(ast.parse(form, mode="eval").body)
