"""Checks of the exercises about graphs. The mark does not depend on the CPU's block size."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict
from numbers import Real

import numpy as np
import onnx
import onnxruntime as ort

from labkit.backends import web as wasm
from labkit.course import (
    InputError,
    Level,
    SessionError,
    Work,
    Wrong,
    build,
    calls_to,
    load,
    matching_cause,
    node,
    require_equal,
    require_same,
    require_type,
    run_model,
    tally,
)
from labkit.course.asserts import Call
from labkit.measure.model import Model
from labkit.measure.model.graph import Graph
from labkit.measure.sessions import machine
from labkit.measure.sessions.snapshot import optimise
from labkit.measure.shipping.portability import NCHWC
from labkit.timing import layout
from labkit.timing.profiler import kernels

from ..models import rule
from ..models.networks import cnn, feeds, network, random_network
from .timing import require_one_thread

ROUNDING = 1e-4


def macs(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    width = int(rng.integers(3, 16))
    rare = "a network where one Conv halves the image, and one's filters each read one channel"
    cases = [(f"cnn({width})", network(width)), (rare, random_network(rng))]
    for given, net in cases:
        got = work.call("count_macs", net.proto, given=given)
        require_type(got, Real, "count_macs", "one number")
        if got != net.macs:
            mistakes = {
                "The Gemm nodes are left out.": net.macs_by_op["Conv"],
                "The Conv nodes are left out.": net.macs_by_op["Gemm"],
                "That is twice the count: a multiplication and its addition are one MAC.": 2
                * net.macs,
            }
            raise Wrong(
                "That is another count.",
                given=given,
                expected=f"{net.macs:,}",
                got=f"{float(got):,.0f}",
                cause=matching_cause(got, mistakes),
            )
    return f"cnn({width}) has {cases[0][1].macs:,} MACs, and two rarer Convs are right too."


def saved(work: Work, seed: int) -> str:
    proto = random_network(np.random.default_rng(seed)).proto
    model = load(proto)
    for disabled in ([], [layout.PASS], ["GemmActivationFusion"]):
        given = f"a small CNN, disabled={disabled}"
        with calls_to(ort.InferenceSession, "__init__") as opened:
            got = work.call("saved_graph", model.whole(), list(disabled), given=given)
        if isinstance(got, onnx.GraphProto):
            raise Wrong("Return the whole ModelProto, not only its `.graph`.", given=given)
        require_type(got, onnx.ModelProto, "saved_graph", "the ModelProto that `onnx.load` gives")
        found, expected = _operators(Graph.of(got)), _saved_operators(model, Level.ALL, disabled)
        if found != expected:
            cause = ""
            if got == proto:
                cause = "That is the model that you were given, unchanged."
            elif disabled and not _disabled_passes(opened):
                cause = "Its session was opened with no pass in `disabled_optimizers`."
            elif level := _level_that_saves(found, model):
                cause = f"That is what {level} saves, not ORT_ENABLE_ALL."
            raise Wrong(
                "That is not the graph that the runtime saves.",
                given=given,
                expected=tally(expected.elements()),
                got=tally(found.elements()),
                cause=cause,
            )
    _require_no_files(work, "saved_graph")
    return "It returns the graph saved at ORT_ENABLE_ALL, with and without a pass."


def _disabled_passes(opened: list[Call]) -> list[str]:
    """The passes that these calls of `InferenceSession` switched off."""
    return [name for call in opened for name in call.keywords.get("disabled_optimizers") or ()]


def _require_no_files(work: Work, function: str) -> None:
    if left := sorted(path.name for path in work.folder.iterdir()):
        raise Wrong(
            f"`{function}` leaves a file in the current folder each time it runs.", got=left[0]
        )


def _operators(graph: Graph) -> Counter[str]:
    return Counter(node.label for node in graph.nodes)


def _saved_operators(model: Model, level: Level, disabled: Collection[str] = ()) -> Counter[str]:
    return _operators(optimise(model, level, disabled)[0].graph)


def _level_that_saves(found: Counter[str], model: Model) -> str:
    """The levels below ORT_ENABLE_ALL that leave these operators, in words."""
    lower = (Level.DISABLE_ALL, Level.BASIC, Level.EXTENDED)
    return " or ".join(level.value for level in lower if _saved_operators(model, level) == found)


def layouts(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    # A made-up mixture holds every kind of node, whatever this CPU would have saved.
    kinds = [(op, NCHWC) for op in ("Conv", "MaxPool", "ReorderInput", "ReorderOutput")]
    kinds += [("Conv", ""), ("MaxPool", ""), ("FusedConv", "com.microsoft")]
    kinds += [("FusedGemm", "com.microsoft"), ("ConvTranspose", "")]
    chosen = [kind for kind in kinds for _ in range(rng.integers(1, 5))]
    nodes = [
        node(chosen[k][0], f"t{i}", f"t{i + 1}", domain=chosen[k][1])
        for i, k in enumerate(rng.permutation(len(chosen)))
    ]
    mixture = build("mixture () => ()", nodes)
    real = optimise(load(cnn(int(rng.integers(9, 24)))), Level.ALL)[0].outline
    for model in (real, mixture):
        graph = Graph.of(model)
        given, expected = tally(n.label for n in graph.nodes), asdict(layout.Layouts.of(graph))
        got = work.call("count_layouts", model, given=given)
        if not set(require_type(got, Mapping, "count_layouts", "a dict")) <= set(expected):
            raise Wrong("Return a dict with these three keys.", expected=expected, got=got)
        # Some ARM CPUs save this operator. Older notebooks do not name it, so either count passes.
        unnamed = graph.count.get("NhwcFusedConv", 0)
        for key in expected:
            right = [expected[key], expected[key] - unnamed] if key == "plain" else [expected[key]]
            if got.get(key, 0) not in right:
                message = f"The count of `{key}` is wrong."
                raise Wrong(message, given=given, expected=expected, got=got)
    return "It counts blocked and plain Convs separately, and counts both kinds of reorder."


def profile(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    model, runs = random_network(rng).proto, int(rng.integers(3, 7))
    given = f"a small CNN, {runs} runs"
    expected = {op: count * runs for op, count in rule.saved_at_all(model).count.items()}
    with calls_to(ort.InferenceSession, "end_profiling") as ended:
        trace = work.call("profile", model, feeds(model), runs, given=given)
    if not isinstance(trace, list) or not all(isinstance(event, dict) for event in trace):
        raise Wrong("`profile` should return the list of events.", got=trace)
    if not ended:
        raise Wrong("The events are not from a session of this call: `end_profiling` never ran.")
    options = ended[-1].args[0].get_session_options()
    require_one_thread(options)
    level = options.graph_optimization_level.name
    require_equal(Level.ALL.value, level, "The session has another level.")
    trace = json.loads(json.dumps(trace))
    seen = Counter(kernel.op_type for kernel in kernels(trace))
    message = "The profile does not hold each node once for each run."
    require_equal(expected, dict(seen), message, given=given)
    _require_no_files(work, "profile")
    for event in trace:  # made-up durations, so that the mark does not depend on real timing
        event["dur"] = int(rng.integers(1, 1000))
    totals: Counter[str] = Counter()
    for kernel in kernels(trace):
        totals[kernel.op_type] += int(kernel.microseconds)
    got = work.call("time_by_operator", trace, given="that profile, with made-up durations")
    require_type(got, Mapping, "time_by_operator", "a dict")
    require_equal(dict(totals), got, "`time_by_operator` has other totals.")
    return (
        f"It profiled {runs} runs on one thread, and added up the time of {len(totals)} operators."
    )


def web(work: Work, seed: int) -> str:
    proto = random_network(np.random.default_rng(seed)).proto
    model, inputs, path = load(proto), feeds(proto, seed), work.folder / "web.onnx"
    with calls_to(ort.InferenceSession, "__init__") as opened:
        work.call("save_for_web", proto, str(path), given="a small CNN")
    try:
        written = load(path)
    except InputError:
        raise Wrong("There is no model at `path`.") from None
    try:
        got = wasm.run(written, inputs)
    except SessionError as error:
        blocked = any(node.domain == NCHWC for node in written.graph.nodes)
        cause = "It holds NCHWc nodes, which suit this CPU only." if blocked else ""
        raise Wrong("onnxruntime-web refuses it.", got=error.cause, cause=cause) from None
    expected = run_model(model, inputs)
    require_same(
        list(expected.values()), list(got.values()), ROUNDING, given="your file, on the web"
    )
    ran = f"onnxruntime-web {wasm.version()} ran your fused file and gave the model's answers."
    found, wanted = _operators(written.graph), _saved_operators(model, Level.EXTENDED)
    if found == wanted:
        return ran
    if found != _saved_operators(model, Level.ALL, [layout.PASS]):
        level = _level_that_saves(found, model)
        raise Wrong(
            "It runs, but it is not fused as ORT_ENABLE_EXTENDED would fuse it.",
            expected=tally(wanted.elements()),
            got=tally(found.elements()),
            cause=level and f"That is what {level} saves.",
        )
    # A CPU with NCHWc saves this graph only with the pass off, and any other CPU always does.
    if machine.block_size() is None and layout.PASS not in _disabled_passes(opened):
        raise Wrong(
            "It runs, but only because this CPU has no NCHWc.",
            cause="That is what ORT_ENABLE_ALL saves, and on x86 it adds nodes that the web lacks.",
        )
    work.warn(
        f"Switching {layout.PASS} off works here, but ORT_ENABLE_ALL may have other layout "
        "passes on other CPUs, so ORT_ENABLE_EXTENDED is the safer choice."
    )
    return ran
