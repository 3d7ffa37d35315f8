"""Grades a class from start to finish: collects the work, runs it, and writes the results."""

import gc
import os
import tempfile
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from labkit import labs
from labkit.errors import LabkitError
from labkit.grading.collecting.collect import collect
from labkit.grading.collecting.filenames import disk_name
from labkit.grading.collecting.owners import Submission
from labkit.grading.gradebook.roster import Roster
from labkit.grading.gradebook.writing import Gradebook
from labkit.grading.results.output_folder import ResultsFolder, Row
from labkit.grading.results.overview import write_overview
from labkit.grading.results.scoring import MarkSheet, Rules
from labkit.grading.running import sandbox
from labkit.grading.running.grader_faults import ReferenceRuns, check_space
from labkit.grading.running.preload import preload
from labkit.grading.running.scheduler import run_tasks
from labkit.grading.running.task import Settings, Task
from labkit.labs.authoring import validate
from labkit.progress import working


@dataclass(frozen=True)
class Options:
    """The teacher's choices, named as `labkit grade` names them. `only` is its `--lab`."""

    only: Collection[str] = ()
    one: bool = False
    skip_unavailable: bool = False
    latest: bool = False
    encoding: str | None = None
    roster: Path | None = None
    column: str | None = None
    match: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Summary:
    """`unmatched` are the lines about work that has a mark, but no row in the roster."""

    rows: Sequence[Row]
    notes: Sequence[str]
    ignored: Sequence[str]
    unmatched: Sequence[str]


def grade(paths: Sequence[Path], out: Path, settings: Settings, options: Options) -> Summary:
    """Grade what is under `paths` into the folder `out`."""
    roster = Roster.read(options.roster) if options.roster else None
    with (
        working("Collecting the submissions"),
        tempfile.TemporaryDirectory(
            prefix="labkit-", dir=_scratch_parent(), ignore_cleanup_errors=True
        ) as temporary,
    ):
        scratch = Path(temporary).resolve()
        check_space(scratch)
        found = collect(paths, scratch, out, options.one, options.encoding)
        _check_out_folder(out, paths, found.submissions)
        gradebook = roster and Gradebook(roster, found.submissions, options.column, options.match)
        present = {lab for submission in found.submissions for lab in submission.labs}
        plan, notes = _make_plan(sorted(options.only or present), options.skip_unavailable)
        folder = ResultsFolder(out, settings.seed, [options.roster] if options.roster else [])
        settings = replace(settings, private_tmp=settings.fork and sandbox.can_hide_tmp(scratch))
        rules = Rules(plan, bool(options.only), options.latest)
        sheets = [MarkSheet(submission, rules) for submission in found.submissions]
        if settings.fork:
            preload([version for sheet in sheets for version in sheet.versions], settings.seed)
        try:
            for sheet in _run_all(sheets, settings, scratch):
                folder.add(sheet.submission.name, sheet.marks(), sheet.submission.problems)
                sheet.results.clear()
        finally:
            gc.unfreeze()
        folder.finish()
    notes += [*found.notes, *_class_notes(folder.rows)]
    if gradebook:
        notes += gradebook.write(out / "gradebook.csv", folder.rows, plan)
    unmatched = gradebook.unmatched() if gradebook else []
    write_overview(out / "class.html", folder.rows, notes, found.ignored, unmatched, settings.seed)
    return Summary(folder.rows, notes, found.ignored, unmatched)


def _scratch_parent() -> str | None:
    """Keep the scratch folder out of `/tmp` if possible, because every task may write there."""
    usual = Path(tempfile.gettempdir()) == sandbox.TMP
    return "/var/tmp" if usual and os.access("/var/tmp", os.W_OK) else None


def _check_out_folder(out: Path, paths: Sequence[Path], submissions: Sequence[Submission]) -> None:
    given = {path.resolve() for path in paths}
    given |= {
        parent
        for submission in submissions
        for version in submission.versions
        for path in version.files.values()
        for parent in path.resolve().parents
    }
    homes = {(out / disk_name(submission.name)).resolve() for submission in submissions}
    if homes & given or out.resolve() in {path.resolve() for path in paths}:
        raise LabkitError(
            f"Results in {out} would go into the submissions; give --out a folder of its own."
        )


def _make_plan(
    names: Sequence[str], skip_unavailable: bool
) -> tuple[dict[str, list[str]], list[str]]:
    """The exercises to check in each lab, and notes about those that lack an extra."""
    plan, notes = {}, []
    for name in names:
        if labs.is_teachers(name):
            validate(name)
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


def _run_all(sheets: Sequence[MarkSheet], settings: Settings, scratch: Path) -> Iterator[MarkSheet]:
    """Yield each sheet when all its tasks are done, including the reference runs that it needs."""
    queue: deque[Task] = deque()
    owners: dict[int, MarkSheet] = {}  # by the id of a version
    waiting: Counter[MarkSheet] = Counter()
    for sheet in sheets:
        for version in sheet.versions:
            if version.files and (names := sheet.rules.plan[version.lab]):
                queue.append(Task(version, names, settings))
                owners[id(version)] = sheet
                waiting[sheet] += 1
    yield from [sheet for sheet in sheets if sheet not in waiting]
    references = ReferenceRuns()
    with closing(run_tasks(queue, settings.jobs, scratch)) as finished:
        for task in finished:
            sheet = owners.pop(id(task.version))
            waiting[sheet] -= 1
            is_reference = not any(task.version is version for version in sheet.versions)
            if is_reference:
                references.require_pass(task)
                following = task.then
            else:
                sheet.results[id(task.version)] = task.results
                following = references.task_for(task)
            if following:
                queue.appendleft(following)
                owners[id(following.version)] = sheet
                waiting[sheet] += 1
            if not waiting[sheet]:
                del waiting[sheet]
                with working(f"Graded {len(sheets) - len(waiting)} of {len(sheets)}"):
                    yield sheet


def _class_notes(rows: Sequence[Row]) -> Iterator[str]:
    touched = {row.submission for row in rows if row.graded and not row.is_untouched}
    if blank := dict.fromkeys(
        r.submission for r in rows if r.graded and r.submission not in touched
    ):
        yield (
            f"Only untouched notebooks were found for {', '.join(blank)}. If the work came by git, "
            "see that workbook/ is not in .gitignore."
        )
    if not sandbox.can_confine():
        yield "This system could not keep the learners' code from writing to your files."
