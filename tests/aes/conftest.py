import re

import pytest

from modulon.aes.backends import gpu as gpu_engine
from modulon.aes.backends import gpu_variants
from modulon.aes.backends.gpu import GpuEngine
from modulon.aes.modes import routing
from modulon.device import registry


@pytest.fixture(params=["bitsliced", "tables"])
def design(request, gpu, monkeypatch):
    """Both kinds of GPU kernel, with the paths for long messages open to short ones.

    The table kernels are made to run off CUDA too, which is how CI reaches them.
    """
    if request.param == "tables":
        if gpu != "cuda" and not registry.get(gpu).target.on_cpu:
            pytest.skip("off CUDA, only a processor has the local memory for the table kernels")
        if gpu != "cuda" and re.search("CBC|CFB|XTS", request.node.name.upper()):
            pytest.skip("the other modes cover the table rounds, which are slow to compile")
        if gpu != "cuda":
            monkeypatch.setattr(gpu_variants, "table_count", lambda _: 2)
        monkeypatch.setattr(routing, "GpuEngine", lambda *given: GpuEngine(*given[:-1], False))
    monkeypatch.setattr(gpu_engine, "CACHING_BYTES", 8192)
    monkeypatch.setattr(gpu_engine, "HASH_SETUP_BYTES", 4096)
    monkeypatch.setattr(gpu_engine, "HOST_HASH_BYTES", 256)
    monkeypatch.setattr(gpu_engine, "SCRATCH_BYTES", 16384)
    monkeypatch.setattr(gpu_engine, "SERIAL_BYTES", 1024)
    return gpu
