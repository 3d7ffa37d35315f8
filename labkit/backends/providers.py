"""What an installed execution provider takes, as the runtime itself records it."""

from dataclasses import replace

import onnx
import onnxruntime as ort

from labkit.backends import webgpu
from labkit.backends.placement import Placement, SizedType, group_into_partitions, sized_types
from labkit.backends.request import PlacementRequest, SavedSession
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model.graph import Graph, Node, all_nodes, subgraphs
from labkit.measure.model.naming import with_node_names
from labkit.measure.model.tensor_types import with_shapes
from labkit.measure.sessions.runtime import SessionError
from labkit.needs import pip_install
from labkit.text import plural

CPU = "CPUExecutionProvider"
MEMCPY_OPS = ("MemcpyToHost", "MemcpyFromHost")
CHANNELS_LAST = "com.ms.internal.nhwc"
WHEELS = {
    "cuda": "onnxruntime-gpu",
    "tensorrt": "onnxruntime-gpu",
    "dml": "onnxruntime-directml",
    "openvino": "onnxruntime-openvino",
}

NodeKey = tuple[str, str]  # a node as the runtime reports it: its name and its operator


def short_name(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def find(name: str) -> str | None:
    """The runtime's name for a provider, installed or not, from a name such as `cuda`."""
    known = [*ort.get_available_providers(), *ort.get_all_providers(), webgpu.PROVIDER]
    return next((provider for provider in known if short_name(provider) == short_name(name)), None)


def require(provider: str) -> None:
    if provider == webgpu.PROVIDER:
        webgpu.enable()
    elif provider not in ort.get_available_providers():
        fix = "install a build of onnxruntime that has it, or ask `--target nnapi` or `coreml`"
        if wheel := WHEELS.get(short_name(provider)):
            fix = f"uninstall onnxruntime, then {pip_install(wheel)}"
        raise LabkitError(f"{provider} is not installed; to get it, {fix}.")


def place(request: PlacementRequest, provider: str) -> Placement:
    require(provider)
    if not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
        raise LabkitError(
            f"ONNX Runtime {ort.__version__} does not record where nodes go; if this machine has "
            f"a newer one, {pip_install('--upgrade', 'onnxruntime')}."
        )
    try:
        opened, compiled = _open(request, provider)
    except SessionError as error:
        request.open(save=False)  # if the CPU refuses too, the fault is the model's
        raise LabkitError(
            f"{provider} fails on {request.model.name}, which loads on the CPU ({error.cause}); "
            "replace the operator that it names, or try another target."
        ) from None
    if provider not in opened.session.get_providers():
        raise LabkitError(f"{provider} is installed but did not start; check its driver.")
    outline = opened.saved.outline
    graph, types = _without_memcpy(opened.saved.graph), _types(request, outline)
    indices: dict[NodeKey, list[int]] = {}
    for index, node in enumerate(graph.nodes):
        indices.setdefault((node.name, node.op_type), []).append(index)
    assigned = [keys for ep_name, keys in _assignments(opened) if ep_name == provider != CPU]
    groups = [sorted(i for key in keys for i in indices.get(key, ())) for keys in assigned]
    taken = {index for nodes in groups for index in nodes}
    # A provider with kernels claims one node at a time; one that compiles claims partitions.
    partitions = (
        tuple(map(tuple, filter(None, groups))) if compiled else group_into_partitions(graph, taken)
    )
    reasons = {
        index: _fallback_reason(node, types)
        for index, node in enumerate(graph.nodes)
        if index not in taken and provider != CPU
    }
    backend = f"{provider} in ONNX Runtime {ort.__version__}"
    if provider == webgpu.PROVIDER and webgpu.in_software():
        backend += ", on a software driver and not a GPU"
    notes = []
    if copies := sum(node.op_type in MEMCPY_OPS for node in all_nodes(outline)):
        notes.append(f"The runtime added {plural(copies, 'Memcpy node')}, left out here.")
    if any(body for node in outline.graph.node for body in subgraphs(node)):
        notes.append("Nodes inside If and Loop bodies are placed one by one, and are not shown.")
    name, target = request.model.name, short_name(provider)
    return Placement(name, target, backend, graph, partitions, types, reasons, tuple(notes))


def _open(request: PlacementRequest, provider: str) -> tuple[SavedSession, bool]:
    """Open a session on the provider. Also return whether it compiles its partitions."""
    providers = list(dict.fromkeys([provider, CPU]))
    try:
        named = replace(request, model=with_node_names(request.model))
        opened, compiled = named.open(providers), False
        # Go on only if no node key was assigned to two providers.
        placed = {(key, ep_name) for ep_name, keys in _assignments(opened) for key in keys}
        if len(placed) == len(dict(placed)):
            return opened, compiled
    except SessionError as error:
        if not (compiled := "compiled nodes" in error.cause):
            raise
    # A compiled graph cannot be saved, and the nodes of an inlined function have no names to
    # tell them apart. Either way, simplify on the CPU first, and place that file as it is.
    saved = with_node_names(replace(request.open().saved, name=request.model.name))
    simplified = replace(request, model=saved, level=Level.DISABLE_ALL, dims={})
    return simplified.open(providers, save=not compiled), compiled


def _assignments(opened: SavedSession) -> list[tuple[str, list[NodeKey]]]:
    return [
        (assignment.ep_name, [(node.name, node.op_type) for node in assignment.get_nodes()])
        for assignment in opened.session.get_provider_graph_assignment_info()
    ]


def _types(request: PlacementRequest, saved: onnx.ModelProto) -> dict[str, SizedType]:
    """The type of each tensor in the graph that the runtime saved.

    Shape inference stops at the runtime's own operators. So they are replaced with standard ones
    first, and any type that is still incomplete is taken from the source model.
    """
    source, placed = with_shapes(request.model.outline), with_shapes(saved)
    nodes = [new for node in saved.graph.node for new in _as_standard_nodes(node)]
    del placed.graph.node[:]
    placed.graph.node.extend(nodes)
    types = {}
    for name, sized in sized_types(source.graph).items():
        shape = sized.shape and tuple(request.dims.get(str(axis), axis) for axis in sized.shape)
        types[name] = replace(sized, shape=shape)
    for name, sized in sized_types(with_shapes(placed).graph).items():
        if sized.bytes is not None or name not in types:
            types[name] = sized
    return types


def _as_standard_nodes(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Standard nodes that give the same shapes as one that the runtime wrote."""
    make = onnx.helper.make_node
    if node.op_type in MEMCPY_OPS:
        return [make("Identity", node.input, node.output)]
    if node.domain != CHANNELS_LAST:
        return [node]
    before, after = f"{node.output[0]}#before", f"{node.output[0]}#after"
    inner = make(node.op_type, [before, *node.input[1:]], [after])
    inner.attribute.extend(node.attribute)
    return [
        make("Transpose", node.input[:1], [before], perm=[0, 3, 1, 2]),
        inner,
        make("Transpose", [after], node.output[:1], perm=[0, 2, 3, 1]),
    ]


def _without_memcpy(graph: Graph) -> Graph:
    """The graph without Memcpy nodes, with each device tensor renamed to its copy on the host."""
    host_names = {}
    for node in graph.nodes:
        if node.op_type == "MemcpyToHost":
            host_names[node.inputs[0]] = node.outputs[0]
        elif node.op_type == "MemcpyFromHost":
            host_names[node.outputs[0]] = node.inputs[0]

    def on_host(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(host_names.get(name, name) for name in names)

    nodes = [
        replace(node, inputs=on_host(node.inputs), outputs=on_host(node.outputs))
        for node in graph.nodes
        if node.op_type not in MEMCPY_OPS
    ]
    return replace(graph, nodes=tuple(nodes), outputs=on_host(graph.outputs))


def _fallback_reason(node: Node, types: dict[str, SizedType]) -> str:
    """A provider does not say why it left a node. The usual cause is a type, so name them."""

    def dtypes(names: tuple[str, ...]) -> str:
        found = dict.fromkeys(types[name].dtype for name in names if name in types)
        return " and ".join(dtype for dtype in found if dtype != "unknown")

    input_types, output_types = dtypes(node.inputs), dtypes(node.outputs)
    if node.op_type == "Cast" and input_types and output_types:
        return f"not taken, from {input_types} to {output_types}"
    return f"not taken, on {input_types}" if input_types else "not taken"
