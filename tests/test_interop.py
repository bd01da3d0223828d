"""CuPy and PyTorch arrays go in and out as they are, on their own streams."""

import numpy as np
import pytest
from goldilocks_data import edge_elements
from support import optional_module

from modulon import hashes, merkle
from modulon.device.arrays import Call

HASHER = hashes.get("poseidon2")
PAIRS = edge_elements((1 << 12, 8)) >> np.uint64(1)


@pytest.fixture
def card(gpu):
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


def test_cupy_arrays_stay_on_the_card(card):
    cupy = optional_module("cupy")
    pairs, out = cupy.asarray(PAIRS), cupy.empty((len(PAIRS), 4), np.uint64)
    with Call(pairs, None) as call:
        assert call.array(pairs).address == pairs.data.ptr
    assert HASHER.merge(pairs, out=out) is out
    assert np.array_equal(out.get(), HASHER.merge(PAIRS))
    assert np.array_equal(HASHER.merge(pairs[::3]).get(), HASHER.merge(PAIRS[::3]))
    assert isinstance(HASHER.merge(pairs, device="cpu"), cupy.ndarray)


def test_tensors_stay_on_the_card(card):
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


def test_work_is_ordered_on_a_side_stream(card):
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
