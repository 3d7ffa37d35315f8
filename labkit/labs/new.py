"""Starting a teacher's own lab from the template in `data/new_lab`."""

import os
import re
from pathlib import Path

from labkit import files, labs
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
