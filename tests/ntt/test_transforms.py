import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ntt_data import FIELDS, P, assert_as_reference, elements

import modulon
from modulon import ntt
from modulon.device import memory, registry
from modulon.field import prime_fields
from modulon.ntt import reference
from modulon.ntt.backends import cpu, gpu, gpu_passes

OPERATIONS = [ntt.forward, ntt.inverse, ntt.extend]


@pytest.mark.parametrize("p", [P, 97])
@pytest.mark.parametrize("size", [1, 2, 8])
def test_reference_is_the_definition(p, size):
    field, coefficients = prime_fields.get(p), elements(size, p).tolist()

    def values_at(offset, count):
        points = (offset * pow(field.root(count), i, p) for i in range(count))
        return [sum(c * x**j for j, c in enumerate(coefficients)) % p for x in points]

    assert reference.forward(coefficients, field, 5) == values_at(5, size)
    assert reference.inverse(values_at(5, size), field, 5) == coefficients
    assert reference.extend(values_at(1, size), 4, field, 5) == values_at(5, 4 * size)
    extended = ntt.extend(values_at(1, size), 4, modulus=p, offset=5, device="python")
    assert extended.tolist() == values_at(5, 4 * size)


@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize("log_size", range(14))
def test_every_size(fast_device, p, log_size):
    data = elements(1 << log_size, p)
    assert_as_reference(ntt.forward, fast_device, data, modulus=p)
    assert_as_reference(ntt.inverse, fast_device, data, modulus=p, convention="plonky3", offset=3)


@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize("count", [2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65])
def test_batches_either_side_of_lanes_and_tiles(fast_device, p, count):
    for operation in OPERATIONS:
        assert_as_reference(operation, fast_device, elements((8, count), p), modulus=p)
        assert_as_reference(operation, fast_device, elements((count, 8), p), modulus=p, axis=-1)


@pytest.mark.parametrize("p", [3, 5, 17, 257, 12289, 998244353, ntt.KOALABEAR, 2**31 - 1])
def test_users_primes_at_their_largest_sizes(fast_device, p):
    size = 1 << min(prime_fields.get(p).two_adicity, 12)
    data = elements(size, p)
    assert_as_reference(ntt.forward, fast_device, data, modulus=p, offset=p - 1)
    assert_as_reference(ntt.inverse, fast_device, data, modulus=p)
    assert_as_reference(ntt.extend, fast_device, data[::2], 2, modulus=p)


@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize(
    ("size", "blowup"), [(1, 1), (1, 8), (8, 1), (1, 4096), (4, 1024), (512, 8)]
)
def test_blowups(fast_device, p, size, blowup):
    assert_as_reference(
        ntt.extend, fast_device, elements((2, size, 1), p), blowup, modulus=p, axis=1
    )


@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize("lengths", [(4, 4), (4, 1, 4), (1, 4, 1, 1), (4, 1, 1, 1, 1)])
def test_many_passes(fast_device, p, lengths, monkeypatch):
    """The route of the largest transforms, with twiddles by a running product, at a small size."""
    for backend in (cpu.CpuBackend, gpu.GpuBackend):
        monkeypatch.setattr(backend, "pass_lengths", lambda *arguments: lengths)
    monkeypatch.setattr(gpu_passes, "_MAX_LOG_FULL_TABLE", 0)
    monkeypatch.setattr(gpu_passes, "launcher", gpu_passes.launcher.__wrapped__)
    data = elements((2, 1 << sum(lengths), 3), p)
    keywords = {"modulus": p, "axis": 1, "offset": 11}
    for operation in (ntt.forward, ntt.inverse):
        expected = operation(data, device="python", **keywords)
        for check in (True, False):
            there = modulon.to_device(data.copy(), fast_device)
            result = operation(there, check=check, **keywords)
            assert np.array_equal(modulon.to_host(there), data)
            assert operation(there, out=there, check=check, **keywords) is there
            assert np.array_equal(modulon.to_host(result), expected)
            assert np.array_equal(modulon.to_host(there), expected)
    data[1, -1, 2] = p
    there = modulon.to_device(data.copy(), fast_device)
    with pytest.raises(ValueError, match=f"is {p};"):
        ntt.forward(there, out=there, **keywords)
    assert np.array_equal(modulon.to_host(there), data)


@pytest.mark.parametrize(("p", "shape"), [(P, (1024,)), (P, (128, 3)), (ntt.BABYBEAR, (1 << 13,))])
def test_long_passes_in_each_layout(long_passes, p, shape):
    assert_as_reference(ntt.forward, long_passes, elements(shape, p), modulus=p, offset=7)


@pytest.mark.parametrize("p", FIELDS)
def test_inputs_that_make_the_largest_sums(long_passes, p):
    """Square waves at every frequency, and in both phases, between the extreme words."""
    waves = (np.arange(1024)[:, None] >> np.arange(11)) & 1
    extremes = [(0, p - 1), (p - 1, 0), (0, (p - 2) % 2**32), (p - 2, 1)]
    data = np.hstack([np.array(pair, np.uint64)[waves] for pair in extremes])
    assert_as_reference(ntt.forward, long_passes, data, modulus=p, offset=p // 2)
    assert_as_reference(ntt.inverse, long_passes, data, modulus=p)


@given(
    operation=st.sampled_from(OPERATIONS),
    p=st.sampled_from(FIELDS),
    shape=st.tuples(st.integers(1, 3), st.sampled_from([1, 4, 8, 64]), st.integers(1, 5)),
    convention=st.sampled_from(["winterfell", "plonky3"]),
    offset=st.integers(1, ntt.BABYBEAR - 1),
)
def test_random_calls(fast_device, operation, p, shape, convention, offset):
    keywords = {"modulus": p, "axis": 1, "convention": convention, "offset": offset}
    assert_as_reference(operation, fast_device, elements(shape, p, seed=offset), **keywords)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("p", FIELDS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (2, 4, 3), (1, 512), (9, 128)])
