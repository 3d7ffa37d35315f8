"""Put the real output into the manual's examples: `python -m docs.examples [PAGE...]`.

An example is a ```console block. Write its `$ ` lines, run this, and shorten what it filled in:

    $ labkit check model.onnx > check.json
    the lines that the command printed
    ...
    $ echo $?
    3
    $ head -n 3 check.json

- Each command runs in bash on a terminal, so its stderr is shown too, without the progress line.
  Pipes, `>`, `cat` and `head` work. The examples of a page run in order, in one scratch folder.
- A command that does not exit 0 must be followed by `$ echo $?`.
- A line of only `...` stands for any number of lines, and `...` inside a line for any text. Both
  are kept. Use them for long output, and for words or rows that depend on timing or on the CPU.
- tests/test_docs.py fails if a page differs from the real output in anything but numbers, their
  units, the timer's verdicts (such as `faster`) and the padding. It then runs the page's ```sh
  blocks, which show no output, in the same folder. Every command costs test time, so repeat none.

A file is made when a command first names it. If two have one name, the first in this list is used:

- `model.onnx` (data/transformer.onnx) with its `inputs.npz`; `old.onnx` and `new.onnx` (both
  data/cnn.onnx); `model.tflite` (data/delegates/int8.tflite);
- the models in data/ and data/delegates/, such as `cnn.onnx`;
- `NAME.onnx` for each model of tests/cases.py, tests/faults.py (with `NAME.npz`), tests/untried.py,
  tests/slow_models.py and tests/why/graphs.py;
- `class`, a folder of three submissions of lab 1, with its `roster.csv`.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import get_args

import numpy as np
import onnx

from labkit.measure.sessions.runtime import captured_log
from labkit.timing.timer import SpeedVerdict
from tests import cases, faults, slow_models, untried
from tests.grading import support as submissions
from tests.why import graphs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```)", re.MULTILINE | re.DOTALL)
CUT = "..."
EXIT_CODE = "echo $?"
NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?: (?:[nµm]?s|bytes|[kKMG]i?B)\b)?"
SPEED_VERDICT = rf"(?:{'|'.join(get_args(SpeedVerdict))})\b"
MEASURED = f"(?:{NUMBER}|{SPEED_VERDICT})"
ALIASES = {
    "model.onnx": "transformer.onnx",
    "old.onnx": "cnn.onnx",
    "new.onnx": "cnn.onnx",
    "model.tflite": "int8.tflite",
}
MODELS = (
    {name: entry[0] for name, entry in (graphs.MISSES | slow_models.MISREAD).items()}
    | graphs.FUSING
    | slow_models.SLOW
    | untried.UNTRIED
    | {name: entry[0] for name, entry in faults.FAULTS.items()}
)


@dataclass(frozen=True)
class Example:
    """One command, with the output that the page shows and the output that it should show."""

    command: str
    shown: list[str]
    real: list[str]

    @property
    def is_current(self) -> bool:
        if self.command == EXIT_CODE:
            return self.shown == self.real
        return len(self.shown) == len(self.real) and all(map(match, self.shown, self.real))


def match(shown: str, line: str) -> re.Match[str] | None:
    """Match a page's line to a real one. The groups are the parts between its `...` marks."""

    def pattern(part: str) -> str:
        # A digit inside a word, as in int8, is not a measurement.
        texts = re.split(rf"(?<![\w.]){MEASURED}", part)
        return MEASURED.join(r"\s+".join(map(re.escape, re.split(r"\s+", text))) for text in texts)

    parts = ".*?".join(f"({pattern(part)})" for part in shown.strip().split(CUT))
    return re.fullmatch(rf"\s*{parts}\s*", line)


def shortened(printed: list[str], shown: list[str]) -> list[str]:
    """The printed lines, cut where the page cuts them."""

    def cut(line: str, like: list[str]) -> str:
        found = next(filter(None, (match(old, line) for old in like if CUT in old)), None)
        return line[: found.start(1)] + CUT.join(found.groups()) if found else line

    def likeness(old: str, line: str) -> float:
        return 2 if match(old, line) else SequenceMatcher(None, old, line).ratio()

    runs: list[list[str]] = [[]]
    for old in shown:
        if old.strip() == CUT:
            runs.append([])
        else:
            runs[-1].append(old)
    if len(runs) == 1:
        return [cut(line, shown[at : at + 1] + shown) for at, line in enumerate(printed)]
    kept, end = [], 0
    for index, run in enumerate(runs):
        last = max(end, len(printed) - len(run))
        starts = [0] if index == 0 else [last] if run is runs[-1] else range(end, last + 1)
        start = max(starts, key=lambda at: sum(map(likeness, run, printed[at:])))
        end = start + len(run)
        kept += [*(cut(line, [old]) for old, line in zip(run, printed[start:], strict=False)), CUT]
    return kept[:-1]


