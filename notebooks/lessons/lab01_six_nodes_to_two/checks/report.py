"""The check of the two reports: files in a folder, or the functions that write them."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit.course import InputError, Level, Study, Work, Wrong, require_type
from labkit.errors import one_line
from labkit.report import objects

from ..handin.folder import Folder
from .claims import check_sameness, opening_answer
from .markdown import check_count, check_markdown, missing_headings, normalised, sections
from .matching import AnyOrder, Number, require_match, require_plain
from .probes import probes
from .unaided import call_unaided

NOT_READ = "Any Yes or No that begins its last two sections was checked, and the rest was not read."
MAX_BYTES = 2**22
MAX_ROWS = 10**6
MEASURED_BY = ("levels", "fusion", "equal", "portable")


def report(work: Work, seed: int) -> str:
    if folder := Folder.of(work):
        return _check_files(folder)
    # The measurements are the reference's, so that a broken command costs only its own point.
    graphs = probes(work, seed, "six_nodes", "fusing", "portable", run=True)
    moved = set()
    for found, tolerance in zip(graphs, (3e-5, 2e-5, 5e-5), strict=True):
        study, given = found.study, f"the measurements of {found.description}"
        measured = {name: getattr(objects, name)(study) for name in MEASURED_BY}
        measured["tolerance"] = tolerance
        as_json, markdown = make_reports(work, measured, given)
        _check_json(json.loads(as_json), study, given)
        text = normalised(markdown)
        if not missing_headings(text) and not all(sections(text)):
            number = sections(text).index("") + 1
            raise Wrong(f"Section {number} of the Markdown report is empty.")
        check_markdown(text, study, given)
        check_sameness(sections(text)[2], measured["equal"], given)
        check_count(text, [len(study.at(Level.ALL).graph.nodes)], "after", given)
        _check_reason_and_tolerance(work, text, tolerance, given)
        for name, section in zip(("same", "moved"), sections(text)[2:], strict=True):
            if opening_answer(section) is None:
                work.warn(f'`{name}` should begin with "Yes." or "No."; it was not checked.')
        moved.add(sections(text)[3])
    if len(moved) == 1:
        message = "The last section is the same for a portable file and for one that is not."
        raise Wrong(message, got=moved.pop())
    _check_other_measurements(work, measured)
    return (
        "On three graphs the JSON is right, and both node counts (in any order), the domains and "
        f"the tolerance appear in the Markdown. Its text changes with the difference. {NOT_READ}"
    )


def make_reports(work: Work, measured: dict[str, Any], given: str) -> tuple[str, str]:
    """The text of both reports. Each of the learner's functions gets its own copy of `measured`."""
    data = call_unaided(work, "report_json", json.loads(json.dumps(measured)), given=given)
    require_plain(require_type(data, dict, "report_json", "a dict"), "report_json", given)
    try:
        as_json = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    except (TypeError, ValueError) as error:
        raise Wrong("`report_json` returns what JSON cannot hold.", got=str(error)) from None
    return as_json, _markdown(work, measured, given)


def _markdown(work: Work, measured: dict[str, Any], given: str) -> str:
    text = call_unaided(work, "report_markdown", json.loads(json.dumps(measured)), given=given)
    return str(require_type(text, str, "report_markdown", "a str"))


def _check_files(folder: Folder) -> str:
    as_json, markdown = (_read(folder.file(f"opt_report.{ext}")) for ext in ("json", "md"))
    try:
        data = json.loads(_decode(as_json))
    except (ValueError, RecursionError) as error:
        raise Wrong("`opt_report.json` is not JSON.", got=str(error)) from None
    seed, rows = (_lookup(data, "equality", key) for key in ("seed", "rows"))
    if type(seed) is not int or type(rows) is not int or rows > MAX_ROWS:
        message = f"The report's seed and rows should be whole numbers, rows at most {MAX_ROWS:,}."
        raise Wrong(message, got={"seed": seed, "rows": rows})
    given = "your graph.onnx, measured again"
    try:
        study = Study(folder.file("graph.onnx"), seed=seed, rows=rows, search=False)
        equal = _check_json(data, study, given)
    except InputError as error:
        raise Wrong("The report's measurement cannot be repeated.", got=str(error)) from None
    # Release 0.1.0 passed reports in Windows' Korean and Japanese code pages, so those still pass.
    readings = [_decode(markdown, encoding) for encoding in ("", "cp949", "cp932")]
    text = min(readings, key=lambda text: len(missing_headings(text)))
    check_markdown(text, study, given)
    check_sameness(sections(text)[2], equal, given)
    return (
        "The JSON agrees with a fresh measurement of your graph.onnx. The Markdown gives the node "
        f"count and the domains. {NOT_READ}"
    )


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise Wrong(f"`{path.name}` is over {MAX_BYTES // 2**20} MB; a report is a few pages.")
    return path.read_bytes()


