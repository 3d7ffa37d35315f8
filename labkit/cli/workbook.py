"""The commands about the workbook itself: init, lab, new, doctor and slides."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from labkit import files, labs
from labkit.cli.common import Parser, print_json
from labkit.course import workbook
from labkit.errors import LabkitError
from labkit.labs import checkup
from labkit.labs.authoring import validate, write_lab
from labkit.progress import working

DEMO = "demo.ipynb"


def init(argv: list[str]) -> None:
    parser = Parser("init")
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--solutions", action="store_true", help="the solved notebooks")
    parser.add_argument("--fresh", metavar="LAB", help="add a clean copy of one, such as 1")
    args = parser.parse_args(argv)
    if args.fresh:
        print("Wrote", workbook.fresh_copy(args.folder, args.fresh, labs.names(), args.solutions))
    else:
        _fill(args.folder, args.solutions)


def lab(argv: list[str]) -> None:
    parser = Parser("lab")
    parser.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path("workbook"))
    parser.epilog = "Flags after DIR, such as --port 8890 or --no-browser, go on to JupyterLab."
    # Only a first word can be DIR: a later one may be the value of a flag that we do not know.
    ours = argv[:1] if argv and (not argv[0].startswith("-") or argv[0] in ("-h", "--help")) else []
    folder, theirs = parser.parse_args(ours).folder.absolute(), argv[len(ours) :]
    _fill(folder, solutions=False)
    defaults = {
        "LabApp.default_url": f"/lab/tree/{workbook.START_PAGE}",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",  # the default one searches the package index
    }
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in theirs:
        defaults["ServerApp.allow_root"] = "True"
    given = {flag.lstrip("-").partition("=")[0] for flag in theirs}
    flags = [f"--{name}={value}" for name, value in defaults.items() if name not in given]
    _prepend("PATH", sysconfig.get_path("scripts"))  # so that `labkit` works in its terminal
    _prepend("JUPYTER_CONFIG_PATH", str(Path(__file__).with_name("jupyter")))  # no news feed
    os.chdir(folder)
    sys.stdout.flush()
    # In this process, so that on Windows too Ctrl-C reaches the server alone, and it can shut down.
    from jupyterlab.labapp import main

    main([*flags, *theirs])  # type: ignore[no-untyped-call]


def new(argv: list[str]) -> None:
    parser = Parser("new")
    parser.add_argument("name", metavar="NN_name", help="two digits and a name, such as 90_my_lab")
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder of your own labs")
    args = parser.parse_args(argv)
    for path in write_lab(args.name, args.folder):
        print("Wrote", path)
    print(f"Set LABKIT_LESSONS to {args.folder.absolute()}, and every command will find the lab.")


def _prepend(variable: str, entry: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [entry, os.environ.get(variable)]))


def _fill(folder: Path, solutions: bool) -> None:
    for name in filter(labs.is_teachers, labs.names()):
        validate(name)
    copied = workbook.fill(folder, labs.names(), solutions)
    added = sum(copied.values())
    kept = f" and left {len(copied) - added} as they were" if added < len(copied) else ""
    print(f"Copied {added} notebooks to {folder.absolute()}{kept}.")


def doctor(argv: list[str]) -> None:
    parser = Parser("doctor")
    parser.add_argument("--json", action="store_true", help="for scripts")
    args = parser.parse_args(argv)
    found = checkup.doctor()
    if args.json:
        print_json(asdict(found))
    else:
        print(found)


def slides(argv: list[str]) -> None:
    from labkit.course.slides import deck, read, run

    parser = Parser("slides")
    parser.add_argument("out", metavar="OUT.html", type=Path, help="the file to write")
    parser.add_argument(
        "--notebook",
        type=Path,
        metavar="FILE",
        help=f"by default ./{DEMO}, or else the original demo",
    )
    parser.add_argument("--saved", action="store_true", help="use its saved outputs; run nothing")
    args = parser.parse_args(argv)
    own = args.notebook or next(_demo_copies(DEMO), None)
    source = own or files.bundled("notebooks") / DEMO
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise LabkitError(f"{args.out} is no name for slides; end it with .html.")
    notebook = read(source)
    files.check_output(args.out, [source])
    if not args.saved:
        with working(f"Running {source.name}"), tempfile.TemporaryDirectory() as scratch:
            run(notebook, source.parent if own else Path(scratch))
    title = notebook.metadata.get("title", source.stem)
    files.write(args.out, deck(notebook, title, source.parent))
    print(f"Wrote {args.out} from {own or 'the original demo'}.")
    if not own:
        copies = " or ".join(map(str, _demo_copies(f"*/{DEMO}"))) or "FILE"
        print(f"To use a copy that you have edited, add --notebook {copies}.")
    print("Open it in a browser; the arrow keys move, and F fills the screen.")


def _demo_copies(pattern: str) -> Iterator[Path]:
    """Another project's notebook may have the demo's name, and must not be run unasked."""
    for path in sorted(Path().glob(pattern)):
        with suppress(OSError):
            if b"import labkit" in path.read_bytes():
                yield path
