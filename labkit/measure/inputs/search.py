"""The search for inputs on which an optimised model might go wrong, within a budget.

An input counts only if the unoptimised model accepts it. The budget counts values and not
seconds, so two commands judge a model on the same inputs.
"""

import hashlib
import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import onnx

from labkit.measure.inputs import probes
from labkit.measure.inputs.generate import Generator, Plan
from labkit.measure.inputs.probes import Probe, Purpose
from labkit.measure.inputs.randomness import randomness
from labkit.measure.inputs.spec import InputSpec, NoInputRuns
from labkit.measure.sessions.evaluation import Session
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.distance import Outputs
from labkit.worker import timeout

SMALL_WEIGHTS, SMALL_INPUTS = 2**22, 2**16  # values; a model below both runs in milliseconds
MAX_INPUT_GROWTH = 4  # a trial may have this many times the first trial's input values
MAX_COST_FACTOR = 10  # and this many times its output values and its time
ALLOWED_VALUES, ALLOWED_SECONDS = 2**14, 1  # allowed however small the first trial is
OPTIONAL_TRIALS = 12  # how many optional trials a small model gets
OPTIONAL_SHARE = 0.75  # a large model's optional trials may total this share of the first's size
MIN_TRIAL_SHARE = 0.2  # the least that a trial is charged, since each one reads all the weights
MAX_OMISSIONS = 32  # combinations of optional inputs to leave out: all of them, for up to five
# A small model gets further draws. A wrong float shows on almost any draw, but a wrong label or a
# saturated sum shows only on some. If that is one in ten, 72 draws miss it once in 2,000 times.
DRAWS, DISCRETE_DRAWS = 24, 72
DISCRETE_OPERATORS = {"If", "TopK", "ArgMax", "ArgMin", "Hardmax", "Sign", "Round", "Floor", "Ceil"}
DISCRETE_OPERATORS |= {"DequantizeLinear", *probes.QUANTISERS}
DRAW_WORK = 2**25  # for all the draws, in the units of `_Search._work`
VALUES_PER_READ = 1024  # using the weights on this many input values costs as much as reading them
MIN_NODES = 64  # drawing a value and comparing it costs about as much as this many nodes do


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of inputs, why it was tried, and the unoptimised model's outputs.

    `repeatable` names the outputs of a random model that were seen to repeat exactly.
    """

    purpose: Purpose
    feeds: Feeds
    outputs: Outputs
    repeatable: frozenset[str] = frozenset()

    @property
    def ordinary(self) -> bool:
        """Whether this is one of the few usual draws that are held to the plain tolerance.

        An edge case is not, and nor are the many further draws: some of those will land on a tie.
        """
        return self.purpose in ("first", "draws")


def trials(
    session: Session, model: onnx.ModelProto, needed: list[str], spec: InputSpec
) -> list[Trial]:
    """The set of inputs that was asked for, then those that the search adds.

    Args:
        session: The model, opened unoptimised.
        model: Its outline as loaded, with functions inlined and Constants as initializers.
        needed: The inputs that must be fed.
        spec: What the user chose.

    Raises:
        NoInputRuns: The model accepts nothing that we can make.
        LabkitError: It does not accept what the user gave.
    """
    search = _Search(session, Generator(model, needed, spec))
    if spec.given and (random_outputs := randomness(model).outputs):
        return [search.find_repeatable(random_outputs)]
    if spec.search and not spec.given:
        search.run()
    return search.found


class _Search:
    """Runs the probes of one model, and collects the trials that it accepts in `found`.

    The constructor finds one set of inputs that runs. The size and the time of that first trial set
    the budget for all the others.
    """

    def __init__(self, session: Session, generator: Generator) -> None:
        self.session, self.generator = session, generator
        self.found: list[Trial] = []
        self.plans: list[tuple[Purpose, Plan]] = []  # of the probes that added a trial
        self.accepted: dict[bytes, bool] = {}  # by the digest of each set of inputs tried
        self.first = self._first_that_runs()
        self._set_budget(self.first)

    def run(self) -> None:
        generator, base = self.generator, self.first
        if distance.has_no_finite_value(
            self.found[0].outputs
        ):  # such as the Log of negative numbers
            base = self._first_with_values() or base
        optional: list[Probe] = []
        self._run_probe(probes.cache_probe(generator, base), optional)
        odd = self._run_probe(probes.odd_size_probe(generator, base), optional)
        for probe in probes.size_probes(generator, base):
            self._run_probe(probe, optional)
        for probe in probes.form_probes(generator, base, MAX_OMISSIONS if self.small else 3):
            self._run_probe(probe, optional)
        # A large model's values are varied at the odd sizes, which are smaller.
        cheap = base if self.small else odd or base
        defaults = probes.default_probe(generator, cheap)
        self._run_probe(replace(defaults, needed=self.small), optional)
        for probe in probes.value_probes(generator, cheap):
            self._run_probe(probe, optional)
        for probe in probes.redraw_probes(generator, base, 6 if self.values < SMALL_INPUTS else 1):
            self._run_probe(probe, optional)
        self._run_optional(optional)
        if self.small:
            self._run_draws(base)

    def find_repeatable(self, names: frozenset[str]) -> Trial:
        """The first trial, with those of the outputs `names` that come out the same each time."""
        first = self.found[0]
        for _ in range(16 if self.small else 2):
            if names:
                gaps = distance.gaps(first.outputs, self.session.run(first.feeds))
                names -= {gap.output for gap in gaps if gap.difference}
        return replace(first, repeatable=names)

    def _first_that_runs(self) -> Plan:
        spec, errors = self.generator.spec, list[SessionError]()
        for plan in self.generator.guesses("varied", "safe", "zeros", "counting"):
            feeds = self.generator.feeds(plan)
            if (digest := _digest(feeds)) in self.accepted:
                continue
            self.accepted[digest] = False
            try:
                outputs = self.session.run(feeds, timeout(60) if errors else None)
            except SessionError as error:
                errors.append(error.with_traceback(None))
                if sum(bool(each.stopped) for each in errors) == 3:  # each costs a new worker
                    break
            else:
                self.accepted[digest] = True
                self.found.append(Trial("first", feeds, outputs))
                return plan
        if not errors:
            raise NoInputRuns("The model's inputs are too large to make; give smaller ones.")
        raise errors[0] if spec.given or spec.dims else NoInputRuns(str(errors[0]))

    def _first_with_values(self) -> Plan | None:
        """Look for inputs that give some finite output, when the first trial gave none.

        Positive values may avoid NaNs, and longer axes may avoid empty outputs.
        """
        guesses = islice(self.generator.guesses("varied"), 5)
        plans = [plan for guess in guesses for plan in (replace(guess, style="safe"), guess)]
        plans += [self.first.redrawn(draw) for draw in (1, 2, 3)]
        for plan in plans:
            feeds = self.generator.feeds(plan)
            outputs = None if _digest(feeds) in self.accepted else self._try_run(feeds)
            if outputs is not None and not distance.has_no_finite_value(outputs):
                self.accepted[_digest(feeds)] = True
                self.found.append(Trial("finite", feeds, outputs))
                self._set_budget(plan)
                return plan
        return None

    def _set_budget(self, plan: Plan) -> None:
        """Take the size and time of the trial that has just run as the unit of the budget."""
        self.values = max(self.generator.elements(plan.sizes), 1)
        self.output_values = _element_count(self.found[-1].outputs)
        self.max_seconds = MAX_COST_FACTOR * self.session.cpu_seconds + ALLOWED_SECONDS
        # The timeout is in wall time and not CPU time, so it allows for a busy machine.
        self.timeout = math.ceil(self.max_seconds + 4)
        self.weights = sum(
            math.prod(tensor.dims) for tensor in self.generator.roles.initializers.values()
        )
        self.small = self.weights < SMALL_WEIGHTS and self.values < SMALL_INPUTS

    def _run_probe(self, probe: Probe, optional: list[Probe]) -> Plan | None:
        """Run a probe now if it is needed, and return the plan that the model accepted.

        Whatever can wait is added to `optional`. That includes the subprobes, unless the model
        rejects the probe itself.
        """
        if not probe.needed:
            optional.append(probe)
            return None
        if plan := self._first_accepted(probe.purpose, probe.plans):
            optional += probe.subprobes
            return plan
        for subprobe in probe.subprobes:
            self._first_accepted(subprobe.purpose, subprobe.plans)
        return None

    def _run_optional(self, optional: list[Probe]) -> None:
        """Run optional probes for as long as the budget lasts."""
        left = OPTIONAL_TRIALS if self.small else OPTIONAL_SHARE

        def cost(plan: Plan) -> float:
            share = self.generator.elements(plan.sizes) / self.values
            return 1 if self.small else max(share, MIN_TRIAL_SHARE)

        for probe in sorted(optional, key=lambda probe: probe.needed):  # subprobes come last
            affordable = [plan for plan in probe.plans if cost(plan) <= left]
            before = len(self.found)
            plan = self._first_accepted(probe.purpose, affordable)
            if plan and len(self.found) > before:
                left -= cost(plan)

    def _run_draws(self, base: Plan) -> None:
        """Spend what a cheap model's budget allows on new values."""
        generator = self.generator
        outputs = distance.arrays(list(self.found[0].outputs.values()))
        discrete = any(array.dtype.kind != "f" for array in outputs)
        discrete |= bool(generator.roles.operators & DISCRETE_OPERATORS)
        # These probes reach other nodes or other arithmetic, so new values are worth trying there.
        reaching = ("omitted", "defaults", "arms", "range", "cache")
        others = [plan for purpose, plan in self.plans if purpose in reaching]
        plans = probes.further_draws(generator, base, others)
        left, drawn = float(DRAW_WORK), dict[bytes, Feeds]()
        for plan in islice(plans, DISCRETE_DRAWS if discrete else DRAWS):
            left -= self._work(plan)
            if left < 0:
                break
            feeds = generator.feeds(plan)
            drawn[_digest(feeds)] = feeds
        new = [feeds for digest, feeds in drawn.items() if digest not in self.accepted]
        results = self.session.evaluate(new, self.timeout).results
        for feeds, result in zip(new, results, strict=True):
            if not isinstance(result, SessionError) and self._is_small_enough(result):
                self.found.append(Trial("values", feeds, result))

    def _work(self, plan: Plan) -> float:
        """A rough cost of one run, in values read. It comes from sizes, and never from a clock."""
        values = self.generator.elements(plan.sizes)
        nodes = max(len(self.generator.roles.nodes), MIN_NODES)
        return self.weights * (1 + values / VALUES_PER_READ) + nodes * (values + self.output_values)

    def _first_accepted(self, purpose: Purpose, plans: Iterable[Plan]) -> Plan | None:
        """The first of `plans` that runs within the limits. No inputs are run a second time."""
        max_inputs = max(MAX_INPUT_GROWTH * self.values, ALLOWED_VALUES if self.small else 0)
        for plan in plans:
            if self.generator.elements(plan.sizes) > max_inputs:
                continue
            feeds = self.generator.feeds(plan)
            if (digest := _digest(feeds)) not in self.accepted:
                outputs = self._try_run(feeds)
                self.accepted[digest] = outputs is not None and self._is_small_enough(outputs)
                if outputs is not None and self.accepted[digest]:
                    self.found.append(Trial(purpose, feeds, outputs))
                    self.plans.append((purpose, plan))
            if self.accepted[digest]:
                return plan
        return None

    def _is_small_enough(self, outputs: Outputs) -> bool:
        return _element_count(outputs) <= MAX_COST_FACTOR * self.output_values + ALLOWED_VALUES

    def _try_run(self, feeds: Feeds) -> Outputs | None:
        """The outputs, or None if the model rejects these inputs or takes far too long."""
        try:
            outputs = self.session.run(feeds, self.timeout)
        except SessionError:
            return None
        return outputs if self.session.cpu_seconds <= self.max_seconds else None


def _digest(feeds: Feeds) -> bytes:
    return hashlib.sha256(pickle.dumps(feeds)).digest()


def _element_count(outputs: Outputs) -> int:
    return sum(array.size for array in distance.arrays(list(outputs.values())))
