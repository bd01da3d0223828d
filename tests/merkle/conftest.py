import pytest
from ntt_data import take_short_passes

from modulon.device import cpu, registry


@pytest.fixture(autouse=True)
def short_passes(monkeypatch):
    take_short_passes(monkeypatch)


@pytest.fixture
def processor_is_slow(fast_device, request):
    """Whether to leave out the largest vectors: scalar code, an emulator, or OpenCL on a CPU."""
    if fast_device == "cpu":
        portable = cpu.isa_of("hashes.absorb_rescue") == "portable"
        return portable or bool(request.config.getoption("--emulate"))
    return registry.get(fast_device).target.on_cpu
