"""`python -m labkit.course.slides` runs the demo again and saves its pictures in it."""

import tempfile
from pathlib import Path

import nbformat

from labkit import files
from labkit.course import slides

if __name__ == "__main__":
    path = files.bundled("notebooks") / "demo.ipynb"
    demo = slides.read(path)
    with tempfile.TemporaryDirectory(prefix="labkit-") as folder:
        slides.run(demo, Path(folder))
    demo.metadata.language_info = {"name": "python"}
    files.write(path, nbformat.writes(demo) + "\n")  # type: ignore[no-untyped-call]
