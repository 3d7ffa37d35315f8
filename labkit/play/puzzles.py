"""The playground's puzzles: a graph to edit, and a goal that the real runtime judges.

Each is one file in `data/puzzles`. Its table `[wins]` has the fields of `Conditions`.
"""

import math
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import onnx

from labkit import files
from labkit.errors import InputError
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.graph import all_nodes
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.model.text_syntax import parse
from labkit.measure.shipping.portability import assess
from labkit.measure.study import Study
from labkit.measure.verdict.agreement import agreement
from labkit.text import plural, tally

_ANSWERS_BELOW = '"Answers" below compares only the levels of your graph.'


@dataclass(frozen=True)
class Conditions:
    """What must hold of the graph that the runtime saves at the puzzle's level.

    Args:
        has: Operators that the runtime must make. The learner may not write them.
        lacks: Operators that must not be there.
        at_most: The most nodes that may be left.
        portable: It must be portable.
        grows: It must have more nodes than at the level below.
        differs: Its answers must differ from the unoptimised ones.
        outputs: The outputs that must stay, if the learner may add and remove others.
    """

    has: Sequence[str] = ()
    lacks: Sequence[str] = ()
    at_most: int | None = None
    portable: bool = False
    grows: bool = False
    differs: bool = False
    outputs: Sequence[str] = ()


@dataclass(frozen=True)
class Puzzle:
    """`text` is the graph to start from, and `level` is the one that the goal is about."""

    name: str
    title: str
    goal: str
    hint: str
    text: str
    solution: str
    level: Level
    wins: Conditions = field(compare=False)

    @property
    def task(self) -> str:
        """The goal, and the rule that every puzzle has."""
        kept = "inputs" if self.wins.outputs else "inputs, outputs"
        return f"{self.goal} Keep the graph's {kept} and unoptimised answers."


@dataclass(frozen=True)
class Judgement:
    solved: bool
    sentence: str


@cache
def puzzles() -> dict[str, Puzzle]:
    """By name, from the easiest. A name has no number, so progress survives a change of order."""
    found = {}
    for path in sorted((files.bundled("data") / "puzzles").glob("*.toml")):
        name, fields = path.stem.partition("_")[2], tomllib.loads(path.read_text(encoding="utf-8"))
        level, wins = Level.parse(fields.pop("level")), Conditions(**fields.pop("wins"))
        found[name] = Puzzle(name, level=level, wins=wins, **fields)
    return found


def judge(puzzle: Puzzle, study: Study) -> Judgement:
    """Whether the graph in `study` solves the puzzle, and if not, the first thing that it lacks."""
    if obstacle := _first_obstacle(puzzle, study):
        if not _is_possible(puzzle):
            obstacle += " Our own solution fails on this CPU or runtime too, so skip this puzzle."
        return Judgement(False, obstacle)
    left = tally(study.at(puzzle.level).graph.op_types)
    answers = "the unoptimised answers are kept"
    if puzzle.wins.differs:
        answers = "its answers differ from the unoptimised ones, which are kept"
    return Judgement(True, f"{puzzle.level} leaves {left}, and {answers}.")


@cache
def _is_possible(puzzle: Puzzle) -> bool:
    return not _first_obstacle(puzzle, Study(parse(puzzle.solution).model))


def _first_obstacle(puzzle: Puzzle, study: Study) -> str:
    try:
        return next(_broken_rules(puzzle, study), "") or next(_unmet_conditions(puzzle, study), "")
    except InputError as error:  # it does not load or run
        return str(error)


def _broken_rules(puzzle: Puzzle, study: Study) -> Iterator[str]:
    """What every puzzle asks: standard operators, and the same inputs, outputs and answers."""
    study.require(Level.DISABLE_ALL)  # if the runtime refuses the graph, say that first
    start, edited = _starter(puzzle), study.model
    written = {node.op_type for node in all_nodes(edited.outline)}
    for op_type in written.intersection(puzzle.wins.has):
        yield f"The runtime must make the {op_type}, so do not write one yourself."
    for domain in assess(edited.outline).nondefault_domains:
        yield f"Write only standard operators, and none from {domain}."
    if (inputs := _inputs(start.model)) != _inputs(edited):
        yield f"The inputs must stay as they were: {inputs}."
    edited = _with_outputs(edited, puzzle.wins.outputs)
    if set(edited.graph.outputs) != set(outputs := start.model.graph.outputs):
        yield f"The outputs must stay as they were: {', '.join(outputs)}."
    if (found := agreement(start, edited)).verdict != "same":
        if found.verdict == "different" and 0 < found.gap.difference < math.inf:
            yield (
                "Your graph no longer computes what the puzzle's first graph did: "
                f"{found.gap.output} differs by up to {found.gap.difference:.3g}. {_ANSWERS_BELOW}"
            )
        yield f"Your graph must compute what the first graph did. {found.reason} {_ANSWERS_BELOW}"


def _unmet_conditions(puzzle: Puzzle, study: Study) -> Iterator[str]:
    wins, level = puzzle.wins, puzzle.level
    saved = study.require(level)
    op_types = [node.op_type for node in all_nodes(saved.outline)]
    for op_type in wins.has:
        if op_type not in op_types:
            yield f"{level} leaves {tally(op_types)}, and no {op_type} yet."
    for op_type in wins.lacks:
        if op_type in op_types:
            yield f"{level} still makes a {op_type}."
    if wins.portable and not (portability := assess(saved.outline)).portable:
        yield f"The file that {level} saves is not portable. {portability.reasons[0]}"
    if wins.at_most is not None and saved.size > wins.at_most:
        yield f"{level} leaves {plural(saved.size, 'node')}, and the goal is {wins.at_most}."
    if wins.grows and saved.size <= (before := study.require(level.below).size):
        yield f"{level} leaves {plural(saved.size, 'node')}, and {level.below} leaves {before}."
    if wins.differs and agreement(study, level=level).verdict != "different":
        yield f"{level} still gives the unoptimised answers."


@cache
def _starter(puzzle: Puzzle) -> Study:
    return Study(_with_outputs(load(parse(puzzle.text).model), puzzle.wins.outputs))


def _inputs(model: Model) -> str:
    return ", ".join(f"{TensorType.of(value)} {value.name}" for value in model.outline.graph.input)


def _with_outputs(model: Model, names: Sequence[str]) -> Model:
    """The model without its other outputs. With no `names`, it keeps them all."""
    return model.edited(partial(_keep_outputs, names)) if names else model


def _keep_outputs(names: Sequence[str], proto: onnx.ModelProto) -> None:
    for value in [value for value in proto.graph.output if value.name not in names]:
        proto.graph.output.remove(value)
