"""Lab 1's tool with no main guard. It writes bytes, and saves beside the model it is given."""

import json
import os
import sys
from pathlib import Path

import onnx
import onnxruntime as rt
from numpy import float32, random

LEVELS = [
    f"ORT_{name}" for name in ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL")
]


def optimise(path, level, keep=None):
    out = Path(keep or f"{path}.{level}.onnx")
    so = rt.SessionOptions()
    so.log_severity_level, so.intra_op_num_threads = 3, 1
    so.graph_optimization_level = getattr(rt.GraphOptimizationLevel, level)
    so.optimized_model_filepath = str(out)
    run, model = rt.InferenceSession(path, so), onnx.load(out)
    if not keep:
        out.unlink()
    kinds = [n.op_type for n in model.graph.node]
    return run, model, {"nodes": kinds, "count": {k: kinds.count(k) for k in kinds}}


match sys.argv[1:]:
    case ["nodes", path]:
        g = onnx.load(path).graph
        answer = {"nodes": [], "count": {}, "initializers": sorted(t.name for t in g.initializer)}
        for n in g.node:
            answer["nodes"] += [{"op_type": n.op_type, "domain": n.domain, "name": n.name}]
            answer["count"][n.op_type] = answer["count"].get(n.op_type, 0) + 1
    case ["optimize", path, level, out]:
        _, m, answer = optimise(path, level, out)
        answer.update(
            level=level, out=out, initializers=sorted(t.name for t in m.graph.initializer)
        )
    case ["levels", path]:
        answer = {level: optimise(path, level)[2] for level in LEVELS}
    case ["fusion", path]:
        was, answer = {n.op_type for n in onnx.load(path).graph.node}, {}
        for level in LEVELS:
            now = optimise(path, level)[2]["nodes"]
            gone, new = sorted(was.difference(now)), sorted({*now} - was)
            answer[level] = {"removed": gone, "added": new, "total": len(now)}
    case ["equal", path, seed, rows]:
        answer, base = {"seed": int(seed), "rows": int(rows), "levels": {}, "max_abs_diff": 0}, None
        for level in LEVELS:
            run = optimise(path, level)[0]
            i = run.get_inputs()[0]
            x = float32(random.RandomState(int(seed)).standard_normal((int(rows), i.shape[1])))
            (y,) = run.run(None, {i.name: x})
            base = y if base is None else base
            gap = abs(y - base).max().item()
            entry = {"sum": y.sum().item(), "max": abs(y).max().item(), "max_abs_diff": gap}
            answer["levels"][level] = entry
            answer["max_abs_diff"] = max(gap, answer["max_abs_diff"])
    case ["portable", path]:
        m, ok = optimise(path, LEVELS[3])[1], True
        try:
            onnx.checker.check_model(m)
        except Exception:
            ok = False
        used = sorted({n.domain for n in m.graph.node} - {"", "ai.onnx"})
        answer = {"nondefault_domains": used, "checker": "ok" if ok else "error"}
        answer["opset_domains"] = sorted(o.domain for o in m.opset_import)
        answer["portable"] = ok and not used
    case _:
        print("usage: optlevel.py COMMAND MODEL ...", file=sys.stderr)
        os._exit(2)
os.write(1, json.dumps(answer, ensure_ascii=False).encode())
