import pytest

from modulon.device import registry
from modulon.device.gpu import Gpu
from modulon.ntt.backends.gpu import GpuKernels
from modulon.ntt.plan import even_split


@pytest.fixture(autouse=True)
def short_passes(request, monkeypatch):
    """OpenCL on a processor takes a second to compile each length and layout of pass."""
    if "long_passes" in request.fixturenames:
        return
    usual = GpuKernels.split

    def split(kernels, field, log_size, n_columns):
        if kernels._gpu.target.on_cpu:
            return even_split(log_size, max(-(-log_size // 4), 1))
        return usual(kernels, field, log_size, n_columns)

    monkeypatch.setattr(GpuKernels, "split", split)


@pytest.fixture
def long_passes(fast_device, monkeypatch):
    """`fast_device`, with the passes that a large card would take."""
    device = registry.get(fast_device)
    if isinstance(device, Gpu) and device.target.on_cpu:
        monkeypatch.setattr(device, "max_shared_bytes", 128 << 10)
    return fast_device
