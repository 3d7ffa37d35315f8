"""The four optimisation levels."""

from enum import StrEnum

from labkit.errors import LabkitError


class Level(StrEnum):
    """A level, equal to the runtime's name for it. Each runs the passes of the one before."""

    DISABLE_ALL = "ORT_DISABLE_ALL"
    BASIC = "ORT_ENABLE_BASIC"
    EXTENDED = "ORT_ENABLE_EXTENDED"
    ALL = "ORT_ENABLE_ALL"

    @classmethod
    def parse(cls, text: str) -> "Level":
        """Accept the long name or a short one, such as `basic`, in any case."""
        word = text.strip().upper().replace("-", "_")
        word = "DISABLE_ALL" if word in ("DISABLE", "DISABLED", "NONE", "OFF") else word
        for level in cls:
            if word in (level.value, level.name, level.value.removeprefix("ORT_")):
                return level
        if word in ("ORT_ENABLE_LAYOUT", "ENABLE_LAYOUT", "LAYOUT"):
            raise LabkitError(
                "ORT_ENABLE_LAYOUT is a fifth level of ONNX Runtime, between EXTENDED and ALL, "
                "which labkit does not measure apart; use ORT_ENABLE_ALL, which includes it."
            )
        raise LabkitError(f"{text!r} is not a level; use one of {', '.join(cls)}.")

    @property
    def below(self) -> "Level":
        """The level before this one. For DISABLE_ALL, that is DISABLE_ALL itself."""
        order = list(Level)
        return order[max(order.index(self) - 1, 0)]
