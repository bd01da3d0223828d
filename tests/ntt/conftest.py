import pytest
from ntt_data import take_short_passes

from modulon.device import registry, small_calls
from modulon.device.gpu import Gpu


@pytest.fixture(autouse=True)
def short_passes(request, monkeypatch):
    if "long_passes" not in request.fixturenames:
        take_short_passes(monkeypatch)


@pytest.fixture(autouse=True)
def general_path(request, monkeypatch):
    """Tests of every device use small arrays, and are meant for the path that large ones take."""
    if {"device", "fast_device"} & {*request.fixturenames}:
        monkeypatch.setattr(small_calls, "MAX_BYTES", 0)


@pytest.fixture
def long_passes(fast_device, monkeypatch):
    """`fast_device`, with the passes that a large GPU would take."""
    device = registry.get(fast_device)
    if isinstance(device, Gpu) and device.target.on_cpu:
        monkeypatch.setattr(device, "max_shared_bytes", 128 << 10)
    return fast_device
