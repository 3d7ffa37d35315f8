"""Reading a picture back, as a browser would."""

import re
from itertools import combinations
from xml.etree import ElementTree

from tests import cases

NASTY = '<img src=x onerror="window.hit=1">&$x$\x01'


def elements(svg, look):
    """Parsing also proves that the picture is well-formed."""
    return [e for e in ElementTree.fromstring(svg).iter() if look in e.get("class", "").split()]


def titles(svg, look="lk-box"):
    texts = (box.find("{*}text") for box in elements(svg, look) if box.get("data-key"))
    return [text.text for text in texts]


def words(svg):
    return " ".join(
        "".join(e.itertext()) for e in ElementTree.fromstring(svg).findall(".//{*}text")
    )


def places(svg):
    return {box.get("data-key"): box.get("transform") for box in elements(svg, "lk-box")}


def overlaps(svg):
    """The pairs of boxes in one graph that touch."""
    bounds = []
    for box in elements(svg, "lk-box"):
        x, y = map(float, re.findall(r"-?\d+", box.get("transform")))
        shape = next(e for e in box if e.get("class") == "lk-shape")
        width = float(shape.get("width") or int(re.search(r"h(\d+)", shape.get("d"))[1]) + 18)
        bounds.append((box.get("data-key"), x, y, width))
    return [
        (a[0], b[0])
        for a, b in combinations(bounds, 2)
        if abs(a[1] - b[1]) < (a[3] + b[3]) / 2 and abs(a[2] - b[2]) < 40
    ]


def nasty_model():
    """Markup in every name that a view shows."""
    model = cases.lab()
    model.graph.name = NASTY
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        value.name += NASTY
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NASTY
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = NASTY
    for node in model.graph.node:
        node.name = node.output[0] + NASTY
        node.input[:] = [name + NASTY for name in node.input]
        node.output[:] = [name + NASTY for name in node.output]
    return model
