"""What a report says when a level goes wrong: the pass, the cause in the file, and the remedy."""

from collections.abc import Iterator
from dataclasses import dataclass

from labkit.measure.levels import Level
from labkit.measure.notes import Note, note
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.study import Study
from labkit.measure.verdict.remedy import pass_of
from labkit.report.wording import say


@dataclass(frozen=True)
class Code:
    """Python to paste."""

    lines: tuple[str, ...]


def blame(study: Study, level: Level | None, lang: str) -> list[str]:
    """A pass is called the cause only if switching it off was seen to work."""
    if level is None or (name := study.blame(level)) is None:
        return []
    return [say(lang, "blame" if study.diagnosis.is_cause(level) else "first_after", name=name)]


def failure(study: Study, lang: str) -> list[str]:
    """The lowest level that fails to load or to run, and its pass."""
    level = next((level for level in Level if study.error(level)), None)
    if level is None:
        return []
    text = [say(lang, "failure", level=level, error=study.error(level)), *blame(study, level, lang)]
    error = study.diagnosis.levels[level].answers
    if isinstance(error, SessionError) and error.stopped and error.stopped.kind == "hang":
        text.append(say(lang, "wait_longer"))
    return text


def stale(study: Study) -> list[Note]:
    found = study.diagnosis.stale
    if not found:
        return []
    first = found[0]
    shapes = {"declared": _describe_shape(first.declared), "actual": _describe_shape(first.actual)}
    return [note("stale_shapes", tensor=first.tensor, count=len(found), **shapes)]


def remedy(study: Study, lang: str, path: str | None = None) -> Iterator[str | Code]:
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
