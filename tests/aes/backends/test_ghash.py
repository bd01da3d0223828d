"""Each of the GPU's GHASH kernels against the reference."""

import numpy as np
import pytest
from aes_support import as_array, key_for, noise, openssl
from hypothesis import example, given
from hypothesis import strategies as st

import modulon
from modulon import aes
from modulon.aes import reference
from modulon.aes.backends import gpu_variants
from modulon.aes.backends.gpu_ghash import GpuGhash
from modulon.device import registry
from modulon.device.gpu import groups_for


@pytest.fixture(params=["products", "table", "tensor"])
def fold(request, gpu):
    """Off CUDA, a processor runs the table and the twin of the tensor cores."""
    target = registry.get(gpu).target
    if request.param != "products" and not (gpu == "cuda" or target.on_cpu):
        pytest.skip("this kernel is for CUDA")
    if request.param != "tensor":
        return gpu_variants.fold(request.param == "table")
    if gpu == "cuda" and not gpu_variants.has_binary_tensor_cores(target):
        pytest.skip("this GPU has no binary tensor cores")
    return gpu_variants.tensor_fold(gpu == "cuda")


def folded(message, lanes, multiplier):
    padded = message + bytes(-len(message) % 16)
    padded = bytes(-len(padded) % (16 * lanes)) + padded
    sums = [bytes(16)] * lanes
    for i in range(len(padded) // 16):
        product = reference.gf_multiply(sums[i % lanes], multiplier)
        sums[i % lanes] = reference.xor(product, padded[16 * i : 16 * i + 16])
    return b"".join(sums)


@given(
    rows=st.integers(1, 19),
    length=st.integers(1, 400),
    lanes=st.integers(1, 5),
    shift=st.integers(0, 16),
    multiplier=st.binary(min_size=16, max_size=16),
)
@example(rows=1, length=16 * 17 * 9, lanes=17, shift=0, multiplier=b"\xff" * 16)
@example(rows=33, length=84, lanes=1, shift=4, multiplier=noise(16))
@example(rows=2, length=1, lanes=3, shift=1, multiplier=noise(16))
def test_fold_matches_reference(gpu, fold, rows, length, lanes, shift, multiplier):
    device, data = registry.get(gpu), noise(shift + rows * length)
    result = device.upload(np.full(16 * rows * lanes + 16, 7, np.uint8))
    source, warps = (
        device.upload(as_array(data))[shift:],
        groups_for(rows * lanes, fold.lanes_per_warp),
    )
    fold.kernel.launch(
        device,
        warps,
        folded=result,
        source=source,
        rows=rows,
        length=length,
        lanes=lanes,
        power=multiplier,
    )
    messages = (data[start : start + length] for start in range(shift, len(data), length))
    expected = b"".join(folded(message, lanes, multiplier) for message in messages)
    assert bytes(device.download(result)) == expected + b"\7" * 16


def test_gcm_on_each_kernel(gpu, fold, monkeypatch):
    monkeypatch.setattr(GpuGhash, "_fold_for", lambda ghash, key, size: fold)
    key, iv, data = key_for("GCM"), noise(12), noise(70_001)
    assert aes.GCM(key).encrypt(data, iv, device=gpu) == openssl("GCM", key, data, iv)


@pytest.mark.parametrize(("rows", "length"), [(1, 7_000_003), (40_001, 333), (5, 1_048_560)])
def test_more_work_than_the_gpu_holds_at_once(gpu, rows, length):
    if registry.get(gpu).target.on_cpu:
        pytest.skip("a processor is filled by the small cases")
    data = as_array(noise(rows * length)).reshape(rows, length)
    ivs, cipher = as_array(noise(12 * rows)).reshape(rows, 12), aes.GCM(key_for("GCM"))
    tags = cipher.encrypt(modulon.to_device(data, gpu), ivs)[1]
    assert np.array_equal(modulon.to_host(tags), cipher.encrypt(data, ivs)[1])
