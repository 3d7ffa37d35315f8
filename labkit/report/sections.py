"""What the report says, as plain text and tables that any format can render."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labkit.measure.graph import Graph
from labkit.measure.levels import Level
from labkit.measure.notes import Note, note
from labkit.measure.study import Study
from labkit.report.wording import HEADINGS, say, translate
from labkit.text import Table, tally

__all__ = ["Block", "Section", "fed", "remarks", "sections"]

Block = str | list[str] | Table  # a paragraph, bullets or a table; none of it is markup


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: tuple[Block, ...]


def sections(study: Study, lang: str) -> list[Section]:
    parts = (_shrank, _changes, _answers, _moving)
    return [
        Section(heading, tuple(filter(None, part(study, lang))))
        for heading, part in zip(HEADINGS[lang], parts, strict=True)
    ]


def remarks(study: Study) -> list[Note]:
    """Everything worth knowing that is not a reason against portability."""
    return [*study.portability.warnings, *study.equality.warnings, *_loading(study)]


def fed(study: Study) -> dict[str, str]:
    """Each input that was fed, as `float32[4, 6]`."""
    return {
        name: f"{v.dtype}{list(v.shape)}" if isinstance(v, np.ndarray) else type(v).__name__
        for name, v in study.baseline.feeds[0].items()
    }


def _loading(study: Study) -> list[Note]:
    stored, loaded = len(study.model.graph.nodes), len(study.at(Level.DISABLE_ALL).graph.nodes)
    return [note("loading_changes", stored=stored, loaded=loaded)] if stored != loaded else []


def _loadable(study: Study) -> dict[Level, Graph]:
    return {level: study.at(level).graph for level in Level if not study.at(level).error}


def _labels(graph: Graph) -> Counter[str]:
    return Counter(node.label for node in graph.nodes)


def _shrank(study: Study, lang: str) -> Iterator[Block]:
    graphs = _loadable(study)
    sizes = {level: len(graph.nodes) for level, graph in graphs.items()}
    last = list(graphs)[-1]
    yield say(lang, "shrank", before=sizes[Level.DISABLE_ALL], after=sizes[last], level=last)
    yield from (translate(lang, remark) for remark in _loading(study))
    before, after = _labels(study.model.graph), _labels(graphs[last])
    rows = [(name, before[name], after[name]) for name, _ in (before | after).most_common()]
    yield Table([say(lang, "operator"), say(lang, "stored"), last], rows)
    grew = sizes.get(Level.ALL, 0) > sizes.get(Level.EXTENDED, 0)
    yield " ".join(say(lang, key) for key in (["grew", "not_speed"] if grew else ["not_speed"]))


def _changes(study: Study, lang: str) -> Iterator[Block]:
    graphs, previous, rows = _loadable(study), _labels(study.model.graph), []
    for level in Level:
        if level not in graphs:
            rows.append([level, say(lang, "fails"), "", ""])
            continue
        now = _labels(graphs[level])
        changes = (tally(change.elements()) for change in (previous - now, now - previous))
        rows.append([level, str(now.total()), *(text or say(lang, "none") for text in changes)])
        previous = now
    yield say(lang, "each_row")
    yield Table([say(lang, key) for key in ("level", "nodes", "removed", "added")], rows)
    if failing := next((level for level in Level if study.error(level)), None):
        yield say(lang, "failure", level=failing, error=study.error(failing))
        if culprit := study.blame(failing):
            yield say(lang, "blame", name=culprit)


def _answers(study: Study, lang: str) -> Iterator[Block]:
    equality, recipe = study.equality, study.recipe
    blame = [say(lang, "blame", name=equality.pass_name)] if equality.pass_name else []
    yield " ".join([say(lang, equality.verdict), translate(lang, equality.reason), *blame])
    inputs = ", ".join(f"{name} {kind}" for name, kind in list(fed(study).items())[:12])
    yield say(
        lang,
        "measured",
        difference=f"{equality.max_abs_diff:.3g}",
        seed=recipe.seed,
        rows=recipe.rows,
        inputs=inputs or say(lang, "none"),
    )
    header = [say(lang, key) for key in ("level", "difference", "share")]
    yield Table(header, equality.table().rows)
    yield translate(lang, equality.tolerance.reason)
    yield [translate(lang, remark) for remark in equality.warnings]
    if equality.verdict == "different":
        yield say(lang, "baseline")


def _moving(study: Study, lang: str) -> Iterator[Block]:
    found = study.portability
    yield say(lang, "portable" if found.portable else "not_portable")
    yield [translate(lang, reason) for reason in found.reasons]
    yield say(lang, "domains", domains=", ".join(found.nondefault_domains) or say(lang, "none"))
    if found.checker_ok and not found.portable:
        yield say(lang, "checker_passes")
    yield from (translate(lang, remark) for remark in found.warnings)
    if not found.portable and found.reasons[0].key != "already_tied":
        yield say(lang, "advice")
