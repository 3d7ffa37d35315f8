"""A teacher's own labs: writing one from the template, and finding mistakes before learners do."""

import os
import re
from pathlib import Path

from labkit import files, labs
from labkit.course import sources
from labkit.errors import LabkitError

PLACEHOLDER = "NN_name"  # in the template's paths and texts


def write_lab(name: str, folder: Path) -> list[Path]:
    """Write a working lab of one exercise into the course `folder`, and return its files."""
    if not re.fullmatch(r"\d\d_\w+", name, re.ASCII):
        raise LabkitError(
            f"{name!r} cannot name a lab; use two digits and then letters a to z, digits or "
            "underscores, as in 90_my_lab."
        )
    there = [path.name.removeprefix("lab") for path in (folder / "lessons").glob("lab*")]
    if taken := [other for other in (*there, *labs.installed()) if other[:3] == name[:3]]:
        raise LabkitError(f"There is already a lab {taken[0]}; choose another number.")
    template = files.bundled("data") / "new_lab"
    targets = {
        folder / str(path.relative_to(template)).replace(PLACEHOLDER, name): path
        for path in sorted(template.rglob("*"))
        if path.suffix in (".py", ".toml", ".ipynb")
    }
    for target in filter(os.path.lexists, targets):
        raise LabkitError(f"{target} exists already; move it, or choose another name.")
    for target, source in targets.items():
        files.make_folder(target.parent)
        files.write(target, source.read_text(encoding="utf-8").replace(PLACEHOLDER, name))
    return list(targets)


def validate(name: str) -> None:
    """Raise LabkitError unless a lab's notebook, checks and `lesson.toml` name the same things."""
    lab, path = labs.find(name), sources.solved_path(name)
    exercises, predictions = lab.lesson["exercises"], lab.lesson.get("predictions", {})
    cells = sources.solved(name)["cells"]
    text = "\n".join(map(sources.source_of, cells))
    for method, used in re.findall(r"""\blab\.(\w+)\(\s*["'](\w+)""", text):
        known = predictions if method in ("predict", "reveal") else exercises
        if used not in known and method != "run":
            raise LabkitError(
                f'{path} has `lab.{method}("{used}")`, which the lab does not know; use one of '
                f"{', '.join(known)}, or add it to the lesson."
            )
    code = "\n".join(sources.source_of(cell) for cell in cells if cell["cell_type"] == "code")
    for exercise in lab.exercises:
        if not sources.solution(name, exercise.name):
            raise LabkitError(
                f"{path} has no answer for `{exercise.name}`; put it between `### BEGIN SOLUTION` "
                f'and `### END SOLUTION`, and `lab.check("{exercise.name}")` in a cell after it.'
            )
        if isinstance(exercise.answers, str) or set(exercise.answers) - set(
            re.findall(r"\w+", code)
        ):
            raise LabkitError(
                f"The exercise `{exercise.name}` reads {exercise.answers!r}, which is not a tuple "
                f"of names that {path} defines; correct it in {lab.home}."
            )
