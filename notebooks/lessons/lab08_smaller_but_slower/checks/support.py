"""What the checks share."""

from collections.abc import Mapping
from typing import Any


def unambiguous(mistakes: Mapping[str, Any]) -> dict[str, Any]:
    """The mistakes whose result no other mistake gives, so that the result shows the cause."""
    results = list(mistakes.values())
    return {cause: result for cause, result in mistakes.items() if results.count(result) == 1}
