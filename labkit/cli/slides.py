"""`labkit slides`: the demo, or any notebook, as one file to show offline."""

import tempfile
from pathlib import Path

from labkit import files
from labkit.cli.common import Parser
from labkit.course.slides import deck, read, run
from labkit.errors import LabkitError
from labkit.progress import working


def slides(argv: list[str]) -> None:
    parser = Parser("slides")
    parser.add_argument("out", metavar="OUT.html", type=Path, help="the file to write")
    parser.add_argument("--notebook", type=Path, metavar="FILE", help="in place of the demo")
    parser.add_argument("--saved", action="store_true", help="use its saved outputs; run nothing")
    args = parser.parse_args(argv)
    source = args.notebook or files.bundled("notebooks") / "demo.ipynb"
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise LabkitError(f"{args.out} is no name for slides; end it with .html.")
    notebook = read(source)
    files.check_output(args.out, [source])
    if not args.saved:
        with working(f"Running {source.name}"), tempfile.TemporaryDirectory() as scratch:
            run(notebook, source.parent if args.notebook else Path(scratch))
    title = notebook.metadata.get("title", source.stem)
    files.write(args.out, deck(notebook, title, source.parent))
    print(f"Wrote {args.out}. Open it in a browser; the arrow keys move, and F fills the screen.")
