"""Advice is tried where it would be typed."""

import os
import re
import subprocess
import sys
import venv
import zipfile

import nbclient
import nbformat
import pytest

from labkit import files, needs
from tests.support import ROOT, python


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="it uses a POSIX shell")
def test_the_advice_installs_into_this_python_from_any_terminal(tmp_path):
    """From an environment with an awkward name and no pip, typed with no Python on the PATH."""
    home = tmp_path / "Zoë's $HOME & co"
    venv.create(home, symlinks=True)
    source = tmp_path / "swirl-1-py3-none-any.whl"
    members = {
        "swirl.py": "",
        "swirl-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: swirl\nVersion: 1\n",
        "swirl-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "swirl-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(source, "w") as wheel:
        for name, text in members.items():
            wheel.writestr(name, text)

    def advice():
        code = "import sys; from labkit import needs; print(needs.pip_install(*sys.argv[1:]))"
        command = [home / "bin" / "python", "-c", code, "--no-index", source]
        return re.findall("`(.*?)`", subprocess.check_output(command, cwd=ROOT, encoding="utf-8"))

    for line in advice():
        subprocess.run(line, shell=True, check=True, capture_output=True, env={"PATH": ""})
    assert list(home.glob("lib/*/site-packages/swirl.py"))
    assert len(advice()) == 1  # now that it has pip


@pytest.mark.slow
def test_in_a_notebook_the_advice_is_a_cell_that_runs():
    first = """from labkit import needs
advice = needs.pip_install("--no-index", "numpy>=1.0")
print(advice)
get_ipython().run_cell(advice.split("`")[1]);"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(first)])
    (cell,) = nbclient.execute(notebook).cells
    shown = "".join(output.text for output in cell.outputs)
    assert shown.startswith('run `%pip install --no-index "numpy>=1.0"` in a new cell')
    assert "Requirement already satisfied: numpy>=1.0" in shown


@pytest.mark.parametrize(
    ("executable", "line"),
    [
        (r"C:\wb\.venv\Scripts\python.exe", r"C:\wb\.venv\Scripts\python.exe -m 'a>=1'"),
        (r"C:\Ann O'Neil\$x\python.exe", r"& 'C:\Ann O''Neil\$x\python.exe' -m 'a>=1'"),
        ("C:\\O’Neil\\python.exe", "& 'C:\\O’’Neil\\python.exe' -m 'a>=1'"),
    ],
)
def test_on_windows_the_line_is_for_powershell(executable, line, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "executable", executable)
        assert needs.python("-m", "a>=1") == line


@pytest.mark.parametrize(
    ("machine", "package", "words"),
    [
        (
            "platform.python_version_tuple = lambda: ('3', '14', '0')",
            "onnxruntime-extensions",
            "with Python 3.13",
        ),
        (
            "platform.python_version_tuple = lambda: ('3', '14', '0')",
            "torch==2.13.0",
            "pip install torch",
        ),
        (
            "platform.machine = lambda: 'x86_64'; sys.platform = 'darwin'",
            "torch==2.13.0",
            "another machine",
        ),
    ],
)
def test_pip_is_not_advised_where_it_has_no_wheel(machine, package, words):
    imports = "import platform, sys, importlib.metadata, packaging.requirements, labkit.needs"
    ran = python(
        "-c", f"{imports}; {machine}; print(labkit.needs.packages('', [], {package!r}).fix)"
    )
    assert words in ran.out, ran


def test_files_are_staged_in_a_folder_that_is_no_more_private_than_its_neighbours(tmp_path):
    """On Windows, a file keeps the permissions of the folder that it was made in."""
    (tmp_path / "neighbour").mkdir()
    with files.staging(tmp_path / "report") as folder:
        assert folder.stat().st_mode == (tmp_path / "neighbour").stat().st_mode
    assert not folder.exists()


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("DLL load failed while importing onnxruntime_pybind11_state", "Visual C++"),
        ("No module named 'onnxruntime'", "install the workbook again"),
    ],
)
def test_doctor_explains_a_runtime_that_does_not_import(failure, words, tmp_path):
    (tmp_path / "onnxruntime.py").write_text(f"raise ImportError({failure!r})")
    refusal = python("-m", "labkit", "doctor", env={"PYTHONPATH": str(tmp_path)}).refusal()
    assert failure in refusal
    assert words in refusal