def _decode(content: bytes, encoding: str = "") -> str:
    return normalised(content.decode(encoding or json.detect_encoding(content), errors="replace"))


def _lookup(data: Any, *path: str) -> Any:
    for depth, key in enumerate(path, 1):
        if not isinstance(data, dict) or key not in data:
            place = "".join(f'["{part}"]' for part in path[:depth])
            got = list(data) if isinstance(data, dict) else data
            raise Wrong(f"The JSON report has no `{place}`.", got=got)
        data = data[key]
    return data


def _check_json(data: Any, study: Study, given: str) -> dict[str, Any]:
    """Check the required keys, and return the reference's `equal`. Nodes may be in any order."""
    equal, portable = objects.equal(study), objects.portable(study)
    levels: dict[str, Any] = {}
    for level in Level:
        saved = study.at(level).graph
        nodes, short = AnyOrder(saved.op_types), isinstance(_lookup(data, "levels", level), list)
        levels[level.value] = nodes if short else {"nodes": nodes, "count": saved.count}
    difference = Number(equal["max_abs_diff"], equal["levels"][Level.DISABLE_ALL]["max"])
    expected = {
        "levels": levels,
        "nondefault_domains": AnyOrder(portable["nondefault_domains"]),
        "portable": portable["portable"],
        "equality": {"seed": equal["seed"], "rows": equal["rows"], "max_abs_diff": difference},
    }
    message = "The JSON report differs from the measurement."
    require_match(expected, _without_other_keys(data, expected), message, given)
    return equal


def _without_other_keys(data: Any, expected: Any) -> Any:
    """`data` without the keys that a report may add. A count may not add any."""
    if not (isinstance(data, dict) and isinstance(expected, dict)):
        return data
    return {
        key: value if key == "count" else _without_other_keys(value, expected[key])
        for key, value in data.items()
        if key in expected
    }


def _check_other_measurements(work: Work, measured: dict[str, Any]) -> None:
    """Change one measurement at a time, and see that the Markdown follows it."""
    given = "made-up measurements"

    def with_equal(**numbers: float) -> dict[str, Any]:
        equal = measured["equal"]
        levels = {level: entry | numbers for level, entry in equal["levels"].items()}
        changed: dict[str, Any] = equal | {"max_abs_diff": numbers["max_abs_diff"]}
        return changed | {"levels": levels}

    def text_with(**changed: Any) -> str:
        return normalised(_markdown(work, measured | changed, given))

    # A report may round the difference in any way. Both are far over any tolerance.
    text = text_with(equal=with_equal(max_abs_diff=2.0))
    if text == text_with(equal=with_equal(max_abs_diff=7.0)):
        message = "The Markdown report should state the largest difference."
        raise Wrong(message, given="a difference of 2, and then of 7", got=sections(text)[2])
    with suppress(Wrong):  # these only warn, so an error on them costs nothing
        small = 7.63e-6
        same = sections(text_with(equal=with_equal(max_abs_diff=small)))[2]
        if not any(abs(number - small) < small / 10 for number in _numbers(same)):
            work.warn(
                f"When the largest difference is {small}, `same` does not show that number. The "
                f"format `:.3g` keeps the digits of a small number. It says: {one_line(same, 120)}"
            )
        rounding = with_equal(max_abs_diff=2e-4, max=1000.0)
        if opening_answer(sections(text_with(equal=rounding))[2]) is False:
            work.warn(
                "It answers No for a difference of 0.0002 in an output that reaches 1000. By the "
                "rule of step 6, those answers are the same."
            )
        vendor = {"nondefault_domains": ["com.example"], "portable": False}
        if "com.example" not in text_with(portable=measured["portable"] | vendor):
            work.warn('When `file["nondefault_domains"]` holds com.example, it is not named.')


def _check_reason_and_tolerance(work: Work, text: str, tolerance: float, given: str) -> None:
    reason = work.value("REASON")
    if not isinstance(reason, str) or len(reason.strip()) < 15:
        raise Wrong("`REASON` should be a sentence on why you chose your tolerance.", got=reason)
    if "".join(normalised(reason).split()) not in "".join(text.split()):
        raise Wrong(
            "The Markdown report should give your `REASON` for the tolerance.",
            got=sections(text)[2],
            cause="A string lacks the `f` before its quotes." if "{REASON}" in text else "",
        )
    numbers = _numbers(text)
    if numbers.isdisjoint({tolerance, round(tolerance * 100, 9), work.namespace.get("TOLERANCE")}):
        raise Wrong(
            "The Markdown report should state the tolerance.",
            given=given,
            expected=tolerance,
            got=sections(text)[2],
        )


def _numbers(text: str) -> set[float]:
    return {float(n) for n in re.findall(r"\d+(?:\.\d+)?(?:e-\d+)?", text, re.IGNORECASE)}
