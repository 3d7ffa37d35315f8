"""Which nodes of a saved graph work in NCHWc, the layout that keeps channels in blocks."""

from dataclasses import dataclass

from labkit.measure.model.graph import Graph, Node
from labkit.measure.shipping.portability import NCHWC
from labkit.text import plural

PASS = "NchwcTransformer"
CONVS = ("Conv", "FusedConv", "NhwcFusedConv")


def layout_of(node: Node) -> str:
    """`blocked`, `plain`, or `reorder` for a node that copies a tensor from one to the other."""
    if node.domain != NCHWC:
        return "plain"
    return "reorder" if node.op_type.startswith("Reorder") else "blocked"


@dataclass(frozen=True)
class Layouts:
    """The Convs in each layout, and the reorder nodes, of a top-level graph."""

    blocked: int
    plain: int
    reorders: int

    @classmethod
    def of(cls, graph: Graph) -> "Layouts":
        convs = [layout_of(node) for node in graph.nodes if node.op_type in CONVS]
        reorders = sum(layout_of(node) == "reorder" for node in graph.nodes)
        return cls(convs.count("blocked"), convs.count("plain"), reorders)

    def __str__(self) -> str:
        convs = self.blocked + self.plain
        return f"{self.blocked} of {convs} Convs in NCHWc, {plural(self.reorders, 'reorder')}"
