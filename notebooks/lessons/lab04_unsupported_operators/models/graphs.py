"""Small ONNX classifiers, each with one awkward operator. None of them needs PyTorch."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import onnx

from labkit.course import LabkitError, build
from labkit.measure.model.graph import STANDARD_DOMAINS

from .agreement import Array, scores

ROWS, CLASSES = 200, 5
PYTHON_DOMAIN = "ai.onnx.contrib"  # where onnxruntime-extensions puts Python operators


@dataclass(frozen=True)
class Case:
    """A model, a batch of inputs, and the scores that it is meant to give for them."""

    model: onnx.ModelProto
    x: Array
    expected: Array


def opset_of(model: onnx.ModelProto) -> int | None:
    return next((i.version for i in model.opset_import if i.domain in STANDARD_DOMAINS), None)


def relabelled(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """A copy with another opset number, and nothing else changed."""
    copy = deepcopy(model)
    for entry in copy.opset_import:
        if entry.domain in STANDARD_DOMAINS:
            entry.version = opset
    return copy


def replace_nodes(
    model: onnx.ModelProto,
    op_type: str,
    rewrite: Callable[[onnx.NodeProto], Iterable[onnx.NodeProto]],
) -> onnx.ModelProto:
    """A copy of `model` in which each top-level `op_type` node is replaced by `rewrite(node)`."""
    result = deepcopy(model)
    del result.graph.node[:]
    for node in deepcopy(model).graph.node:
        result.graph.node.extend(rewrite(node) if node.op_type == op_type else [node])
    return result


def _normal(seed: int, *shapes: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def chain(
    op_types: Iterable[str], opsets: Mapping[str, int], element_type: str = "float"
) -> onnx.ModelProto:
    """One-input operators in a row. A name may start with its domain."""
    steps = [f"t{i + 1} = {op_type}(t{i})" for i, op_type in enumerate(op_types)]
    signature = f"({element_type}[N,8] t0) => ({element_type}[N,8] t{len(steps)})"
    return build(f"chain {signature}", steps, opset=opsets, ir_version=8)


def softmax(seed: int, opset: int = 12) -> Case:
    """Softmax over `axis=1` of three axes, whose meaning changed at opset 13."""
    x, w = _normal(seed, (ROWS, 4, 6), (24, CLASSES))
    model = build(
        "softmax_net (float[N,4,6] x) => (float[N,5] scores)",
        "p = Softmax<axis=1>(x)  flat = Flatten(p)  scores = MatMul(flat, W)",
        {"W": w},
        opset=opset,
    )
    return Case(model, 2 * x, scores(model, 2 * x))


def mish(seed: int) -> Case:
    x, a, b = _normal(seed, (ROWS, 8), (8, 8), (8, CLASSES))
    model = build(
        "mish_net (float[N,8] x) => (float[N,5] scores)",
        "a = Mish(x)  h = MatMul(a, W1)  b = Mish(h)  scores = MatMul(b, W2)",
        {"W1": a, "W2": b},
        opset=18,
    )
    return Case(model, x, scores(model, x))


def attention(seed: int) -> Case:
    x, q, k, w = _normal(seed, (ROWS, 4, 6), (6, 3), (6, 3), (16, CLASSES))
    model = build(
        "einsum_net (float[N,4,6] x) => (float[N,5] scores)",
        """q = MatMul(x, Wq)  k = MatMul(x, Wk)  match = Einsum<equation="bqd,bkd->bqk">(q, k)
            flat = Flatten(match)  scores = MatMul(flat, W)""",
        {"Wq": q / 2, "Wk": k / 2, "W": w / 4},
        opset=12,
    )
    return Case(model, x, scores(model, x))


def singular_values(seed: int, domain: str = "com.example") -> Case:
    """An operator that nothing in the standard can express. Names vary, except at seed 0."""
    x, a, w = _normal(seed, (ROWS, 4, 6), (6, 4), (4, CLASSES))
    raw = np.linalg.svd(np.tanh(x @ a), compute_uv=False) @ w
    bias = -raw.mean(0)  # or one class would always win
    tag = seed % 1000 or ""
    model = build(
        f"svd_net (float[N,4,6] x{tag}) => (float[N,5] scores{tag})",
        f"""h = MatMul(x{tag}, W1)  matrices{tag} = Tanh(h)
            values{tag} = {domain}.SingularValues(matrices{tag})
            scores{tag} = Gemm(values{tag}, W2, b)""",
        {"W1": a, "W2": w, "b": bias},
    )
    return Case(model, x, raw + bias)


def snake(seed: int) -> Case:
    x, a, w, spread = _normal(seed, (ROWS, 8), (8, 8), (8, CLASSES), (8,))
    alpha, h = 1.5 + np.tanh(spread), x @ a / 2
    model = build(
        "snake_net (float[N,8] x) => (float[N,5] scores)",
        "h = MatMul(x, W1)  s = com.example.Snake(h, alpha)  scores = MatMul(s, W2)",
        {"W1": a / 2, "alpha": alpha, "W2": w},
    )
    return Case(model, x, (h + np.sin(alpha * h) ** 2 / alpha) @ w)


_EXAMPLES: dict[str, Callable[[], onnx.ModelProto]] = {
    "mish": lambda: mish(0).model,
    "mish_at_17": lambda: relabelled(mish(0).model, 17),
    "erf_float64": lambda: chain(["Relu", "Erf"], {"": 17}, "double"),
    "softmax": lambda: softmax(0).model,
    "einsum": lambda: attention(0).model,
    "svd": lambda: singular_values(0).model,
    "svd_python": lambda: singular_values(0, PYTHON_DOMAIN).model,
    "snake": lambda: snake(0).model,
}


def example(name: str) -> onnx.ModelProto:
    """A new copy of one of the lab's ONNX models."""
    if name not in _EXAMPLES:
        raise LabkitError(f"There is no example {name!r}; use one of {', '.join(_EXAMPLES)}.")
    model = _EXAMPLES[name]()
    model.graph.name = name
    return model
