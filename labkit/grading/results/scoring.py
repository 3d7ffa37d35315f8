"""One submission's marks: which of its versions are checked, and which of them counts."""

import filecmp
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from labkit import labs
from labkit.course.result import CheckResult, Status
from labkit.grading.collecting.lab_work import Version
from labkit.grading.collecting.owners import Submission

MAX_VERSIONS = 20  # of one lab in one submission


@dataclass(frozen=True)
class Rules:
    """How the submissions are marked.

    Args:
        plan: The exercises to check, for each lab.
        compulsory: Whether everyone gets a mark for every lab in the plan, even with no work.
        latest: Whether the latest version of a lab counts, in place of the best.
    """

    plan: Mapping[str, Sequence[str]]
    compulsory: bool = False
    latest: bool = False


@dataclass(frozen=True)
class Marks:
    """One lab of one submission. `source` is the file or folder that earned them.

    `saved_score` is the score that the notebook itself shows, and its maximum.
    """

    lab: str
    results: Sequence[CheckResult]
    source: str = ""
    notes: Sequence[str] = ()
    saved_score: tuple[int, int] | None = None

    @property
    def score(self) -> int:
        return sum(map(bool, self.results))

    @property
    def title(self) -> str:
        return labs.find(self.lab).title if self.lab else "No lab"

    @property
    def is_untouched(self) -> bool:
        return bool(self.source) and all(r.status == "not attempted" for r in self.results)

    @property
    def differing_saved_score(self) -> str:
        """The notebook's own score, if that is not the grade."""
        if self.saved_score is None or self.saved_score[0] == self.score:
            return ""
        return "{} of {}".format(*self.saved_score)


class MarkSheet:
    """Lists the `versions` to check. The caller fills `results`, by the `id` of each version."""

    def __init__(self, submission: Submission, rules: Rules) -> None:
        self.submission, self.rules = submission, rules
        self.results: dict[int, Sequence[CheckResult]] = {}
        self.versions: list[Version] = []
        self._left_out: Counter[str] = Counter()
        for version in sorted(submission.versions, key=lambda v: (-v.recency, _tie_break(v))):
            if version.lab not in rules.plan or any(_is_copy(version, v) for v in self.versions):
                continue
            if sum(other.lab == version.lab for other in self.versions) < MAX_VERSIONS:
                self.versions.append(version)
            else:
                self._left_out[version.lab] += 1
        self.versions.sort(key=_tie_break)

    def marks(self) -> list[Marks]:
        names = {version.lab for version in self.versions}
        # What cannot be read at all was meant for the class's lab, if the class has only one.
        if self.rules.compulsory or len(self.rules.plan) == 1:
            names = set(self.rules.plan)
        return [self._counted_marks(lab) for lab in sorted(names)] or [Marks("", [])]

    def _counted_marks(self, lab: str) -> Marks:
        versions = [version for version in self.versions if version.lab == lab]
        if not versions:
            why = " ".join(self.submission.problems) or "No work on this lab was handed in."
            return Marks(lab, self._uniform_results(lab, "not attempted", why))
        graded = [(v.recency if self.rules.latest else 0, self._marks_of(v)) for v in versions]
        _, counted = max(graded, key=lambda each: (each[0], each[1].score))
        others = [marks for _, marks in graded if marks is not counted]
        # If a folder counts, compare it with the score saved in a notebook that came with it.
        if counted.saved_score is None and not self.rules.latest:
            higher = (
                m.saved_score for m in others if m.saved_score and m.saved_score[0] > counted.score
            )
            counted = replace(counted, saved_score=max(higher, default=None))
        return replace(counted, notes=[*counted.notes, *self._notes(counted, others)])

    def _notes(self, counted: Marks, others: Sequence[Marks]) -> Iterator[str]:
        if saved := counted.differing_saved_score:
            yield (
                f"The score saved in the notebook is {saved}, which differs from this "
                "grade. The grade comes from running the cells afresh, from the top, with the "
                "files that were handed in."
            )
        if others:
            which = "latest" if self.rules.latest else "best"
            rest = ", ".join(f"{marks.source} scored {marks.score}" for marks in others)
            yield f"The {which} version counts, which is {counted.source}; {rest}."
        if self._left_out[counted.lab]:
            yield f"Only the latest {MAX_VERSIONS} versions were graded."

    def _marks_of(self, version: Version) -> Marks:
        source = "/".join(version.location[len(self.submission.location) - 1 :])
        if not version.files:
            return Marks(
                version.lab, self._uniform_results(version.lab, "wrong", version.problem), source
            )
        notes = [version.problem] if version.problem else []
        return Marks(
            version.lab, self.results.get(id(version), []), source, notes, version.saved_score
        )

    def _uniform_results(self, lab: str, status: Status, why: str) -> list[CheckResult]:
        return [CheckResult(name, status, why) for name in self.rules.plan[lab]]


def _tie_break(version: Version) -> tuple[bool, str, int]:
    """Among equal scores, prefer readable work, then a hand-in folder, then the shortest name."""
    return not version.files, version.kind, len("".join(version.location))


def _is_copy(one: Version, other: Version) -> bool:
    """Whether two versions have the same contents, as `submission/` and its zip do."""
    if (one.lab, one.kind, one.subfolder) != (
        other.lab,
        other.kind,
        other.subfolder,
    ) or not one.files:
        return False
    ours, theirs = ([*v.files.values(), *v.support_files.values()] for v in (one, other))
    return len(ours) == len(theirs) and all(map(partial(filecmp.cmp, shallow=False), ours, theirs))
