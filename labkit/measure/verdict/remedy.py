"""The least change to a session that restores a model's unoptimised answers.

Every candidate is a real session, run on every set of inputs, so what is found was seen to work.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import combinations
from typing import Any

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.sessions.evaluation import Evaluation, evaluate
from labkit.measure.sessions.machine import optional_passes, suspects
from labkit.measure.verdict.baseline import Baseline
from labkit.measure.verdict.decision import decide
from labkit.progress import working

# The runtime neither lists nor logs the rules inside these passes, but each can be switched off by
# name. It ignores a name that it lacks, and if the faulty rule is not here the pass is named.
RULES = {
    "Level1_RuleBasedTransformer": (
        "EliminateIdentity",
        "EliminateSlice",
        "UnsqueezeElimination",
        "EliminateDropout",
        "ExpandElimination",
        "CastElimination",
        "CastChainElimination",
        "PreShapeNodeElimination",
        "NoopElimination",
        "DivMulFusion",
        "FuseReluClip",
        "GemmSumFusion",
        "GemmTransposeFusion",
        "NotWhereFusion",
        "ConvAddFusion",
        "ConvMulFusion",
        "ConvBNFusion",
        "Pad_Fusion",
        "MatMul_BatchNormalization_Fusion",
        "LabelEncoderFusion",
    ),
    "Level2_RuleBasedTransformer": ("ClipQuantRewrite", "ReluQuantRewrite", "GemmTransposeFusion"),
}
# Keys that let the QDQ passes act, but with kernels that round less.
KEYS = {
    "session.x64quantprecision": "1",  # without VNNI, sums of uint8 times int8 saturate
    "session.qdq_matmulnbits_accuracy_level": "1",  # or 4-bit weights get their input as int8
}


@dataclass(frozen=True, repr=False)
class Remedy:
    """A session's level, the passes and rules that it switches off, and the keys that it sets."""

    level: Level
    disabled: tuple[str, ...] = ()
    config: Mapping[str, str] = field(default_factory=dict)
    path: str = field(default="model.onnx", compare=False)  # the model, for the lines to paste

    def json(self) -> dict[str, Any]:
        return {
            "level": self.level.value,
            "disabled_optimizers": list(self.disabled),
            "config": dict(self.config),
        }

    def lines(self, path: str | None = None) -> list[str]:
        """Python that opens the model in this way, by `path` if one is given."""
        off = f", disabled_optimizers={list(self.disabled)!r}" if self.disabled else ""
        return [
            "import onnxruntime as ort",
            "options = ort.SessionOptions()",
            f"options.graph_optimization_level = ort.GraphOptimizationLevel.{self.level}",
            *(f"options.add_session_config_entry{entry!r}" for entry in self.config.items()),
            f"session = ort.InferenceSession({path or self.path!r}, options{off})",
        ]

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def pass_of(name: str) -> str:
    """The pass that contains the rule `name`, or `name` itself if it is not a known rule."""
    return next((rule_pass for rule_pass, rules in RULES.items() if name in rules), name)


def is_correct(found: Evaluation, baseline: Baseline | None) -> bool:
    """Whether a session loaded, and gave the baseline's answers if there is a baseline."""
    return found.error is None and (baseline is None or decide(baseline, found.results).faultless)


def find_remedy(
    model: Model,
    baseline: Baseline | None,
    top: Level = Level.ALL,
    keys: bool = True,
    *,
    suspect: str | None = None,
    known: Evaluation | None = None,
    seconds: float | None = None,
) -> Remedy | None:
    """Try `top` and then each lower level, and return the first change that makes it correct.

    The result is None if no change is needed, or if not even an unoptimised session is correct.

    Args:
        baseline: The inputs and the right answers. Without one, a session only has to load.
        top: The level to keep, if any passes or keys can.
        keys: Whether session keys may be used. A saved file cannot carry them.
        suspect: A pass to try first.
        known: The unchanged session at `top` on these inputs, if that has been measured.
        seconds: How long each run may take.
    """
    feeds = baseline.feeds if baseline else []

    def measure(remedy: Remedy) -> Evaluation:
        level, off, config = remedy.level, remedy.disabled, remedy.config
        return evaluate(model, level, off, config, feeds, save=False, seconds=seconds)

    def works(remedy: Remedy) -> bool:
        return is_correct(measure(remedy), baseline)

    with working(f"Looking for a remedy for {model.name}"):
        for level in list(Level)[list(Level).index(top) :: -1]:
            default = known if known and level is top else measure(Remedy(level))
            if is_correct(default, baseline):
                return None if level is top else Remedy(level)
            if found := _remedy_at_level(default, suspect, keys, works):
                return found
    return None


def _remedy_at_level(
    default: Evaluation, suspect: str | None, keys: bool, works: Callable[[Remedy], bool]
) -> Remedy | None:
    """The remedy that keeps the level of `default`, if there is one."""
    level = default.snapshot.level
    passes = optional_passes(level)

    def cures(off: Collection[str]) -> bool:
        return bool(off) and works(Remedy(level, tuple(off)))

    # Start from the smallest set that is likely to work. A pass that does nothing in the plain
    # session may act once another is off, so the last resort is all of them.
    likely = (suspect, *reversed(suspects(default.snapshot)))
    hints = [name for name in likely if name and name in passes]
    acted = [name for name in dict.fromkeys([*default.snapshot.acted, *hints]) if name in passes]
    starts = dict.fromkeys(map(tuple, [*([hint] for hint in hints), acted, passes]))
    start = next(filter(cures, starts), None)
    if start is None:
        return None
    off = _minimise(start, start, cures)
    if len(off) > 1:  # one earlier pass may be what enables all of these
        off = next(filter(cures, [(name,) for name in reversed(acted) if name not in off]), off)
    # Narrow each rule-based pass down to the rules inside it that matter.
    for rule_pass in [name for name in off if name in RULES]:
        rules = RULES[rule_pass]
        expanded = (*(name for name in off if name not in (rule_pass, *rules)), *rules)
        if cures(expanded):
            off = _minimise(expanded, rules, cures)
    # A key that lets the QDQ passes stay on is better, since it keeps the integer kernels.
    rest = tuple(name for name in off if not name.startswith("QDQ"))
    if keys and rest != off:
        for count in range(1, len(KEYS) + 1):
            for chosen in combinations(KEYS.items(), count):
                if works(remedy := Remedy(level, rest, dict(chosen))):
                    return remedy
    return Remedy(level, off)


def _minimise(
    off: tuple[str, ...], candidates: tuple[str, ...], cures: Callable[[Collection[str]], bool]
) -> tuple[str, ...]:
    """Remove from `off` as many of `candidates` as possible while it still cures, by bisection.

    Earlier names are removed first, since a later pass is more often the cause than the pass that
    enabled it.
    """
    fewer = tuple(name for name in off if name not in candidates)
    if cures(fewer):
        return fewer
    if len(candidates) == 1:
        return off
    half = len(candidates) // 2
    return _minimise(_minimise(off, candidates[:half], cures), candidates[half:], cures)
