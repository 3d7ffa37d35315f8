"""From a platform's download and its roster to a gradebook that can be imported."""

import csv
import io

import pytest

from labkit.course.result import CheckResult
from labkit.errors import LabkitError
from labkit.grading.collecting.collect import collect
from labkit.grading.results.gradebook import Gradebook
from labkit.grading.results.output_folder import Row
from labkit.grading.results.roster import Roster
from tests.grading.cases import CANVAS_ROSTER, EXPORTS, TWO
from tests.grading.support import Grades, grade, save, zipped
from tests.support import cli, python

LAB = TWO.removesuffix(".ipynb")
EXERCISES = list("abcdefg")
MOODLE = 'Identifier,"Full name",Status,Grade,"Maximum Grade","Last modified (grade)"\n'


def export(folder, platform):
    return save(folder / f"{platform}.zip", zipped(EXPORTS[platform][0]))


def test_each_learner_of_an_export_has_one_row_and_their_mark(tmp_path):
    roster = save(tmp_path / "roster.csv", CANVAS_ROSTER.encode())
    exports = [
        export(tmp_path, "canvas"),
        export(tmp_path, "moodle"),
        export(tmp_path, "blackboard"),
    ]
    ran = python("-m", "labkit", "grade", *exports, "--out", tmp_path / "out", "--roster", roster)
    assert (ran.code, ran.err) == (0, "")
    grades = Grades(tmp_path / "out")
    expected = {who: mark for _, marks in EXPORTS.values() for who, mark in marks.items()}
    assert {name.partition("_")[0]: score for name, score in grades.scores.items()} == expected
    assert len(grades.rows) == len(expected)
    assert "It has only lab2.html" in grades.page("learnere_1005")
    assert "Ignored: canvas.zip/learnere_1005/lab2.html" in ran.out
    # The first three are in two exports, under no id that ties them together.
    assert "learnera_1001 is ambiguous" in ran.out
    assert "Handed in nothing, and left blank: F, Learner (1006)." in ran.out
    lines = (grades.out / "gradebook.csv").read_text(encoding="utf-8").splitlines()
    added = [LAB, 7, "", "", "", 7, 0, ""]
    assert lines == [f"{a},{b}" for a, b in zip(CANVAS_ROSTER.splitlines(), added, strict=True)]


def test_the_latest_attempt_counts_if_the_teacher_says_so(tmp_path):
    files = EXPORTS["blackboard"][0]
    swapped = {name.replace("03-01-10", "03-09-10"): content for name, content in files.items()}
    path = save(tmp_path / "export.zip", zipped(swapped))
    grades = grade(path, "--attempt", "latest", out=tmp_path / "out")
    assert grades.scores == {"usera": 0, "userb": 0}
    assert f"2026-03-02-09-00-00/{TWO} scored 7" in grades.page("usera")


def entered(tmp_path, roster, scores, column=None):
    """The gradebook's bytes and the notes, if the files named in `scores` earned those."""
    book = {"cells": [], "metadata": {"labkit": {"lab": LAB}}}
    (tmp_path / "scratch").mkdir()
    handed_in = save(tmp_path / "all.zip", zipped(dict.fromkeys(scores, book)))
    found = collect([handed_in], tmp_path / "scratch", tmp_path / "out").submissions
    rows = []
    for each in found:
        score = scores[next(n for n in scores if n.endswith(each.versions[0].location[-1]))]
        lost = [CheckResult(name, "wrong", "") for name in EXERCISES[score:]]
        rows.append(Row(each.name, LAB, EXERCISES, lost, "file", False, ""))
    path = save(tmp_path / "roster.csv", roster if isinstance(roster, bytes) else roster.encode())
    out = tmp_path / "gradebook.csv"
    notes = Gradebook(Roster.read(path), found, column).write(out, rows, {LAB: EXERCISES})
    return out.read_bytes(), " ".join(notes[1:])


def column_of(content, index=-1, encoding="utf-8-sig", **dialect):
    rows = csv.reader(io.StringIO(content.decode(encoding), newline=""), **dialect)
    return [row[index] if row else "" for row in rows]


