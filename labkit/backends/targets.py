"""Asking any target, by name, where the nodes of an ONNX or LiteRT model would run."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import onnxruntime as ort

from labkit.backends import litert, mobile, providers
from labkit.backends.placement import Placement
from labkit.backends.request import PlacementRequest
from labkit.errors import InputError, LabkitError
from labkit.measure.inputs.spec import InputSpec, chosen_sizes
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, load
from labkit.measure.sessions.runtime import SessionError
from labkit.progress import working
from labkit.worker import scratch

ONNX = (*mobile.CHECKS, "webgpu")  # the first of each is the default
LITERT = tuple(litert.TARGETS)


def parse(target: str) -> str:
    """The canonical name of a target.

    `coreml` is the estimate in `mobile`, whereas `CoreMLExecutionProvider` is the provider itself.
    """
    if target.lower() in (*ONNX, *LITERT):
        return target.lower()
    if provider := providers.find(target):
        return provider
    installed = map(providers.short_name, ort.get_available_providers())
    choices = ", ".join(dict.fromkeys([*ONNX, *installed]))
    raise LabkitError(
        f"{target!r} is not a target; use one of {choices}, or for a .tflite file "
        f"{' or '.join(LITERT)}."
    )


def place(
    model: ModelLike,
    target: str | None = None,
    *,
    level: Level | str = Level.BASIC,
    dims: Mapping[str, int] | None = None,
) -> Placement:
    """Where each node of `model` runs on `target`, and which tensors change sides.

    The runtime partitions a graph after its basic passes; `level="disable"` leaves those out.
    `dims` fixes the sizes of named axes.
    """
    target, level = target and parse(target), Level.parse(level)
    if level not in (Level.DISABLE_ALL, Level.BASIC):
        raise LabkitError(f"Nodes are placed before {level} begins; use basic or disable.")
    if isinstance(model, str | os.PathLike) and _is_litert(path := Path(model).expanduser()):
        if dims or level is not Level.BASIC:
            raise LabkitError(f"{path.name} is a LiteRT model; leave out --dim and --level.")
        return litert.place(path, target or LITERT[0])
    loaded, target = load(model), target or ONNX[0]
    # Some builds of the runtime have an XNNPACK provider of their own.
    if target in LITERT and providers.find(target) not in ort.get_available_providers():
        raise LabkitError(f"{target} reads .tflite files; for ONNX use one of {', '.join(ONNX)}.")
    chosen_sizes(loaded.outline, InputSpec(dims=dims or {}))  # refuses an unknown axis
    with working(f"Asking {target} about {loaded.name}"), scratch() as folder:
        request = PlacementRequest(loaded, level, dims or {}, folder)
        try:
            return _ask(request, target)
        except SessionError as error:
            if level is Level.DISABLE_ALL:
                raise
            # This either works, or says better what is wrong with the file itself.
            found = _ask(replace(request, level=Level.DISABLE_ALL), target)
            note = f"It fails to load at {level} ({error.cause}), so it was not simplified."
            return replace(found, notes=(*found.notes, note))


def _ask(request: PlacementRequest, target: str) -> Placement:
    if target in mobile.CHECKS:
        return mobile.place(request, target)
    return providers.place(request, providers.find(target) or target)


def _is_litert(path: Path) -> bool:
    """Decide from the content. The extension counts only if it is neither ONNX nor LiteRT."""
    with suppress(OSError):
        if path.is_file() and litert.has_tflite_magic(path):
            return True
    if path.suffix.lower() != ".tflite":
        return False
    try:
        load(path)
    except InputError:
        return True
    return False
