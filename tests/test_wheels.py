"""The README's install finds a wheel for everything, on every machine and Python that it names."""

import re
import tomllib
from functools import partial

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from check_python import NEWEST, OLDEST, objection
from tests.support import ROOT, python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PINS = re.findall(r"^\w[^#\n]*", (ROOT / "requirements.txt").read_text(encoding="utf-8"), re.M)
EXTRAS = ("export", "webgpu", "litert", "runtimes")

# uv's name for it, sys.platform, the CPU, and the macOS release.
MACHINES = {
    "Windows": ("x86_64-pc-windows-msvc", "win32", "AMD64", ""),
    "Intel Mac": ("x86_64-apple-darwin", "darwin", "x86_64", "15.0"),
    "Intel Mac, macOS 13": ("x86_64-apple-darwin", "darwin", "x86_64", "13.0"),
    "ARM Mac, macOS 13": ("aarch64-apple-darwin", "darwin", "arm64", "13.0"),
    "ARM Mac": ("aarch64-apple-darwin", "darwin", "arm64", "14.0"),
    "ARM Linux": ("aarch64-manylinux_2_35", "linux", "aarch64", ""),  # test-arm installs for 2.28
    "x86 Linux": ("x86_64-manylinux_2_28", "linux", "x86_64", ""),
}


def pythons(machine):
    *_, cpu, macos = MACHINES[machine]
    return [f"3.{minor}" for minor in range(6, 20) if not objection((3, minor), macos, cpu)]


def wanted(lines, machine, version):
    """The lines whose markers hold there. uv would leave the kernel's version blank."""
    _, system, cpu, macos = MACHINES[machine]
    kernel = f"Darwin Kernel Version {float(macos) + 9}.0" if macos else "1"
    there = {"sys_platform": system, "platform_machine": cpu, "platform_version": kernel}
    there["python_version"] = version
    return {
        each.name: f"{each.name}{each.specifier}"
        for each in map(Requirement, lines)
        if not each.marker or any(each.marker.evaluate(there | {"extra": x}) for x in EXTRAS)
    }


def resolve(machine, version, *args, lines=()):
    target, *_, macos = MACHINES[machine]
    flags = ["-q", "--only-binary", ":all:", "--python-platform", target]
    command = ["-m", "uv", "pip", "compile", *flags, "--python-version", version, *args]
    env = {"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {}
    run = partial(python, *command, env=env, cwd=ROOT, input="\n".join(lines))
    cached = run("--offline")  # seven times as fast, once one machine has asked the index
    return run() if cached.code else cached


def resolve_all(machine, version):
    offered = [line for extra in EXTRAS for line in PROJECT["optional-dependencies"][extra]]
    extras, pins = wanted(offered, machine, version), wanted(PINS, machine, version)
    lines = [*extras.values(), *(pins[name] for name in extras)]
    # The extras go without their dependencies, which for PyTorch could download gigabytes.
    return (
        resolve(machine, version, "pyproject.toml", "requirements.txt"),
        resolve(machine, version, "--no-deps", "-", lines=lines),
    )


@pytest.mark.slow
def test_the_install_and_the_extras_resolve_to_wheels():
    pairs = [(machine, pythons(machine)[end]) for machine in MACHINES for end in (0, -1)]
    results = {pair: resolve_all(*pair) for pair in pairs}
    assert {pair: ran.err for pair, both in results.items() for ran in both if ran.code} == {}
    for base, extras in results.values():
        assert "\nonnxruntime==" in base.out
        assert "\nonnxscript==" in extras.out
    _, on_314 = results["Windows", "3.14"]
    assert "\ntorch==" in on_314.out
    assert "onnxruntime-extensions" not in on_314.out


def test_the_readme_the_check_and_pip_agree_on_the_versions():
    allowed = SpecifierSet(PROJECT["requires-python"])
    assert pythons("Windows") == list(allowed.filter(f"3.{minor}" for minor in range(6, 20)))
    assert f"Python 3.{OLDEST[1]} to 3.{NEWEST[1]}" in (ROOT / "README.md").read_text("utf-8")
    assert pythons("Intel Mac")[-1] == pythons("ARM Mac, macOS 13")[-1] == "3.13"
    assert python(ROOT / "check_python.py").code == 0


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (
            ((3, 15), "", "x86_64"),
            "This is Python 3.15, but on this machine the workbook needs 3.11 to 3.14",
        ),
        (((3, 9), "15.1", "arm64"), "needs 3.11 to 3.14"),
        (((3, 14), "10.16", "x86_64"), "needs 3.11 to 3.13"),
        (((3, 12), "12.7.4", "arm64"), "needs macOS 13"),
    ],
)
def test_a_python_that_cannot_work_is_told_so(machine, words):
    assert words in objection(*machine)
