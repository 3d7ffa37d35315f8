"""Write lab 2's models beside this script."""

from pathlib import Path

import numpy as np
import onnx
from labkit.labs.lab02_your_own_model import models


def build() -> dict[str, onnx.ModelProto]:
    conv = models.conv(np.random.RandomState(0))
    return {
        "transformer": models.transformer(np.random.RandomState(0)),
        "transformer_4bit": models.transformer(np.random.RandomState(0), four_bit=True),
        "cnn": models.cnn(np.random.RandomState(0)),
        "batch_mean": models.batch_mean(),
        "conv": conv,
        "conv_block8": models.blocked(conv, 8),
        "conv_block16": models.blocked(conv, 16),
    }


if __name__ == "__main__":
    for name, model in build().items():
        onnx.save(model, Path(__file__).with_name(f"{name}.onnx"))
