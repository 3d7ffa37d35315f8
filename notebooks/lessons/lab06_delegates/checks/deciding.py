"""Checks on deciding: a loader that meets real failures, and a choice under a latency budget."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, calls_to, require_type

from ..models import conv, pictures, quantised, running
from ..models.tflite_writer import Array, Layer, Network, encode
from .support import require_interpreter, same_output, save_model

FALLBACK = "built-in"


@dataclass(frozen=True)
class _Candidate:
    name: str
    path: str
    library: str | None
    description: str  # what is wrong with it, for feedback


def _candidates(
    work: Work, random: np.random.Generator, network: Network, image: Array
) -> list[_Candidate]:
    """Seven candidates that each fail in a different way, then an int8 and a float16 build."""
    intact = encode(network)
    custom = encode(replace(network, layers=[*network.layers, Layer("npu-program")]))
    *body, last = network.layers
    # Infinities of both signs, as from weights too large for float16, add up to NaN.
    infinite = replace(last, bias=np.array([np.inf, -np.inf] * 2))
    overflowing = encode(replace(network, layers=[*body, infinite, Layer("CUMSUM")]), half=True)
    shifts = [replace(last, bias=np.full(4, shift)) for shift in (-1000.0, 1000.0)]
    low, high = (encode(replace(network, layers=[*body, head])) for head in shifts)
    kinds = [
        (intact, "needs a library that is missing"),
        (intact[:200], "is a damaged file"),
        (custom, "uses an operator that LiteRT lacks"),
        (quantised(network, [image / 50]), "gives wrong answers"),
        (low, "gives answers that are all too low"),
        (high, "gives answers that are all too high"),
        (overflowing, "gives NaN"),
        (quantised(network, [image]), "is an int8 build"),
        (encode(network, half=True), "is a float16 build"),
    ]
    names = [f"build-{number}" for number in random.choice(900, len(kinds), replace=False) + 100]
    missing = str(work.folder / "libmissing_delegate.so")
    return [
        _Candidate(
            name, save_model(work, name, content), missing if content is intact else None, words
        )
        for name, (content, words) in zip(names, kinds, strict=True)
    ]


def _large_output_network(random: np.random.Generator) -> Network:
    """A network whose outputs are negative and in the hundreds.

    Their size exposes a missing division by the reference, and their sign a missing `abs`.
    """
    head = Layer("CONV_2D", random.uniform(-100, -20, (4, 1, 1, 8)), np.full(4, -1.0))
    return Network((1, 8, 8, 3), [conv(random, 3, 8), head])


def check_loader(work: Work, seed: int) -> str:
    from ai_edge_litert.interpreter import Delegate

    random = np.random.default_rng(seed)
    network = _large_output_network(random)
    (image,) = pictures(random, network.shape, 1)
    reference = save_model(work, "reference", encode(network))
    running.silence_startup(reference)
    *bad, int8, half = _candidates(work, random, network, image)
    bad = [bad[index] for index in random.permutation(len(bad))]
    expected = running.infer(running.open_model(reference), image)
    answers = {c.name: running.infer_any(running.open_model(c.path), image) for c in (int8, half)}
    coarse, fine = (running.relative_error(expected, answer) for answer in answers.values())
    int8 = replace(int8, description=f"is an int8 build with an error of {coarse:.2g}")
    half = replace(half, description=f"is a float16 build with an error of {fine:.2g}")
    trials: list[tuple[list[_Candidate], float, _Candidate | None]] = [
        ([int8, half], coarse * 2, int8),
        ([int8, half], float(np.sqrt(coarse * fine)), half),
        ([], coarse * 2, None),
        *(([one], coarse * 2, None) for one in bad),  # alone first, so that feedback is short
        (bad, coarse * 2, None),
        ([*bad, int8, half], coarse * 2, int8),
    ]
    for candidates, tolerance, winner in trials:
        listed = "; ".join(f"{c.name} {c.description}" for c in candidates) or "no candidates"
        given = f"tolerance {tolerance:.2g}; {listed}"
        offered = [(c.name, c.path, c.library) for c in candidates]
        with calls_to(Delegate, "__init__") as loads:
            got = work.call("load_first", offered, reference, image, tolerance, given=given)
        if others := {str(call.args[1]) for call in loads} - {c.library for c in candidates}:
            raise Wrong(
                "`load_delegate` was given something other than a `library`.", got=others.pop()
            )
        interpreter = _check_choice(got, candidates, winner, given)
        require_interpreter("load_first", interpreter)
        if not same_output(
            answers[winner.name] if winner else expected, running.infer_any(interpreter, image)
        ):
            raise Wrong(f"The interpreter is not the one for {got[0]}.", given=given)
        if running.delegated(interpreter) != bool(winner):
            state = "on" if winner else "off"
            raise Wrong(f"{got[0]} should run with XNNPACK {state}.", given=given)
    return (
        "It survived three kinds of failure to load, refused wrong answers and NaN, and fell back. "
        "The check has no delegate library that loads, so it did not try one."
    )


def _check_choice(
    got: Any, candidates: list[_Candidate], winner: _Candidate | None, given: str
) -> Any:
    """Check the name and the reasons that `load_first` returned, and return its interpreter."""
    wanted = "a name, an interpreter and a dict"
    require_type(got, tuple | list, "load_first", wanted)
    if len(got) != 3 or not isinstance(got[0], str) or not isinstance(got[2], dict):
        raise Wrong(f"`load_first` should return {wanted}.", given=given, got=got)
    name, interpreter, skipped = got
    before = candidates[: candidates.index(winner)] if winner else candidates
    if name != (expected := winner.name if winner else FALLBACK):
        why = f"; it skipped {expected}: {skipped[expected]}" if expected in skipped else ""
        raise Wrong("It chose the wrong one.", given=given, expected=expected, got=f"{name}{why}")
    if set(skipped) != {c.name for c in before} or not all(skipped.values()):
        raise Wrong(
            "The dict should hold a reason for each candidate that was tried and refused.",
            given=given,
            expected=[c.name for c in before],
            got=skipped,
        )
    return interpreter


@dataclass(frozen=True)
class _Option:
    """An option for `choose`. Times are shares of the budget, and `error` of the tolerance."""

    description: str
    usual_time: float
    slow_time: float
    slow_runs: int  # out of RUNS
    error: float

    def measured(
        self, random: np.random.Generator, name: str, budget: float, tolerance: float
    ) -> dict[str, Any]:
        counts = [RUNS - self.slow_runs, self.slow_runs]
        times = np.repeat([self.usual_time, self.slow_time], counts)
        ms = random.permutation(times * random.uniform(0.9, 1.1, RUNS) * budget)
        return {"name": name, "ms": ms.tolist(), "error": self.error * tolerance}


RUNS = 200
# By every definition of the 95th percentile, 12 slow runs in 200 fail and 8 pass. The 94th and the
# 96th percentile each get one of the two wrong.
FAILING = (
    _Option("is always too slow", 1.5, 2.0, 20, 0.1),
    _Option("slows down when hot", 0.4, 1.5, 12, 0.1),
    _Option("is quick but inaccurate", 0.2, 0.3, 20, 3.0),
)
SPIKY = _Option("has a few spikes", 0.7, 30.0, 8, 0.5)
QUICKEST = _Option("is the quickest", 0.1, 0.2, 20, 0.5)


def check_budget(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    for passing in ([SPIKY, QUICKEST], [QUICKEST, SPIKY], []):
        budget, tolerance = round(random.uniform(2, 40), 1), round(random.uniform(0.01, 0.1), 3)
        order = [*(FAILING[index] for index in random.permutation(len(FAILING))), *passing]
        names = [f"option-{number}" for number in random.choice(90, len(order), replace=False) + 10]
        named = list(zip(names, order, strict=True))
        options = [option.measured(random, name, budget, tolerance) for name, option in named]
        given = f"budget {budget}, tolerance {tolerance}, the options {', '.join(names)}"
        got = work.call("choose", options, budget, tolerance, given=given)
        if got != (expected := names[len(FAILING)] if passing else None):
            facts = {
                each["name"]: f"{each['name']}, which {kind.description}: its 95th percentile is "
                f"{np.percentile(each['ms'], 95):.3g} ms, and its error {each['error']:.2g}"
                for kind, each in zip(order, options, strict=True)
            }
            raise Wrong(
                "That is not the first option that is good enough.",
                given=given,
                expected=facts.get(str(expected)),
                got=facts.get(str(got), got),
                more={f"Option {n}": text for n, text in enumerate(facts.values(), 1)},
            )
    return "It used the 95th percentile and the error, and took the first that met both."
