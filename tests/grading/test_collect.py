"""Whose work is whose, in the shapes that learners and platforms give it. Nothing is run here."""

import io
import json
import unicodedata
import zipfile

import pytest

from labkit import labs
from labkit.grading.collecting import filenames, filetree
from labkit.grading.collecting.collect import collect
from tests.grading.cases import tar
from tests.grading.support import LAB, code, fingerprint, notebook, save, zipped
from tests.support import cli

ONE, TWO = f"{LAB}.ipynb", "02_your_own_model.ipynb"
FILES = labs.find(LAB).hand_in.files
NB, NB2 = notebook(), notebook(lab=TWO.removesuffix(".ipynb"))


def five(prefix=""):
    return {prefix + name: b"x" for name in FILES}


def collected(tmp_path, layout, *paths, **options):
    for name, content in layout.items():
        save(tmp_path / "class" / name, content)
    (tmp_path / "scratch").mkdir()
    given = [tmp_path / "class" / path for path in paths or [""]]
    return collect(given, tmp_path / "scratch", tmp_path / "class" / "grades", **options)


def shape(found):
    """Such as `{"ann": "1f 1n"}`, for lab 1 as a folder and as a notebook."""
    return {
        s.name: " ".join(sorted(version.lab[1] + version.kind[0] for version in s.versions))
        for s in found.submissions
    }


WORKBOOK = {
    ONE: NB,
    TWO: NB2,
    f"{LAB}_fresh.ipynb": NB,
    "00_start_here.ipynb": {"cells": []},
    "Untitled.ipynb": {"cells": []},
    f".ipynb_checkpoints/{LAB}-checkpoint.ipynb": NB,
    f"scores/{LAB}.json": b"{}",
    "opt_report.json": b"{}",
    "lab01_files/graph.onnx": b"x",
    "report/opt_report.json": b"{}",
    "submission.zip": zipped(five()),
    **five("submission/"),
}
UUID = "3f2a9c1e-5b7d-4e0a-9c11-0d2f6a8b7e44"
CANVAS = {f"ann_17_{900 + n}_{name}": b"x" for n, name in enumerate(FILES)}

