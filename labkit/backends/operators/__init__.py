"""`labkit ops`: each operator of a model, the opset it needs, and whether the runtime has it.

`walk` visits every node with its input types, `probe` asks the runtime about one node, and
`schemas` reads the operators' definitions. This module groups the nodes into a `result`.
"""

import re
from collections.abc import Sequence

import onnx
import onnx.version_converter
import onnxruntime as ort

from labkit.backends.operators import schemas
from labkit.backends.operators.probe import highest_opset
from labkit.backends.operators.result import Compatibility, Operator, Operators, Target
from labkit.backends.operators.walk import OperatorUse, imported_opsets, operator_uses
from labkit.errors import LabkitError, one_line
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, load
from labkit.measure.sessions.evaluation import evaluate
from labkit.progress import working
from labkit.worker import Stopped, pooled_worker
from labkit.worker.resources import raise_if_machine

CONVERTER_MESSAGES = {
    r"No Adapter From Version \$?(\d+) for (\S+)": r"it has no rule for \2 as opset \1 defines it",
    r"No Adapter To Version \$?(\d+) for (\S+)": r"it has no rule that takes \2 to opset \1",
    r"No Adapter For (\S+)": r"it has no rule for \1",
    r"No Previous Version of (\S+) exists": r"\1 does not exist in older opsets",
    r"(\S+) Dimension is a param instead of an int": r"it needs a fixed size for the axis \1",
}


def operators(model: ModelLike, opset: int | None = None) -> Operators:
    """Check a model's operators against the installed runtime, and against `opset` if given."""
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and not 1 <= opset <= newest:
        raise LabkitError(
            f"onnx {onnx.__version__} has no opset {opset}; choose one from 1 to {newest}."
        )
    model = load(model)
    with working(f"Checking the operators of {model.name}"):
        error = evaluate(model, Level.DISABLE_ALL, save=False).error
        groups: dict[object, list[OperatorUse]] = {}
        for use in operator_uses(model.outline, loads=error is None):
            key = (
                use.domain,
                use.op_type,
                use.opset,
                use.answer.support,
                _compatibility(use, opset),
            )
            groups.setdefault(key, []).append(use)
        found = [_operator(group, opset) for group in groups.values()]
        found.sort(key=lambda entry: (entry.support.runs is True, entry.domain, entry.op_type))
        opsets = imported_opsets(model.outline.opset_import)
        limits = {domain: highest_opset(domain, version) for domain, version in opsets.items()}
        return Operators(
            model.name,
            ort.__version__,
            {_domain_name(domain): version for domain, version in opsets.items()},
            {_domain_name(domain): top for domain, top in limits.items() if top < opsets[domain]},
            error,
            tuple(found),
            None if opset is None else _target(model, found, opset),
        )


def _domain_name(domain: str) -> str:
    return domain or "ai.onnx"


def _operator(group: Sequence[OperatorUse], target: int | None) -> Operator:
    """One row of the result, for uses of an operator that all got the same answer."""
    first = group[0]
    versions = schemas.standard_versions(first.domain, first.op_type)
    needs = max(schemas.first_opset(versions, use.types) or 0 for use in group)
    types = {re.sub(r"tensor\((\w+)\)", r"\1", t): None for use in group for t in use.types if t}
    return Operator(
        first.op_type,
        _domain_name(first.domain),
        len({use.location for use in group}),
        first.opset,
        needs or None,
        tuple(types),
        tuple(dict.fromkeys(use.within for use in group)),
        first.answer.support,
        first.answer.detail,
        _compatibility(first, target),
    )


def _compatibility(use: OperatorUse, target: int | None) -> Compatibility | None:
    """How the operator's definition at the opset `target` compares with the one in use."""
    if target is None:
        return None
    if use.domain:
        return "other_domain"
    versions = schemas.standard_versions(use.domain, use.op_type)
    at_target = schemas.at_opset(versions, target)
    if (
        at_target is None
        or at_target.deprecated
        or target < (schemas.first_opset(versions, use.types) or 0)
    ):
        return "absent"
    return "same" if at_target == schemas.at_opset(versions, use.opset or 0) else "changed"


def _target(model: Model, found: Sequence[Operator], opset: int) -> Target:
    absent = tuple(dict.fromkeys(entry.op_type for entry in found if entry.at_target == "absent"))
    return Target(opset, highest_opset("", opset) == opset, absent, _converter_error(model, opset))


def _in_plain_words(message: str) -> str:
    """The converter's message without its C++ source location, and reworded if it is known."""
    message = re.sub(r"^.*Assertion `.*` failed: ", "", message).rstrip(".")
    for pattern, plain in CONVERTER_MESSAGES.items():
        message = re.sub(pattern, plain, message)
    return one_line(message, 200)


def _converter_error(model: Model, opset: int) -> str | None:
    try:
        with pooled_worker() as worker:
            converted = worker.call(onnx.version_converter.convert_version, model.outline, opset)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        raise_if_machine(error)
        return _in_plain_words(one_line(error))
    if isinstance(converted, Stopped):
        return converted.cause
    kept = [
        imported_opsets(function.opset_import).get("", opset) for function in converted.functions
    ]
    if len(kept) < len(model.outline.functions) or any(version != opset for version in kept):
        return "it does not convert local functions; inline them first, with `onnx.inliner`"
    return None
