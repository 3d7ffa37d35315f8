"""Finds the learner's own modules that a script imports, so that they are handed in with it."""

import ast
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 2**22  # of one file in a package
# A learner's module with one of these names would collide with a script, so it becomes `my_NAME`.
SCRIPTS = ("optlevel", "build_graph")


def with_local_modules(script: str, home: Path) -> tuple[str, dict[str, bytes]]:
    """The script, and the files under `home` that it imports, directly or through each other.

    The files are keyed by their paths relative to the script. The script is changed only where it
    imports a module that had to be renamed.
    """
    searched = dict.fromkeys((home / path).resolve() for path in ("", *sys.path))
    folders = [f for f in searched if f.is_relative_to(home.resolve()) and not _is_installed(f)]
    found: dict[str, bytes] = {}
    pending = [script.encode()]
    while pending:
        for module in _imported_modules(pending.pop()):
            for name, path in _module_files(module, folders):
                name = f"my_{name}" if module in SCRIPTS else name
                if name not in found:
                    found[name] = path.read_bytes()
                    pending += [found[name]] if name.endswith(".py") else []
    for module in SCRIPTS:
        script = re.sub(
            rf"(?m)^( *(?:from|import) ){module}(?= import| as)", rf"\1my_{module}", script
        )
        script = re.sub(rf"(?m)^( *import ){module}$", rf"\1my_{module} as {module}", script)
    return script, found


def _is_installed(folder: Path) -> bool:
    """Whether `folder` is part of the Python environment, as `workbook/.venv` may be."""
    return any(folder.is_relative_to(Path(p).resolve()) for p in (sys.prefix, sys.base_prefix))


def _imported_modules(code: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _module_files(module: str, folders: list[Path]) -> list[tuple[str, Path]]:
    """The file of a module, or the files of a package, from the first folder that has it."""
    for folder in () if module == "labkit" or module in sys.stdlib_module_names else folders:
        if (path := folder / f"{module}.py").is_file():
            return [(path.name, path)]
        if any((folder / module).rglob("*.py")):
            return [
                (path.relative_to(folder).as_posix(), path)
                for path in sorted((folder / module).rglob("*"))
                if path.is_file() and path.stat().st_size <= MAX_BYTES
                if not any(
                    part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts
                )
            ]
    return []
