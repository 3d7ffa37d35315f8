"""Checks of the exercises about graphs. Each judges alike with blocks of 8, of 16 or none."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Real

import numpy as np
import onnx

from labkit.backends import web as wasm
from labkit.course.work import Work, Wrong
from labkit.errors import LabkitError
from labkit.labs.builder import build, node
from labkit.labs.lab03_the_channel_cliff.models import rule
from labkit.labs.lab03_the_channel_cliff.models.networks import assorted, cnn, feeds, network
from labkit.measure.compare import gaps
from labkit.measure.graph import Graph
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.runtime import Refusal, open_session, run
from labkit.measure.snapshot import optimise
from labkit.text import tally
from labkit.timing import layout
from labkit.timing.profiler import kernels

__all__ = ["layouts", "macs", "profile", "saved", "web"]

ROUNDING = 1e-4


def macs(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    width = int(rng.integers(3, 16))
    positions = "Multiply the number of weights by the output's rows × columns, not its channels."
    cases = [
        (f"cnn({width})", network(width), positions),
        (
            "a network where one Conv halves the image, and one's filters each read one channel",
            assorted(rng),
            "Take the positions from the output's shape, and the rest from the weight's own.",
        ),
    ]
    for given, net, cause in cases:
        got = work.call("count_macs", net.proto, given=given)
        if not isinstance(got, Real):
            raise Wrong("Return one number.", given=given, got=got)
        if got != net.macs:
            slips = {
                net.work["Conv"]: "The Gemm nodes are left out.",
                2 * net.macs: "That counts multiplications and additions apart; a MAC is the pair.",
            }
            cause = next((why for slip, why in slips.items() if got == slip), cause)
            expected, found = f"{net.macs:,}", f"{float(got):,.0f}"
            raise Wrong("The count is off.", given=given, expected=expected, got=found, cause=cause)
    return f"cnn({width}) has {cases[0][1].macs:,} MACs, and other kinds of Conv count rightly too."


def saved(work: Work, seed: int) -> str:
    proto = assorted(np.random.default_rng(seed)).proto
    model = load(proto)
    for disabled in ([], [layout.PASS], ["GemmActivationFusion"]):
        given = f"a small CNN, disabled={disabled}"
        got = work.call("saved_graph", model.whole(), list(disabled), given=given)
        if not isinstance(got, onnx.ModelProto):
            cause = "Return all that `onnx.load` gives for the saved file, not only its `.graph`."
            raise Wrong("Return a ModelProto.", given=given, got=type(got).__name__, cause=cause)
        expected = optimise(model, Level.ALL, disabled)[0].graph
        if _operators(Graph.of(got)) != _operators(expected):
            if got == proto:
                cause = "That is the model you were given, not the file that the runtime saved."
            elif disabled:
                cause = "Pass `disabled_optimizers=disabled` to `InferenceSession`."
            else:
                cause = "The level is not ORT_ENABLE_ALL, or a pass is always disabled."
            raise Wrong(
                "That is not the graph that the runtime saves.",
                given=given,
                expected=tally(node.label for node in expected.nodes),
                got=tally(node.label for node in Graph.of(got).nodes),
                cause=cause,
            )
    return "It returns the graph saved at ORT_ENABLE_ALL, with and without a pass."


def _operators(graph: Graph) -> Counter[str]:
    return Counter(node.label for node in graph.nodes)


def layouts(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    # A made-up mixture holds every kind of node, whatever this CPU would have saved.
    kinds = [(op, layout.DOMAIN) for op in ("Conv", "MaxPool", "ReorderInput", "ReorderOutput")]
    kinds += [("Conv", ""), ("MaxPool", ""), ("FusedConv", "com.microsoft")]
    kinds += [("FusedGemm", "com.microsoft"), ("ConvTranspose", "")]
    chosen = [kind for kind in kinds for _ in range(rng.integers(1, 5))]
    nodes = [
        node(chosen[k][0], f"t{i}", f"t{i + 1}", domain=chosen[k][1])
        for i, k in enumerate(rng.permutation(len(chosen)))
    ]
    mixture = build("mixture () => ()", nodes)
    real = optimise(load(cnn(int(rng.integers(9, 24)))), Level.ALL)[0].outline
    causes = {
        "blocked": "Count a node only if it is a Conv and in the domain com.microsoft.nchwc.",
        "plain": "A plain one is a FusedConv, or a Conv outside the NCHWc domain; nothing else.",
        "reorders": "There are two kinds: ReorderInput and ReorderOutput.",
    }
    for model in (mixture, real):
        graph = Graph.of(model)
        given, expected = tally(n.label for n in graph.nodes), asdict(layout.Layouts.of(graph))
        got = work.call("count_layouts", model, given=given)
        if not isinstance(got, Mapping) or not set(got) <= set(expected):
            raise Wrong("Return a dict with these three keys.", expected=expected, got=got)
        for key, cause in causes.items():
            if got.get(key, 0) != expected[key]:
                message = f"The count of `{key}` is off."
                raise Wrong(message, given=given, expected=expected, got=got, cause=cause)
    return "It tells blocked Convs from plain ones, and counts both kinds of reorder."


def profile(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    model, runs = assorted(rng).proto, int(rng.integers(3, 7))
    given = f"a small CNN, {runs} runs"
    expected = {op: count * runs for op, count in rule.saved_at_all(model).count.items()}
    trace = work.call("profile", model, feeds(model), runs, given=given)
    if not isinstance(trace, list) or not all(isinstance(event, dict) for event in trace):
        cause = "`end_profiling()` returns a file's name; read that file as JSON."
        raise Wrong("`profile` should return the list of events.", got=trace, cause=cause)
    trace = json.loads(json.dumps(trace))
    seen = Counter(kernel.op_type for kernel in kernels(trace))
    if seen != expected:
        raise Wrong(
            "The profile does not hold each node once for each run.",
            given=given,
            expected=expected,
            got=dict(seen),
            cause="Use ORT_ENABLE_ALL, run exactly `runs` times, and return every event.",
        )
    for event in trace:  # known durations, so that the verdict owes nothing to real ones
        event["dur"] = int(rng.integers(1, 1000))
    totals: Counter[str] = Counter()
    for kernel in kernels(trace):
        totals[kernel.op_type] += int(kernel.microseconds)
    got = work.call("time_by_operator", trace, given="that profile, with made-up durations")
    if not isinstance(got, Mapping) or dict(got) != dict(totals):
        alike = isinstance(got, Mapping) and set(got) == set(totals)
        raise Wrong(
            "`time_by_operator` has other totals.",
            expected=dict(totals),
            got=got,
            cause="Add up every event's `dur`, and leave it in microseconds."
            if alike
            else 'Keep the events whose name ends in _kernel_time; group by `["args"]["op_name"]`.',
        )
    return f"It profiled {runs} runs and added up the time of {len(totals)} operators."


def web(work: Work, seed: int) -> str:
    proto = assorted(np.random.default_rng(seed)).proto
    model, inputs, path = load(proto), feeds(proto, seed), work.folder / "web.onnx"
    work.call("save_for_web", proto, str(path), given="a small CNN")
    try:
        written = load(path)
    except LabkitError:
        cause = "Set `optimized_model_filepath = path` before opening the session."
        raise Wrong("There is no model at `path`.", cause=cause) from None
    this_cpu = "ORT_ENABLE_ALL tailors the graph to the CPU that it runs on; stop one level short."
    try:
        got = wasm.run(written, inputs)
    except Refusal as refusal:
        raise Wrong("onnxruntime-web refuses it.", got=refusal.cause, cause=this_cpu) from None
    expected = run(open_session(model, Level.DISABLE_ALL), inputs)
    if set(got) != set(expected) or not all(gap.within(ROUNDING) for gap in gaps(expected, got)):
        raise Wrong("The file gives other answers than the model.", cause="`model` is not used.")
    found = _operators(written.graph)
    wanted = _operators(optimise(model, Level.EXTENDED)[0].graph)
    if found != wanted:
        fewer = found.total() < wanted.total()
        raise Wrong(
            "It runs, but only because this CPU has no NCHWc." if fewer else "It runs, unfused.",
            expected=tally(wanted.elements()),
            got=tally(found.elements()),
            cause=this_cpu if fewer else "onnxruntime-web can take a higher level than this.",
        )
    return f"onnxruntime-web {wasm.version()} ran your fused file and gave the model's answers."
