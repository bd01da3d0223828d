import re

import pytest

from modulon.aes.backends import gpu_ghash, gpu_variants
from modulon.aes.backends.gpu_variants import parallel
from modulon.aes.backends.protocol import Mode
from modulon.device import registry


def without_forward_ecb_tables(mode, inverse, tables, cuda):
    """Spare a slow compilation: CTR runs the same table rounds, in the same kernel."""
    return parallel(mode, inverse, 0 if mode is Mode.ECB and not inverse else tables, cuda)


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
        tables = gpu_variants.table_count(registry.get(gpu)) if gpu == "cuda" else 2
        monkeypatch.setattr(gpu_variants, "tables_for", lambda key, gpu: tables)
        if gpu != "cuda":
            monkeypatch.setattr(gpu_variants, "parallel", without_forward_ecb_tables)
    monkeypatch.setattr(gpu_ghash, "HASH_SETUP_BYTES", 4096)
    sizes = {"CACHING": 8192, "HOST_HASH": 256, "SCRATCH": 16384, "SERIAL": 1024}
    for name, size in sizes.items():
        monkeypatch.setattr(f"modulon.aes.backends.gpu.{name}_BYTES", size)
    return gpu
