"""Lab 1's tool, written with plain functions. The wrong submissions are edits of this one."""

import json
import os
import sys
import tempfile
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

LEVELS = ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"]


def session(path, level, out=""):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = out
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def saved(path, level):
    with tempfile.TemporaryDirectory() as folder:
        out = folder + os.sep + "saved.onnx"
        session(path, level, out)
        return onnx.load(out)


def ops(model):
    return [node.op_type for node in model.graph.node]


def summary(model):
    return {"nodes": ops(model), "count": Counter(ops(model))}


def weights(model):
    return sorted(tensor.name for tensor in model.graph.initializer)


def nodes(path):
    model = onnx.load(path)
    listed = [{"op_type": n.op_type, "domain": n.domain, "name": n.name} for n in model.graph.node]
    return {"nodes": listed, "count": Counter(ops(model)), "initializers": weights(model)}


def optimize(path, level, out):
    session(path, level, out)
    model = onnx.load(out)
    return {"level": level, "out": out, **summary(model), "initializers": weights(model)}


def levels(path):
    return {level: summary(saved(path, level)) for level in LEVELS}


def fusion(path):
    before, changes = set(ops(onnx.load(path))), {}
    for level in LEVELS:
        after = ops(saved(path, level))
        removed, added = sorted(before - set(after)), sorted(set(after) - before)
        changes[level] = {"removed": removed, "added": added, "total": len(after)}
    return changes


def equal(path, seed, rows):
    first = session(path, LEVELS[0]).get_inputs()[0]
    x = np.random.RandomState(int(seed)).standard_normal((int(rows), first.shape[1]))
    ys = {k: session(path, k).run(None, {first.name: x.astype(np.float32)})[0] for k in LEVELS}
    found = {
        level: {
            "sum": float(y.sum()),
            "max": float(np.abs(y).max()),
            "max_abs_diff": float(np.abs(y - ys[LEVELS[0]]).max()),
        }
        for level, y in ys.items()
    }
    worst = max(entry["max_abs_diff"] for entry in found.values())
    return {"seed": int(seed), "rows": int(rows), "levels": found, "max_abs_diff": worst}


def portable(path):
    model = saved(path, "ORT_ENABLE_ALL")
    others = sorted({node.domain for node in model.graph.node} - {"", "ai.onnx"})
    try:
        onnx.checker.check_model(model)
        checker = "ok"
    except onnx.checker.ValidationError:
        checker = "error"
    return {
        "nondefault_domains": others,
        "opset_domains": sorted(entry.domain for entry in model.opset_import),
        "checker": checker,
        "portable": checker == "ok" and not others,
    }


COMMANDS = {f.__name__: f for f in (nodes, optimize, levels, fusion, equal, portable)}

if __name__ == "__main__":
    if sys.argv[1] not in COMMANDS:
        sys.exit(2)
    print(json.dumps(COMMANDS[sys.argv[1]](*sys.argv[2:])))
