"""Lab 1's tool with argparse and a class. It rounds, chats on stderr, and tidies up at exit."""

from __future__ import annotations

import argparse
import atexit
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy
import onnx
import onnxruntime

Level = onnxruntime.GraphOptimizationLevel
NAMES = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")


@dataclass
class Tool:
    model: str
    level: str | None = None
    out: str | None = None
    seed: int = 0
    rows: int = 1

    def _open(self, level, out=None):
        logging.warning("%s 여는 중", level)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = Level.__members__[level]
        if out:
            options.optimized_model_filepath = str(out)
        return onnxruntime.InferenceSession(Path(self.model).read_bytes(), options)

    def _at(self, level):
        home = Path("/tmp") if os.name == "posix" else Path.cwd()
        out = home / f"optlevel-{os.getpid()}-{level}.onnx"
        atexit.register(out.unlink, missing_ok=True)
        self._open(level, out)
        return onnx.load(out)

    @staticmethod
    def _describe(graph):
        kinds = [node.op_type for node in graph.node]
        return {
            "initializers": sorted(tensor.name for tensor in graph.initializer),
            "count": {kind: kinds.count(kind) for kind in sorted(kinds)},
            "nodes": kinds,
        }

    def nodes(self):
        graph = onnx.load(self.model).graph
        keys = ("name", "domain", "op_type")
        listed = [{key: getattr(node, key) for key in keys} for node in graph.node]
        return self._describe(graph) | {"nodes": listed}

    def optimize(self):
        self._open(self.level, self.out)
        return self._describe(onnx.load(self.out).graph) | {"out": self.out, "level": self.level}

    def levels(self):
        found = {level: self._describe(self._at(level).graph) for level in NAMES}
        return {k: {"count": v["count"], "nodes": v["nodes"]} for k, v in found.items()}

    def fusion(self):
        source = self.nodes()["count"]
        return {
            level: {
                "total": len(entry["nodes"]),
                "added": [kind for kind in entry["count"] if kind not in source],
                "removed": [kind for kind in source if kind not in entry["count"]],
            }
            for level, entry in self.levels().items()
        }

    def equal(self):
        (given,) = self._open(NAMES[0]).get_inputs()
        numpy.random.seed(self.seed)
        feeds = {given.name: numpy.random.randn(self.rows, given.shape[-1]).astype("f4")}
        ys = numpy.stack([self._open(level).run([], feeds)[0] for level in NAMES]).astype("f8")
        ys = ys.reshape(4, -1)
        table = numpy.c_[ys.sum(1), abs(ys).max(1), abs(ys - ys[0]).max(1)].round(6)
        keys = ("sum", "max", "max_abs_diff")
        rows = [dict(zip(keys, row, strict=True)) for row in table.tolist()]
        return {
            "levels": dict(zip(NAMES, rows, strict=True)),
            "max_abs_diff": table[:, 2].max(),
            "rows": self.rows,
            "seed": self.seed,
        }

    def portable(self):
        model = self._at(NAMES[-1])
        foreign = {n.domain for n in model.graph.node if n.domain not in ("", "ai.onnx")}
        verdict = {"checker": "ok", "portable": not foreign}
        try:
            onnx.checker.check_model(model, full_check=True)
        except Exception:
            verdict = {"checker": "error", "portable": False}
        imports = sorted(opset.domain for opset in model.opset_import)
        return verdict | {"nondefault_domains": sorted(foreign), "opset_domains": imports}


def main():
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    more = {"optimize": {"level": str, "out": str}, "equal": {"seed": int, "rows": int}}
    for name in ("nodes", "optimize", "levels", "fusion", "equal", "portable"):
        command = commands.add_parser(name)
        for argument, kind in {"model": str, **more.get(name, {})}.items():
            command.add_argument(argument, type=kind)
    options = vars(parser.parse_args())
    name = options.pop("command")
    json.dump(getattr(Tool(**options), name)(), sys.stdout, indent=2)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
