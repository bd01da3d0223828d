"""CuPy and PyTorch arrays go in and out as they are, on their own streams."""

import numpy as np
import pytest
from goldilocks_data import edge_elements
from support import optional_module

from modulon import aes, hashes, merkle, ntt, rns
from modulon.device.arrays import Call

HASHER = hashes.get("poseidon2")
PAIRS = edge_elements((1 << 12, 8)) >> np.uint64(1)


@pytest.fixture
def cupy_gpu(gpu):
    if gpu == "opencl":
        pytest.skip("OpenCL shares no arrays with other libraries")
    return gpu


def test_host_tensors_are_not_copied():
    torch = optional_module("torch")
    tensor = torch.from_numpy(PAIRS.view(np.int64))
    with Call(tensor, None) as call:
        assert call.array(tensor).ctypes.data == tensor.data_ptr()
    digests = HASHER.merge(tensor)
    assert digests.dtype == torch.uint64
    assert np.array_equal(digests.numpy(), HASHER.merge(PAIRS))
    assert isinstance(merkle.build(digests).root, torch.Tensor)


def test_cupy_arrays_stay_on_the_gpu(cupy_gpu):
    cupy = optional_module("cupy")
    pairs, out = cupy.asarray(PAIRS), cupy.empty((len(PAIRS), 4), np.uint64)
    with Call(pairs, None) as call:
        assert call.array(pairs).address == pairs.data.ptr
    assert HASHER.merge(pairs, out=out) is out
    assert np.array_equal(out.get(), HASHER.merge(PAIRS))
    assert np.array_equal(HASHER.merge(pairs[::3]).get(), HASHER.merge(PAIRS[::3]))
    assert isinstance(HASHER.merge(pairs, device="cpu"), cupy.ndarray)


def test_tensors_stay_on_the_gpu(cupy_gpu):
    torch = optional_module("torch")
    pairs = torch.from_numpy(PAIRS.view(np.int64)).cuda()
    with Call(pairs, None) as call:
        assert call.array(pairs).address == pairs.data_ptr()
    digests = HASHER.merge(pairs)
    assert digests.is_cuda
    assert np.array_equal(digests.cpu().numpy(), HASHER.merge(PAIRS))
    tree = merkle.build(digests, HASHER)
    tree.update([5], digests[:1])
    assert tree.root.is_cuda and tree.nodes.is_cuda
    opened = merkle.verify(tree.root, tree.prove(5), 5, hasher=HASHER, depth=tree.depth)
    assert opened.tolist() == digests[0].tolist()


def test_work_is_ordered_on_a_side_stream(cupy_gpu):
    torch = optional_module("torch")
    source = torch.from_numpy(PAIRS.view(np.int64)).cuda()
    pairs = torch.zeros_like(source)
    HASHER.merge(pairs)  # compiles the kernel, which would outlast the delay below
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        pairs.copy_(source)
        digests = HASHER.merge(pairs, check=False).cpu()
    assert np.array_equal(digests.numpy(), HASHER.merge(PAIRS))


def test_results_live_in_pytorchs_own_memory(cupy_gpu):
    torch = optional_module("torch")
    pairs = torch.from_numpy(PAIRS.view(np.int64)).cuda()
    ivs = torch.zeros((len(pairs), 12), dtype=torch.uint8, device="cuda")
    results = [
        HASHER.merge(pairs),
        merkle.build(pairs[:, :4]).nodes,
        ntt.forward(pairs),
        rns.top_k(pairs[:, 0].double(), 5),
        *aes.GCM(bytes(16)).encrypt(pairs, ivs),
        aes.ECB(bytes(16)).decrypt(aes.ECB(bytes(16)).encrypt(pairs, padding=True), padding=True),
    ]
    segments = [(part["address"], part["total_size"]) for part in torch.cuda.memory_snapshot()]
    for result in results:
        assert any(0 <= result.data_ptr() - start < size for start, size in segments)
    assert results[-1].cpu().numpy().tobytes() == PAIRS.tobytes()
    assert HASHER.merge(pairs[:0]).shape == (0, 4)


def test_record_stream_keeps_a_result_from_being_reused(cupy_gpu):
    torch = optional_module("torch")
    pairs, side = torch.from_numpy(PAIRS.view(np.int64)).cuda(), torch.cuda.Stream()
    zeros = torch.zeros_like(pairs)
    digests = HASHER.merge(pairs).view(torch.int64)
    kept = digests + 0
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000_000)
        kept.copy_(digests)
    digests.record_stream(side)
    del digests
    HASHER.merge(zeros, check=False)
    torch.cuda.synchronize()
    assert kept.cpu().numpy().tobytes() == HASHER.merge(PAIRS).tobytes()


def test_a_result_too_large_for_pytorch_is_a_memory_error(cupy_gpu):
    torch = optional_module("torch")
    with pytest.raises(MemoryError):
        ntt.extend(torch.zeros((2, 64), dtype=torch.int64, device="cuda"), 2**31)


def test_a_tensor_may_be_on_a_gpu_that_is_not_current(cupy_gpu):
    torch = optional_module("torch")
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    digests = HASHER.merge(torch.from_numpy(PAIRS.view(np.int64)).to("cuda:1"))
    assert (digests.device.index, torch.cuda.current_device()) == (1, 0)
    assert np.array_equal(digests.cpu().numpy(), HASHER.merge(PAIRS))
