"""`hand_in()`: writes the five files from the learner's work, and grades them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Real
from pathlib import Path
from typing import Any

from labkit import needs
from labkit.course import Card, LabkitError, NotAttempted, Table, Work, Wrong, for_show
from labkit.progress import working

from ..checks.graph import build_learner_graph
from ..checks.report import MEASURED_BY, make_reports
from ..checks.unaided import call_unaided, run_guarded
from ..predictions import ROWS
from . import scripts, trial
from .folder import HAND_IN
from .writer import FOLDER, ZIP, Writer

TOOL_FUNCTIONS = ("main", *scripts.COMMANDS)
REPORTS = ("opt_report.json", "opt_report.md")


@for_show
def hand_in() -> None:
    """Write `submission/` and its zip beside this notebook, and grade them as a teacher would."""
    from IPython.core.getipython import get_ipython
    from IPython.display import Markdown, display

    shell: Any = get_ipython()
    if shell is None:
        raise LabkitError("hand_in() reads a notebook's cells; call it from the lab's notebook.")
    home = Path(shell.starting_dir)
    with working("Writing and grading your submission"):
        table = write(home, shell.history_manager.input_hist_raw, shell.user_ns)
    display(table)
    tool, graph, report = (
        home / FOLDER / n for n in ("optlevel.py", "graph.onnx", "opt_report.md")
    )
    if report.is_file():
        display(Markdown(_block_quote(report.read_text(encoding="utf-8", errors="replace"))))
    if tool.is_file() and graph.is_file():
        display(Card("Try your tool in a terminal", code=needs.python(tool, "fusion", graph)))


def _block_quote(markdown: str) -> str:
    """The report as a block quote, in which HTML stays text."""
    text = re.sub(r"(`[^`\n]*`)|<", lambda found: found[1] or "&lt;", markdown)
    return "\n".join(f"> {line}" for line in ["**opt_report.md**", "", *text.splitlines()])


def write(home: Path, cells: Sequence[str], namespace: Mapping[str, Any]) -> Table:
    """Write whichever files the learner's work gives so far, grade them, and say how it went."""
    writer = Writer(home)
    graph, builder_drafts, notes = _write_graph(writer, cells, namespace)
    tool_drafts, tool_notes = _write_tool(writer, cells)
    notes += tool_notes
    _write_reports(writer, namespace)
    title = f"{len(writer.present())} of {len(HAND_IN)} files are in {FOLDER}/"
    # The grader never runs build_graph.py, so that is tried at the same time.
    with ThreadPoolExecutor(1) as pool:
        script = writer.path / "build_graph.py"
        rebuilding = pool.submit(trial.rebuild_failure, script, graph) if builder_drafts else None
        if writer.originals:
            try:
                mark = _best_mark(writer, tool_drafts, namespace)
            except LabkitError as error:
                notes.append(f"The files could not be graded here. {error}")
            else:
                title += f", and {ZIP} scores {mark.score} of {mark.max_score}"
                notes += mark.notes()
    if rebuilding and (why := rebuilding.result()):
        notes += _try_later_builders(writer, builder_drafts, graph, why)
        writer.put_zip()
    return Table(["File", "State"], list(writer.states.items()), title, notes)


def _write_graph(
    writer: Writer, cells: Sequence[str], namespace: Mapping[str, Any]
) -> tuple[bytes, list[str], list[str]]:
    """Write `graph.onnx` and the first draft of `build_graph.py`.

    Returns the graph, all the script's drafts, and notes for the learner. There are no drafts if
    the script was not written, as when the learner has edited it.
    """

    def build(work: Work) -> bytes:
        content: bytes = build_learner_graph(work).SerializeToString()
        if not scripts.is_implemented(cells, "build_graph"):
            raise NotAttempted("Define `build_graph` in a cell, so that it can be copied.")
        return content

    graph, why = run_guarded(build, namespace)
    if not graph:
        writer.skip(["build_graph.py", "graph.onnx"], why)
        return b"", [], []
    notes = [*_undefined_name_notes("build_graph.py", cells, ["build_graph"])]
    drafts = scripts.drafts("build_graph.py", cells, ["build_graph"])
    written = writer.put_script("build_graph.py", drafts[0])
    writer.put("graph.onnx", graph)
    return graph, drafts if written else [], notes


