"""Imports and prepares once, before any task is forked, what each task would otherwise repeat."""

import ast
import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name

import onnx

from labkit import labs, worker
from labkit.course.blame import describe_error
from labkit.course.lab import Lab
from labkit.grading.collecting.lab_work import Version
from labkit.grading.running import grader_faults
from labkit.grading.running.given_code import given_code
from labkit.measure.sessions.machine import block_size
from labkit.measure.sessions.runtime import captured_log
from labkit.progress import working

MANY_NOTEBOOKS = 3  # only with more than this does it pay to load matplotlib ahead
COMMON_MODULES = ("argparse", "numpy.random", "onnx", "onnx.numpy_helper", "onnxruntime", "runpy")
NOTEBOOK_MODULES = (
    "labkit.grading.running.finish_hook",
    "labkit.grading.running.notebook_runner",
    "labkit.views.explorer",
    "labkit.views.graph.picture",
    "labkit.views.netron",
)
DISPLAY_MODULES = ("matplotlib", "IPython", "ipywidgets", "anywidget", "labkit.views")
# What a library imports only on first use, at a cost of seconds.
LAZY_IMPORTS = {
    "torch": ("torch._dynamo", "torch.onnx._internal.exporter._compat", "onnxscript.optimizer")
}


def preload(versions: Sequence[Version], seed: int) -> None:
    """Only the workbook's own code runs here, and it leaves no session or thread behind."""
    worker.allow_fork()
    for name in sorted({version.lab for version in versions}):
        kinds = {version.kind for version in versions if version.lab == name}
        with working(f"Preparing {name}"), captured_log(), warnings.catch_warnings(action="ignore"):
            try:
                _prepare(labs.find(name), "notebook" in kinds, seed)
            except Exception as error:
                raise grader_faults.cannot_start(name, describe_error(error)) from None
    if sum(version.kind == "notebook" for version in versions) > MANY_NOTEBOOKS:
        # In the sandbox it has no cache, so each notebook that plots would list the fonts again.
        import_module("matplotlib.pyplot").switch_backend("agg")
    worker.stop_workers()
    gc.freeze()  # or a child's collector would touch, and so copy, every page that it shares


def _prepare(lab: Lab, for_notebooks: bool, seed: int) -> None:
    modules = [*COMMON_MODULES]
    if for_notebooks:
        modules += NOTEBOOK_MODULES
        for code in given_code(lab.name).setup:
            with suppress(SyntaxError):  # a cell with a magic, whose imports can wait
                modules += _imports(code)
    for path in sorted(lab.home.rglob("*.py")):
        package = ".".join([labs.__name__, *path.parent.relative_to(lab.home.parent).parts])
        modules += _imports(path.read_bytes(), package)
    for module in modules:
        with suppress(ImportError):  # an extra, whose exercises are being left out
            import_module(module)
    onnx.defs.has("Relu")  # the checker's table of operators is built on first use
    block_size()  # and so is the runtime's table of kernels, by this process's first session
    if lab.hand_in:
        lab.hand_in.prepare(seed)


def _imports(code: str | bytes, package: str = "") -> Iterator[str]:
    """The modules imported anywhere in `code`, except those for pictures: no check draws one."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom):
            names = [resolve_name("." * node.level + (node.module or ""), package)]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in names:
            if not name.startswith(DISPLAY_MODULES):
                yield from (name, *LAZY_IMPORTS.get(name, ()))
