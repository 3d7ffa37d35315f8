"""The zip that Gradescope builds an autograder from. It carries this very copy of labkit."""

import io
import re
import shlex
import sys
import zipfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from labkit import files, labs
from labkit.course.sources import solved_path
from labkit.errors import LabkitError
from labkit.needs import DISTRIBUTION, Need, pip_install


def write_autograder(
    out: Path,
    names: Sequence[str],
    seed: int | None = None,
    skip_unavailable: bool = False,
    setup_script: Path | None = None,
) -> int:
    """Write the zip for these labs, and return their points. setup.sh runs `setup_script`."""
    files.check_output(out, [setup_script] if setup_script else [])
    if out.suffix.lower() != ".zip":
        raise LabkitError(f"Gradescope takes a zip; end the name {out} with .zip.")
    exercises = [exercise for name in names for exercise in labs.find(name).exercises]
    needs = list({need.name: need for each in exercises for need in each.needs}.values())
    not_on_pip = [] if setup_script else [need for need in needs if not need.requirements]
    if not_on_pip and not skip_unavailable:
        raise LabkitError(
            f"pip cannot install {not_on_pip[0].name}; give --setup a script that does, or pass "
            "--skip-unavailable to leave out the exercises that need it."
        )
    # The container is small, and its own limit would end the grader along with the task.
    options = ["--one", "--jobs", "1", "--memory", "500" if not needs else "1500"]
    options += [word for name in names for word in ("--lab", name)]
    if seed is not None:
        options += ["--seed", str(seed)]
    if skip_unavailable:
        options.append("--skip-unavailable")
    content = {name: path.read_bytes() for name, path in _package_files(names)}
    content["requirements.txt"] = "".join(f"{line}\n" for line in _requirements(needs)).encode()
    if setup_script:
        content["more.sh"] = setup_script.read_bytes().replace(b"\r\n", b"\n")
    for name in ("setup.sh", "run_autograder"):
        script = (Path(__file__).with_name("autograder") / name).read_text(encoding="utf-8")
        script = script.replace("{{ python }}", "{}.{}".format(*sys.version_info))
        content[name] = script.replace("{{ options }}", shlex.join(options)).encode()
    files.write(out, _zipped(content))
    return sum(not any(need in not_on_pip for need in each.needs) for each in exercises)


def _package_files(names: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """The files of labkit as a wheel lays them out, with the labs in `names` among its own."""
    notebooks, ours = "labkit/_bundled/notebooks", files.bundled("notebooks")
    homes = {
        "labkit": Path(__file__).parents[1],
        "labkit/_bundled/data": files.bundled("data"),
        f"{notebooks}/lessons": ours / "lessons",
    }
    for name in names:
        homes[f"{notebooks}/lessons/lab{name}"] = labs.find(name).home
        yield f"{notebooks}/solutions/{name}.ipynb", solved_path(name)
    for path in (*ours.glob("*.ipynb"), *ours.glob("solutions/*.ipynb")):
        yield f"{notebooks}/{path.relative_to(ours).as_posix()}", path
    for prefix, home in homes.items():
        for path in home.rglob("*"):
            parts = path.relative_to(home).parts
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
                yield "/".join([prefix, *parts]), path


def _requirements(needs: Sequence[Need]) -> list[str]:
    """What labkit and these needs require, at the versions that are installed here."""
    try:
        declared = metadata.requires(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        raise LabkitError(
            "The workbook is not installed, so its requirements are unknown; "
            f"{pip_install('-e', str(Path(__file__).parents[2]))}."
        ) from None
    groups: dict[str, dict[str, str]] = {}
    for line in declared:
        wanted, _, marker = line.partition(";")
        extra = re.search(r"extra == .([\w-]+)", marker)
        name = re.split(r"[^\w.-]", wanted)[0]
        groups.setdefault(extra[1] if extra else "", {})[name] = wanted.strip()
    need_text = " ".join(text for need in needs for text in (need.name, *need.requirements))
    words = set(re.findall(r"[\w-]+", need_text.lower()))
    chosen = {
        name: wanted
        for extra, group in groups.items()
        if not extra or words & {extra, *group}
        for name, wanted in group.items()
    }
    for wanted in (line for need in needs for line in need.requirements):  # of a teacher's own lab
        chosen.setdefault(Requirement(wanted).name, wanted)
    return [_pinned(name) or wanted for name, wanted in sorted(chosen.items())]


def _pinned(name: str) -> str:
    try:
        return f"{name}=={metadata.version(name).partition('+')[0]}"  # `+cpu` is on no main index
    except metadata.PackageNotFoundError:
        return ""


def _zipped(content: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(content.items()):
            info = zipfile.ZipInfo(name)
            info.create_system = 3  # Unix, or the permissions of a zip made on Windows are lost
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
