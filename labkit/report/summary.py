"""The few lines about a report that a terminal or a notebook shows. They are always in English."""

import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

from labkit.errors import one_line
from labkit.measure.levels import Level
from labkit.measure.study import Study
from labkit.report import sections
from labkit.report.wording import say
from labkit.text import Table, plural

Rows = dict[str, list[str]]  # the sentences beside each label
MIN_COLUMNS, MAX_COLUMNS = 60, 100


def rows(study: Study, written: Sequence[Path]) -> Rows:
    """The findings and the files that were written, leaving out each row with nothing to say."""
    remedy = sections.remedy_blocks(study, "en")
    found = {
        "Nodes": [_nodes(study)],
        "Outputs": _outputs(study),
        "Cause": _cause(study),
        "Remedy": [part for part in remedy if isinstance(part, str)],
        "Portable": _portable(study),
        "Wrote": [", ".join(map(str, written))] if written else [],
    }
    return {label: sentences for label, sentences in found.items() if sentences}


def as_text(title: str, found: Rows) -> str:
    """Each sentence starts a line, and is wrapped to fit the terminal. No name or path is split."""
    columns = min(max(shutil.get_terminal_size((MAX_COLUMNS, 0)).columns, MIN_COLUMNS), MAX_COLUMNS)
    width = columns - max(map(len, found)) - 2
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    grid = []
    for label, sentences in found.items():
        first, *rest = (line for each in sentences for line in wrapper.wrap(one_line(each)))
        grid += [(label, first), *(("", line) for line in rest)]
    return repr(Table([], grid, title))


def _nodes(study: Study) -> str:
    counts = ", ".join(
        f"{level.name} {'fails' if study.at(level).error else study.require(level).size}"
        for level in Level
    )
    return f"{counts}, counting those in bodies" if study.model.nested else counts


def _outputs(study: Study) -> list[str]:
    equality = study.equality
    if equality.verdict != "same":
        return [f"{equality.verdict}.", str(equality.reason)]
    sets = plural(len(study.baseline.trials), "set")
    return [f"same, on {sets} of inputs.", str(equality.reason)]


def _cause(study: Study) -> list[str]:
    blame = sections.blame_sentences(study, study.equality.first_level, "en")
    failure = sections.failure_sentences(study, "en")
    if study.equality.reason.key == "fails":  # the row above already has the error
        failure = failure[1:]
    return [*blame, *failure, *map(str, sections.stale_notes(study))]


def _portable(study: Study) -> list[str]:
    found, subject = study.portability, f"for the file that is saved at {Level.ALL}"
    if found.portable:
        wrong = Level.ALL in study.diagnosis.wrong
        return [f"yes, {subject}.", *([say("en", "portable_but")] if wrong else [])]
    verdict = "no." if study.at(Level.ALL).error else f"no, {subject}."
    return [verdict, str(found.reasons[0]), *sections.source_sentences(study, "en")]
