"""The hand-in: five files made from a learner's own work, and never written over a hand edit."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from labkit import files
from labkit.course.card import Card
from labkit.course.work import NotAttempted, Work, Wrong
from labkit.errors import LabkitError
from labkit.labs.lab01_six_nodes_to_two.checks.graph import built
from labkit.labs.lab01_six_nodes_to_two.checks.report import MEASURED_BY, reports
from labkit.labs.lab01_six_nodes_to_two.checks.unaided import call_unaided, produce
from labkit.labs.lab01_six_nodes_to_two.handin import scripts
from labkit.labs.lab01_six_nodes_to_two.handin.folder import HAND_IN
from labkit.labs.lab01_six_nodes_to_two.predictions import ROWS
from labkit.text import Table

__all__ = ["hand_in", "write"]

SCHEMA = 1
FOLDER, ZIP = "submission", "submission.zip"


def hand_in() -> None:
    """Write `submission/` and its zip beside this notebook, from the cells that have been run."""
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    shell: Any = get_ipython()
    if shell is None:
        raise LabkitError("hand_in() reads a notebook's cells; call it from the lab's notebook.")
    home = Path(shell.starting_dir)
    display(write(home, shell.history_manager.input_hist_raw, shell.user_ns))
    if (report := home / FOLDER / "opt_report.md").is_file():
        lines = report.read_text(encoding="utf-8", errors="replace").splitlines()
        display(Card(report.name, tuple(lines)))


def write(home: Path, cells: Sequence[str], namespace: Mapping[str, Any]) -> Table:
    """Write whichever files the learner's work gives so far, and say what became of each."""
    desk, notes = _Desk(home), []

    def offer(names: Sequence[str], make: Callable[[Work], Sequence[str | bytes]]) -> None:
        contents, why = produce(make, namespace)
        for place, name in enumerate(names):
            if contents:
                desk.put(f"{FOLDER}/{name}", contents[place])
            else:
                desk.skip(f"{FOLDER}/{name}", why.replace("`", ""))

    def script(file: str, *names: str) -> str:
        if lacking := scripts.lacking(cells, names):
            notes.append(
                f"{file} must do without {', '.join(lacking)}; the part that uses it will fail."
            )
        return scripts.assemble(file, cells, names)

    def graph(work: Work) -> tuple[str, bytes]:
        content = built(work).SerializeToString()
        if not scripts.started(cells, "build_graph"):
            raise NotAttempted("Define `build_graph` in a cell, so that it can be copied.")
        return script("build_graph.py", "build_graph"), content

    def tool(work: Work) -> tuple[str]:
        names = ("main", *scripts.COMMANDS)
        to_do = [name for name in names if not scripts.started(cells, name)]
        if len(to_do) == len(names):
            raise NotAttempted("No command is written yet.")
        if lost := _written_before(home / FOLDER / "optlevel.py", to_do):
            raise NotAttempted(f"A new one would lose {', '.join(lost)}; run their cells first.")
        if to_do:
            notes.append(f"optlevel.py still lacks {', '.join(to_do)}.")
        return (script("optlevel.py", *names),)

    offer(["build_graph.py", "graph.onnx"], graph)
    offer(["optlevel.py"], tool)
    offer(["opt_report.json", "opt_report.md"], lambda w: _reports(w, home / FOLDER / "graph.onnx"))
    present = [name for name in HAND_IN if (home / FOLDER / name).is_file()]
    if desk.offered:
        desk.put(ZIP, _zipped(home / FOLDER, present))
    title = f"{len(present)} of {len(HAND_IN)} files are in {FOLDER}/"
    return Table(["File", "State"], desk.rows, title, notes)


def _written_before(script: Path, names: Sequence[str]) -> list[str]:
    """Those of `names` that the script has already, as it may after a restart of the kernel."""
    text = script.read_text(encoding="utf-8", errors="replace") if script.is_file() else ""
    return [name for name in names if scripts.started([text], name)]


def _reports(work: Work, graph: Path) -> tuple[str, str]:
    """From the learner's own commands, on a copy of the graph that is being handed in."""
    if not graph.is_file():
        raise Wrong("It is about graph.onnx, which is not written yet.")
    Path(graph.name).write_bytes(graph.read_bytes())
    measured = {
        name: call_unaided(work, name, graph.name, *((0, ROWS) if name == "equal" else ()))
        for name in MEASURED_BY
    }
    if not isinstance(tolerance := work.value("TOLERANCE"), Real):
        raise Wrong("`TOLERANCE` should be a number.")
    work.value("REASON")
    return reports(work, measured | {"tolerance": float(tolerance)}, "your graph")


def _zipped(folder: Path, names: Sequence[str]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            entry = zipfile.ZipInfo(name)  # undated, so that the same files give the same zip
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


class _Desk:
    """Writes files, remembering their digests: any other content is the learner's own edit."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.rows: list[tuple[str, str]] = []
        self.offered = False
        self.record = home / ".progress" / "01_submission.json"
        self.digests: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self.record.read_bytes())
            self.digests = dict(stored["written"]) if stored["schema"] == SCHEMA else {}

    def put(self, name: str, content: str | bytes) -> None:
        self.offered = True
        path = self.home / name
        new = content.encode(errors="replace") if isinstance(content, str) else content
        old = path.read_bytes() if path.is_file() else None
        if old is not None and old != new and _digest(old) != self.digests.get(name):
            state = "Kept, because you edited it. Delete or rename it to get it from your cells."
        else:
            files.make_folder(path.parent)
            files.write(path, new)
            self.digests[name] = _digest(new)
            files.make_folder(self.record.parent)
            files.write(self.record, json.dumps({"schema": SCHEMA, "written": self.digests}))
            state = "Written." if old is None else "Up to date." if old == new else "Refreshed."
        self.rows.append((name, state))

    def skip(self, name: str, why: str) -> None:
        state = "An earlier one is kept." if (self.home / name).exists() else "Not written."
        self.rows.append((name, f"{state} {why}"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
