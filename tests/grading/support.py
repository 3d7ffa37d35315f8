"""Submissions to grade, and reading the grades. The benchmark builds its classes from these too."""

import csv
import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import onnx

from labkit.course import sources
from tests.grading.tools import build_graph, plain
from tests.support import ROOT, python

LAB = "01_six_nodes_to_two"
STEPS = ["graph", "nodes", "optimize", "levels", "fusion", "equal", "portable", "report"]
COMMANDS = STEPS[1:-1]
TOOLS = Path(__file__).with_name("tools")
HEADINGS = {
    "en": "What shrank|What changes at which level|Are the answers the same|Can this file be moved",
    "ko": "무엇이 줄었나|어느 단계에서 무엇이 바뀌나|답은 같은가|이 파일을 옮겨도 되나",
    "ja": "何が減ったか|どのレベルで何が変わるか|答えは同じか|このファイルを移してよいか",
}
BODIES = {
    "en": "It began with {before} nodes.|Fusion comes late.|They agree.|No: it needs {domains}.",
    "ko": "처음에는 노드가 {before}개였다.|융합은 나중이다.|같다.|{domains}가 남아서 안 된다.",
    "ja": "最初は{before}個のノード。|融合は後で起きる。|同じ。|{domains}が残るので移せない。",
}


def hand_in(folder, tool="plain", lang="en", graph=build_graph.TEXT):
    """Five right files, made without the notebook or labkit's own report."""
    folder.mkdir(parents=True)
    shutil.copy(TOOLS / f"{tool}.py", folder / "optlevel.py")
    shutil.copy(TOOLS / "build_graph.py", folder)
    model, path = build_graph.build(graph), str(folder / "graph.onnx")
    (folder / "graph.onnx").write_bytes(model.SerializeToString())
    moved, levels = plain.portable(path), plain.levels(path)
    report = {
        "levels": {k: v["nodes"] for k, v in levels.items()} if tool == "terse" else levels,
        "nondefault_domains": moved["nondefault_domains"],
        "portable": moved["portable"],
        "equality": {k: v for k, v in plain.equal(path, 11, 3).items() if k != "levels"},
    }
    (folder / "opt_report.json").write_text(json.dumps(report, indent=1), encoding="utf-8")
    domains = ", ".join(moved["nondefault_domains"])
    bodies = BODIES[lang].format(before=len(onnx.load(path).graph.node), domains=domains)
    sections = zip(HEADINGS[lang].split("|"), bodies.split("|"), strict=True)
    text = "".join(f"## {heading}\n\n{body}\n\n" for heading, body in sections)
    (folder / "opt_report.md").write_text(text, encoding="utf-8")
    return folder


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def notebook(solved=True, lab=LAB):
    return sources.read(ROOT / "notebooks" / ("solutions" if solved else "") / f"{lab}.ipynb")


def code(text, *tags):
    return {
        "cell_type": "code",
        "metadata": {"tags": list(tags)} if tags else {},
        "source": text,
        "outputs": [],
        "execution_count": 1,
    }


def save(path, content):
    """Write a notebook, or any bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def zipped(members, encoding=None):
    """A zip's bytes. With `encoding`, its names are written as an old Windows writes them."""

    class Legacy(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            data = content if isinstance(content, bytes) else json.dumps(content)
            archive.writestr((Legacy if encoding else zipfile.ZipInfo)(name), data, 8)
    return buffer.getvalue()


def contents(folder, prefix=""):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def fingerprint(folder):
    return {name: hashlib.sha256(data).digest() for name, data in contents(folder).items()}


@dataclass
class Grades:
    out: Path

    @property
    def rows(self):
        with (self.out / "grades.csv").open(encoding="utf-8", newline="") as table:
            return list(csv.DictReader(table))

    @property
    def scores(self):
        return {row["submission"]: int(row["score"]) for row in self.rows}

    def results(self, name):
        return json.loads((self.out / name / "results.json").read_bytes())

    def lost(self, name):
        """The feedback on each step that was lost."""
        return {t["name"]: t["output"] for t in self.results(name)["tests"] if not t["score"]}

    def page(self, name):
        return (self.out / name / "feedback.html").read_text(encoding="utf-8")


def grade(*args, out, seed=5, **options):
    ran = python("-m", "labkit", "grade", *args, "--out", out, "--seed", seed, **options)
    assert (ran.code, ran.err) == (0, "")
    return Grades(out)
