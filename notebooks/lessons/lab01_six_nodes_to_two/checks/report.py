"""The check of the two reports: files in a folder, or the functions that write them."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit.course import LabkitError, Level, Study, Work, Wrong, require_type
from labkit.report import objects

from ..handin.folder import Folder
from . import claims
from .markdown import (
    FROM_MEASUREMENT,
    check_count,
    check_markdown,
    missing_headings,
    normalised,
    sections,
)
from .matching import AnyOrder, Approx, Mismatch, mismatch
from .probes import probe
from .unaided import call_unaided

MAX_BYTES = 2**22
MAX_ROWS = 10**6
MEASURED_BY = ("levels", "fusion", "equal", "portable")


def report(work: Work, seed: int) -> str:
    if folder := Folder.of(work):
        return _check_files(folder)
    # The measurements are the reference's, so that a broken command costs only its own point.
    probes = probe("fusing", seed, run=True), probe("portable", seed, run=True)
    for found, tolerance in zip(probes, (2e-5, 5e-5), strict=True):
        measured = {name: getattr(objects, name)(found.study) for name in MEASURED_BY}
        given = f"the measurements of {found.description}"
        measured["tolerance"] = tolerance
        as_json, markdown = make_reports(work, measured, given)
        _check_json(json.loads(as_json), found.study, given)
        text = normalised(markdown)
        check_markdown(text, found.study, given)
        check_count(text, [len(found.study.at(Level.ALL).graph.nodes)], "after", given)
        _check_reason_and_tolerance(work, text, tolerance, given)
        _check_difference(work, measured, given)
    _check_verdict_varies(work, measured, given)
    remark = _remark_on_answers(work, measured, given) or _remark_on_domains(text, measured)
    return (
        "On two random graphs, one of them portable, the JSON is right. The Markdown gives the "
        "counts, domains, difference and tolerance, and no contradiction was found on whether the "
        f"file can be moved.{remark}"
    )


def make_reports(work: Work, measured: dict[str, Any], given: str) -> tuple[str, str]:
    """The text of both reports. Each of the learner's functions gets its own copy of `measured`."""
    serialised = json.dumps(measured)
    data = call_unaided(work, "report_json", json.loads(serialised), given=given)
    markdown = call_unaided(work, "report_markdown", json.loads(serialised), given=given)
    require_type(data, dict, "report_json", "a dict")
    require_type(markdown, str, "report_markdown", "a str")
    try:
        return json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n", markdown
    except (TypeError, ValueError) as error:
        raise Wrong("`report_json` returns what JSON cannot hold.", got=str(error)) from None


