"""What the report says, as plain text and tables that any format can render."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labkit.measure.levels import Level
from labkit.measure.model import Outline
from labkit.measure.notes import Note, note
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.shipping.portability import assess
from labkit.measure.study import Study
from labkit.measure.verdict.remedy import pass_of
from labkit.report.wording import HEADINGS, say, translate
from labkit.text import Table, tally


@dataclass(frozen=True)
class Code:
    """Python to paste."""

    lines: tuple[str, ...]


Block = str | list[str] | Table | Code  # a `str` is a paragraph and a list bullets; none is markup


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: tuple[Block, ...]


def sections(study: Study, lang: str, witness: str | None = None) -> list[Section]:
    """The four sections. `witness` names the file of inputs that shows what went wrong."""
    parts = (
        _size_section(study, lang),
        _levels_section(study, lang),
        _answers_section(study, lang, witness),
        _portability_section(study, lang),
    )
    return [
        Section(heading, tuple(filter(None, blocks)))
        for heading, blocks in zip(HEADINGS[lang], parts, strict=True)
    ]


def all_warnings(study: Study) -> list[Note]:
    """Everything worth knowing that is not a reason against portability."""
    warnings = [*study.portability.warnings, *study.equality.warnings]
    return [*warnings, *_loading_notes(study), *stale_notes(study)]


def input_types(study: Study) -> dict[str, str]:
    """Each input of the first set, as `float32[4, 6]`."""
    feeds = {} if study.cannot_run else study.baseline.feeds[0]
    return {
        name: f"{v.dtype}{list(v.shape)}" if isinstance(v, np.ndarray) else type(v).__name__
        for name, v in feeds.items()
    }


def rows_run(study: Study) -> int:
    """The size of the first axis in the first set of inputs, or 0 if none ran."""
    if study.cannot_run:
        return 0
    fixed = (len(v) for v in study.baseline.feeds[0].values() if getattr(v, "ndim", 0))
    rows = study.baseline.rows
    return next(fixed, 1) if rows is None else rows


def _loading_notes(study: Study) -> list[Note]:
    stored, loaded = study.model.size, study.require(Level.DISABLE_ALL).size
    return [note("loading_changes", stored=stored, loaded=loaded)] if stored != loaded else []


def _saved_outlines(study: Study) -> dict[Level, Outline]:
    return {level: study.require(level) for level in Level if not study.at(level).error}


def _operator_counts(model: Outline) -> Counter[str]:
    return Counter(node.label for node in model.graph.nodes) + model.nested


def _size_section(study: Study, lang: str) -> Iterator[Block]:
    saved = _saved_outlines(study)
    sizes = {level: model.size for level, model in saved.items()}
    first, last = Level.DISABLE_ALL, list(saved)[-1]
    # The picture below this paragraph starts from the file, so the file's count must come first.
    sentences = [translate(lang, remark) for remark in _loading_notes(study)]
    key = "shrank_loaded" if sentences else "shrank"
    sentences.append(say(lang, key, before=sizes[first], after=sizes[last], level=last))
    if study.model.nested or saved[first].nested:
        top = [len(saved[level].graph.nodes) for level in (first, last)]
        sentences.append(say(lang, "bodies", before=top[0], after=top[1]))
    yield " ".join(sentences)
    before, after = _operator_counts(study.model), _operator_counts(saved[last])
    rows = [(name, before[name], after[name]) for name, _ in (before | after).most_common()]
    yield Table([say(lang, "operator"), say(lang, "stored"), last], rows)
    grew = sizes.get(Level.ALL, 0) > sizes.get(Level.EXTENDED, 0)
    yield " ".join(say(lang, key) for key in (["grew", "not_speed"] if grew else ["not_speed"]))


def _levels_section(study: Study, lang: str) -> Iterator[Block]:
    saved, previous, rows = _saved_outlines(study), _operator_counts(study.model), []
    for level in Level:
        if level not in saved:
            rows.append([level, say(lang, "fails"), "", ""])
            continue
        now = _operator_counts(saved[level])
        changes = (tally(change.elements()) for change in (previous - now, now - previous))
        rows.append([level, str(now.total()), *(text or say(lang, "none") for text in changes)])
        previous = now
    yield say(lang, "each_row")
    yield Table([say(lang, key) for key in ("level", "nodes", "removed", "added")], rows)
    yield " ".join(failure_sentences(study, lang))


def _answers_section(study: Study, lang: str, witness: str | None) -> Iterator[Block]:
    equality, source = study.equality, study.model.source
    blame = blame_sentences(study, equality.first_level, lang)
    yield " ".join([say(lang, equality.verdict), translate(lang, equality.reason), *blame])
    yield from (translate(lang, remark) for remark in stale_notes(study))
    yield from remedy_blocks(study, lang, source.name if isinstance(source, Path) else "model.onnx")
    if not study.cannot_run:
        saved = [say(lang, "witness", name=witness)] if witness else []
        yield " ".join([*(translate(lang, tried) for tried in equality.tried), *saved])
        yield " ".join(translate(lang, limit) for limit in equality.limits)
        yield from _figures(study, lang)


def _figures(study: Study, lang: str) -> Iterator[Block]:
    def figure(value: float) -> str:
        return f"{value:.3g}" if math.isfinite(value) else say(lang, "no_number")

    equality, inputs = study.equality, input_types(study)
    listed = ", ".join(f"{name} {kind}" for name, kind in list(inputs.items())[:12])
    key = "given" if inputs and inputs.keys() <= study.recipe.given.keys() else "drawn"
    first = {"seed": study.recipe.seed, "rows": rows_run(study)}
    sentences = [say(lang, key, inputs=listed or say(lang, "none"), **first)]
    different, has_figure = equality.verdict == "different", math.isfinite(equality.max_abs_diff)
    if has_figure:
        key = "measured_later" if different and equality.trial else "measured"
        sentences.append(say(lang, key, difference=figure(equality.max_abs_diff)))
    yield " ".join(sentences)
    rows = [
        (at, figure(gap.difference), figure(gap.relative)) for at, gap in equality.levels.items()
    ]
    yield Table([say(lang, key) for key in ("level", "difference", "share")], rows)
    yield translate(lang, equality.tolerance.reason)
    yield [translate(lang, remark) for remark in equality.warnings]
    if different and has_figure:
        yield say(lang, "baseline")


def _portability_section(study: Study, lang: str) -> Iterator[Block]:
    found = study.portability
    yield say(lang, "portable" if found.portable else "not_portable")
    if found.portable and Level.ALL in study.diagnosis.wrong:
        yield say(lang, "portable_but")
    yield [translate(lang, reason) for reason in found.reasons]
    yield from source_sentences(study, lang)
    yield say(lang, "domains", domains=", ".join(found.nondefault_domains) or say(lang, "none"))
    if found.checker_ok and not found.portable:
        yield say(lang, "checker_passes")
    yield from (translate(lang, remark) for remark in found.warnings)
    if not found.portable and found.reasons[0].key != "already_tied":
        yield say(lang, "advice")


# What is said when a level goes wrong. The short summary of a report uses these too.


def blame_sentences(study: Study, level: Level | None, lang: str) -> list[str]:
    """A pass is called the cause only if switching it off was seen to work."""
    if level is None or (name := study.blame(level)) is None:
        return []
    return [say(lang, "blame" if study.diagnosis.is_cause(level) else "first_after", name=name)]


def failure_sentences(study: Study, lang: str) -> list[str]:
    """The lowest level that fails to load or to run, and its pass."""
    level = next((level for level in Level if study.error(level)), None)
    if level is None:
        return []
    text = [
        say(lang, "failure", level=level, error=study.error(level)),
        *blame_sentences(study, level, lang),
    ]
    error = study.diagnosis.levels[level].answers
    if isinstance(error, SessionError) and error.stopped and error.stopped.kind == "hang":
        text.append(say(lang, "wait_longer"))
    return text


def source_sentences(study: Study, lang: str) -> list[str]:
    """Clears the source file, where a failure to save or to pass the checker seems to accuse it."""
    if study.portability.checker_ok or not assess(study.model.outline).portable:
        return []
    return [say(lang, "source_portable")]


def stale_notes(study: Study) -> list[Note]:
    found = study.diagnosis.stale
    if not found:
        return []
    first = found[0]
    shapes = {"declared": _describe_shape(first.declared), "actual": _describe_shape(first.actual)}
    return [note("stale_shapes", tensor=first.tensor, count=len(found), **shapes)]


def remedy_blocks(study: Study, lang: str, path: str | None = None) -> Iterator[str | Code]:
    """What to change, then lines that open the model at `path` with that change."""
    found = study.remedy
    if found is None:
        if study.diagnosis.wrong and Level.ALL not in study.diagnosis.wrong:
            yield say(lang, "default_right")
        return
    changes = [say(lang, "set_key", name=name, value=value) for name, value in found.config.items()]
    if found.disabled:
        changes.insert(0, say(lang, "switch_off", names=", ".join(found.disabled)))
    if found.level is not Level.ALL:
        changes.insert(0, say(lang, "lower_level", level=found.level))
    compared = not study.cannot_run and not study.baseline.doubt()
    text = say(lang, "remedy" if compared else "remedy_unproved", changes="; ".join(changes))
    rules = [(name, pass_of(name)) for name in found.disabled if pass_of(name) != name]
    yield " ".join([text, *(say(lang, "rule", name=name, bundle=inside) for name, inside in rules)])
    yield Code(tuple(found.lines(path)))
    gives_up_passes = found.disabled or found.level is not Level.ALL
    if study.equality.verdict == "different" and study.baseline.quantises and gives_up_passes:
        yield say(lang, "quantised")
    if mitigation := study.diagnosis.mitigation:
        sizes = {"before": f"{mitigation.before:.3g}", "after": f"{mitigation.after:.3g}"}
        yield say(lang, "relief", name=mitigation.key, value=mitigation.value, **sizes)


def _describe_shape(axes: tuple[int | str | None, ...]) -> str:
    return f"[{', '.join('?' if axis is None else str(axis) for axis in axes)}]"
