"""Whose work is whose, in the shapes that learners and platforms give it. Nothing is run here."""

import io
import json
import unicodedata
import zipfile

import pytest

from labkit import labs
from labkit.grading import filenames, filetree
from labkit.grading.collect import collect
from tests.grading.support import LAB, fingerprint, notebook, save, zipped
from tests.support import cli

ONE, TWO = f"{LAB}.ipynb", "02_your_own_model.ipynb"
FILES = labs.find(LAB).hand_in.files
NB, NB2 = notebook(), notebook(lab=TWO.removesuffix(".ipynb"))


def five(prefix=""):
    return {prefix + name: b"x" for name in FILES}


def collected(tmp_path, layout, *paths):
    for name, content in layout.items():
        save(tmp_path / "class" / name, content)
    (tmp_path / "scratch").mkdir()
    given = [tmp_path / "class" / path for path in paths or [""]]
    return collect(given, tmp_path / "scratch", tmp_path / "class" / "grades")


def shape(submissions):
    """Such as `{"ann": "1f 1n"}`, for lab 1 as a folder and as a notebook."""
    return {
        s.name: " ".join(sorted(version.lab[1] + version.kind[0] for version in s.versions))
        for s in submissions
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
CANVAS = {f"ann_17_{900 + n}_{name}": b"x" for n, name in enumerate(FILES)}

LAYOUTS = {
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
        {"Ann_1_assignsubmission_file": "1f", "Bo_2_assignsubmission_file": "1n"},
    ),
    "Canvas": (
        {"export.zip": zipped(CANVAS | {"bo_18_950_lab.ipynb": NB, "cy_19_951_s.zip": b"PK"})},
        {"ann_17": "1f", "bo_18_950_lab": "1n", "cy_19_951_s": ""},
    ),
    "namesakes": (
        {f"am/kim/{ONE}": NB, f"am/lee/{ONE}": NB, f"pm/kim/{ONE}": NB, f"pm/yu/{ONE}": NB},
        {"am/kim": "1n", "lee": "1n", "pm/kim": "1n", "yu": "1n"},
    ),
    "one name, three forms": (
        {"kim.ipynb": NB, "kim.zip": zipped(five()), **five("kim/")},
        {"kim": "1f", "kim.ipynb": "1n", "kim.zip": "1f"},
    ),
    "an earlier run": ({"ann.ipynb": NB, "grades/ann/results.json": b"{}"}, {"ann": "1n"}),
    "backslashes": ({"all.zip": zipped(five("ann\\") | five("bo\\"))}, {"ann": "1f", "bo": "1f"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, tmp_path):
    files, expected = LAYOUTS[layout]
    assert shape(collected(tmp_path, files)) == expected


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
        s.name: " ".join([*s.problems, *(version.problem for version in s.versions)]) for s in found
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
    trails = ["=1+1", "a;@b", "...ipynb", "grades.csv", "a\nb", "Kim", "kim", "kim", "한" * 200]
    assert filenames.distinct([[name] for name in trails]) == [
        *("'=1+1", "a;'@b", "_", "grades.csv (2)", "a_b", "Kim", "kim (2)", "kim (3)", "한" * 40)
    ]


def test_refusals(tmp_path):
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
    assert fingerprint(tmp_path) == before
