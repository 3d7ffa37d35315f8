"""What the notebook shows between the exercises: saved files on this CPU, and a learner's model."""

import json
import os
from pathlib import Path
from typing import Any

from labkit import files
from labkit.course import Card, LabkitError, Level, SessionError, Study, Table, for_show, load
from labkit.measure.inputs.spec import InputSpec
from labkit.measure.sessions.machine import block_size
from labkit.needs import python
from labkit.no_model import NoModel

from .models import example
from .predictions import try_saved_conv

UPLOADS, RESULTS = Path("my_models"), Path("lab02_files")


@for_show
def saved_elsewhere() -> Table:
    """The same Conv as two kinds of CPU save it, each run here against its source."""
    rows = []
    for block, cpu in ((8, "AVX2"), (16, "AVX-512")):
        checked, result = try_saved_conv(block)
        answer = "does not load" if isinstance(result, SessionError) else f"{result.relative:.2g}"
        rows.append((f"{cpu}, blocks of {block}", "passes" if checked else "fails", answer))
    title = f"This CPU's block size: {block_size() or 'none'}"
    return Table(["Saved on", "onnx.checker", "Relative gap here"], rows, title)


@for_show
def in_a_terminal(study: Study | NoModel) -> Card:
    """The commands that measure the model of `study`, ready to paste into any terminal."""
    path = study.model.path if isinstance(study, Study) else None
    model = path.absolute() if path else "model.onnx"
    recipe, default = study.recipe if isinstance(study, Study) else InputSpec(), InputSpec()
    flags = [word for name, size in recipe.dims.items() for word in ("--dim", f"{name}={size}")]
    for name in ("seed", "rows"):
        if getattr(recipe, name) != getattr(default, name):
            flags += [f"--{name}", str(getattr(recipe, name))]
    commands = [
        ("report", model, "--out", "report", "--html", *flags),
        ("passes", model, "--table"),
        ("ship", model, "shipped.onnx", "--verify", *flags),
    ]
    notes = ["These name this notebook's own Python; a terminal's `python` may be another one."]
    if recipe.given:
        notes.append(
            "To use your own inputs, add `--inputs` and their file to `report` and `ship`."
        )
    code = "\n".join(python("-m", "labkit", *command) for command in commands)
    return Card("In a terminal", tuple(notes), code=code)


def own_model(path: str | os.PathLike[str] = "", **options: Any) -> Study | NoModel:
    """A study of the learner's model, or a `NoModel` that says why there is none.

    Args:
        path: The model. Without it, the newest upload is used, or else the workbook's CNN.
        options: Those of `Study`. A file of `inputs` is also looked for beside the model.
    """
    try:
        chosen = _resolve_path(path, UPLOADS) or _newest_upload()
        if chosen is None:
            return _default_study()
        if isinstance(options.get("inputs"), str | os.PathLike):
            options["inputs"] = _resolve_path(options["inputs"], chosen.parent, UPLOADS)
        study = Study(chosen, **options)
        study.answers(Level.DISABLE_ALL)
    except LabkitError as error:
        return NoModel(str(error))
    return study


def _resolve_path(name: str | os.PathLike[str], *folders: Path) -> Path | None:
    """Read a pasted path, which may have quotes or `~`. If nothing is there, look in `folders`."""
    text = os.fspath(name).strip().strip("\"'")
    if not text:
        return None
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises on an unknown ~name)
    places = (path, *(folder / path for folder in folders))
    return next(filter(os.path.exists, places), path)


def _newest_upload() -> Path | None:
    files.make_folder(UPLOADS)
    uploads = [file for file in UPLOADS.glob("*.[oO][nN][nN][xX]") if file.is_file()]
    return max(uploads, key=lambda file: file.stat().st_mtime, default=None)


def _default_study() -> Study | NoModel:
    """The workbook's CNN, unless its results would replace those of a learner's model."""
    advice = f"Type a path, or put an .onnx file in {UPLOADS}; then run this cell again."
    cnn = Study(example("cnn"))
    if _holds_other_results(cnn):
        return NoModel(
            f"{RESULTS} holds the results of a model of yours, and they are kept. {advice}"
        )
    print(f"{advice}\nUntil then, the cells below are about the workbook's {cnn.model.name}.")
    return cnn


def _holds_other_results(cnn: Study) -> bool:
    report, shipped = RESULTS / "opt_report.json", RESULTS / "shipped.onnx"
    try:
        if report.exists() and json.loads(report.read_bytes())["model"] != cnn.model.name:
            return True
        return shipped.exists() and load(shipped).outline.graph.name != cnn.model.outline.graph.name
    except (LabkitError, OSError, ValueError, KeyError, TypeError):
        return True  # whatever that is, it is not the CNN's
