"""Where the notebook's models come from: the workbook's data, a typed path or an upload."""

from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.study import Study

__all__ = ["example", "own_model"]

UPLOADS = Path("my_models")


def example(name: str) -> str:
    """The path of a model that comes with the workbook, such as `transformer`."""
    return str(files.bundled("data") / f"{name}.onnx")


def own_model(path: str = "", **options: Any) -> Study:
    """A study of `path`, or else of the newest upload. If that fails, say why and go on."""
    files.make_folder(UPLOADS)
    uploads = sorted(UPLOADS.glob("*.onnx"), key=lambda file: file.stat().st_mtime)
    chosen = path.strip().strip("\"'") or (str(uploads[-1]) if uploads else "")
    if chosen in [upload.name for upload in uploads] and not Path(chosen).exists():
        chosen = str(UPLOADS / chosen)
    if chosen:
        try:
            study = Study(chosen, **options)
            study.answers(Level.DISABLE_ALL)
            return study
        except LabkitError as error:
            print(error)
    else:
        print(f"Type a path, or put an .onnx file in {UPLOADS}; then run this cell again.")
    print("Going on with the workbook's CNN until you give a model that runs.")
    return Study(example("cnn"))
