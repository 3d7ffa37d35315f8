"""Netron's own page and scripts, packed so that a widget can carry them to the browser."""

import gzip
import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx

from labkit.errors import LabkitError
from labkit.measure.model.graph import all_nodes
from labkit.views.theme import asset

# What Netron needs to show an ONNX file and save its tensors. The rest is 20 MB.
MODULES = (
    *("base", "browser", "dagre", "flatbuffers", "grapher", "json", "onnx", "onnx-proto"),
    *("protobuf", "python", "text", "view", "worker", "xml", "zip"),
)
# With this policy the browser blocks every network request, even one that a newer Netron adds.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src blob:; worker-src blob:; img-src blob: data:; "
    "style-src 'unsafe-inline'"
)


def pack_netron(models: Iterable[onnx.ModelProto]) -> bytes:
    """Netron's files as gzipped JSON, which maps each file's name to its text.

    To keep it small, the operator documentation covers only the operators that these models use.
    """
    used = {node.op_type for model in models for node in all_nodes(model)}
    operators = [operator for operator in _operator_metadata() if operator["name"] in used]
    files = {f"{name}.js": _read_netron_file(f"{name}.js") for name in MODULES} | {
        "index.html": _index_page(),
        "labkit-host.js": asset("netron/host.js"),
        "onnx-metadata.json": json.dumps(operators),
    }
    return gzip.compress(json.dumps(files).encode(), compresslevel=2)


def _index_page() -> str:
    """Netron's page with its styles inlined and without its scripts, which `frame.js` starts.

    The meta tags go too. Without its version, Netron leaves out the error reports of a release.
    """
    stock = _read_netron_file("index.html")
    bare = re.sub(r"<(meta|link)\b[^>]*>|<script\b[^>]*></script>", "", stock)
    policy = f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">'
    style = f"<style>{_read_netron_file('grapher.css')}{asset('netron/host.css')}</style>"
    return bare.replace("<head>", f"<head>{policy}", 1).replace("</head>", f"{style}</head>", 1)


@cache
def _operator_metadata() -> list[dict[str, Any]]:
    return list(json.loads(_read_netron_file("onnx-metadata.json")))


def _read_netron_file(name: str) -> str:
    spec = find_spec("netron")  # importing it would load its web server
    if spec is None or spec.origin is None:
        raise LabkitError("Netron is not installed; install labkit again.")
    return Path(spec.origin).with_name(name).read_text(encoding="utf-8")
