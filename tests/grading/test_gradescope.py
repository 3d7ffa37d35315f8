"""The autograder's requirements keep their markers, so that pip can install the rest."""

import zipfile

import pytest
from packaging.requirements import Requirement

from labkit import labs
from labkit.errors import LabkitError
from labkit.grading import gradescope


@pytest.mark.parametrize(
    ("lab", "lacking", "kept"),
    [
        ("04_unsupported_operators", "onnxruntime-extensions", "torch"),
        ("06_delegates", "ethos-u-vela", "ai-edge-litert"),
    ],
)
def test_a_package_with_no_wheel_is_refused_or_left_out(lab, lacking, kept, tmp_path, monkeypatch):
    out, exercises = tmp_path / "a.zip", labs.find(lab).exercises
    monkeypatch.setattr(gradescope, "PYTHON", "3.14")
    with pytest.raises(LabkitError, match=f"{lacking} has no wheel.*--skip-unavailable"):
        gradescope.write_autograder(out, [lab])
    left_out = sum(any(lacking in need.requirements for need in e.needs) for e in exercises)
    assert left_out
    assert (
        gradescope.write_autograder(out, [lab], skip_unavailable=True) == len(exercises) - left_out
    )
    with zipfile.ZipFile(out) as archive:
        wanted = list(map(Requirement, archive.read("requirements.txt").decode().splitlines()))

    def installed(python):
        image = {"python_version": python, "sys_platform": "linux"}
        return {each.name for each in wanted if not each.marker or each.marker.evaluate(image)}

    assert installed("3.13") - installed("3.14") == {lacking}
    assert {"onnxruntime", kept} <= installed("3.14")
