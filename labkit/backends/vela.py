"""Arm's Vela, the compiler for Ethos-U NPUs, and what its log says."""

import re
from importlib.metadata import version

from labkit.needs import packages

VELA = packages("Arm's Vela compiler", ["ethosu"], "ethos-u-vela")

UNSUPPORTED_OPERATOR = re.compile(r"^Warning \(.*ofm: 't(\d+)\w*'\s*\nReason: (.+)$", re.MULTILINE)


def backend(log: str) -> str:
    """Vela's version, and the NPU that its log says it compiled for."""
    npu = re.search(r"^Accelerator configuration +(\S+)", log, re.MULTILINE)
    chip = npu[1].replace("_", "-") if npu else "Ethos-U"
    return f"Arm's Vela {version('ethos-u-vela')}, compiling for the {chip} NPU"


def reasons(log: str) -> dict[int, str]:
    """Vela's own reason for each operator that it refuses, by the number of its output tensor."""
    # The worker renamed each tensor to `t<number>`, which means nothing to a user, so drop those.
    return {
        int(number): re.sub(r" \(t\d+\w*\)", "", reason).strip()
        for number, reason in UNSUPPORTED_OPERATOR.findall(log)
    }


def first_error(log: str) -> str:
    """The first error in the log, if there is one."""
    found = re.search(r"^Error:? *(.+)$", log, re.MULTILINE)
    return found[1] if found else ""
