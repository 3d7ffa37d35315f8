"""A picture of where a model's nodes run: partitions, CPU nodes, and the tensors between them."""

from collections.abc import Sequence

import onnx

from labkit.backends.placement import Placement
from labkit.errors import LabkitError
from labkit.text import plural
from labkit.views.graph.picture import Panel, draw
from labkit.views.static_image import StaticImage

CPU = "CPU"
# Orange is the CPU's alone, and red is for the arrows that cross.
PARTITION_COLOURS = ("blue", "green", "purple")


def picture(*placements: Placement, titles: Sequence[str] = (), limit: int = 40) -> StaticImage:
    """Each placement's graph, side by side. Beyond `limit` nodes, stretches become one box."""
    if titles and len(titles) != len(placements):
        raise LabkitError(f"There are {len(placements)} placements; give one title for each.")
    titles = titles or [found.model for found in placements]
    panels = [_panel(found, title) for found, title in zip(placements, titles, strict=True)]
    most = max((len(found.partitions) for found in placements), default=0)
    colours = {_name(n): PARTITION_COLOURS[n % len(PARTITION_COLOURS)] for n in range(most)}
    return draw(
        *panels, marked_as="tensor that crosses", colours=colours | {CPU: "orange"}, limit=limit
    )


def _name(partition: int) -> str:
    return f"partition {partition + 1}"


def _panel(found: Placement, title: str) -> Panel:
    groups = dict.fromkeys(found.left, CPU) | {i: _name(n) for i, n in found.partition_of.items()}
    caption = f"{title}: {plural(len(found.partitions), 'partition')} on {found.target}"
    marked = {crossing.tensor for crossing in found.crossings}
    return Panel(_as_onnx(found), caption, groups=groups, marked=marked)


def _as_onnx(found: Placement) -> onnx.ModelProto:
    """The graph's wiring as an ONNX model, which is what `draw` takes, even if it was LiteRT's."""
    model, graph = onnx.helper.make_model(onnx.GraphProto()), found.graph
    for node in graph.nodes:
        model.graph.node.add(
            op_type=node.op_type,
            domain=node.domain,
            name=node.name,
            input=node.inputs,
            output=node.outputs,
        )
    # `draw` marks all of a tensor's arrows, so those that stay on their side get a second name.
    for crossing in found.crossings:
        name, alias = crossing.tensor, f"{crossing.tensor} "
        if staying := set(graph.consumers[name]).difference(crossing.readers):
            model.graph.node[crossing.source].output.append(alias)
        for consumer in (model.graph.node[index] for index in staying):
            consumer.input[:] = [alias if read == name else read for read in consumer.input]
    for name in graph.initializers:
        model.graph.initializer.add(name=name)
    model.graph.input.extend(_value_info(found, name) for name in graph.inputs)
    model.graph.output.extend(_value_info(found, name) for name in graph.outputs)
    return model


def _value_info(found: Placement, name: str) -> onnx.ValueInfoProto:
    helper, sized = onnx.helper, found.types.get(name)
    for element in helper.get_all_tensor_dtypes():
        if sized and helper.tensor_dtype_to_np_dtype(element).name == sized.dtype:
            return helper.make_tensor_value_info(name, element, sized.shape)
    return onnx.ValueInfoProto(name=name)
