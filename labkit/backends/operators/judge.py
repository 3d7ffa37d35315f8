"""Deciding whether the runtime has one node's operator, with as few probes as will do."""

from collections.abc import Mapping
from dataclasses import replace

import onnx
from onnx import helper

from labkit.backends.operators import schemas
from labkit.backends.operators.probe import Answer, Support, Value, ask
from labkit.measure.model import is_hollow
from labkit.measure.model.graph import reads, subgraphs, text


class Judge:
    """Judges the nodes of one model. `loads` says whether the runtime took it as a whole."""

    def __init__(self, loads: bool) -> None:
        self._loads = loads
        self._answers: dict[object, Answer] = {}

    def __call__(
        self, node: onnx.NodeProto, scope: Mapping[str, Value], opsets: Mapping[str, int]
    ) -> Answer:
        domain, op_type = schemas.domain_of(node.domain), text(node.op_type)
        history = schemas.of_runtime(domain, op_type)
        if not history:
            return Answer(Support.UNKNOWN_OPERATOR)
        # The runtime reads a domain that the file forgot to import at its newest version.
        opset = opsets.get(domain, history[-1].since)
        schema = schemas.in_force(history, opset)
        if schema is None:
            return Answer(Support.NOT_IN_OPSET)
        listed = schemas.has_kernel(domain, op_type, opset)
        nested = any(subgraphs(node))
        if listed and nested:  # a probe would blame an If for what its branches lack
            return Answer(Support.KERNEL)

        values = {name: scope.get(name, Value()) for name in reads(node) if name}
        guessed = {
            name: _likeliest(schema, node, name, values)
            for name, value in values.items()
            if not value.type_name
        }
        answer = self._ask(node, values | guessed, {"": opsets.get("", 13), domain: opset}, nested)
        if answer.support.runs:
            return replace(answer, outputs=()) if guessed else answer
        # The probe failed, but perhaps only because it was not a faithful copy of the node.
        hollow = op_type != "Constant" and any(is_hollow(a.t) for a in node.attribute if a.t.dims)
        if self._loads or guessed or hollow:
            if listed:
                return Answer(Support.KERNEL)
            return Answer(Support.EXPANDED if self._loads else Support.UNDECIDED)
        return answer

    def _ask(
        self,
        node: onnx.NodeProto,
        values: Mapping[str, Value],
        opsets: Mapping[str, int],
        nested: bool,
    ) -> Answer:
        plain = _plain(node)
        if not nested:  # bodies read outer tensors by name
            values = {f"in{i}": values[name] for i, name in enumerate(node.input) if name}
            plain.input[:] = [name and f"in{i}" for i, name in enumerate(node.input)]
            plain.output[:] = [name and f"out{i}" for i, name in enumerate(node.output)]
        types = tuple(value.type_name for value in values.values())
        key = (plain.SerializeToString(), types, tuple(opsets.items()))
        if key in self._answers:
            return self._answers[key]
        answer = ask(plain, values, opsets)
        if answer.support is not Support.REFUSED:  # a refusal may be about this node's shapes
            self._answers[key] = answer
        return answer


def _plain(node: onnx.NodeProto) -> onnx.NodeProto:
    """The node without what cannot change the answer, so that like nodes share one probe."""
    plain = onnx.NodeProto(op_type=node.op_type, domain=schemas.domain_of(node.domain))
    plain.attribute.extend(node.attribute)
    if any(subgraphs(node)):
        plain.input.extend(node.input)
        plain.output.extend(node.output)
    for attribute in plain.attribute:
        if attribute.HasField("t") and (node.op_type == "Constant" or is_hollow(attribute.t)):
            attribute.t.CopyFrom(onnx.TensorProto(data_type=attribute.t.data_type, dims=[0]))
    return plain


def _likeliest(
    schema: schemas.Schema, node: onnx.NodeProto, name: str, values: Mapping[str, Value]
) -> Value:
    """A stand-in for an input of unknown type, such as the output of an unknown operator."""
    places = [i for i, given in enumerate(node.input) if given == name]
    allowed = (
        schema.inputs[min(places[0], len(schema.inputs) - 1)] if places and schema.inputs else ()
    )
    usual = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
    fallbacks = [Value(helper.make_tensor_type_proto(code, None)) for code in usual]
    siblings = [
        Value(values[given].kind)
        for given, types in zip(node.input, schema.inputs, strict=False)
        if given and types == allowed
    ]
    return next((v for v in siblings + fallbacks if v.type_name in allowed), fallbacks[0])
