import pytest

from modulon.device import registry, small_calls
from modulon.device.gpu import Gpu
from modulon.ntt.backends.gpu import GpuBackend
from modulon.ntt.plan import even_split


@pytest.fixture(autouse=True)
def short_passes(request, monkeypatch):
    """OpenCL on a processor takes a second to compile each length and layout of pass."""
    if "long_passes" in request.fixturenames:
        return
    usual = GpuBackend.pass_lengths

    def pass_lengths(backend, field, log_size, n_columns):
        if backend.device.target.on_cpu:
            return even_split(log_size, max(-(-log_size // 4), 1))
        return usual(backend, field, log_size, n_columns)

    monkeypatch.setattr(GpuBackend, "pass_lengths", pass_lengths)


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
