"""The WebGPU execution provider: whether it can run here, and making it available."""

import os
import sys
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime as ort

from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.sessions.runtime import Session, captured_log, open_session
from labkit.needs import Need, packages
from labkit.worker import Worker

PROVIDER = "WebGpuExecutionProvider"
MODULE = "onnxruntime_ep_webgpu"
DRIVER_SETTINGS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")  # the second is for older loaders
PROBE_TIMEOUT = 60

# Software Vulkan drivers that the loader does not find by itself: Mesa's, from conda-forge, and
# the one that comes with a browser. Debian 12's own Mesa is too old for WebGPU.
DRIVER_HOME = Path(sys.prefix) / "vulkan"
SOFTWARE_DRIVERS = (
    (DRIVER_HOME / "share/vulkan/icd.d", "lvp_icd*.json"),
    (Path(sys.prefix) / "share/vulkan/icd.d", "lvp_icd*.json"),
    (Path("/usr/lib/chromium"), "vk_swiftshader_icd.json"),
    (Path("/opt/google/chrome"), "vk_swiftshader_icd.json"),
)

PACKAGE = packages("the WebGPU provider", [MODULE], "onnxruntime-ep-webgpu")


@cache
def _driver_environment() -> dict[str, str] | None:
    """The environment variables with which the provider works, or None if it never does.

    Each candidate is tried in its own worker. A driver starts threads, which would not survive a
    grader's fork, and a bad driver can crash the process.
    """
    candidates: list[dict[str, str]] = [{}]
    if not any(name in os.environ for name in DRIVER_SETTINGS):
        software = [path for folder, name in SOFTWARE_DRIVERS for path in sorted(folder.glob(name))]
        candidates += [dict.fromkeys(DRIVER_SETTINGS, str(path)) for path in software]
    return next((environment for environment in candidates if _works(environment)), None)


def _works(environment: dict[str, str]) -> bool:
    with Worker(environment) as worker:
        try:
            return worker.call(_runs_a_model, seconds=PROBE_TIMEOUT) is True
        except Exception:  # the provider and its drivers can fail in any way
            return False


def _runs_a_model() -> bool:
    (answer,) = _start().run(None, {"x": np.ones(1, np.float32)})
    return bool(answer[0] == -1)


def _need() -> Need:
    """The package if it is not installed, and otherwise the driver. This imports neither."""
    if sys.platform == "linux":
        driver = (
            "install your GPU's Vulkan driver, or a software one with `sudo apt install "
            f'libvulkan1` and `micromamba create -p "{DRIVER_HOME}" -c conda-forge mesa-lavapipe`'
        )
    else:
        driver = "update your graphics driver"
    need = Need(
        "a graphics driver that WebGPU can use",
        lambda: PACKAGE.present() and _driver_environment() is not None,
        driver,
    )
    return need if find_spec(MODULE) else replace(PACKAGE, present=need.present)


WEBGPU = _need()


@cache
def enable() -> Session:
    """Let any session in this process name the provider in its `providers`.

    The session that is returned, and kept, holds the device open. Without it each new session
    would start the driver again, and print the driver's warnings again.
    """
    WEBGPU.require()
    os.environ.update(_driver_environment() or {})
    with captured_log():
        return _start()


def in_software() -> bool:
    """Whether the CPU is known to be imitating a GPU. False is no proof of a real one."""
    enable()
    device_types = [d.device.type for d in ort.get_ep_devices() if d.ep_name == PROVIDER]
    return bool(_driver_environment()) or ort.OrtHardwareDeviceType.GPU not in device_types


def _start() -> Session:
    import onnxruntime_ep_webgpu

    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    if PROVIDER not in ort.get_available_providers():  # the user may have registered it already
        ort.register_execution_provider_library("webgpu", onnxruntime_ep_webgpu.get_library_path())
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) {y = Neg(x)}'
    model = load(onnx.parser.parse_model(text))
    session = open_session(model, Level.DISABLE_ALL, providers=[PROVIDER])
    if PROVIDER not in session.get_providers():
        raise LabkitError(WEBGPU.sentence)
    return session
