"""`python -m labkit.course` tidies the solved notebooks, and remakes the learners' from them."""

from labkit import files
from labkit.course.sources import dumps, for_learners, solved

for path in sorted((files.bundled("notebooks") / "solutions").glob("*.ipynb")):
    notebook = solved(path.stem)
    files.write(path, dumps(notebook))
    files.write(path.parent.parent / path.name, dumps(for_learners(notebook)))