@contextmanager
def seeded() -> Iterator[None]:
    """Give a model the same weights, whichever models were built before it."""
    state = cases.RNG.get_state()
    cases.RNG.seed(0)
    yield
    cases.RNG.set_state(state)


def write_class(folder: Path) -> None:
    """A right notebook under a misspelt name, one with a wrong answer, and five right files."""
    notebook = submissions.notebook()
    submissions.save(folder / "class" / "anne_lee.ipynb", notebook)
    answer = next(cell for cell in notebook["cells"] if cell["id"] == "fusion-answer")
    answer["source"] = "def fusion(path):\n    return {}"
    submissions.save(folder / "class" / "bo_kim.ipynb", notebook)
    with captured_log():  # a learner's tool lets the runtime warn
        submissions.hand_in(folder / "home" / "work")
    (folder / "class" / "cy_sato").symlink_to(folder / "home")
    roster = b"Name,ID\nAnn Lee,1001\nBo Kim,1002\nCy Sato,1003\n"
    submissions.save(folder / "roster.csv", roster)


def provide(command: str, folder: Path) -> None:
    """Make the files that the command names. A name that is not known here is an output."""
    if "class" in command.split() and not (folder / "class").exists():
        write_class(folder)
    for name in re.findall(r"(?<![\w/])\w+\.(?:onnx|npz|tflite)\b", command):
        path = folder / name
        if path.exists():
            continue
        if bundled := next((ROOT / "data").rglob(ALIASES.get(name, name)), None):
            shutil.copy(bundled, path)
        elif name == "inputs.npz":
            np.savez(path, input_ids=np.array([[5, 6, 7]]))
        elif path.suffix == ".npz" and path.stem in faults.FAULTS:
            np.savez(path, **faults.FAULTS[path.stem][1])
        elif path.suffix == ".onnx":
            with tempfile.TemporaryDirectory() as built, seeded():
                cases.write_all(Path(built))
                for file in Path(built).glob(f"{path.stem}.*"):  # with its external data
                    shutil.copy(file, folder)
                if not path.exists() and (model := MODELS.get(path.stem)):
                    onnx.save(model() if callable(model) else model, path)


def on_a_terminal(command: str, folder: Path) -> tuple[list[str], int]:
    """The lines that the command leaves on a terminal, and its exit code."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "TERM": "dumb", "COLUMNS": "100", "PYTHONUTF8": "1"}
    screen, terminal = os.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    written = b""
    with subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command], cwd=folder, env=env, **streams
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # Linux raises at the end, where macOS reads nothing
            while chunk := os.read(screen, 65536):
                written += chunk
    os.close(screen)
    text = written.decode(errors="replace").replace(str(folder.resolve()), "/home/you")
    # The progress line erases itself, and ends in a carriage return.
    lines = [line.rstrip("\r").rpartition("\r")[2].rstrip() for line in text.split("\n")]
    return "\n".join(lines).rstrip().splitlines(), process.returncode


def run_block(block: str, folder: Path) -> list[Example]:
    before, *entries = (entry.splitlines() for entry in re.split(r"^\$ ", block, flags=re.M))
    if before:
        raise ValueError(f"An example must start with `$ `, and not with {before[0]!r}.")
    examples, code = [], 0
    for (command, *shown), (following, *_) in zip(entries, [*entries[1:], [""]], strict=True):
        provide(command, folder)
        printed, code = on_a_terminal(f"(exit {code}); {command}", folder)
        if code and following != EXIT_CODE:
            said = "\n".join(printed)
            raise ValueError(f"`{command}` exited {code}, and no `$ {EXIT_CODE}` follows:\n{said}")
        examples.append(Example(command, shown, shortened(printed, shown)))
    return examples


def refreshed(text: str, folder: Path) -> tuple[str, list[Example]]:
    """A page's text with the real output, and the examples whose output had other words."""
    stale = []

    def refresh(block: re.Match[str]) -> str:
        examples = run_block(block[0], folder)
        stale.extend(example for example in examples if not example.is_current)
        return "".join(f"{line}\n" for e in examples for line in [f"$ {e.command}", *e.real])

    return BLOCK.sub(refresh, text), stale


def main() -> None:
    for page in map(Path, sys.argv[1:] or PAGES):
        with tempfile.TemporaryDirectory() as folder:
            text, stale = refreshed(page.read_text(encoding="utf-8"), Path(folder))
        page.write_text(text, encoding="utf-8")
        for example in stale:
            print(f"{page.name}: read the new output of `{example.command}`")


if __name__ == "__main__":
    main()
