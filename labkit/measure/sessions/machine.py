"""What this machine and its runtime are. Results at ORT_ENABLE_ALL depend on it."""

import os
import platform
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from labkit import __version__
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.sessions.snapshot import Snapshot, optimise


def _probe_model() -> Model:
    image = [1, 1, 4, 4]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Conv", ["x", "W"], ["y"])],
        "probe",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, image)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, image)],
        [onnx.numpy_helper.from_array(np.ones((1, 1, 1, 1), np.float32), "W")],
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    return load(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8))


@cache
def block_size() -> int | None:
    """Channels in one block of this CPU's NCHWc layout, or None if it has no such layout.

    The runtime has no call for this, but pads a one-channel Conv's weights to one block.
    """
    saved, _ = optimise(_probe_model(), Level.ALL)
    size = int(saved.outline.graph.initializer[0].dims[0])
    return size if size > 1 else None


@cache
def passes_at(level: Level, *config: tuple[str, str]) -> tuple[str, ...]:
    """The passes that this runtime tries at `level`, in order. Some need a session key."""
    return optimise(_probe_model(), level, config=dict(config))[0].tried


def optional_passes(level: Level, *config: tuple[str, str]) -> tuple[str, ...]:
    """The passes at `level` that can be switched off."""
    always = passes_at(Level.DISABLE_ALL)
    return tuple(name for name in passes_at(level, *config) if name not in always)


def suspects(saved: Snapshot) -> list[str]:
    """If a model failed to load: the last pass that logged, and those that may have come next.

    A pass that throws or crashes never logs, and one that logs may still leave a broken graph.
    After a level's last pass comes the next level's first, or its own first for another round.
    """
    if not saved.error:
        return []
    optional = optional_passes(saved.level)
    logged = [name for name in saved.logged if name in optional]
    if not logged:
        return list(optional[:1])
    last = logged[-1]
    found = [last, *optional[optional.index(last) + 1 :][:1]]
    for level in Level:
        below = optional_passes(level.below)
        own = [name for name in optional_passes(level) if name not in below]
        if own[-1:] == [last]:
            found.append(own[0])
    return found


def sessions_at_once(model: Model) -> int:
    """Two if the model loads slowly enough to be worth a second worker and is small, else one."""
    return 2 if (os.cpu_count() or 1) > 1 and 2**24 < model.stored_bytes < 2**28 else 1


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text(errors="replace").splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def environment() -> dict[str, object]:
    return {
        "labkit": __version__,
        "python": platform.python_version(),
        "onnx": onnx.__version__,
        "onnxruntime": ort.__version__,
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu_name(),
        "block_size": block_size(),
    }
