"""Each operator of a model, the opset it needs, and whether the installed runtime has it."""

from labkit.backends.operators.probe import Support
from labkit.backends.operators.result import Operator, Operators, Target
from labkit.backends.operators.survey import operators

__all__ = ["Operator", "Operators", "Support", "Target", "operators"]