@pytest.mark.parametrize("where", [None, "cpu"])
def test_small_calls(operation, p, shape, where):
    data, keywords = elements(shape, p), {"modulus": p, "axis": 1, "offset": 5}
    for form in (data, np.asfortranarray(data)):
        assert_as_reference(operation, where, form, **keywords)
    data.flat[-1] = p
    with pytest.raises(ValueError, match=f"is {p};"):
        operation(data, device=where, **keywords)


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1, -4])
def test_any_axis(device, axis):
    data, field = elements((2, 4, 1, 8)), prime_fields.get(P)
    expected = np.apply_along_axis(
        lambda line: np.array(reference.forward(line.tolist(), field), np.uint64), axis, data
    )
    assert np.array_equal(ntt.forward(data, axis=axis, device=device), expected)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_arrays_in_any_layout(device, operation):
    data = elements((8, 6))
    expected = operation(data, device="python")
    misaligned = np.frombuffer(b"\0" + data.tobytes(), np.uint64, offset=1).reshape(data.shape)
    strided = np.repeat(data[::-1], 2, axis=1)[::-1, ::2]
    for form in (np.asfortranarray(data), misaligned, strided, data.astype(">u8"), data.tolist()):
        np.testing.assert_array_equal(operation(form, device=device), expected, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("p", FIELDS)
def test_result_is_narrow_only_if_input_and_modulus_are(device, p, dtype):
    data = np.arange(8, dtype=dtype)
    narrow = p != P and data.itemsize <= 4
    for operation in OPERATIONS:
        result = operation(data, modulus=p, device=device)
        assert result.dtype == (np.uint32 if narrow else np.uint64)
        assert result.tolist() == operation(data.tolist(), modulus=p, device="python").tolist()


def test_empty_batches(device):
    assert ntt.forward(np.empty((8, 0), np.uint64), device=device).shape == (8, 0)
    assert ntt.extend(np.empty((0, 8), np.uint64), 2, axis=1, device=device).shape == (0, 16)


def test_out_may_overlap_the_input(device):
    memory = elements(80)
    there = modulon.to_device(memory.copy(), device)
    ntt.forward(there[:64], out=there[16:], device=device)
    assert np.array_equal(modulon.to_host(there[16:]), ntt.forward(memory[:64], device="python"))
    there = modulon.to_device(memory.copy(), device)
    ntt.extend(there[:8], out=there[:64], device=device)
    assert np.array_equal(modulon.to_host(there[:64]), ntt.extend(memory[:8], device="python"))


def test_results_stay_with_the_input(gpu):
    data = elements((8, 3))
    there = modulon.to_device(data, gpu)
    for device in (None, "cpu"):
        result = ntt.extend(there, device=device)
        assert type(result) is type(there)
        assert modulon.last_kernel().startswith("ntt.")
        assert f" on {device or gpu}" in modulon.last_kernel()
        assert np.array_equal(modulon.to_host(result), ntt.extend(data, device="python"))


def test_host_data_larger_than_the_gpu(gpu, monkeypatch):
    device = registry.get(gpu)
    monkeypatch.setattr(memory, "PIECE_BYTES", 0)
    monkeypatch.setattr(device, "max_array_bytes", 4096)
    data = elements((64, 21))
    assert data.nbytes > device.max_array_bytes
    assert_as_reference(ntt.extend, gpu, data[:8])
    assert_as_reference(ntt.multiply, gpu, data[:5], data[5:9])
    expected = ntt.forward(data, device="python")
    assert np.array_equal(ntt.forward(data, out=data, device=gpu), expected)
    # Several matrices, with a result that overlaps the input and starts elsewhere.
    words = elements(3 * 64 * 21)
    given, out = words[: 2 * 64 * 21].reshape(2, 64, 21), words[64 * 21 :].reshape(2, 64, 21)
    expected = ntt.forward(given, axis=1, device="python")
    assert np.array_equal(ntt.forward(given, axis=1, out=out, device=gpu), expected)


def test_long_host_batches_stream(gpu):
    data = elements((40_000, 64))
    assert np.array_equal(ntt.forward(data, axis=1, device=gpu), ntt.forward(data, axis=1))


def test_calls_from_many_threads(fast_device):
    inputs = [elements(4096, seed=seed) for seed in range(4)]
    # The CPU kernels must fit the small stacks that musl gives.
    usual = threading.stack_size(128 << 10 if fast_device == "cpu" else 0)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda data: ntt.inverse(data, device=fast_device), inputs))
    finally:
        threading.stack_size(usual)
    assert np.array_equal(found, ntt.inverse(np.array(inputs), axis=1, device="python"))
