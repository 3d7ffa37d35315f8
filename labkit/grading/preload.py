"""Doing once, before any task is forked, what every task would otherwise do for itself."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

import onnx

from labkit.course.lab import Lab
from labkit.grading import execute
from labkit.measure.runtime import captured_log

__all__ = ["preload"]

USUAL = ("argparse", "numpy.random", "onnx", "onnx.numpy_helper", "onnxruntime", "runpy")
PICTURES = ("matplotlib", "IPython", "ipywidgets", "anywidget", "labkit.views")
# What a library imports only on first use, at a cost of seconds.
LATER = {
    "torch": ("torch._dynamo", "torch.onnx._internal.exporter._compat", "onnxscript.optimizer")
}


def preload(lab: Lab, seed: int) -> None:
    """Only the workbook's own code runs here, and it leaves no session or thread behind."""
    trees: list[ast.AST] = [ast.parse(path.read_bytes()) for path in sorted(lab.home.glob("*.py"))]
    trees += [statement for _, statement in execute.given(lab.name).setup]
    modules = [*USUAL, *(module for tree in trees for module in _imports(tree))]
    with captured_log(), warnings.catch_warnings(action="ignore"):
        for module in modules:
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
