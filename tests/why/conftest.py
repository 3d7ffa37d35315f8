import math

import pytest

from labkit.explain import profile
from labkit.explain.why import fix, what_if


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    """No test may depend on a measured time, so no change counts as slower unless a test says so."""
    for module in (fix, what_if, profile):
        monkeypatch.setattr(module, "SECONDS", 0.001)
    monkeypatch.setattr(fix, "SLOWER", math.inf)
