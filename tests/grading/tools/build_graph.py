"""A graph for lab 1 with eight nodes, where the notebook's has six."""

import numpy as np
import onnx

TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
mine (float[batch, 6] x) => (float[batch, 5] y) {
    copy = Identity(x)
    scale = Mul(half, three)
    product = MatMul(copy, W)
    shifted = Add(product, b)
    active = Relu(shifted)
    again = Identity(active)
    scaled = Mul(again, scale)
    y = Add(scaled, half)
}
"""


def build(text=TEXT):
    model, generator = onnx.parser.parse_model(text), np.random.default_rng(3)
    for name, shape in {"W": (6, 5), "b": (5,), "half": (1,), "three": (1,)}.items():
        values = generator.normal(size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


if __name__ == "__main__":
    onnx.save(build(), "graph.onnx")
