from dataclasses import replace

import pytest

from modulon.device import registry


@pytest.fixture(params=["integers", "doubles"])
def per_message_gpu(request, gpu, monkeypatch):
    """A GPU made to take a thread for each message, with each form of the linear layers."""
    device, fast_fp64 = registry.get(gpu), request.param == "doubles"
    monkeypatch.setattr(device, "target", replace(device.target, fast_fp64=fast_fp64))
    monkeypatch.setattr("modulon.hashes.backends.gpu._PER_ELEMENT_LIMIT", 0)
    return gpu
