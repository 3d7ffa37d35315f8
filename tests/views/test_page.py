import tomllib
from base64 import b64decode
from html.parser import HTMLParser

import onnx
import pytest

from labkit.report.wording import HEADINGS, LANGUAGES
from labkit.views.theme import asset
from labkit.views.wording import translate
from tests.support import cli
from tests.views.support import nasty_model, titles, words


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.headings = [], []
        self.feed((folder / "opt_report.html").read_text(encoding="utf-8"))
        sources = [found["src"] for _, found in self.tags if "src" in found]
        self.pictures = [b64decode(s.split("data:image/svg+xml;base64,")[1]) for s in sources]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag == "h2" and data.strip():
            self.headings.append(data)


@pytest.mark.parametrize("lang", LANGUAGES)
def test_the_page_stands_alone_in_its_language(tmp_path, lang):
    onnx.save(nasty_model(), tmp_path / "a&lt;.onnx")
    ran = cli("report", tmp_path / "a&lt;.onnx", "--out", tmp_path, "--html", "--lang", lang)
    assert (ran.code, ran.err) == (0, "")
    page = Page(tmp_path)
    assert tuple(page.headings) == HEADINGS[lang]
    assert not [tag for tag, found in page.tags if tag in ("script", "link") or "href" in found]
    assert [bool(found["alt"]) for tag, found in page.tags if tag == "img"] == [True] * 3
    graphs, operators, errors = page.pictures
    assert "FusedGemm" in titles(graphs)
    assert translate(lang, "fused") in words(graphs)
    assert translate(lang, "operators") in words(operators)
    assert translate(lang, "errors") in words(errors)


def test_the_pictures_have_every_word_in_every_language_of_the_report():
    table = tomllib.loads(asset("wording.toml"))
    assert all(table[lang].keys() == table["en"].keys() for lang in LANGUAGES)


def test_a_failing_level_still_gets_a_page(cases, tmp_path):
    assert cli("report", cases / "fails_when_optimised.onnx", "--out", tmp_path, "--html").code == 0
    assert "fails" in words(Page(tmp_path).pictures[1])


def test_nothing_is_written_if_the_page_cannot_be(cases, tmp_path):
    (tmp_path / "opt_report.html").mkdir()
    assert (
        "is a folder" in cli("report", cases / "conv.onnx", "--out", tmp_path, "--html").refusal()
    )
    assert [path.name for path in tmp_path.iterdir()] == ["opt_report.html"]
