from dataclasses import replace

import pytest

from modulon.device import registry
from modulon.hashes.backends import gpu as hash_gpu


@pytest.fixture(params=["integers", "doubles"])
def wide_gpu(request, gpu, monkeypatch):
    """A GPU made to take a thread for each message, with each form of the linear layers."""
    card = registry.get(gpu)
    monkeypatch.setattr(card, "target", replace(card.target, fast_fp64=request.param == "doubles"))
    monkeypatch.setattr(hash_gpu, "_NARROW_LIMIT", 0)
    return gpu
