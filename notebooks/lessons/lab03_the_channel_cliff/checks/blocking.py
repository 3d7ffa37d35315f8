"""Checks of the NCHWc rule, for both block sizes, so that a verdict holds on any grader's CPU.

The real optimiser is the judge for this machine's block size, and the rule for the other.
"""

import numpy as np

from labkit.course import Work, Wrong
from labkit.measure.sessions import machine

from ..models import rule

COUNTS = range(1, 65)


def _blocks() -> list[int]:
    """This machine's block size first: that is the one the learner has evidence for."""
    own = machine.block_size()
    others = [block for block in rule.BLOCKS if block != own]
    return [own, *others] if own else others


def _reference_description() -> str:
    if block := machine.block_size():
        return f"the real optimiser for blocks of {block}, and the known rule for the other size"
    return "the known rule for blocks of 8 and of 16 (this CPU has no NCHWc to ask)"


def blocked(work: Work, seed: int) -> str:
    for block in _blocks():
        for op in rule.OPERATORS:
            if block == machine.block_size():
                truth = rule.measured_blocked(op, COUNTS)
            else:
                truth = [count for count in COUNTS if rule.stays_blocked(op, count, block)]
            for count in COUNTS:
                given = f"stays_blocked({op!r}, {count}, {block})"
                got = work.call("stays_blocked", op, count, block, given=given)
                if got not in (True, False) or got != (count in truth):
                    raise Wrong(
                        f"The rule is wrong for a {op} with {count} input channels.",
                        given=given,
                        expected=count in truth,
                        got=got,
                        reminder=_rule_reminder(op, count, block),
                    )
    return f"For 1 to {COUNTS[-1]} channels it agrees with {_reference_description()}."


def _rule_reminder(op: str, count: int, block: int) -> str:
    if op == "MaxPool":
        return "A MaxPool has a stricter rule than a Conv, and it depends on `block`."
    if count < block:
        return "A Conv with few channels is a special case, and `block` says what is few."
    return "From one block up, the spacing of a Conv's pattern is the same on every CPU."


def width(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    # Every remainder by 8 behaves in its own way, and none of these widths is in the sweep.
    widths = [8 * int(rng.integers(5, 8)) + remainder for remainder in range(1, 9)]
    for block in _blocks():
        for size in widths:
            real = block == machine.block_size()
            expected = rule.measured_plain(size) if real else rule.predicted_plain(size, block)
            given = f"plain_layers({size}, {block})"
            got = work.call("plain_layers", size, block, given=given)
            if not isinstance(got, list | tuple | set) or sorted(got) != sorted(expected):
                raise Wrong(
                    f"Other layers are plain at width {size}.",
                    given=given,
                    expected=expected,
                    got=got,
                    reminder=(
                        "Return the names for which `stays_blocked` is false, passing `block`."
                    ),
                )
        for size in (1, 3, 2 * block, 2 * block + block // 2, *widths):
            good = (w for w in range(block, size + block + 1) if w % block == 0)
            best = min(good, key=lambda w: abs(w - size))
            given = f"better_width({size}, {block})"
            if (got := work.call("better_width", size, block, given=given)) != best:
                raise Wrong(
                    "That is not the nearest width with no plain layer.",
                    given=given,
                    expected=best,
                    got=got,
                    reminder="Look both ways from the width itself, never below 1; in a tie take "
                    "the narrower.",
                )
    tried = f"{len(widths)} widths from {min(widths)} to {max(widths)}"
    return f"On {tried} it agrees with {_reference_description()}."
