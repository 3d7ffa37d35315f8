"""Grading a class from start to finish."""

import filecmp
import gc
import os
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from labkit import labs
from labkit.course.result import CheckResult, Status
from labkit.errors import LabkitError
from labkit.grading import sandbox
from labkit.grading.collect import NOTHING, Submission, collect
from labkit.grading.filenames import on_disk
from labkit.grading.preload import preload
from labkit.grading.results import Marks, ResultsFolder, Row
from labkit.grading.scheduler import run_tasks
from labkit.grading.task import Settings, Task
from labkit.grading.versions import Version
from labkit.progress import working

__all__ = ["Summary", "grade"]

MAX_VERSIONS = 4  # of one lab in one submission

Plan = dict[str, list[str]]  # the exercises to check in each lab


@dataclass(frozen=True)
class Summary:
    rows: Sequence[Row]
    table: Path
    notes: Sequence[str]


def grade(
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    *,
    only: Collection[str] = (),
    one: bool = False,
    skip_unavailable: bool = False,
) -> Summary:
    """Grade what is under `paths` into `out`. Everyone is graded on the labs in `only`, if any."""
    with (
        working("Collecting the submissions"),
        tempfile.TemporaryDirectory(
            prefix="labkit-", dir=_scratch_home(), ignore_cleanup_errors=True
        ) as folder,
    ):
        scratch = Path(folder).resolve()
        submissions = collect(paths, scratch, out, one)
        _check_out(out, paths, submissions)
        present = {lab for submission in submissions for lab in submission.labs}
        plan, notes = _plan(sorted(only or present), skip_unavailable)
        book = ResultsFolder(out, settings.seed)
        settings = replace(settings, private_tmp=settings.fork and sandbox.can_hide_tmp(scratch))
        sheets = [_MarkSheet(submission, plan, bool(only)) for submission in submissions]
        if settings.fork:
            _preload(sheets, settings.seed)
        try:
            _mark(sheets, settings, scratch, book)
        finally:
            gc.unfreeze()
            book.close()
    if not sandbox.can_confine():
        notes.append("This system could not keep the learners' code from writing to your files.")
    return Summary(book.rows, book.table, notes)


def _scratch_home() -> str | None:
    """Out of `/tmp` if possible, which is the one place where every task may write."""
    usual = Path(tempfile.gettempdir()) == sandbox.TMP
    return "/var/tmp" if usual and os.access("/var/tmp", os.W_OK) else None


def _check_out(out: Path, paths: Sequence[Path], submissions: Sequence[Submission]) -> None:
    given = {path.resolve() for path in paths}
    given |= {
        parent
        for submission in submissions
        for version in submission.versions
        for path in version.files.values()
        for parent in path.resolve().parents
    }
    homes = {(out / on_disk(submission.name)).resolve() for submission in submissions}
    if homes & given or out.resolve() in {path.resolve() for path in paths}:
        raise LabkitError(
            f"Results in {out} would go into the submissions; give --out a folder of its own."
        )


def _plan(names: Sequence[str], skip_unavailable: bool) -> tuple[Plan, list[str]]:
    plan, notes = {}, []
    for name in names:
        missing = {each.name: each.missing for each in labs.find(name).exercises}
        plan[name] = [exercise for exercise, needs in missing.items() if not needs]
        for need in {need.name: need for needs in missing.values() for need in needs}.values():
            if not skip_unavailable:
                raise LabkitError(
                    f"{name} needs {need.name}, which is not installed; {need.fix}, or pass "
                    "--skip-unavailable to leave those exercises out for everyone."
                )
            left = ", ".join(exercise for exercise, needs in missing.items() if need in needs)
            notes.append(f"Left out of {name} for lack of {need.name}: {left}.")
    return plan, notes


def _preload(sheets: Sequence["_MarkSheet"], seed: int) -> None:
    for lab in sorted({version.lab for sheet in sheets for version in sheet.versions}):
        with working(f"Preparing {lab}"):
            preload(labs.find(lab), seed)
    gc.freeze()  # or a child's collector would touch, and so copy, every page that it shares


