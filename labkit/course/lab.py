"""A lab: its exercises and predictions in code, and their wording in `lesson.toml`."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, TypeVar

from labkit.course.exercise import Exercise
from labkit.errors import LabkitError

T = TypeVar("T")
# (script, arguments, working folder) to (exit code, stdout, stderr)
RunScript = Callable[[Path, Sequence[str], Path], tuple[int, str, str]]


@dataclass(frozen=True)
class Outcome:
    """What the measurement behind a prediction found.

    Args:
        choice: The key of the choice that came true.
        measured: The measurement, in a sentence.
    """

    choice: str
    measured: str


@dataclass(frozen=True)
class Question:
    name: str
    text: str
    choices: Mapping[str, str]

    @property
    def letters(self) -> dict[str, str]:
        """The letter of each choice, by its key."""
        return dict(zip(self.choices, "ABCDEFGH", strict=False))


@dataclass(frozen=True)
class HandIn:
    """A lab that can also be handed in as a folder of `files`.

    `load` turns a folder into the names that the checks read. `prepare(seed)` measures, once for
    a whole class, what the checks compare with.
    """

    files: tuple[str, ...]
    load: Callable[[Path, RunScript], Mapping[str, Any]]
    prepare: Callable[[int], object]


@dataclass(frozen=True)
class Lab:
    """One lab of the workbook.

    Args:
        home: Its package folder, `labNN_name`, which holds `lesson.toml`.
        exercises: In the notebook's order.
        predictions: For each name, the function that measures the outcome.
        hand_in: How to grade a folder of files in place of a notebook, if the lab allows one.
    """

    home: Path
    exercises: Sequence[Exercise]
    predictions: Mapping[str, Callable[..., Outcome]] = field(default_factory=dict)
    hand_in: HandIn | None = None

    @property
    def name(self) -> str:
        """The notebook's name, such as `01_six_nodes_to_two`."""
        return self.home.name.removeprefix("lab")

    @cached_property
    def lesson(self) -> dict[str, Any]:
        """The contents of `lesson.toml`, which must word every exercise and prediction."""
        path = self.home / "lesson.toml"
        try:
            lesson = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise LabkitError(f"{path} cannot be read ({error}); correct that.") from None
        needed = [
            ("title",),
            *(
                ("exercises", each.name, key)
                for each in self.exercises
                for key in ("title", "hints")
            ),
            *(("predictions", n, key) for n in self.predictions for key in ("question", "choices")),
        ]
        for *tables, key in needed:
            if key not in reduce(lambda table, name: table.get(name, {}), tables, lesson):
                where = f"under [{'.'.join(tables)}]" if tables else "at its top"
                raise LabkitError(
                    f"{path} has no `{key}` {where}; add one, or spell the name there as in `LAB`."
                )
        return lesson

    @property
    def title(self) -> str:
        return str(self.lesson["title"])

    def exercise(self, name: str) -> Exercise:
        return _pick("exercise", name, {exercise.name: exercise for exercise in self.exercises})

    def task(self, name: str) -> str:
        """An exercise in a few words, for score tables."""
        return str(_pick("exercise", name, self.lesson["exercises"])["title"])

    def hints(self, name: str) -> list[str]:
        """From a nudge to nearly the answer."""
        return list(_pick("exercise", name, self.lesson["exercises"])["hints"])

    def question(self, name: str) -> Question:
        entry = _pick("prediction", name, self.lesson.get("predictions", {}))
        return Question(name, entry["question"], entry["choices"])


def _pick(kind: str, name: str, options: Mapping[str, T]) -> T:
    if name not in options:
        raise LabkitError(f"This lab has no {kind} {name!r}; use one of {', '.join(options)}.")
    return options[name]
