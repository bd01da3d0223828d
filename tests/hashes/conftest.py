import pytest

from modulon.device import registry

# OpenCL on a processor takes seconds to compile each pair. The rest reach no other line of the
# kernels, and are left to real GPUs.
ON_A_PROCESSOR = {
    "integers": ("rpo", "rp64", "poseidon2"),
    "doubles": ("rpx", "rp64-2021", "poseidon2"),
}


@pytest.fixture(params=["integers", "doubles"])
def per_message_gpu(request, gpu, name, monkeypatch):
    """A GPU made to take a thread for each message, with each form of the linear layers."""
    device, fast_fp64 = registry.get(gpu), request.param == "doubles"
    if device.target.on_cpu and name not in ON_A_PROCESSOR[request.param]:
        pytest.skip("too slow where a processor stands in for the GPU")
    monkeypatch.setattr(device, "target", device.target._replace(fast_fp64=fast_fp64))
    monkeypatch.setattr("modulon.hashes.backends.gpu._PER_ELEMENT_LIMIT", 0)
    return gpu
