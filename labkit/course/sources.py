"""Solved notebooks, which are the one source of each lab, and the learners' copies made from them.

An answer is written between `### BEGIN SOLUTION` and `### END SOLUTION`, and belongs to the next
cell that calls `lab.check`. `make notebooks` rewrites our own committed notebooks.
"""

import ast
import json
import os
import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError

Notebook = dict[str, Any]

ANSWER = re.compile(r"^([ \t]*)### BEGIN SOLUTION *\n(.*?)^[ \t]*### END SOLUTION *$", re.M | re.S)
MARKER = re.compile(r"#+ *(BEGIN|END) SOLUTION", re.IGNORECASE)
CHECK = re.compile(r"""^lab\.check\(["'](\w+)["']\)""", re.MULTILINE)
PREDICTED = re.compile(r"""(lab\.predict\(\s*["']\w+["'])\s*,[^)]*\)""")


def course_folders() -> list[Path]:
    """The folders that hold `solutions/` and `lessons/`: ours, and a teacher's if one is named."""
    folders = [files.bundled("notebooks").resolve()]
    if named := os.environ.get("LABKIT_LESSONS"):
        folders.append(Path(named).expanduser().resolve())
        # Kernels and the grader's processes work in other folders, and must find the same labs.
        os.environ["LABKIT_LESSONS"] = str(folders[-1])
    return list(dict.fromkeys(folders))


def solved_path(lab: str) -> Path:
    for folder in course_folders():
        if (path := folder / "solutions" / f"{lab}.ipynb").is_file():
            return path
    raise LabkitError(
        f"The lab {lab} has no solved notebook here; its author keeps that in "
        f"solutions/{lab}.ipynb, beside the folder lessons."
    )


def solved(lab: str) -> Notebook:
    """A lab's solved notebook, `tidied`. One whose answers would reach the learners is refused."""
    path = solved_path(lab)
    try:
        notebook = tidied(read(path), lab)
    except (ValueError, TypeError, KeyError) as error:
        raise LabkitError(
            f"{path} cannot be read ({error}); save it again in JupyterLab."
        ) from None
    for number, cell in enumerate(notebook["cells"], 1):
        code = source_of(cell)
        if MARKER.search(ANSWER.sub("", code)) or (
            cell["cell_type"] != "code" and MARKER.search(code)
        ):
            raise LabkitError(
                f"Cell {number} of {path} would show its answer to the learners; in a code cell, "
                "put `### BEGIN SOLUTION` and `### END SOLUTION` on lines of their own."
            )
        try:
            ast.parse(code if ANSWER.search(code) else "")
        except SyntaxError as error:
            raise LabkitError(
                f"The answer in cell {number} of {path} is not plain Python ({error}); correct it."
            ) from None
    return notebook


def read(path: Path) -> Notebook:
    return dict(json.loads(path.read_bytes()))


def dumps(notebook: Notebook) -> str:
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def source_of(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])


def _roles(notebook: Notebook) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each cell, last first, as an answer, a check or neither, with the exercise that it is for."""
    exercise = ""
    for cell in reversed(notebook["cells"]):
        code = source_of(cell) if cell["cell_type"] == "code" else ""
        if check := CHECK.search(code):
            exercise = check[1]
        yield cell, "check" if check else "answer" if ANSWER.search(code) else "", exercise


def solution(lab: str, exercise: str) -> str:
    """The answer cells of one exercise, without their markers."""
    cells = [cell for cell, *role in _roles(solved(lab)) if role == ["answer", exercise]]
    return "\n\n\n".join(ANSWER.sub(lambda m: m[2].rstrip(), source_of(c)) for c in reversed(cells))


def tidied(notebook: Notebook, lab: str) -> Notebook:
    """A solution notebook as it is committed: no outputs, stable ids, and nbgrader's metadata."""
    notebook = deepcopy(notebook)
    taken: list[str] = []
    for number, cell in enumerate(notebook["cells"]):
        tags = cell["metadata"].get("tags")
        cell.update(id=f"cell-{number}", metadata={"tags": tags} if tags else {})
        cell["source"] = source_of(cell).splitlines(keepends=True)
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    for cell, role, exercise in reversed(list(_roles(notebook))):
        if role:
            name = exercise if role == "check" else f"{exercise}-answer"
            taken.append(name)
            cell["id"] = name if taken.count(name) == 1 else f"{name}-{taken.count(name)}"
            cell["metadata"]["nbgrader"] = {
                "schema_version": 3,
                "grade_id": cell["id"],
                "grade": role == "check",
                "solution": role == "answer",
                "locked": role == "check",
                "task": False,
            } | ({"points": 1} if role == "check" else {})
    notebook.update(nbformat=4, nbformat_minor=5)
    notebook["metadata"] = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python"},
        "labkit": {"lab": lab, "schema": 1},
    }
    return notebook


def for_learners(notebook: Notebook) -> Notebook:
    """The same notebook with starters for answers, and its predictions still open."""
    notebook = deepcopy(notebook)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            code = PREDICTED.sub(r"\1)", ANSWER.sub(_starter, source_of(cell)))
            cell["source"] = code.splitlines(keepends=True)
    return notebook


def _starter(answer: re.Match[str]) -> str:
    indent = answer[1]
    if indent:
        return f"{indent}# Your code here\n{indent}raise NotImplementedError"
    # At the top level a `raise` would stop Run All, so each name gets a blank instead.
    targets = [
        node.targets[0] for node in ast.parse(answer[2]).body if isinstance(node, ast.Assign)
    ]
    return "\n".join(f"{ast.unparse(target)} = ...  # Your answer here" for target in targets)
