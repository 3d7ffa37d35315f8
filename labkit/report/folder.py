"""Writing a report's files, and removing those that an earlier report left beside them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from labkit import files

JSON, MARKDOWN, PAGE = "opt_report.json", "opt_report.md", "opt_report.html"
PAGE_MARK = b"--lk-paper"  # in the style of every page that labkit has written


def witness_name(folder: Path, inputs: Sequence[Path]) -> str:
    """`opt_witness.npz`, with a number if that is the very file that was given as the inputs."""
    names = (f"opt_witness_{n}.npz" if n > 1 else "opt_witness.npz" for n in count(1))
    return next(name for name in names if not _is_one_of(folder / name, inputs))


def write_all(folder: Path, contents: Mapping[str, str | bytes], inputs: Sequence[Path]) -> None:
    """Write `contents` by name. No file of `inputs` is written over or removed."""
    files.make_folder(folder)
    for name in contents:
        files.check_output(folder / name, inputs)
    outdated = [path for path in _earlier_extras(folder) if path.name not in contents]
    files.write_together({folder / name: content for name, content in contents.items()})
    for path in outdated:
        if not _is_one_of(path, inputs):
            path.unlink()


def _earlier_extras(folder: Path) -> Iterator[Path]:
    """The page and the witness of the report that is there now, if labkit wrote them."""
    page = folder / PAGE
    if page.is_file() and PAGE_MARK in page.read_bytes():
        yield page
    with suppress(OSError, ValueError, LookupError, TypeError):
        name = json.loads((folder / JSON).read_bytes())["equality"]["witness"]
        yield from (path for path in folder.glob("opt_witness*.npz") if path.name == name)


def _is_one_of(path: Path, others: Sequence[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)
