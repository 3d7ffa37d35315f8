"""The report on one model: `opt_report.json` and `opt_report.md`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from labkit import files
from labkit.measure.levels import Level
from labkit.measure.machine import environment
from labkit.measure.model import ModelLike
from labkit.measure.study import Study, as_study
from labkit.report import objects
from labkit.report.sections import Block, Section, fed, remarks, sections
from labkit.report.wording import say
from labkit.text import Displayed, Table, markdown_text, strict_json

__all__ = ["Report", "write_report"]

SCHEMA = 1


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """`lang` is the language of the text for people. The JSON is always in English."""

    study: Study
    lang: str = "en"
    written: tuple[Path, ...] = ()

    @property
    def title(self) -> str:
        return say(self.lang, "title", name=self.study.model.name)

    @property
    def subtitle(self) -> str:
        return say(self.lang, "machine", **environment())

    @property
    def sections(self) -> list[Section]:
        return sections(self.study, self.lang)

    def json(self) -> objects.Json:
        study = self.study
        equality, portability = study.equality, study.portability
        return {
            "schema": SCHEMA,
            "model": study.model.name,
            "source": objects.listing(study.model.graph),
            "levels": {level.value: self._level(level) for level in Level},
            "nondefault_domains": list(portability.nondefault_domains),
            "opset_domains": list(portability.opset_domains),
            "checker": portability.checker,
            "portable": portability.portable,
            "reasons": list(map(str, portability.reasons)),
            "warnings": list(map(str, remarks(study))),
            "equality": {
                "seed": study.recipe.seed,
                "rows": study.recipe.rows,
                "inputs": fed(study),
                "max_abs_diff": equality.max_abs_diff,
                **objects.verdict(equality),
            },
            "environment": environment(),
        }

    def markdown(self) -> str:
        parts = [f"# {markdown_text(self.title)}", markdown_text(self.subtitle)]
        for section in self.sections:
            parts += [f"## {section.heading}", *map(_markdown, section.blocks)]
        return "\n\n".join(parts) + "\n"

    def write(
        self, folder: Path, keep: Iterable[Path] = (), more: Mapping[str, str] | None = None
    ) -> "Report":
        """Write both files, and `more` by name, never over the model or any file in `keep`."""
        contents = {
            "opt_report.json": strict_json(self.json(), indent=2) + "\n",
            "opt_report.md": self.markdown(),
            **(more or {}),
        }
        inputs = [*self.study.model.files, *keep]
        files.make_folder(folder)
        for name in contents:
            files.check_output(folder / name, inputs)
        for name, content in contents.items():
            files.write(folder / name, content)
        return replace(self, written=tuple(folder / name for name in contents))

    def table(self) -> Table:
        study = self.study
        equality, portability = study.equality, study.portability
        counts = ["fails" if study.at(v).error else len(study.at(v).graph.nodes) for v in Level]
        blame = f" The pass behind it is {equality.pass_name}." if equality.pass_name else ""
        rows = [
            ("Nodes", ", ".join(f"{v.name} {n}" for v, n in zip(Level, counts, strict=True))),
            ("Answers", f"{equality.verdict}. {equality.reason}{blame}"),
            ("Portable", "yes" if portability.portable else f"no. {portability.reasons[0]}"),
        ]
        wrote = [f"Wrote {', '.join(map(str, self.written))}"] if self.written else []
        return Table([], rows, study.model.name, wrote)

    def _level(self, level: Level) -> objects.Json:
        saved, error = self.study.at(level), self.study.error(level)
        entry = {"nodes": [], "count": {}} if saved.error else objects.listing(saved.graph)
        return entry | ({"error": error, "pass": self.study.blame(level)} if error else {})


def write_report(
    model: ModelLike | Study, folder: str | os.PathLike[str], lang: str = "en"
) -> Report:
    """Write `opt_report.json` and `opt_report.md` about a model.

    Args:
        model: A path, an `onnx.ModelProto`, a file's bytes, or a `Study`.
        folder: Where to write them. It is made if needed.
        lang: The language of the Markdown: `en`, `ko` or `ja`.

    Returns:
        The report, which shows a short summary.
    """
    return Report(as_study(model), lang).write(Path(folder))


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return markdown_text(block)
    if isinstance(block, list):
        return "\n".join(f"- {markdown_text(item)}" for item in block)
    rows = [block.header, ["---"] * len(block.header), *block.rows]
    return "\n".join(f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