def _check_files(folder: Folder) -> str:
    as_json, markdown = (_read(folder.file(f"opt_report.{ext}")) for ext in ("json", "md"))
    try:
        data = json.loads(_decode(as_json))
    except (ValueError, RecursionError) as error:
        rule = "Write it with `json.dump`."
        raise Wrong("`opt_report.json` is not JSON.", got=str(error), reminder=rule) from None
    seed, rows = (_lookup(data, "equality", key) for key in ("seed", "rows"))
    if type(seed) is not int or type(rows) is not int or rows > MAX_ROWS:
        message = f"The report's seed and rows should be whole numbers, rows at most {MAX_ROWS:,}."
        raise Wrong(message, got={"seed": seed, "rows": rows})
    given = "your graph.onnx, measured again"
    try:
        study = Study(folder.file("graph.onnx"), seed=seed, rows=rows, search=False)
        _check_json(data, study, given)
    except LabkitError as error:
        raise Wrong("The report's measurement cannot be repeated.", got=str(error)) from None
    # Release 0.1.0 passed reports in Windows' Korean and Japanese code pages, so those still pass.
    readings = [_decode(markdown, encoding) for encoding in ("", "cp949", "cp932")]
    check_markdown(min(readings, key=lambda text: len(missing_headings(text))), study, given)
    return (
        "The JSON agrees with a fresh measurement of your graph.onnx. The Markdown gives the node "
        "count and the domains, and no contradiction was found on whether the file can be moved."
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


def _check_json(data: Any, study: Study, given: str) -> None:
    """Check the required keys. Nodes may be in any order, which varies with the runtime."""
    equal, portable = objects.equal(study), objects.portable(study)
    expected: dict[tuple[str, ...], Any] = {}
    for level in Level:
        saved, at = study.at(level).graph, ("levels", level.value)
        if isinstance(_lookup(data, *at), list):
            expected[at] = AnyOrder(saved.op_types)
        else:
            expected |= {(*at, "nodes"): AnyOrder(saved.op_types), (*at, "count"): saved.count}
    magnitude = equal["levels"][Level.DISABLE_ALL]["max"]
    expected |= {
        ("nondefault_domains",): AnyOrder(portable["nondefault_domains"]),
        ("portable",): portable["portable"],
        ("equality", "seed"): equal["seed"],
        ("equality", "rows"): equal["rows"],
        ("equality", "max_abs_diff"): Approx(equal["max_abs_diff"], magnitude),
    }
    for path, value in expected.items():
        if mismatch(value, got := _lookup(data, *path)):
            raise Mismatch(path, value, got).wrong(given, reminder=FROM_MEASUREMENT, whole="report")


def _with_difference(work: Work, measured: dict[str, Any], difference: float, given: str) -> str:
    """The Markdown report that the learner's code writes if the answers differ by this much."""
    equal, gap = measured["equal"], {"max_abs_diff": difference}
    levels = {level: entry | gap for level, entry in equal["levels"].items()}
    return normalised(
        make_reports(work, measured | {"equal": equal | gap | {"levels": levels}}, given)[1]
    )


def _remark_on_answers(work: Work, measured: dict[str, Any], given: str) -> str:
    size = measured["equal"]["levels"][Level.DISABLE_ALL]["max"]
    for share, same in ((0.1, True), (0.0, False)):
        with suppress(Wrong):  # the measurement is made up, so an error on it costs nothing
            section = sections(_with_difference(work, measured, share * size, given))[2]
            if claims.sameness_claim(section) == same:
                return (
                    f" It earns the point, but look again: when the outputs differ by {share:.0%}, "
                    f"it says that the answers are {'the same' if same else 'not the same'}."
                )
    return ""


def _remark_on_domains(text: str, measured: dict[str, Any]) -> str:
    found, moved = measured["portable"], sections(text)[3]
    unused = set(found["opset_domains"]) - {"", "ai.onnx", *found["nondefault_domains"]}
    named = sorted(domain for domain in unused if domain in moved)
    # A report may name one or two to explain the rule, or list them all as unused imports.
    if len(named) < 3 or re.search(r"import|opset|unused|declare", moved, re.IGNORECASE):
        return ""
    return (
        f" It earns the point, but look again: it names domains that no node uses, such as "
        f'`{named[0]}`. Those in use are `file["nondefault_domains"]`.'
    )


def _check_verdict_varies(work: Work, measured: dict[str, Any], given: str) -> None:
    """In whatever words, a portable file and an unportable one need different answers."""
    vendor = ["com.microsoft"]
    moved = []
    for domains in (vendor, []):
        found = measured["portable"] | {"nondefault_domains": domains, "portable": not domains}
        moved.append(
            sections(normalised(make_reports(work, measured | {"portable": found}, given)[1]))[3]
        )
    if claims.says_the_same(moved[0], moved[1], vendor):
        raise Wrong(
            "The Markdown report says the same whether or not the file can be moved.",
            given="a file with a com.microsoft node, and then one without",
            got=" | ".join(moved),
            reminder='Say whether it is portable, going by `measured["portable"]["portable"]`.',
        )


def _check_difference(work: Work, measured: dict[str, Any], given: str) -> None:
    """A report may round the difference in any way, so only require that the text varies."""
    # Both are far over any tolerance, so that a verdict stays the same.
    if len({_with_difference(work, measured, difference, given) for difference in (2.0, 7.0)}) == 1:
        raise Wrong(
            "The Markdown report should state the largest difference.",
            given=given,
            reminder='Put `measured["equal"]["max_abs_diff"]` in the third section.',
        )


def _check_reason_and_tolerance(work: Work, text: str, tolerance: float, given: str) -> None:
    if re.search(r"^## .*\s*(\n## |\Z)", text, re.MULTILINE):
        raise Wrong("One of the four sections of the Markdown report is empty.")
    reason = work.value("REASON")
    if not isinstance(reason, str) or len(reason.strip()) < 15:
        raise Wrong("`REASON` should be a sentence on why you chose your tolerance.", got=reason)
    if "".join(normalised(reason).split()) not in "".join(text.split()):
        raise Wrong(
            "The Markdown report should give your `REASON` for the tolerance.",
            cause="A string lacks the `f` before its quotes." if "{REASON}" in text else "",
        )
    numbers = {float(n) for n in re.findall(r"\d+(?:\.\d+)?(?:e-\d+)?", text, re.IGNORECASE)}
    if numbers.isdisjoint({tolerance, round(tolerance * 100, 9), work.namespace.get("TOLERANCE")}):
        raise Wrong(
            "The Markdown report should state the tolerance.",
            given=given,
            expected=tolerance,
            reminder='Put `measured["tolerance"]` in the third section.',
        )