LAYOUTS = {
    "the example in owners.py": (
        {f"ann/workbook/{ONE}": NB, "bo.ipynb": NB, "hal/essay.pdf": b"x"}
        | {"cy/lab1_v1.ipynb": NB, "cy/lab1_v2.ipynb": NB}
        | {"monday/dee.ipynb": NB, "monday/eve.ipynb": NB}
        | {"pair.zip": zipped({"fay.ipynb": NB, "gus.ipynb": NB2})},
        dict.fromkeys(["ann", "bo", "dee", "eve"], "1n")
        | {"cy": "1n 1n", "pair": "1n 2n", "hal": ""},
    ),
    "loose notebooks": ({"ann.ipynb": NB, "bo.ipynb": NB2}, {"ann": "1n", "bo": "2n"}),
    "one not renamed": ({ONE: NB, "bo.ipynb": NB}, {LAB: "1n", "bo": "1n"}),
    "downloads": ({ONE: NB, f"{LAB} (1).ipynb": NB}, {LAB: "1n", f"{LAB} (1)": "1n"}),
    "one folder": (five(), {"class": "1f"}),
    "one workbook": (WORKBOOK, {"class": "1f 1f 1n 1n 2n"}),
    "workbooks": (
        {f"{who}/{name}": data for who in ("ann", "bo") for name, data in WORKBOOK.items()},
        {"ann": "1f 1f 1n 1n 2n", "bo": "1f 1f 1n 1n 2n"},
    ),
    "a whole checkout": (
        {f"ann/{place}/{ONE}": NB for place in ("notebooks", "notebooks/solutions", "workbook")},
        {"ann": "1n 1n"},
    ),
    "renamed inside": (
        {"ann/my work.ipynb": NB, "ann/two.ipynb": NB2, "ann/lab2/opt_report.md": b"x"}
        | five("bo/final/v2/"),
        {"ann": "1n 2n", "bo": "1f"},
    ),
    "nbgrader": ({f"ann/a/{ONE}": NB, f"ann/b/{TWO}": NB2}, {"ann": "1n 2n"}),
    "nothing handed in": ({"ann/essay.pdf": b"x", "bo.ipynb": NB}, {"ann": "", "bo": "1n"}),
    "only a graph": ({"ann/graph.onnx": b"x", "bo.ipynb": NB}, {"ann": "1f", "bo": "1n"}),
    "from a Mac": (
        {"ann.zip": zipped({f"work/{ONE}": NB, f"__MACOSX/work/._{ONE}": b"\0"})},
        {"ann": "1n"},
    ),
    "Moodle": (
        {
            "export.zip": zipped(
                {"Ann_1_assignsubmission_file/submission.zip": zipped(five("submission/"))}
                | {f"Bo_2_assignsubmission_file/{ONE}": NB}
            )
        },
        {"Ann_1": "1f", "Bo_2": "1n"},
    ),
    "Canvas": (
        {"export.zip": zipped(CANVAS | {"bo_18_950_lab.ipynb": NB, "cy_19_951_s.zip": b"PK"})},
        {"ann_17": "1f", "bo_18": "1n", "cy_19": ""},
    ),
    "namesakes": (
        {f"am/kim/{ONE}": NB, f"am/lee/{ONE}": NB, f"pm/kim/{ONE}": NB, f"pm/yu/{ONE}": NB},
        {"am/kim": "1n", "lee": "1n", "pm/kim": "1n", "yu": "1n"},
    ),
    "one name, three forms": (
        {"kim.ipynb": NB, "kim.zip": zipped(five()), **five("kim/")},
        {"kim": "1f", "kim.ipynb": "1n", "kim.zip": "1f"},
    ),
    "Moodle without folders": (
        five("Ann Lee_1_assignsubmission_file_") | {f"Bo_2_assignsubmission_file_/x/{TWO}": NB2},
        {"Ann Lee_1": "1f", "Bo_2": "2n"},
    ),
    "Canvas, each on another lab": (
        {"a.zip": zipped({"ann_17_900_a.ipynb": NB, "bo_LATE_18_901_b.ipynb": NB2})}
        | {"b.zip": zipped({"ann_17_950_c.ipynb": NB2, "cy_19_text.html": b"Hello"})},
        {"ann_17": "1n 2n", "bo_18": "2n", "cy_19": ""},
    ),
    "Canvas, anonymous": (
        {f"anon_a1B2c_900_{ONE}": NB, f"LATE_anon_Zz9y8_901_{ONE}": NB, "emailed.ipynb": NB},
        {"anon_a1B2c": "1n", "anon_Zz9y8": "1n", "emailed": "1n"},
    ),
    "only like Canvas": (
        {"cs_101_2301_kim.ipynb": NB, "cs_101_2302_lee.ipynb": NB, "yu/try_1_2_b.ipynb": NB},
        {"cs_101_2301_kim": "1n", "cs_101_2302_lee": "1n", "yu": "1n"},
    ),
    "Blackboard, with underscores": (
        {
            "lab_1_a_kim_poging_2026-03-01-10-15-30.txt": b"Naam: Ann Kim (a_kim)\r\nOpdracht: lab_1",
            "lab_1_a_kim_poging_2026-03-01-10-15-30_work.ipynb": NB,
            "lab_1_b_kim_attempt_2026-03-01-10-15-31_work.ipynb.json": NB,
        },
        {"a_kim": "1n", "b_kim": "1n"},
    ),
    "copies of one file": (
        {"ann/lab1_v1.ipynb": NB, "ann/lab1_v2.ipynb": NB, "ann/Untitled.ipynb": b""}
        | {f"bo/{ONE}": NB, f"bo/{LAB}_fresh/{LAB}_fresh.ipynb": NB}
        | five(f"bo/{LAB}_fresh/submission/"),
        {"ann": "1n 1n", "bo": "1f 1n 1n"},
    ),
    "a clone, with our tests": (
        {f"ann/{place}/{ONE}": NB for place in ("notebooks", "tests/released/v1", "labkit")},
        {"ann": "1n"},
    ),
    "other kinds of file": (
        {"ann.ipynb.txt": NB, "ann.pdf": b"x", "bo.tgz": tar(ONE, json.dumps(NB).encode())}
        | {"cy.html": b"x", "dee.rar": b"x", "eve.tar.gz": b"x", "utils/__init__.py": b""},
        {"ann": "1n", "bo": "1n", "cy.html": "", "dee.rar": "", "eve": ""},
    ),
    "an earlier run": ({"ann.ipynb": NB, "grades/ann/results.json": b"{}"}, {"ann": "1n"}),
    "backslashes": ({"all.zip": zipped(five("ann\\") | five("bo\\"))}, {"ann": "1f", "bo": "1f"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, tmp_path):
    files, expected = LAYOUTS[layout]
    assert shape(collected(tmp_path, files)) == expected


def test_canvas_files_get_back_the_names_that_they_were_uploaded_under(tmp_path):
    suffixes = {
        "alearner_1001": "-7",
        "blearner_1002": f"-{UUID}",
        "ผู้เรียน_1003": "",
        "रीना_1004": "",
    }
    export = {
        f"{who}_{who[-4:]}{n}_{name.replace('.', f'{suffix}.')}": b"x"
        for who, suffix in suffixes.items()
        for n, name in enumerate(FILES)
    }
    found = collected(tmp_path, {"export.zip": zipped(export)}).submissions
    assert {each.name: [set(v.files) for v in each.versions] for each in found} == {
        who: [set(FILES)] for who in suffixes
    }


def test_paths_given_one_by_one(tmp_path):
    layout = {f"ann/{ONE}": NB, f"bo/{ONE}": NB, "cy.zip": zipped(five())}
    found = collected(tmp_path, layout, f"ann/{ONE}", f"bo/{ONE}", "cy.zip", "ann/../cy.zip")
    assert list(shape(found)) == [f"ann/{LAB}", f"bo/{LAB}", "cy"]


@pytest.mark.parametrize(
    ("encoding", "people"),
    [
        ("cp949", ["김민준", "이서연"]),
        ("cp932", ["佐藤さくら", "山田太郎"]),
        ("cp437", ["Müller", "Renée"]),
        ("utf-8", [unicodedata.normalize("NFD", "김민준"), "山田"]),
    ],
)
def test_names_in_an_unmarked_encoding(encoding, people, tmp_path):
    export = zipped(
        {f"{who}.zip": zipped({f"{who}/{ONE}": NB}, encoding) for who in people}, encoding
    )
    found = shape(collected(tmp_path, {"export.zip": export}))
    assert found == {unicodedata.normalize("NFC", who): "1n" for who in people}


def test_an_assumed_encoding_is_named_and_can_be_chosen(tmp_path):
    export = {"export.zip": zipped({"林.ipynb": NB, "bo.ipynb": NB}, "cp932")}
    assumed = collected(tmp_path / "a", export)
    (note,) = (note for note in assumed.notes if "encoding" in note)
    assert all(word in note for word in ("export.zip", "cp437", "ù╤", "--encoding"))
    chosen = collected(tmp_path / "b", export, encoding="cp932")
    assert list(shape(chosen)) == ["bo", "林"]
    assert not any("encoding" in note for note in chosen.notes)


def test_merging_loose_notebooks_is_said_and_unused_files_are_listed(tmp_path):
    uses = {"cells": [*NB["cells"], code("import mine; open('table.json')")]}
    layout = {"group.zip": zipped({"ann.ipynb": NB, "bo.ipynb": NB2}), f"cy/{ONE}": uses}
    layout |= {f"cy/{name}": b"" for name in ("mine.py", "table.json", "essay.pdf", "qq.py")}
    found = collected(tmp_path, layout | {f"cy/{TWO}": NB2})
    (note,) = found.notes
    assert "merged" in note and note.endswith(": class/group.zip (ann.ipynb, bo.ipynb).")
    assert found.ignored == ["class/cy/essay.pdf", "class/cy/qq.py"]


def test_a_notebook_gets_its_own_support_files_and_no_classmates_work(tmp_path):
    uses = {"cells": [*NB["cells"], code("import mine")]}
    layout = {"ann.ipynb": uses, "mine.py": b"", "zzz.csv": b"", "bo.ipynb": NB, **five("cy/")}
    in_class = collected(tmp_path / "a", layout).submissions[0].versions[0]
    assert set(in_class.support_files) == {("mine.py",), ("zzz.csv",)}
    alone = collected(tmp_path / "b", layout, "ann.ipynb").submissions[0].versions[0]
    assert set(alone.support_files) == {("mine.py",)}


def test_a_notebook_is_known_by_any_one_sign(tmp_path):
    bare = [cell for cell in NB["cells"] if "labkit.start" not in "".join(cell["source"])]
    layout = {
        "code.ipynb": {"cells": NB["cells"]},
        "metadata.ipynb": {"cells": [], "metadata": NB["metadata"]},
        f"name {ONE}": b"",
        "answers.ipynb": {"cells": bare},
        "cut.ipynb": json.dumps(NB).encode()[:-200],
        "utf-16.ipynb": json.dumps(NB).encode("utf-16"),
    }
    assert list(shape(collected(tmp_path, layout)).values()) == ["1n"] * len(layout)


def test_nothing_in_a_zip_or_a_link_leads_outside(tmp_path):
    link = zipfile.ZipInfo(ONE)
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(link, "../ann.ipynb")
    outside = zipped({"../../up.ipynb": NB, f"{tmp_path}/absolute.ipynb": NB2})
    (tmp_path / "class" / "dee").mkdir(parents=True)
    (tmp_path / "class" / "dee" / ONE).symlink_to("../ann.ipynb")
    found = collected(tmp_path, {"ann.ipynb": NB, "bo.zip": outside, "cy.zip": buffer.getvalue()})
    assert shape(found) == {"ann": "1n", "bo": "1n 2n", "cy": "", "dee": ""}
    written = {name for name in fingerprint(tmp_path) if not name.startswith("class/")}
    assert written == {"scratch/0", "scratch/1"}


def test_a_limit_or_damage_costs_only_the_zip_that_has_it(tmp_path, monkeypatch):
    for limit, value in {
        "MAX_FILE": filetree.MB,
        "MAX_ZIP": 2 * filetree.MB,
        "MAX_MEMBERS": 9,
    }.items():
        monkeypatch.setattr(filetree, limit, value)
    spoilt = bytearray(zipped({"work.ipynb": NB}))
    spoilt[200:220] = bytes(20)
    export = {
        "fine.zip": zipped({ONE: NB}),
        "large.zip": zipped({ONE: bytes(filetree.MB + 1)}),
        "sum.zip": zipped({name: bytes(filetree.MB // 2) for name in FILES}),
        "many.zip": zipped({f"{n}.py": b"" for n in range(10)}),
        "deep.zip": zipped({"a.zip": zipped({"b.zip": zipped({ONE: NB})})}),
        "cut.zip": zipped({ONE: NB})[:99],
        "spoilt.zip": bytes(spoilt),
    }
    found = collected(tmp_path, {"export.zip": zipped(export)})
    said = {
        s.name: " ".join([*s.problems, *(version.problem for version in s.versions)])
        for s in found.submissions
    }
    words = {
        "large": "limit of 1 MB",
        "sum": "limit",
        "many": "over 9 files",
        "deep": "3 other zips",
    }
    words |= {"cut": "damaged", "spoilt": "damaged"}
    assert said.pop("fine") == ""
    assert {name: words[name] in text for name, text in said.items()} == dict.fromkeys(words, True)


def test_names_are_safe_as_cells_and_as_folders():
    names = ["=1+1", "a;@b", "...ipynb", "grades.csv", "a\nb", "Kim", "kim", "kim", "한" * 200]
    assert filenames.unique_names([[name] for name in names]) == [
        *("'=1+1", "a;'@b", "_", "grades.csv (2)", "a_b", "Kim", "kim (2)", "kim (3)", "한" * 40)
    ]


def test_bad_arguments_are_rejected(tmp_path):
    save(tmp_path / "class" / "ann" / ONE, NB)
    save(tmp_path / "empty" / "notes.txt", b"")
    before, out = fingerprint(tmp_path), ("--out", tmp_path / "out")
    assert "does not exist" in cli("grade", tmp_path / "nobody", *out).refusal()
    assert "no work" in cli("grade", tmp_path / "empty", *out).refusal()
    assert "not a notebook" in cli("grade", tmp_path / "empty" / "notes.txt", *out).refusal()
    for given in ("class", "class/ann"):
        assert "own" in cli("grade", tmp_path / given, "--out", tmp_path / "class").refusal()
    assert "is not one of" in cli("grade", tmp_path, *out, "--lab", "99").refusal(2)
    assert "--out" in cli("grade", tmp_path).refusal(2)
    assert "not an encoding" in cli("grade", tmp_path, *out, "--encoding", "korea").refusal(2)
    assert "--roster" in cli("grade", tmp_path, *out, "--column", "Lab").refusal(2)
    assert "--roster" in cli("grade", tmp_path, *out, "--match", "a=b").refusal(2)
    assert "WORK=LEARNER" in cli("grade", tmp_path, *out, "--match", "a").refusal(2)
    assert fingerprint(tmp_path) == before
