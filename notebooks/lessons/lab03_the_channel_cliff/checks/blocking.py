"""Checks of the NCHWc rule. They try both block sizes, so that the mark is the same on any CPU.

For this machine's block size the expected answer comes from the real optimiser. For the other size
it comes from the known rule.
"""

import numpy as np

from labkit.course import Work, Wrong, plural, require_equal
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
                message = f"The rule is wrong for a {op} with {plural(count, 'input channel')}."
                require_equal(count in truth, got, message, given=given)
    return f"For 1 to {COUNTS[-1]} channels it agrees with {_reference_description()}."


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
                )
        for size in (1, 3, 2 * block, 2 * block + block // 2, *widths):
            good = (w for w in range(block, size + block + 1) if w % block == 0)
            best = min(good, key=lambda w: abs(w - size))
            given = f"better_width({size}, {block})"
            got = work.call("better_width", size, block, given=given)
            message = "That is not the nearest width with no plain layer."
            require_equal(best, got, message, given=given)
    tried = f"{len(widths)} widths from {min(widths)} to {max(widths)}"
    return f"On {tried} it agrees with {_reference_description()}."
