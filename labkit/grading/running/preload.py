"""Doing once, before any task is forked, what every task would otherwise do for itself."""

import ast
import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module

import onnx

from labkit import labs, worker
from labkit.course.causes import describe_error
from labkit.course.lab import Lab
from labkit.grading.collecting.versions import Version
from labkit.grading.running import faults
from labkit.measure.sessions.runtime import captured_log
from labkit.progress import working

FEW = 3  # notebooks, for which loading matplotlib ahead would not pay
USUAL = ("argparse", "numpy.random", "onnx", "onnx.numpy_helper", "onnxruntime", "runpy")
IN_NOTEBOOKS = ("labkit.views.explorer", "labkit.views.graph.picture", "labkit.views.netron")
PICTURES = ("matplotlib", "IPython", "ipywidgets", "anywidget", "labkit.views")
# What a library imports only on first use, at a cost of seconds.
LATER = {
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
                raise faults.cannot_start(name, describe_error(error)) from None
    if sum(version.kind == "notebook" for version in versions) > FEW:
        # In the sandbox it has no cache, so each notebook that plots would list the fonts again.
        import_module("matplotlib.pyplot").switch_backend("agg")
    worker.stop_workers()
    gc.freeze()  # or a child's collector would touch, and so copy, every page that it shares


def _prepare(lab: Lab, for_notebooks: bool, seed: int) -> None:
    code: list[str | bytes] = [path.read_bytes() for path in sorted(lab.home.rglob("*.py"))]
    modules = [*USUAL]
    if for_notebooks:
        from labkit.grading.running import execute

        code += execute.given(lab.name).setup
        modules += IN_NOTEBOOKS
    for module in (*modules, *(module for text in code for module in _imports(ast.parse(text)))):
        with suppress(ImportError):  # an extra, whose exercises are being left out
            import_module(module)
    onnx.defs.has("Relu")  # the checker's table of operators is built on first use
    if lab.hand_in:
        lab.hand_in.prepare(seed)


def _imports(tree: ast.AST) -> Iterator[str]:
    """What is imported anywhere in it, pictures apart: no check draws one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = getattr(node, "module", None)
            for name in [source] if source else [alias.name for alias in node.names]:
                if not name.startswith(PICTURES):
                    yield from (name, *LATER.get(name, ()))
