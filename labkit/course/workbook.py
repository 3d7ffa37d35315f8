"""A learner's own folder of notebooks. Nothing in it is ever overwritten."""

from itertools import count
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError

__all__ = ["START_PAGE", "fill", "fresh_copy"]

START_PAGE = "00_start_here.ipynb"


def _notebooks(solutions: bool) -> dict[str, Path]:
    home = files.bundled("notebooks")
    found = {path.name: path for path in sorted(home.glob("*.ipynb"))}
    if solutions:
        found |= {path.name: path for path in (home / "solutions").glob("*.ipynb")}
    return found


def _copy_if_absent(source: Path, target: Path) -> bool:
    if target.exists() or target.is_symlink():
        return False
    files.write(target, source.read_bytes())
    return True


def fill(folder: Path, solutions: bool = False) -> dict[str, bool]:
    """Copy each notebook that `folder` lacks. Says, for each, whether it was copied."""
    files.make_folder(folder)
    return {
        name: _copy_if_absent(path, folder / name) for name, path in _notebooks(solutions).items()
    }


def fresh_copy(folder: Path, lab: str, solutions: bool = False) -> Path:
    """A clean copy of one notebook, named by its number or name, under a name that is free."""
    notebooks = _notebooks(solutions)
    start = lab.zfill(2) + "_" if lab.isdecimal() else Path(lab).name
    matches = [path for name, path in notebooks.items() if name.startswith(start)]
    if len(matches) != 1:
        names = ", ".join(Path(name).stem for name in notebooks)
        raise LabkitError(f"{lab!r} does not name one notebook; use one of {names}.")
    files.make_folder(folder)
    source = matches[0]
    suffixes = ("" if n == 0 else "_fresh" if n == 1 else f"_fresh{n}" for n in count())
    targets = (folder / f"{source.stem}{suffix}.ipynb" for suffix in suffixes)
    return next(target for target in targets if _copy_if_absent(source, target))
