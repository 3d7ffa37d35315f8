import pytest

from labkit.backends.litert import LITERT
from labkit.backends.vela import VELA
from tests.support import require


@pytest.fixture
def extra():
    require(LITERT, VELA)
