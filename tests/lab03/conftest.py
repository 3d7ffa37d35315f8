import pytest

from labkit.measure.sessions import machine

# Without its NCHWc pass the real runtime saves what it saves on a CPU that has no such layout.
WITHOUT_NCHWC = """
import labkit
import onnxruntime

real_init = onnxruntime.InferenceSession.__init__

def without_nchwc(self, *args, disabled_optimizers=None, **more):
    disabled = [*(disabled_optimizers or ()), "NchwcTransformer"]
    real_init(self, *args, disabled_optimizers=disabled, **more)
"""


@pytest.fixture
def no_nchwc(monkeypatch):
    names = {}
    exec(WITHOUT_NCHWC, names)
    monkeypatch.setattr("onnxruntime.InferenceSession.__init__", names["without_nchwc"])
    machine.block_size.cache_clear()
    assert machine.block_size() is None
    yield
    machine.block_size.cache_clear()


@pytest.fixture
def block():
    if machine.block_size() is None:
        pytest.skip("This CPU has no NCHWc layout.")
    return machine.block_size()
