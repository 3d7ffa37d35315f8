"""Lets the checks read a folder of five files in place of a notebook.

A check gets the learner's names as `work.namespace`. For a folder, that namespace holds only a
`Folder`, which the check finds with `Folder.of(work)`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.course import NotAttempted, Work
from labkit.course.lab import RunScript

HAND_IN = ("build_graph.py", "graph.onnx", "optlevel.py", "opt_report.json", "opt_report.md")
KEY = "<folder>"  # no notebook has a variable of this name


@dataclass(frozen=True)
class Folder:
    path: Path
    run_script: RunScript

    @staticmethod
    def of(work: Work) -> "Folder | None":
        """The folder that is being checked, or None for a notebook."""
        return work.namespace.get(KEY)

    def file(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise NotAttempted(f"The submission has no `{name}`.")
        return self.path / name


def from_folder(folder: Path, run_script: RunScript) -> dict[str, Any]:
    """The namespace to give the checks for a submitted folder."""
    return {KEY: Folder(folder.absolute(), run_script)}
