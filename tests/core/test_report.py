"""The report's headings, languages and escaping."""

import re
import string

import mistune
import onnx
import pytest

import labkit
from labkit.measure.notes import english
from labkit.report.wording import wording
from labkit.text import Table, markdown_text
from tests.cases import CASES, model
from tests.faults import FAULTS
from tests.support import cli

HEADINGS = {
    "en": [
        "What shrank",
        "What changes at which level",
        "Are the answers the same",
        "Can this file be moved",
    ],
    "ko": ["무엇이 줄었나", "어느 단계에서 무엇이 바뀌나", "답은 같은가", "이 파일을 옮겨도 되나"],
    "ja": [
        "何が減ったか",
        "どのレベルで何が変わるか",
        "答えは同じか",
        "このファイルを移してよいか",
    ],
}
HOSTILE = "<script>x</script>\n## H | [a](http://e.test) ![i](u) **b** _e_ `c` www.e.test $m$ \\"
NOT_IN_REPORTS = re.compile(
    "no_replay|other_.*|gave_up.*|ship_.*|skipped_pass|keeps_.*|grew|reopen|data_file"
)


def markdown(tmp_path):
    return (tmp_path / "report" / "opt_report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("lang", HEADINGS)
def test_the_headings_and_the_facts(lang, lab_graph, report, tmp_path):
    found = report(lab_graph, "--lang", lang, "--seed", 3, "--rows", 2)
    assert (found["schema"], found["checker"], found["nondefault_domains"]) == (
        1,
        "ok",
        ["com.microsoft"],
    )
    assert (found["equality"]["seed"], found["equality"]["rows"]) == (3, 2)
    assert {"onnxruntime", "onnx", "cpu"} <= set(found["environment"])
    assert "ai.onnx.ml" in found["warnings"][0]
    _, *parts = re.split("^## ", markdown(tmp_path), flags=re.MULTILINE)
    assert [part.partition("\n")[0] for part in parts] == HEADINGS[lang]
    assert " 6 " in parts[0].split("\n\n")[1]
    assert "com.microsoft" in parts[3]


@pytest.mark.parametrize("lang", ["ko", "ja"])
def test_every_sentence_is_translated_with_the_same_values(lang):
    def blanks(sentences):
        return {
            k: {name for _, name, _, _ in string.Formatter().parse(v) if name}
            for k, v in sentences.items()
        }

    notes = {key: text for key, text in english().items() if not NOT_IN_REPORTS.fullmatch(key)}
    assert blanks(wording(lang)["notes"]) == blanks(notes)
    assert blanks(wording(lang)["report"]) == blanks(wording("en")["report"])


@pytest.mark.parametrize("lang", ["en", "ko", "ja"])
def test_the_files_count_is_given_above_the_picture_that_shows_it(lang, tmp_path):
    built = model("""g (float[N] x) => (float[N] y) {
        a = Constant<value = float {2}>()  b = Constant<value = float {3}>()
        i = Identity(x)  m = Mul(i, a)  y = Add(m, b) }""")
    labkit.write_report(built, tmp_path, lang, html=True)
    page = (tmp_path / "opt_report.html").read_text(encoding="utf-8")
    words, picture = re.search(r'</h2>\s*<p>(.*?)</p>\s*<figure>.*?alt="(.*?)"', page).groups()
    assert re.findall(r"\d+", words) == ["5", "3", "3", "2"]
    assert re.findall(r"\d+", picture)[:2] == ["5", "2"]


def test_markdown_text_renders_as_itself():
    html = mistune.html(f"See {markdown_text(HOSTILE)}")
    assert set(re.findall(r"<(\w+)", html)) == {"p"}
    assert markdown_text("ORT_ENABLE_ALL: com.microsoft") == "ORT_ENABLE_ALL: com.microsoft"


def test_names_in_a_model_stay_text(saved, report, tmp_path):
    built = CASES["second_output_differs"]()
    built.graph.output[1].name = built.graph.node[-1].output[0] = HOSTILE
    path = saved(built, "<b>_x_ [a](b).onnx")
    assert report(path)["equality"]["verdict"] == "different"
    tags = re.findall(r"<(\w+)", mistune.html(markdown(tmp_path)))
    ours = {"h1", "h2", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "pre", "code"}
    assert set(tags) <= ours
    assert tags.count("pre") == tags.count("code") == 1  # the remedy
    assert tags.count("h2") == 4
    study = labkit.Study(path)
    assert not any(
        "<script" in shown._repr_html_() for shown in (study.equality, study.model.graph)
    )
    assert "\x1b" not in repr(Table(["a"], [["\x1b[2J"]]))


def test_names_that_are_not_utf8_do_not_crash(tmp_path, report):
    built = model("g (float[N] x) => (float[N] y) { QQQQ = Relu(x)  y = Neg(QQQQ) }")
    built.graph.node[0].name = "QQQQ"
    (tmp_path / "m.onnx").write_bytes(
        built.SerializeToString().replace(b"QQQQ", b"\xb8\xf0\xb5\xa8")
    )
    assert cli("nodes", tmp_path / "m.onnx").json["count"] == {"Relu": 1, "Neg": 1}
    assert report(tmp_path / "m.onnx")["equality"]["verdict"] == "same"


def test_the_report_never_lands_on_its_model(lab_graph, tmp_path):
    path = lab_graph.rename(tmp_path / "opt_report.md")
    assert "overwrite" in cli("report", path, "--out", tmp_path).refusal()
    assert "cannot be made" in cli("report", path, "--out", path).refusal()
    assert list(tmp_path.iterdir()) == [path]


def test_the_summary_fits_a_terminal_and_its_remedy_runs_there(saved, tmp_path, monkeypatch):
    path = saved(FAULTS["loses_an_axis"][0])
    monkeypatch.chdir(path.parent)
    monkeypatch.setenv("COLUMNS", "70")
    study = labkit.Study(path)
    facts, _, code = repr(labkit.write_report(study, "report")).partition("\n\n")
    assert max(map(len, facts.splitlines())) <= 70
    assert str(study.equality.reason) in " ".join(facts.split())
    # The source passes the checker, so a saved file that does not must not be held against it.
    onnx.checker.check_model(path)
    assert ("The source file has no such problem" in facts) != study.portability.checker_ok
    if study.remedy:
        assert f"InferenceSession({path.name!r}" in code
        exec(code, {})