def _try_later_builders(writer: Writer, drafts: Sequence[str], graph: bytes, why: str) -> list[str]:
    """The first draft failed, as `why` says. Write one that builds `graph`, or return a note."""
    for draft in drafts[1:]:
        writer.put_script("build_graph.py", draft)
        if not (why := trial.rebuild_failure(writer.path / "build_graph.py", graph)):
            return []
    writer.put_script("build_graph.py", drafts[0])
    return [f"build_graph.py does not rebuild graph.onnx outside the notebook: {why}"]


def _write_tool(writer: Writer, cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """Write the first draft of `optlevel.py`. Return all its drafts, and notes for the learner."""
    to_do = [name for name in TOOL_FUNCTIONS if not scripts.is_implemented(cells, name)]
    if len(to_do) == len(TOOL_FUNCTIONS):
        writer.skip(["optlevel.py"], "No command is written yet.")
        return [], []
    # After a restart of the kernel, the old script may have more than the cells run so far.
    path = writer.path / "optlevel.py"
    old = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    if lost := ", ".join(name for name in to_do if scripts.is_implemented([old], name)):
        writer.skip(["optlevel.py"], f"A new one would lose {lost}; run their cells first.")
        return [], []
    notes = [f"optlevel.py still lacks {', '.join(to_do)}."] if to_do else []
    notes += _undefined_name_notes("optlevel.py", cells, TOOL_FUNCTIONS)
    drafts = scripts.drafts("optlevel.py", cells, TOOL_FUNCTIONS)
    writer.put_script("optlevel.py", drafts[0])
    return drafts, notes


def _write_reports(writer: Writer, namespace: Mapping[str, Any]) -> None:
    graph = writer.path / "graph.onnx"
    texts, why = run_guarded(lambda work: _report_texts(work, graph), namespace)
    if not texts:
        writer.skip(REPORTS, why)
        return
    for name, text in zip(REPORTS, texts, strict=True):
        writer.put(name, text)


def _undefined_name_notes(file: str, cells: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    if undefined := scripts.undefined_names(cells, names):
        yield f"{file} must do without {', '.join(undefined)}; the part that uses it will fail."


def _best_mark(
    writer: Writer, tool_drafts: Sequence[str], namespace: Mapping[str, Any]
) -> trial.Mark:
    """Grade the zip, and leave the best draft of `optlevel.py` in it.

    A later draft is tried only while a command passes in the notebook but fails in the script.
    """
    best, chosen = trial.grade(writer.put_zip(), namespace), 0
    for number in range(1, len(tool_drafts)):
        if best.lost_in_export.isdisjoint(scripts.COMMANDS):
            break
        if writer.put_script("optlevel.py", tool_drafts[number]):
            mark = trial.grade(writer.put_zip(), namespace)
            if mark.score > best.score:
                best, chosen = mark.with_errors_of(best), number
    if tool_drafts:
        writer.put_script("optlevel.py", tool_drafts[chosen])
        writer.put_zip()
    return best


def _report_texts(work: Work, graph: Path) -> tuple[str, str]:
    """The two reports, from the learner's own commands run on a copy of `graph.onnx`."""
    if not graph.is_file():
        raise Wrong("It is about graph.onnx, which is not written yet.")
    Path(graph.name).write_bytes(graph.read_bytes())
    measured = {
        name: call_unaided(work, name, graph.name, *((0, ROWS) if name == "equal" else ()))
        for name in MEASURED_BY
    }
    if not isinstance(tolerance := work.value("TOLERANCE"), Real):
        raise Wrong("`TOLERANCE` should be a number.")
    work.value("REASON")
    return make_reports(work, measured | {"tolerance": float(tolerance)}, "your graph")
