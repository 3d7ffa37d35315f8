"""Writing files so that none is damaged, and finding the ones that come with labkit."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from labkit.errors import LabkitError
from labkit.worker.process import CHILDREN
from labkit.worker.resources import raise_if_machine


def bundled(folder: str) -> Path:
    """The workbook's `notebooks` or `data` folder: inside a wheel, or beside a checkout."""
    package = Path(__file__).parent
    packed = package / "_bundled" / folder
    return packed if packed.is_dir() else package.parent / folder


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs by any name."""
    if not path.parent.is_dir():
        raise LabkitError(f"The folder {path.parent} does not exist; create it or choose another.")
    if path.is_dir():
        raise LabkitError(f"{path} is a folder; give the name of a file inside it.")
    if path.exists() and not path.is_file():
        raise LabkitError(f"{path} is not an ordinary file; choose another output name.")
    if path.exists() and any(path.samefile(source) for source in inputs):
        raise LabkitError(f"Writing {path} would overwrite an input; choose another output name.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise_if_machine(error, folder)
        raise LabkitError(
            f"The folder {folder} cannot be made ({error.strerror}); choose another."
        ) from None


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A scratch folder beside `path`, so that moving a finished file into place is atomic."""
    # Not tempfile's: on Windows, a file moved out of its private folder would stay private.
    folder = path.parent / f".labkit-{os.urandom(6).hex()}"
    try:
        with CHILDREN.removing_if_killed(folder):
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise_if_machine(error, path)
        raise LabkitError(
            f"{path} cannot be written ({error.strerror}); choose another place."
        ) from None


def write(path: Path, content: str | bytes) -> None:
    """Write all of `content` or nothing. Text is UTF-8 whatever the locale."""
    write_together({path: content})


def write_together(contents: Mapping[Path, str | bytes | Path]) -> None:
    """Write every file or none, in order. A `Path` as the content is a file to copy."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            drafts[path] = draft = stack.enter_context(staging(path)) / "draft"
            if isinstance(content, Path):
                shutil.copyfile(content, draft)
            else:
                draft.write_bytes(
                    content.encode(errors="replace") if isinstance(content, str) else content
                )
        for path, draft in drafts.items():
            draft.replace(path)


def short_path(path: Path) -> str:
    """An absolute path as people type it: from the working folder, if it lies inside that."""
    with suppress(ValueError, OSError):  # it is elsewhere, or the working folder has gone
        return str(path.relative_to(Path.cwd()))
    return str(path)
