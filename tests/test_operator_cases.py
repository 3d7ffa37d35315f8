"""A seeded sample of ONNX's own operator cases: none differs, and none ends in a traceback.

LABKIT_ALL_OPERATORS=1 runs every case, which takes several minutes.
"""

import os
import pkgutil
import random
import warnings
from collections import Counter
from importlib import import_module

import pytest
from onnx.backend.test.case import node

import labkit


def sample():
    modules = sorted(module.name for module in pkgutil.iter_modules(node.__path__))
    if os.environ.get("LABKIT_ALL_OPERATORS") == "1":
        return node.collect_testcases()
    rng = random.Random(0)
    # Collecting every case takes seconds. Importing one operator's module collects only its own.
    for name in rng.sample(modules, 30):
        import_module(f"{node.__name__}.{name}")
    return rng.sample(node._NodeTestCases, 60)


@pytest.mark.slow
def test_no_operator_case_differs(tmp_path):
    with warnings.catch_warnings(action="ignore"):  # the cases divide by zero on purpose
        cases = sample()
    verdicts = {}
    for case in cases:
        study = labkit.Study(case.model)
        try:
            study.at("disable")
        except labkit.LabkitError:  # this runtime lacks the opset or the kernel
            continue
        labkit.write_report(study, tmp_path)
        verdicts[case.name] = study.equality.verdict
    assert [name for name, verdict in verdicts.items() if verdict == "different"] == []
    assert Counter(verdicts.values())["same"] > len(cases) / 3
