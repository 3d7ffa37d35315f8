"""The zip that Gradescope builds an autograder from. It carries this very copy of labkit."""

import io
import re
import shlex
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from labkit import files, labs
from labkit.course.sources import solved_path
from labkit.errors import LabkitError
from labkit.needs import DISTRIBUTION, WIDEST_PYTHON, Need, pip_install

PYTHON = "{}.{}".format(*sys.version_info)  # the image gets the teacher's version
# A marker as a package's metadata has it: the extra's name comes last.
_EXTRA = re.compile(r"""(?: and )?extra == ["']([\w-]+)["']$""")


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
    requirements = _requirements(needs)
    reasons = {} if setup_script else {n.name: _why_not_by_pip(n, requirements) for n in needs}
    unavailable = {name: reason for name, reason in reasons.items() if reason}
    if unavailable and not skip_unavailable:
        raise LabkitError(
            f"{next(iter(unavailable.values()))}, or pass --skip-unavailable to leave out the "
            "exercises that need it."
        )
    # The container is small, and its own limit would end the grader along with the task.
    options = ["--one", "--jobs", "1", "--memory", "500" if not needs else "1500"]
    options += [word for name in names for word in ("--lab", name)]
    if seed is not None:
        options += ["--seed", str(seed)]
    if skip_unavailable:
        options.append("--skip-unavailable")
    content = {name: path.read_bytes() for name, path in _package_files(names)}
    content["requirements.txt"] = "".join(f"{line}\n" for line in requirements.values()).encode()
    if setup_script:
        content["more.sh"] = setup_script.read_bytes().replace(b"\r\n", b"\n")
    for name in ("setup.sh", "run_autograder"):
        script = (Path(__file__).with_name("autograder") / name).read_text(encoding="utf-8")
        script = script.replace("{{ python }}", PYTHON)
        content[name] = script.replace("{{ options }}", shlex.join(options)).encode()
    files.write(out, _zipped(content))
    return sum(not any(need.name in unavailable for need in each.needs) for each in exercises)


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


def _why_not_by_pip(need: Need, requirements: Mapping[str, Requirement]) -> str:
    """Why pip will not install `need` in Gradescope's image, and what to do; or "" if it will."""
    if not need.requirements:
        return f"pip cannot install {need.name}; give --setup a script that does"
    image = {"python_version": PYTHON, "sys_platform": "linux", "platform_machine": "x86_64"}
    image |= {"os_name": "posix", "platform_system": "Linux"}
    for wanted in (requirements[Requirement(line).name] for line in need.requirements):
        if wanted.marker and not wanted.marker.evaluate(image):
            return (
                f"{wanted.name} has no wheel for Python {PYTHON} on Gradescope's Linux; "
                f"write the zip with Python {WIDEST_PYTHON}"
            )
    return ""


def _requirements(needs: Sequence[Need]) -> dict[str, Requirement]:
    """What labkit and these needs require, by name, each with its environment marker."""
    try:
        declared = metadata.requires(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        raise LabkitError(
            "The workbook is not installed, so its requirements are unknown; "
            f"{pip_install('-e', str(Path(__file__).parents[2]))}."
        ) from None
    groups: dict[str, dict[str, Requirement]] = {}
    for line in declared:
        extra, wanted = _EXTRA.search(line), Requirement(_EXTRA.sub("", line).rstrip("; "))
        groups.setdefault(extra[1] if extra else "", {})[wanted.name] = wanted
    need_text = " ".join(text for need in needs for text in (need.name, *need.requirements))
    words = set(re.findall(r"[\w-]+", need_text.lower()))
    chosen = {
        name: wanted
        for extra, group in groups.items()
        if not extra or words & {extra, *group}
        for name, wanted in group.items()
    }
    for line in (line for need in needs for line in need.requirements):  # of a teacher's own lab
        chosen.setdefault(Requirement(line).name, Requirement(line))
    return {name: _pinned(chosen[name]) for name in sorted(chosen)}


def _pinned(wanted: Requirement) -> Requirement:
    """The requirement at the version that is installed here, if it is installed."""
    pinned = copy(wanted)
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version(wanted.name).partition("+")[0]  # `+cpu` is on no main index
        pinned.specifier, pinned.url = SpecifierSet(f"=={version}"), None
    return pinned


def _zipped(content: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(content.items()):
            info = zipfile.ZipInfo(name)
            info.create_system = 3  # Unix, or the permissions of a zip made on Windows are lost
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
