import pytest

from labkit.measure.backends.litert import LITERT
from labkit.measure.backends.vela import VELA
from tests.support import require


@pytest.fixture
def extra():
    require(LITERT, VELA)