def _mark(
    sheets: Sequence["_MarkSheet"], settings: Settings, scratch: Path, book: ResultsFolder
) -> None:
    owners = {id(version): sheet for sheet in sheets for version in sheet.versions}
    tasks = (task for sheet in sheets for task in sheet.tasks(settings))
    done = 0

    def file(sheet: _MarkSheet) -> None:
        nonlocal done
        if sheet.is_complete:
            book.add(sheet.submission.name, sheet.marks(), sheet.problems)
            sheet.verdicts.clear()
            done += 1

    for sheet in sheets:
        file(sheet)
    with closing(run_tasks(tasks, settings, scratch)) as finished:
        for task, verdict in finished:
            sheet = owners[id(task.version)]
            sheet.verdicts[id(task.version), verdict.exercise] = verdict
            file(sheet)
            with working(f"Graded {done} of {len(sheets)}; now {sheet.submission.name}"):
                pass


@dataclass
class _MarkSheet:
    """One submission's verdicts. Of several versions of a lab, the best one counts."""

    submission: Submission
    plan: Plan
    compulsory: bool
    verdicts: dict[tuple[int, str], CheckResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.versions: list[Version] = []
        counts: Counter[str] = Counter()
        # On a tie, what was meant to be handed in comes first, and then the plainest name.
        for version in sorted(
            self.submission.versions, key=lambda p: (not p.files, p.kind, len("".join(p.trail)))
        ):
            wanted = version.lab in self.plan and counts[version.lab] < MAX_VERSIONS
            if wanted and not any(_same(version, other) for other in self.versions):
                self.versions.append(version)
                counts[version.lab] += 1
        self.problems = list(self.submission.problems)
        if self.submission.is_empty:
            self.problems.append(NOTHING)

    def tasks(self, settings: Settings) -> Iterator[Task]:
        for version in self.versions:
            names = self.plan[version.lab] if version.files else []
            batches = [names] if version.kind == "folder" else [[name] for name in names]
            yield from (Task(version, batch, settings) for batch in batches if batch)

    @property
    def is_complete(self) -> bool:
        return len(self.verdicts) == sum(len(self.plan[p.lab]) for p in self.versions if p.files)

    def marks(self) -> list[Marks]:
        names = {version.lab for version in self.versions}
        # What cannot be read at all was meant for the class's lab, if the class has only one.
        if self.compulsory or len(self.plan) == 1:
            names = set(self.plan)
        return [self._best(lab) for lab in sorted(names)] or [Marks("", [])]

    def _best(self, lab: str) -> Marks:
        graded = [self._marks_of(version) for version in self.versions if version.lab == lab]
        if not graded:
            why = " ".join(self.problems) or "No work on this lab was handed in."
            return Marks(lab, self._all(lab, "not attempted", why))
        best = max(graded, key=lambda marks: marks.score)
        others = [f"{v.source} scored {v.score}" for v in graded if v is not best]
        note = f"The best version counts, which is {best.source}; {', '.join(others)}."
        return replace(best, notes=[*best.notes, note]) if others else best

    def _marks_of(self, version: Version) -> Marks:
        source = "/".join(version.trail[len(self.submission.trail) - 1 :])
        if not version.files:
            return Marks(version.lab, self._all(version.lab, "wrong", version.problem), source)
        verdicts = [self.verdicts[id(version), name] for name in self.plan[version.lab]]
        return Marks(version.lab, verdicts, source, [version.problem] if version.problem else [])

    def _all(self, lab: str, status: Status, why: str) -> list[CheckResult]:
        return [CheckResult(name, status, why) for name in self.plan[lab]]


def _same(one: Version, other: Version) -> bool:
    """Such as `submission/` and its zip."""
    try:
        return (one.lab, one.kind, len(one.files)) == (
            other.lab,
            other.kind,
            len(other.files),
        ) and all(
            filecmp.cmp(a, b, shallow=False)
            for a, b in zip(one.files.values(), other.files.values(), strict=True)
        )
    except OSError:
        return False
