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
from labkit.grading.results import Gradebook, Marks, Row
from labkit.grading.scheduler import run_tasks
from labkit.grading.task import Settings, Task
from labkit.grading.versions import Piece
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
        book = Gradebook(out, settings.seed)
        settings = replace(settings, private_tmp=settings.fork and sandbox.can_hide_tmp(scratch))
        sheets = [_Sheet(submission, plan, bool(only)) for submission in submissions]
        if settings.fork:
            _warm(sheets, settings.seed)
        try:
            _mark(sheets, settings, scratch, book)
        finally:
            gc.unfreeze()
            book.close()
    if not sandbox.can_confine():
        notes.append("This system could not keep the learners' code from writing to your files.")
    return Summary(book.rows, book.table, notes)


def _scratch_home() -> str | None:
    """Out of `/tmp` if possible, which is the one place where every step may write."""
    usual = Path(tempfile.gettempdir()) == sandbox.TMP
    return "/var/tmp" if usual and os.access("/var/tmp", os.W_OK) else None


def _check_out(out: Path, paths: Sequence[Path], submissions: Sequence[Submission]) -> None:
    given = {path.resolve() for path in paths}
    given |= {
        parent
        for submission in submissions
        for piece in submission.pieces
        for path in piece.files.values()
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
        missing = {task.name: task.missing for task in labs.find(name).exercises}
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


def _warm(sheets: Sequence["_Sheet"], seed: int) -> None:
    for lab in sorted({piece.lab for sheet in sheets for piece in sheet.pieces}):
        with working(f"Preparing {lab}"):
            preload(labs.find(lab), seed)
    gc.freeze()  # or a child's collector would touch, and so copy, every page that it shares


def _mark(sheets: Sequence["_Sheet"], settings: Settings, scratch: Path, book: Gradebook) -> None:
    owners = {id(piece): sheet for sheet in sheets for piece in sheet.pieces}
    steps = (step for sheet in sheets for step in sheet.steps(settings))
    done = 0

    def file(sheet: _Sheet) -> None:
        nonlocal done
        if sheet.is_complete:
            book.add(sheet.submission.name, sheet.marks(), sheet.problems)
            sheet.verdicts.clear()
            done += 1

    for sheet in sheets:
        file(sheet)
    with closing(run_tasks(steps, settings, scratch)) as finished:
        for step, verdict in finished:
            sheet = owners[id(step.piece)]
            sheet.verdicts[id(step.piece), verdict.exercise] = verdict
            file(sheet)
            with working(f"Graded {done} of {len(sheets)}; now {sheet.submission.name}"):
                pass


@dataclass
class _Sheet:
    """One submission's verdicts. Of several versions of a lab, the best one counts."""

    submission: Submission
    plan: Plan
    compulsory: bool
    verdicts: dict[tuple[int, str], CheckResult] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.pieces: list[Piece] = []
        counts: Counter[str] = Counter()
        # On a tie, what was meant to be handed in comes first, and then the plainest name.
        for piece in sorted(
            self.submission.pieces, key=lambda p: (not p.files, p.kind, len("".join(p.trail)))
        ):
            wanted = piece.lab in self.plan and counts[piece.lab] < MAX_VERSIONS
            if wanted and not any(_same(piece, other) for other in self.pieces):
                self.pieces.append(piece)
                counts[piece.lab] += 1
        self.problems = list(self.submission.problems)
        if self.submission.is_empty:
            self.problems.append(NOTHING)

    def steps(self, settings: Settings) -> Iterator[Task]:
        for piece in self.pieces:
            names = self.plan[piece.lab] if piece.files else []
            batches = [names] if piece.kind == "folder" else [[name] for name in names]
            yield from (Task(piece, batch, settings) for batch in batches if batch)

    @property
    def is_complete(self) -> bool:
        return len(self.verdicts) == sum(len(self.plan[p.lab]) for p in self.pieces if p.files)

    def marks(self) -> list[Marks]:
        names = {piece.lab for piece in self.pieces}
        # What cannot be read at all was meant for the class's lab, if the class has only one.
        if self.compulsory or len(self.plan) == 1:
            names = set(self.plan)
        return [self._best(lab) for lab in sorted(names)] or [Marks("", [])]

    def _best(self, lab: str) -> Marks:
        versions = [self._version(piece) for piece in self.pieces if piece.lab == lab]
        if not versions:
            why = " ".join(self.problems) or "No work on this lab was handed in."
            return Marks(lab, self._all(lab, "not attempted", why))
        best = max(versions, key=lambda version: version.score)
        others = [f"{v.source} scored {v.score}" for v in versions if v is not best]
        note = f"The best version counts, which is {best.source}; {', '.join(others)}."
        return replace(best, notes=[*best.notes, note]) if others else best

    def _version(self, piece: Piece) -> Marks:
        source = "/".join(piece.trail[len(self.submission.trail) - 1 :])
        if not piece.files:
            return Marks(piece.lab, self._all(piece.lab, "wrong", piece.problem), source)
        verdicts = [self.verdicts[id(piece), name] for name in self.plan[piece.lab]]
        return Marks(piece.lab, verdicts, source, [piece.problem] if piece.problem else [])

    def _all(self, lab: str, status: Status, why: str) -> list[CheckResult]:
        return [CheckResult(name, status, why) for name in self.plan[lab]]


def _same(one: Piece, other: Piece) -> bool:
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
