"""Each check against other right answers, and against the usual mistakes."""

import pytest

from labkit import labs
from tests.support import edited, verdict

LAB = "03_the_channel_cliff"


BLOCK_MEDIANS = """
def time_rounds(jobs, rounds, clock):
    def once(job):
        start = clock(); job(); return clock() - start
    for _ in range(30):
        for job in jobs.values(): job()
    out = {name: np.zeros(rounds) for name in jobs}
    for r in range(rounds):
        for name in [*jobs, *reversed(jobs)]:
            out[name][r] += np.median([once(jobs[name]) for _ in range(7)]) / 2
    return out
"""
A_THEN_B = """
def time_rounds(jobs, rounds, clock):
    def once(job):
        start = clock(); job(); return clock() - start
    return {n: [np.median([once(j) for _ in range(10)]) for _ in range(rounds + 1)][1:]
            for n, j in jobs.items()}
"""
KEEPS_RUNS = "runs = runs if results[names[0]] else {name: [] for name in names}"
SIGN_TEST = """
from labkit.timing.timer import Ratio
def ratio_interval(a, b):
    found = Ratio.of([y / x for x, y in zip(a, b)])
    return [found.value, found.low, found.high]
"""


@pytest.mark.parametrize(
    ("exercise", "code"),
    [
        ("timer", BLOCK_MEDIANS),
        ("interval", SIGN_TEST),
        ("interval", edited(LAB, "interval", "default_rng(0)", "default_rng(5)")),
        ("macs", edited(LAB, "macs", "math.prod", "np.prod")),
        (
            "profile",
            edited(LAB, "profile", "totals = {}", "totals = __import__('collections').Counter()"),
        ),
        ("rule", edited(LAB, "rule", "channels % 4 == 0", "np.int64(channels) & 3 == 0")),
        ("width", "def better_width(w, b): return max(b, (w + b // 2 - 1) // b * b)"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_other_right_answers_pass(exercise, code):
    found = verdict(LAB, exercise, code)
    assert found, found


@pytest.mark.parametrize(
    ("exercise", "old", "new", "words"),
    [
        ("macs", '("Conv", "Gemm")', '("Conv",)', "Gemm nodes are left out"),
        ("macs", "return total", "return 2 * total", "twice the count"),
        ("macs", "[2:]", "[1:]", "Input: cnn("),
        ("macs", "node.output[0]", "node.input[0]", "one Conv halves the image"),
        ("macs", "return total", "return 16261888", "Got: 16,261,888"),
        ("session", "intra_op", "inter_op", "another setting"),
        ("session", "= level", "= options.graph_optimization_level", "Got: ORT_ENABLE_ALL"),
        ("timer", "range(10)", "range(0)", "first 8 runs are slow"),
        ("timer", "names[::-1]", "names", "ABCABC"),
        ("timer", "np.median", "np.mean", "stalls for one run"),
        ("timer", "np.median", "min", "Drift changed the ratio"),
        ("timer", "np.median", "sum", "a perfectly steady machine"),
        ("timer", "clock()", "time.perf_counter()", "never called `clock`"),
        ("timer", "jobs[name]()", "jobs[name]", "Got: [0.0, 0.0"),
        ("timer", "runs = {name: [] for name in names}", KEEPS_RUNS, "faster than any run"),
        ("timer", "append(np.median(runs[name]))", "extend(runs[name])", "for each round"),
        ("interval", "np.array(b) / np.array(a)", "np.array(a) / np.array(b)", "a over b"),
        ("interval", "np.median(ratios)", "np.mean(ratios)", "the mean of the ratios"),
        (
            "interval",
            "np.median(resamples, axis=1)",
            "ratios",
            "Those are percentiles of the ratios",
        ),
        ("interval", "[2.5, 97.5]", "[25, 75]", "not a 95% interval"),
        ("interval", "[2.5, 97.5]", "[0.025, 0.975]", "not a 95% interval"),
        ("interval", "(2000, len(ratios))", "(500, 2000)", "not a 95% interval"),
        ("interval", "[2.5, 97.5]", "[5, 95]", "as far above: about a"),
        ("interval", "[2.5, 97.5]", "[1, 99]", "as far above: about a"),
        ("interval", "[2.5, 97.5]", "[5, 97.5]", "not a 95% interval"),
        ("interval", "np.median(ratios)", "np.median(b) / np.median(a)", "ratio of the medians"),
        ("profile", "options.intra_op_num_threads = 1", "pass", "more than one thread"),
        ("profile", 'os.path.join(folder, "profile")', '"profile"', "leaves a file"),
        ("saved", 'os.path.join(folder, "saved.onnx")', '"saved.onnx"', "leaves a file"),
        ("profile", "intra_op", "inter_op", "another setting"),
        ("profile", "options.enable_profiling = True", "pass", "FileNotFoundError"),
        ("saved", "=disabled,", "=[],", "no pass in `disabled_optimizers`"),
        ("saved", "ENABLE_ALL", "ENABLE_EXTENDED", "not ORT_ENABLE_ALL"),
        ("saved", "onnx.load(options.optimized_model_filepath)", "model", "you were given"),
        ("layouts", '"FusedConv", ', "", "FusedConv"),
        (
            "layouts",
            'node.op_type in ("Conv", "FusedConv", "NhwcFusedConv")',
            '"Conv" in node.op_type',
            "`plain` is wrong",
        ),
        ("layouts", '"ReorderInput", ', "", "`reorders` is wrong"),
        ("profile", "range(runs)", "range(1)", "once for each run"),
        ("profile", "json.load(file)", "file.name", ".json"),
        ("profile", "totals.get(operator, 0) + ", "", "other totals"),
        ("profile", 'event["args"]["op_name"]', 'event["name"]', "_kernel_time"),
        ("rule", "channels < block or ", "", "stays_blocked('Conv', 1,"),
        ("rule", "channels % 4", "channels % (block // 2)", "wrong for a Conv"),
        ("rule", "channels % block", "channels % 8", "wrong for a MaxPool"),
        ("width", "if not stays_blocked", "if stays_blocked", "Other layers are plain"),
        (
            "width",
            "width - distance, width + distance",
            "width + distance,",
            "not the nearest width",
        ),
        ("web", "ENABLE_EXTENDED", "ENABLE_ALL", "It holds NCHWc nodes"),
        ("web", "ENABLE_EXTENDED", "ENABLE_BASIC", "ORT_ENABLE_BASIC saves"),
        ("web", "options.optimized_model_filepath = path", "pass", "no model at"),
    ],
)
def test_a_mistake_fails_with_its_evidence(exercise, old, new, words):
    found = verdict(LAB, exercise, edited(LAB, exercise, old, new))
    assert found.status == "wrong"
    assert words in repr(found)


@pytest.mark.parametrize(
    ("exercise", "old", "new"),
    [
        ("macs", "total = 0", "total = 1"),
        ("session", "options.intra_op_num_threads = 1", "pass"),
        ("interval", "return np.median(ratios), low", "return low, np.median(ratios)"),
        ("saved", "=disabled,", "=['ConvActivationFusion', 'NchwcTransformer'],"),
        ("saved", "CPUExecutionProvider", "CpuProvider"),
        ("rule", "channels % 4", "channels % 2"),
    ],
)
def test_a_mistake_that_was_not_recognised_is_given_no_cause(exercise, old, new):
    found = verdict(LAB, exercise, edited(LAB, exercise, old, new))
    assert found.status == "wrong"
    assert "Likely cause" not in repr(found)


def test_a_wrong_rule_is_named_when_it_fails_the_widths():
    found = verdict(LAB, "width", edited(LAB, "rule", "channels % 4", "channels % 2"))
    assert '`lab.check("rule")` does not pass yet' in repr(found)


def test_the_interval_passes_whatever_the_seeds():
    for seed in range(8):
        code = edited(LAB, "interval", "default_rng(0)", f"default_rng({seed})")
        assert verdict(LAB, "interval", code, seed)


WITHOUT_THE_PASS = (
    "def save_for_web(m, path): onnx.save(saved_graph(m, ['NchwcTransformer']), path)"
)


def test_all_without_the_layout_pass_suits_the_web():
    found = verdict(LAB, "web", WITHOUT_THE_PASS)
    assert found, found
    assert "is the safer choice" in found.feedback.warnings[0]


def test_all_without_the_layout_pass_gets_the_same_mark_on_a_cpu_with_no_nchwc(no_nchwc):
    assert verdict(LAB, "web", WITHOUT_THE_PASS)


def test_drift_fools_a_timer_that_runs_one_job_after_another():
    assert "Drift changed the ratio" in repr(verdict(LAB, "timer", A_THEN_B))


@pytest.mark.parametrize("exercise", [each.name for each in labs.find(LAB).exercises])
def test_the_solutions_pass_on_a_cpu_with_no_nchwc(no_nchwc, exercise):
    found = verdict(LAB, exercise, seed=3)
    assert found, found


@pytest.mark.parametrize(
    ("exercise", "old", "new"),
    [
        ("saved", "=disabled,", "=[],"),
        ("saved", "ENABLE_ALL", "ENABLE_EXTENDED"),
        ("layouts", '"ReorderInput", ', ""),
        ("rule", "channels % block", "channels % 16"),
        ("web", "ENABLE_EXTENDED", "ENABLE_ALL"),
    ],
)
def test_mistakes_still_fail_on_a_cpu_with_no_nchwc(no_nchwc, exercise, old, new):
    assert verdict(LAB, exercise, edited(LAB, exercise, old, new)).status == "wrong"
