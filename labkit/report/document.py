"""The report on one model: `opt_report.json`, `opt_report.md` and, if asked, a page."""

import os
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from urllib.parse import quote

from labkit.measure.inputs.spec import npz_bytes, shapes
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, Outline
from labkit.measure.sessions.machine import environment
from labkit.measure.study import Study, as_study
from labkit.no_model import needs_model
from labkit.report import objects, sections, summary
from labkit.report.folder import JSON, MARKDOWN, PAGE, witness_name, write_all
from labkit.report.sections import Block, Code, Section
from labkit.report.wording import say
from labkit.text import Displayed, Table, markdown_text, strict_json

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """`lang` is the language of the text for people. The JSON is always in English.

    `witness` names the file of inputs that shows a difference or a failure, once it is written.
    """

    study: Study
    lang: str = "en"
    written: tuple[Path, ...] = ()
    witness: str | None = None

    @property
    def title(self) -> str:
        return say(self.lang, "title", name=self.study.model.name)

    @property
    def subtitle(self) -> str:
        return say(self.lang, "machine", **environment())

    @property
    def sections(self) -> list[Section]:
        return sections.sections(self.study, self.lang, self.witness)

    def json(self) -> objects.Json:
        study = self.study
        equality, portability = study.equality, study.portability
        level = equality.first_level
        cures = study.diagnosis.is_cause(level) if level and equality.pass_name else None
        return {
            "schema": SCHEMA,
            "model": study.model.name,
            "source": _listing(study.model),
            "levels": {level.value: self._level(level) for level in Level},
            "nondefault_domains": list(portability.nondefault_domains),
            "opset_domains": list(portability.opset_domains),
            "checker": portability.checker,
            "portable": portability.portable,
            "reasons": list(map(str, portability.reasons)),
            "warnings": list(map(str, sections.all_warnings(study))),
            "equality": {
                "seed": study.recipe.seed,
                "rows": sections.rows_run(study),
                "inputs": sections.input_types(study),
                "max_abs_diff": equality.max_abs_diff,
                **objects.verdict(equality),
                "pass_is_cause": cures,
                "trials": [] if study.cannot_run else list(map(shapes, study.baseline.feeds)),
                "tried": list(map(str, equality.tried)),
                "limits": list(map(str, equality.limits)),
                "witness": self.witness,
            },
            "remedy": study.remedy and study.remedy.json(),
            "environment": environment(),
        }

    def markdown(self) -> str:
        parts = [f"# {markdown_text(self.title)}", markdown_text(self.subtitle)]
        for section in self.sections:
            parts += [f"## {section.heading}", *map(_markdown, section.blocks)]
        return "\n\n".join(parts) + "\n"

    def write(self, folder: Path, html: bool = False) -> "Report":
        """Write the files in `folder`, never over the model or its inputs."""
        study, feeds = self.study, self.study.equality.witness
        inputs = [*study.model.files, *filter(None, [study.inputs_file])]
        report = replace(self, witness=None if feeds is None else witness_name(folder, inputs))
        contents: dict[str, str | bytes] = {
            JSON: strict_json(report.json(), indent=2) + "\n",
            MARKDOWN: report.markdown(),
        }
        if html:
            from labkit.report.page import page  # it imports the views, which take a second

            contents[PAGE] = page(study, report.title, report.subtitle, report.sections, self.lang)
        if report.witness and feeds is not None:
            contents[report.witness] = npz_bytes(feeds)
        write_all(folder, contents, inputs)
        return replace(report, written=tuple(folder / name for name in contents))

    def table(self) -> Table:
        rows = [(label, " ".join(sentences)) for label, sentences in self._summary.items()]
        return Table([], rows, self.study.model.name)

    def __repr__(self) -> str:
        return "\n\n".join([summary.as_text(self.study.model.name, self._summary), *self._code])

    def _repr_html_(self) -> str:
        code = [f"<pre>{escape(lines)}</pre>" for lines in self._code]
        links = [
            f'<p><a href="{quote(path.as_posix())}">Open the page</a></p>'
            for path in self.written
            if path.name == PAGE and not path.is_absolute()  # Jupyter serves no other path
        ]
        return "".join([self.table()._repr_html_(), *code, *links])

    @property
    def _summary(self) -> summary.Rows:
        return summary.rows(self.study, self.written)

    @property
    def _code(self) -> list[str]:
        return ["\n".join(self.study.remedy.lines())] if self.study.remedy else []

    def _level(self, level: Level) -> objects.Json:
        study, error = self.study, self.study.error(level)
        empty: objects.Json = {"nodes": [], "count": {}, "bodies": {}}
        entry = empty if study.at(level).error else _listing(study.require(level))
        return entry | ({"error": error, "pass": study.blame(level)} if error else {})


@needs_model
def write_report(
    model: ModelLike | Study, folder: str | os.PathLike[str], lang: str = "en", html: bool = False
) -> Report:
    """Write `opt_report.json` and `opt_report.md` about a model.

    If some inputs show a difference or a failure, they are saved too, as `opt_witness.npz`.

    Args:
        model: A path, an `onnx.ModelProto`, a file's bytes, or a `Study`.
        folder: Where to write them. It is made if needed.
        lang: The language of the Markdown and the page: `en`, `ko` or `ja`.
        html: Whether to write `opt_report.html` too, one page with the pictures.

    Returns:
        The report, which shows a short summary.
    """
    return Report(as_study(model), lang).write(Path(folder), html)


def _listing(model: Outline) -> objects.Json:
    return {**objects.listing(model.graph), "bodies": dict(model.nested)}


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return markdown_text(block)
    if isinstance(block, list):
        return "\n".join(f"- {markdown_text(item)}" for item in block)
    if isinstance(block, Code):  # each line starts with our own words, so none can end the block
        return "\n".join(["```python", *block.lines, "```"])
    rows = [block.header, ["---"] * len(block.header), *block.rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
