"""The demo as it is committed, and `labkit slides`."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tests.support import ROOT, cli

DEMO = ROOT / "notebooks" / "demo.ipynb"


def marked(kind, text):
    return new_markdown_cell(text, metadata={"slideshow": {"slide_type": kind}})


def slides_of(folder, cells, *flags):
    nbformat.write(new_notebook(cells=cells), folder / "talk.ipynb")
    return cli("slides", folder / "talk.html", "--notebook", folder / "talk.ipynb", *flags)


def sections(folder):
    page = (folder / "talk.html").read_text(encoding="utf-8")
    return re.findall("<section>(.*?)</section>", page, re.DOTALL)


def test_the_committed_demo_has_its_pictures_and_nothing_of_a_machine():
    demo = nbformat.read(DEMO, 4)
    code = [cell for cell in demo.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert all(cell.outputs for cell in code)
    assert {output.output_type for output in outputs} <= {"display_data", "execute_result"}
    assert sum("image/svg+xml" in output.data for output in outputs) >= 5
    assert not re.search(r"widget-|/(tmp|home|work|root|Users)/\w+[-/.]", json.dumps(demo))


def test_slide_marks_are_followed(tmp_path):
    kinds = ["slide", "fragment", "skip", "notes", "subslide"]
    assert slides_of(tmp_path, [marked(kind, f"A {kind}") for kind in kinds], "--saved").code == 0
    first, second = sections(tmp_path)
    assert re.findall(r'step="(\d)"><p>A (\w+)', first) == [("0", "slide"), ("1", "fragment")]
    assert "A subslide" in second


def test_a_plain_notebook_is_run_beside_its_files_and_split_at_headings(tmp_path):
    (tmp_path / "그림.svg").write_text("<svg/>", encoding="utf-8")
    cells = [
        new_markdown_cell("# One"),
        new_code_cell("print(open('그림.svg').read() * 2)"),
        new_markdown_cell("## Two\n\n![a picture](그림.svg)"),
    ]
    assert slides_of(tmp_path, cells).code == 0
    first, second = sections(tmp_path)
    assert "&lt;svg/&gt;&lt;svg/&gt;" in first
    assert 'src="data:image/svg+xml;base64,' in second
    assert nbformat.read(tmp_path / "talk.ipynb", 4).cells[1].outputs == []


def test_the_teachers_copy_of_the_demo_is_used_or_named(tmp_path, monkeypatch):
    def made_in(folder):
        monkeypatch.chdir(folder)
        return cli("slides", tmp_path / "talk.html", "--saved").out, sections(tmp_path)

    edited, answers = nbformat.read(DEMO, 4), tmp_path / "answers"
    edited.cells.append(new_markdown_cell("## Homework"))
    answers.mkdir()
    nbformat.write(edited, answers / "demo.ipynb")
    nbformat.write(new_notebook(cells=[new_markdown_cell("Unrelated")]), tmp_path / "demo.ipynb")
    said, original = made_in(tmp_path)
    assert "from the original demo" in said
    assert f"--notebook {Path('answers', 'demo.ipynb')}" in said
    said, (*same, added) = made_in(answers)
    assert "from demo.ipynb" in said
    assert same == original
    assert "Homework" in added


def test_a_failing_cell_is_named_and_nothing_is_written(tmp_path):
    assert "ZeroDivisionError" in slides_of(tmp_path, [new_code_cell("1 / 0")]).refusal()
    assert not (tmp_path / "talk.html").exists()


@pytest.mark.parametrize("content", [b"", b"[]", b'{"nbformat": 4}', b"\xff\xfe", None])
def test_a_file_that_is_no_notebook_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.ipynb").write_bytes(content)
    ran = cli("slides", tmp_path / "out.html", "--notebook", tmp_path / "bad.ipynb")
    assert "bad.ipynb" in ran.refusal()


def test_other_bad_input_is_refused(tmp_path):
    assert ".html" in cli("slides", tmp_path / "demo.ipynb").refusal()
    assert "nothing to put" in slides_of(tmp_path, [], "--saved").refusal()
    lost = new_markdown_cell("![](attachment:lost.png)")
    assert "lost.png" in slides_of(tmp_path, [lost], "--saved").refusal()
