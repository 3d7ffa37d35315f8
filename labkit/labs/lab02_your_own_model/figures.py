"""What the notebook shows between the exercises: saved files on this CPU, and a learner's model."""

from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError
from labkit.kernel import for_show
from labkit.labs.lab02_your_own_model.models import example
from labkit.labs.lab02_your_own_model.predictions import try_saved_conv
from labkit.measure.levels import Level
from labkit.measure.machine import block_size
from labkit.measure.runtime import Refusal
from labkit.measure.study import Study
from labkit.text import Table

__all__ = ["own_model", "saved_elsewhere"]

UPLOADS = Path("my_models")


@for_show
def saved_elsewhere() -> Table:
    """The same Conv as two kinds of CPU save it, each run here against its source."""
    rows = []
    for block, cpu in ((8, "AVX2"), (16, "AVX-512")):
        checked, result = try_saved_conv(block)
        answer = "does not load" if isinstance(result, Refusal) else f"{result.relative:.2g}"
        rows.append((f"{cpu}, blocks of {block}", "passes" if checked else "fails", answer))
    title = f"This CPU's block size: {block_size() or 'none'}"
    return Table(["Saved on", "onnx.checker", "Relative gap here"], rows, title)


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