CANVAS = {"leeann_1001_50_a.ipynb": 7, "kimbo_LATE_1002_51_b.ipynb": 3}
PLAIN = {"ann_lee_lab2.ipynb": 7, "Bo Kim/b.ipynb": 3}
# Name: (the roster, the submissions with their scores, the last column, words of the notes).
ROSTERS = {
    "Canvas goes by its id": (
        'Student,ID,SIS User ID,Section\n,,,\nPoints Possible,,,\n"Lee, Ann",1002,1001,A\n"Lee, Ann",1001,9,A\n',
        CANVAS, [LAB, "", "7", "3", "7"], "",
    ),
    "names in two columns": (
        "Last name,First name,Mark\nLee,Ann,1002\nKim,Bo,1001\nYu,Cy,5\n",
        CANVAS, [LAB, "7", "3", ""], "left blank: Cy Yu.",
    ),
    "an id and a name that disagree": (
        "Name,ID\nAnn Lee,7\nCy Yu,1001\nBo Kim,8\n", CANVAS, [LAB, "", "", "3"], "leeann_1001 is ambiguous",
    ),
    "namesakes": (
        "Name,Email\nAnn Lee,a1@x.org\nAnn Lee,a2@x.org\nBo Kim,b@x.org\n",
        PLAIN, [LAB, "", "", "3"], "Ann Lee (a1@x.org) in row 2 or Ann Lee (a2@x.org) in row 3",
    ),
    "a namesake who is not on the list": (
        "Name\nAnn Lee\n",
        {"Ann Lee_1_assignsubmission_file/a.ipynb": 7, "Ann Lee_2_assignsubmission_file/b.ipynb": 3},
        [LAB, ""], "so may another submission",
    ),
    "a first name is not enough": (
        "Name\nAnn Park\nBo Kim\n", PLAIN, [LAB, "", "3"], "matched nobody in the roster: ann_lee_lab2.",
    ),
    "ids without their zeros": (
        "학번,이름\n230001,김민준\n230002,김민준\n",
        {"0230002_김민준.ipynb": 7, "0230001.ipynb": 3}, [LAB, "3", "7"], "",
    ),
    "a title and empty rows": (
        "Students of 2026\n\nStudent name,Section\n\nAnn Lee,A\n,\nBO  KIM ,B\n",
        PLAIN, ["Students of 2026", "", LAB, "", "7", "", "3"], "",
    ),
    "no header": ('"Lee, Ann"\nBo Kim\nCy Yu\n', PLAIN, [LAB, "7", "3", ""], "left blank: Cy Yu."),
    "an unknown header": ("Vorname,Nachname\nAnn,Lée\nBo,Kim\n", PLAIN, [LAB, "7", "3"], ""),
    "rival files in one learner's folder": (
        "GitHub username\nann\nbo-ann\n",
        {"ann/mine.ipynb": 2, "ann/again.ipynb": 7, "onnx-lab-bo-ann/b.ipynb": 3}, [LAB, "7", "3"], "",
    ),
    "our own gradebook again": (f"Name,{LAB}\nAnn Lee,1\nBo Kim,\nCy Yu,4\n", PLAIN, [LAB, "7", "3", "4"], "Cy Yu"),
}  # fmt: skip


@pytest.mark.parametrize("name", ROSTERS)
def test_marks_reach_the_right_row_or_none(name, tmp_path):
    roster, scores, expected, words = ROSTERS[name]
    content, notes = entered(tmp_path, roster, scores)
    assert column_of(content) == expected
    assert words in notes if words else not notes


def test_moodles_worksheet_gets_its_own_column_filled_in_to_its_own_scale(tmp_path):
    rows = [f"Participant {n},Ann Lee,Submitted,,100.00,-\n" for n in (1, 11, 12)]
    scores = {
        "Ann Lee_11_assignsubmission_file/a.ipynb": 7,
        "Ann Lee_1_assignsubmission_file/b.ipynb": 3,
    }
    content, _ = entered(tmp_path, ("\ufeff" + MOODLE + "".join(rows)), scores)
    assert content.startswith(b"\xef\xbb\xbfIdentifier")
    assert column_of(content, 3) == ["Grade", "42.86", "100", ""]
    assert column_of(content) == ["Last modified (grade)", "-", "-", "-"]


def test_a_chosen_column_of_blackboards_export_is_filled_and_its_form_is_kept(tmp_path):
    title = "Lab 2 [Total Pts: 14 Score] |1234"
    roster = f'"Last Name"\t"Username"\t"{title}"\r\n"Lée"\t"a_lee"\t"Needs Grading"\r\n"Yu"\t"cy"\t"5"\r\n'
    scores = {f"Lab_{who}_attempt_2026-03-01-10-15-30_{who}.ipynb": 3 for who in ("a_lee", "bo")}
    content, notes = entered(tmp_path, roster.encode("utf-16"), scores, column="lab 2")
    assert column_of(content, encoding="utf-16", delimiter="\t") == [title, "6", "5"]
    assert "matched nobody in the roster: bo." in notes


def test_the_gradebook_is_safe_to_open_in_excel(tmp_path):
    content, _ = entered(tmp_path, "Name;Remark\nAnn Lee;=1+1\nBo Kim;-1,5\n林;@x\n", PLAIN)
    assert content.startswith(b"\xef\xbb\xbf")
    assert column_of(content, 1, delimiter=";") == ["Remark", "'=1+1", "-1,5", "'@x"]


@pytest.mark.parametrize(
    ("roster", "column", "words"),
    [
        ("이름\n김".encode("cp949"), None, "CSV UTF-8"),
        (b"\n", None, "empty"),
        (b"Name\nA", "x", "Name"),
    ],
)
def test_a_roster_that_cannot_be_used_is_refused(roster, column, words, tmp_path):
    with pytest.raises(LabkitError, match=words):
        entered(tmp_path, roster, PLAIN, column)


def test_the_roster_is_never_overwritten(tmp_path):
    roster = save(tmp_path / "out" / "gradebook.csv", CANVAS_ROSTER.encode())
    ran = cli("grade", export(tmp_path, "canvas"), "--out", roster.parent, "--roster", roster)
    assert "overwrite an input" in ran.refusal()
    assert roster.read_text(encoding="utf-8") == CANVAS_ROSTER
