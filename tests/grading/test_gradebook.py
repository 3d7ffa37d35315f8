"""From a platform's download and its roster to a gradebook that can be imported."""

import csv
import io
import json

import pytest

from labkit import labs
from labkit.course.result import CheckResult
from labkit.errors import LabkitError
from labkit.grading.collecting.collect import collect
from labkit.grading.gradebook.roster import Roster
from labkit.grading.gradebook.writing import Gradebook
from labkit.grading.results.output_folder import ResultsFolder, Row
from labkit.grading.results.scoring import Marks
from tests.grading.cases import CANVAS_ROSTER, EXPORTS, TWO
from tests.grading.support import Grades, grade, save, zipped
from tests.support import cli, python

LAB = TWO.removesuffix(".ipynb")
EXERCISES = list("abcdefg")
MOODLE = 'Identifier,"Full name",Status,Grade,"Maximum Grade","Last modified (grade)"\n'


def table(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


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
    warning = ran.out.partition("WARNING")[2]
    assert "learnera_1001: its owner is uncertain" in warning and "--match" in warning
    page = (grades.out / "class.html").read_text(encoding="utf-8")
    assert "learnera_1001" in page.partition('role="alert"')[2].partition("</section>")[0]
    assert "F, Learner (1006)." in ran.out
    lines = (grades.out / "gradebook.csv").read_text(encoding="utf-8").splitlines()
    added = [LAB, 7, "", "", "", 7, 0, ""]
    assert lines == [f"{a},{b}" for a, b in zip(CANVAS_ROSTER.splitlines(), added, strict=True)]
    header, *body = table(grades.out / "exercises.csv")
    assert header == ["submission", *(f"{LAB}/{each.name}" for each in labs.find(LAB).exercises)]
    assert {name: sum(map(int, points)) for name, *points in body} == grades.scores


def test_exercises_csv_has_a_row_for_each_submission_and_blanks_for_other_labs(tmp_path):
    def marks(lab, **statuses):
        return Marks(lab, [CheckResult(name, status, "") for name, status in statuses.items()])

    one, folder = labs.names()[0], ResultsFolder(tmp_path, 0, [])
    folder.add(
        "bo", [marks(one, graph="wrong"), marks(LAB, feeds="passed", gap="not attempted")], []
    )
    folder.add("ann", [marks(LAB, feeds="wrong", gap="passed")], [])
    folder.add("cy", [marks("")], [])
    folder.finish()
    assert table(tmp_path / "exercises.csv") == [
        ["submission", f"{one}/graph", f"{LAB}/feeds", f"{LAB}/gap"],
        ["ann", "", "0", "1"],
        ["bo", "0", "1", "0"],
        ["cy", "", "", ""],
    ]


def test_the_teacher_settles_a_match_on_the_command_line(tmp_path):
    save(tmp_path / "class" / "=a=b.ipynb", {"cells": [], "metadata": {"labkit": {"lab": LAB}}})
    roster = save(tmp_path / "roster.csv", b"Name,ID\nAnn Lee,1\nBo Kim,2\n")
    match = ("--match", "'=a=b=row 3")
    out = grade(tmp_path / "class", "--roster", roster, *match, out=tmp_path / "out").out
    assert [row[-1] for row in table(out / "gradebook.csv")] == [LAB, "", "0"]
    assert table(out / "exercises.csv")[1][0] == "'=a=b"
    assert 'role="alert"' not in (out / "class.html").read_text(encoding="utf-8")


def test_the_latest_attempt_counts_if_the_teacher_says_so(tmp_path):
    files = EXPORTS["blackboard"][0]
    swapped = {name.replace("03-01-10", "03-09-10"): content for name, content in files.items()}
    path = save(tmp_path / "export.zip", zipped(swapped))
    grades = grade(path, "--attempt", "latest", out=tmp_path / "out")
    assert grades.scores == {"usera": 0, "userb": 0}
    assert f"2026-03-02-09-00-00/{TWO} scored 7" in grades.page("usera")


def entered(tmp_path, roster, scores, column=None, settled=()):
    """The gradebook's bytes and the notes, if the files named in `scores` earned those."""
    book = {"cells": [], "metadata": {"labkit": {"lab": LAB}}}
    (tmp_path / "scratch").mkdir()
    handed_in = save(
        tmp_path / "all.zip", zipped({n: book | {"score": s} for n, s in scores.items()})
    )
    found = collect([handed_in], tmp_path / "scratch", tmp_path / "out").submissions
    rows = []
    for each in found:
        content = next(iter(each.versions[0].files.values())).read_bytes()
        score = json.loads(content)["score"]
        lost = [CheckResult(name, "wrong", "") for name in EXERCISES[score:]]
        rows.append(Row(each.name, LAB, EXERCISES, lost, "file", False, ""))
    path = save(tmp_path / "roster.csv", roster if isinstance(roster, bytes) else roster.encode())
    out = tmp_path / "gradebook.csv"
    gradebook = Gradebook(Roster.read(path), found, column, settled)
    notes = gradebook.write(out, rows, {LAB: EXERCISES})
    return out.read_bytes(), " ".join([*notes[1:], *gradebook.unmatched()])


def column_of(content, index=-1, encoding="utf-8-sig", **dialect):
    rows = csv.reader(io.StringIO(content.decode(encoding), newline=""), **dialect)
    return [row[index] if row else "" for row in rows]


CANVAS = {"leeann_1001_50_a.ipynb": 7, "kimbo_LATE_1002_51_b.ipynb": 3}
PLAIN = {"ann_lee_lab2.ipynb": 7, "Bo Kim/b.ipynb": 3}
# Name: (the roster, the submissions with their scores, the last column, words of the notes).
ROSTERS = {
    "Canvas goes by its id": (
        'Student,ID,SIS User ID,Section\n,,,\nPoints Possible,,,\n"Lee, Ann",7,1001,A\n"Lee, Ann",1001,9,A\n"Kim-Yu, Bo",1002,8,A\n',
        CANVAS, [LAB, "", "7", "", "7", "3"], "left blank: Lee, Ann (7).",
    ),
    "names in two columns": (
        "Last name,First name,Mark\nLee,Ann,1002\nKim,Bo,1001\nYu,Cy,5\n",
        CANVAS, [LAB, "7", "3", ""], "left blank: Yu Cy",
    ),
    "an id and a name that disagree": (
        "Name,ID\nAnn Lee,7\nCy Yu,1001\nBo Kim,8\n", CANVAS, [LAB, "", "", "3"], "leeann_1001: its owner is uncertain",
    ),
    "namesakes": (
        "Name,Email\nAnn Lee,a1@x.org\nAnn Lee,a2@x.org\nBo Kim,b@x.org\n",
        PLAIN, [LAB, "", "", "3"], "Ann Lee (a1@x.org) in row 2 or Ann Lee (a2@x.org) in row 3",
    ),
    "a namesake who is not on the list": (
        "Name\nAnn Lee\n",
        {"Ann Lee_1_assignsubmission_file/a.ipynb": 7, "Ann Lee_2_assignsubmission_file/b.ipynb": 3},
        [LAB, ""], "2 of 2 submissions",
    ),
    "a first name is not enough": (
        "Name\nAnn Park\nBo Kim\n", PLAIN, [LAB, "", "3"], "ann_lee_lab2: it fits nobody; the nearest is Ann Park in row 2",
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
    "an unknown header": ("Vorname,Nachname\nAnn,Lée\nBo,Kim\n", PLAIN, [LAB, "7", "3"], "as headings: Vorname, Nachname."),
    "rival files in one learner's folder": (
        "GitHub username\nann\nbo-ann\n",
        {"ann/mine.ipynb": 2, "ann/again.ipynb": 7, "onnx-lab-bo-ann/b.ipynb": 3}, [LAB, "7", "3"], "",
    ),
    "teams in a plain list": (
        "Name,Group\nAnn Lee,Red\nBo Kim,Blue\nCy Yu,Red\n",
        {"Red_2_assignsubmission_file/a.ipynb": 3}, [LAB, "3", "", "3"], "left blank",
    ),
    "Canvas's ids alone": ("Nr,Kurs\n1002,One\n1001,Two\n", CANVAS, [LAB, "3", "7"], ""),
    "a worksheet that was rearranged": (
        "Maximum Grade,Group,Full name,Identifier,Grade\n14,Red,Ann Lee,Participant 1,\n14,Blue,Bo Kim,Participant 2,\n,,,Total,\n",
        {"Red_2_assignsubmission_file/a.ipynb": 3}, ["Grade", "6", "", ""], "Bo Kim",
    ),
    "our own gradebook again": (f"Name,{LAB}\nAnn Lee,1\nBo Kim,\nCy Yu,4\n", PLAIN, [LAB, "7", "3", "4"], "Cy Yu"),
}  # fmt: skip


@pytest.mark.parametrize("name", ROSTERS)
def test_marks_reach_the_right_row_or_none(name, tmp_path):
    roster, scores, expected, words = ROSTERS[name]
    content, notes = entered(tmp_path, roster, scores)
    assert column_of(content) == expected
    assert words in notes if words else "blank" not in notes and "--match" not in notes


def loose(*names):
    """Notebooks under these names, which score 1, 2 and so on."""
    return {f"{name}.ipynb": score for score, name in enumerate(names, 1)}


# Name: (the roster, the names of the files, each row's mark or `-`). Rows are split at `|`.
LISTS = {
    "name and surname": ("Name,Surname,ID,Email|Alpha,Learner,1,a@example.edu|Beta,Student,2,b@example.edu", ["Alpha Learner", "Beta Student"], "12"),
    "German": ("Vorname;Nachname;Matrikelnummer;E-Mail|Alpha;Learner;1;a@example.edu|Beta;Student;2;b@example.edu", ["Alpha Learner", "Beta Student"], "12"),
    "German, by number": ("Nr;Name;Matrikel;Note|1;Weiß, Jörg;4711001;1,3|2;Muster, Eva;4711002;2,0|3;Muster, Eva;4711003;", ["WEISS_Jorg", "Blatt2_4711003", "Eva Muster"], "1-2"),
    "French, with the task's name": ("Nom;Groupe;Prénom|D’Essai;G1;Éloïse|Le Test;G1;Jean-Luc|Test;G2;Luc", ["Devoir_Eloise_DEssai", "devoir-tp2-le-test-jean-luc"], "12-"),
    "Spanish": ("Apellido 1,Apellido 2,Nombre,DNI|Pérez,Núñez,Ana,111A|Pérez,Gil,Ana,222B|Ruiz,Gil,José,333C", ["Ana Perez Nunez", "Ana Perez", "Jose Ruiz"], "1-3"),
    "Japanese": ("学部,氏名,フリガナ,番号|工学部,山田　太郎,ヤマダ タロウ,A001|工学部,山田　花子,ヤマダ ハナコ,A002|工学部,佐藤　一,サトウ ハジメ,A003", ["山田太郎", "ﾔﾏﾀﾞﾊﾅｺ", "Ａ００３", "山田"], "123"),
    "Thai, told apart by a vowel": ("ชื่อ,นามสกุล,รหัส|มานี,ทดสอบ,6501|มานะ,ทดสอบ,6502|มานิ,ทดสอบ,6503", ["มานิ ทดสอบ", "มานี_ทดสอบ", "มานู ทดสอบ"], "2-1"),
    "Hindi, told apart by a vowel": ("क्रमांक,नाम|1,रीना शर्मा|2,रानी शर्मा", ["शर्मा रानी", "रोनी शर्मा"], "-1"),
    "a partner": ("Wer,Mit|Ann Lee,Bo Kim|Bo Kim,Ann Lee|Cy Yu,Dee Fox", ["Ann Lee", "Bo Kim", "Dee Fox"], "12-"),
    "a tutor": ("Tutor,Wer|Ann Lee,Bo Kim|Ann Lee,Cy Yu|Dee Fox,Ann Lee", ["Ann Lee", "Cy Yu", "Dee Fox"], "-21"),
    "a section": ("Wer,Tag|Ann Lee,Monday|Bo Kim,Tuesday", ["Ann Lee", "tuesday"], "1-"),
    "a letter that is no part of a name": ("Wer,Kurs|Ann,A|Bo,A|Cy,B", ["anna", "bo"], "-2-"),
    "a first name that is another's last": ("Vor,Nach|Lee,Fox|Ann,Lee|Bo,Kim", ["lee", "bo"], "--2"),
    "an id beside another's name": ("Wer,Nr|Ann Lee,1001|Bo Kim,1002|Cy Yu,1003", ["1002_ann_lee", "1003_bo_loesung", "1001_loesung"], "3--"),
    "ids like marks": ("Wer,Punkte,Nr|Ann Lee,12,11|Bo Kim,30,12|Cy Yu,5,13", ["11", "12", "13", "30"], "123"),
    "ids like years": ("Wer,Nr|Ann Lee,2025|Bo Kim,2026|Cy Yu,2027", ["zed_2026", "2025", "cy_yu_2026"], "2-3"),
    "namesakes with addresses": ("Wer,Post|Ann Lee,ann@x.org|Ann Lee,ann.lee2@x.org|Bo Kim,bk@x.org", ["Ann", "ann.lee2", "bk"], "-23"),
    "usernames and names": ("Konto,Wer|alee,Ann Lee|bkim,Bo Kim|cyu,Cy Yu", ["alee", "bkim", "Yu Cy"], "123"),
    "a lab's number is no id": ("Nr,Wer|1,Ann Lee|2,Ann Lee|3,Bo Kim", ["Ann Lee lab 2", "Bo Kim (1)"], "--2"),
    "a longer name": ("Wer,Nr|Ann Lee,1|Bo Kim,2", ["Mary Ann Lee", "Bo Kim and Ann Lee"], "--"),
    "numbered names": ("Wer|Learner 1|Learner 2|Student 3", ["Learner 2_lab2", "Student 4"], "-1-"),
}  # fmt: skip


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("name", LISTS)
def test_a_list_is_matched_on_what_its_columns_hold(name, has_header, tmp_path):
    roster, names, marks = LISTS[name]
    lines = roster.split("|")[not has_header :]
    delimiter = ";" if ";" in roster else ","
    content, notes = entered(tmp_path, "\n".join(lines), loose(*names))
    rows = list(csv.reader(content.decode().splitlines(), delimiter=delimiter))
    assert [delimiter.join(row[:-1]) for row in rows[-len(lines) :]] == lines
    if len(rows) == len(marks):  # nothing shows that the first row is a learner's, and it says so
        assert not has_header and marks[0] == "-" and "row 1 was read as headings" in notes
        rows.insert(0, [LAB])
        rows[1][-1] = ""
    assert [row[-1] or "-" for row in rows] == [LAB, *marks]
    assert ("--match" in notes) == (len(marks.replace("-", "")) < len(names))


def test_canvas_names_with_combining_marks_reach_their_rows(tmp_path):
    roster = (
        'Student,ID,SIS Login ID,Section\n    Points Possible,,,\n"A, Learner",1001,a,One\n'
        '"शर्मा, रीना",1002,b,One\n"ผู้, เรียน",1003,c,One\n"D, Other",1004,d,One\n'
    )
    names = ["alearner_1001_1_a", "शर्मारीना_LATE_1002_2_a", "ผู้เรียน_1003_3_a", "teamred_1004_4_a"]
    content, notes = entered(tmp_path, roster, loose(*names))
    assert column_of(content)[2:] == ["1", "2", "3", ""]
    assert "teamred_1004: its owner is uncertain, and may be D, Other (1004) in row 6" in notes
    assert content.startswith(b"Student")  # and no byte-order mark


@pytest.mark.parametrize(
    ("header", "participant", "maximum"),
    [
        ('Identifier,"Full name",Status,Group,Grade,"Maximum Grade"', "Participant ", "100.00"),
        ("ID,Vollständiger Name,Status,Gruppe,Bewertung,Bestwertung", "Teilnehmer/in", '"100,00"'),
        ("ID,氏名,ステータス,グループ,評点,最大評点", "参加者", "100.00"),
    ],
)
def test_team_work_goes_to_each_member_and_not_to_the_participant_of_its_number(
    header, participant, maximum, tmp_path
):
    teams = {10: "Team Red", 11: "Team Red", 12: "Team Blue", 13: "1.1", 14: "11", 15: "Learner C"}
    rows = [
        f"{participant}{n},Learner {letter},-,{team},,{maximum}"
        for letter, (n, team) in zip("ABCDEF", teams.items(), strict=True)
    ]
    folders = {"Team Red_12": 7, "11_10": 0, "Learner C_12": 7, "Team Blue 2_12": 7}
    scores = {f"{name}_assignsubmission_file/a.ipynb": score for name, score in folders.items()}
    content, notes = entered(tmp_path, "\n".join([header, *rows]), scores)
    assert column_of(content, 4)[1:] == ["100", "100", "", "", "0", "100"]
    assert "Team Blue 2_12: it fits nobody" in notes


def test_moodles_number_counts_only_with_the_name_or_under_anonymous_marking(tmp_path):
    rows = "Participant 1,Ann Lee,,,7.00,-\nParticipant 2,Bo Lee,,,7.00,-\n"
    folders = {"Cy Lee_1": 7, "Participant_2": 3}
    scores = {f"{name}_assignsubmission_file/a.ipynb": score for name, score in folders.items()}
    assert column_of(entered(tmp_path, MOODLE + rows, scores)[0], 3) == ["Grade", "", "3"]


NAMESAKES = "Wer,Nr\nAnn Lee,71\nAnn Lee,72\nBo Kim,73\nCy Yu,74\n"


@pytest.mark.parametrize(
    ("settled", "marks"),
    [
        ([("ann lee", "72")], "-13-"),
        ([("ann lee", "row 2"), ("pair", "Yu Cy"), ("pair", "Row 3")], "1232"),
        ([("bo kim", "")], "----"),
        ([("pair", "73")], "--2-"),  # which of the two is Bo's own is now in doubt
    ],
)
def test_the_teacher_settles_a_match(settled, marks, tmp_path):
    content, _ = entered(tmp_path, NAMESAKES, loose("ann lee", "pair", "bo kim"), settled=settled)
    assert [cell or "-" for cell in column_of(content)[1:]] == list(marks)


@pytest.mark.parametrize(
    ("match", "words"),
    [
        (("zed", "71"), "No submission"),
        (("ann", "Ann Lee"), "fits 2"),
        (("ann", "row 1"), "fits no"),
    ],
)
def test_a_match_that_names_no_one_row_is_refused(match, words, tmp_path):
    with pytest.raises(LabkitError, match=words):
        entered(tmp_path, NAMESAKES, loose("ann", "bo"), settled=[match])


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
    assert "bo: it fits nobody" in notes


def test_the_other_cells_stay_as_they_were(tmp_path):
    lines = ["Name;Remark", "Ann Lee;=1+1", "Bo Kim;- well done ", "林;@x"]
    content, _ = entered(tmp_path, "\n".join(lines), PLAIN)
    assert [line.rpartition(";")[0] for line in content.decode().splitlines()] == lines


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
