"""One encrypted safetensors file, against the real safetensors and tink, and against damage."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checkpoint_support import noise, plain_file, summary
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from support import optional_module
from tink_support import Tink, opened, sealed

import modulon
from modulon import VerificationError, aes, checkpoints
from modulon.checkpoints import slices
from modulon.errors import InputError, InputTypeError

NUMPY_TYPES = [np.dtype(code).type for code in "?bBhHiIlLefdF"]
ADDED_TYPES = {
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}
TENSORS = {np.dtype(dtype).name: noise((3, 7), dtype) for dtype in NUMPY_TYPES}
TENSORS |= {"scalar": np.array(1.5), "empty": np.zeros((2, 0)), "long": noise((5, 999), np.int32)}
TENSORS |= {name: noise(1) for name in ("", 'é"\\\n\0\x7f', "\U0001f600", "\uffff")}


@pytest.fixture
def tink(key):
    key.save("key.json")
    return Tink(Path("key.json").read_text())


@pytest.mark.parametrize("metadata", [None, {}, {"format": "np\né"}])
def test_tink_finds_the_bytes_that_safetensors_writes(tink, metadata):
    checkpoints.save_file(TENSORS, "model.enc", "key.json", metadata, aad=b"v1")
    theirs = optional_module("safetensors.numpy").save(TENSORS, metadata)
    assert tink.decrypt(Path("model.enc").read_bytes(), b"v1") == theirs


def test_what_safetensors_and_tink_wrote_is_read_as_safetensors_reads_it(tink, fast_device):
    optional_module("safetensors.numpy").save_file(TENSORS, "plain", {"a": "b"})
    Path("model.enc").write_bytes(tink.encrypt(Path("plain").read_bytes(), b""))
    with (
        optional_module("safetensors").safe_open("plain", "np") as theirs,
        checkpoints.safe_open("model.enc", "key.json", "np", fast_device) as ours,
    ):
        assert not [name for name in dir(theirs) if not hasattr(ours, name)]
        assert (ours.keys(), ours.metadata()) == (theirs.keys(), theirs.metadata())
        assert ours.offset_keys() == theirs.offset_keys()
        assert summary(ours.get_tensors()) == summary(theirs.get_tensors()) == summary(TENSORS)
        for name in TENSORS:
            one, other = ours.get_slice(name), theirs.get_slice(name)
            assert (one.get_shape(), one.get_dtype()) == (other.get_shape(), other.get_dtype())
            assert summary({name: one[...]}) == summary({name: TENSORS[name]})


def test_arrays_on_a_gpu_and_on_the_host_share_a_file(key, gpu):
    mixed = TENSORS | {name: modulon.to_device(TENSORS[name], gpu) for name in ("long", "int8")}
    for device in (None, "cpu", gpu):
        saved = checkpoints.save(mixed, key, device=device)
        assert opened(saved, key) == opened(checkpoints.save(TENSORS, key), key)
    framework = "numpy" if gpu == "opencl" else "cupy"
    loaded = checkpoints.load(saved, key, framework, gpu)
    assert {type(array) for array in loaded.values()} == {type(mixed["long"])}
    assert summary(loaded) == summary(TENSORS)


def test_the_reference_saves_and_loads(key):
    tensors = {"a": noise(5, np.float32)}
    saved = checkpoints.save(tensors, key, device="python")
    assert summary(checkpoints.load(saved, key, "numpy", "python")) == summary(tensors)


def test_numpy_gets_the_types_of_ml_dtypes(key):
    tensors = {code: noise((2, 3), dtype) for code, dtype in ADDED_TYPES.items()}
    saved = checkpoints.save(tensors, key)
    for code, found in optional_module("safetensors").deserialize(opened(saved, key)):
        assert (found["dtype"], found["data"]) == (code, tensors[code].tobytes())
    assert summary(checkpoints.load(saved, key, "numpy")) == summary(tensors)


def test_values_are_saved_whatever_their_layout(key):
    base = np.arange(24.0).reshape(4, 6)
    tensors = {
        "big-endian": base.astype(">c8").T,
        "fortran": np.asfortranarray(base),
        "reversed": base[::-1, ::2],
        "broadcast": np.broadcast_to(base[0], (3, 6)),
        "tied": base,
        "unaligned": np.frombuffer(b"\0" + base.tobytes(), np.float64, offset=1),
        "scalar": np.float32(2),
        "big-endian scalar": np.array(258, ">i2"),
    }
    for name, array in checkpoints.load(checkpoints.save(tensors, key), key, "numpy").items():
        assert array.dtype.name == tensors[name].dtype.name
        assert array.tolist() == tensors[name].tolist()


def test_an_odd_header_and_odd_types_spoil_no_other_tensor(key):
    fields = {
        "six": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]},
        "four": {"dtype": "F4", "shape": [2], "data_offsets": [3, 4]},
        "flags": {"dtype": "BOOL", "shape": [3], "data_offsets": [4, 7]},
        "wide": {"dtype": "F64", "shape": [1], "data_offsets": [7, 15]},
    }
    saved = sealed(plain_file(fields, bytes(4) + b"\0\1\7" + np.float64(2.5).tobytes()), key)
    with checkpoints.safe_open(io.BytesIO(saved), key, "numpy") as file:
        wide = file.get_tensor("wide")
        assert (wide.tolist(), wide.flags.aligned, wide.flags.writeable) == ([2.5], True, True)
        assert file.get_tensor("flags").tolist() == [False, True, True]
        for name in ("six", "four"):
            with pytest.raises(InputTypeError, match=f"'{name}'.*{fields[name]['dtype']}"):
                file.get_tensor(name)


@st.composite
def indexed(draw):
    shape = draw(array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=9))
    index = draw(basic_indices(shape, allow_newaxis=True))
    items = index if isinstance(index, tuple) else (index,)
    forward = (
        slice(x.stop, x.start, -x.step) if isinstance(x, slice) and (x.step or 1) < 0 else x
        for x in items
    )
    return noise(shape, draw(st.sampled_from([np.uint8, np.int16, np.int64]))), tuple(forward)


@settings(max_examples=60)
@given(indexed(), st.sampled_from([16, 300, 1 << 20]), st.sampled_from([20, 1 << 20]))
def test_a_slice_is_numpys(key, case, staging, skipped):
    array, index = case
    with (
        pytest.MonkeyPatch.context() as patch,
        checkpoints.safe_open(io.BytesIO(checkpoints.save({"a": array}, key)), key, "np") as file,
    ):
        patch.setattr(slices, "STAGING_BYTES", staging)
        patch.setattr(slices, "SKIPPED_BYTES", skipped)
        assert summary({"a": file.get_slice("a")[index]}) == summary({"a": array[index].copy()})


def test_lists_in_an_index_are_numpys(key):
    array, at = noise((6, 5, 400), np.int16), np.s_
    indices = [4, -5, 4], [], range(1, 6, 2), at[..., np.array([399, 7])], at[1::2, [3], None]
    indices += at[2, :, [9, 8]], at[[1, 2], ..., [30, 20]], at[None, -1, ..., [2], 5:2]
    with checkpoints.safe_open(io.BytesIO(checkpoints.save({"a": array}, key)), key, "np") as file:
        for index in indices:
            assert summary({"a": file.get_slice("a")[index]}) == summary({"a": array[index]})


def test_slices_are_picked_on_a_gpu_in_bounded_memory(key, gpu, monkeypatch):
    array, sizes, pick = noise((12, 10, 33), np.int16), [], slices._pick
    monkeypatch.setattr(slices, "STAGING_BYTES", 8000)
    framework = "numpy" if gpu == "opencl" else "cupy"
    saved = io.BytesIO(checkpoints.save({"a": array}, key))

    def recording(target, staging, runs):
        sizes.append(staging.nbytes)
        pick(target, staging, runs)

    monkeypatch.setattr(slices, "_pick", recording)
    with checkpoints.safe_open(saved, key, framework, gpu) as file:
        for index in (np.s_[3:9], np.s_[:, 5:], np.s_[1::5, ::3, 2:30:4], np.s_[..., -1]):
            assert summary({"a": file.get_slice("a")[index]}) == summary({"a": array[index]})
    assert 0 < max(sizes) <= 8000


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (3, IndexError),
        (-4, IndexError),
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        ((None,) * 64, IndexError),
        (np.s_[::-1], InputError),
        (np.s_[::0], InputError),
        *((index, InputTypeError) for index in ([True], [[0]], True, 1.0, np.s_[:1.5], np.eye(2))),
        ([0, 3], IndexError),
    ],
)
def test_a_bad_index_is_refused(key, index, error):
    file = checkpoints.safe_open(io.BytesIO(checkpoints.save(TENSORS, key)), key, "numpy")
    with file, pytest.raises(error):
        file.get_slice("int8")[index]


class Watched(io.BytesIO):
    """A file that notes which segments of 4096 bytes are read."""

    def __init__(self, data):
        super().__init__(data)
        self.segments = set()

    def readinto(self, buffer):
        start, count = self.tell(), super().readinto(buffer)
        self.segments |= {place // 4096 for place in range(start, start + count)}
        return count


def test_only_the_segments_that_are_needed_are_read(key, fast_device, monkeypatch):
    monkeypatch.setattr(slices, "SKIPPED_BYTES", 4096)
    tensors = {name: noise((10, 10_000), seed=seed) for seed, name in enumerate("abc")}
    source = Watched(checkpoints.save(tensors, key))
    plaintext = opened(source.getvalue(), key)
    places = plaintext.index(tensors["b"].tobytes()) + np.arange(100_000).reshape(10, -1)
    framework = "cupy" if fast_device in ("cuda", "hip") else "numpy"
    with checkpoints.safe_open(source, key, framework, fast_device) as file:
        assert source.segments <= {0, 1, len(source.getvalue()) // 4096}
        for index in (None, np.s_[4:6], np.s_[::4], np.s_[:, :10]):
            source.segments.clear()
            found = file.get_tensor("b") if index is None else file.get_slice("b")[index]
            assert modulon.to_host(found).tobytes() == tensors["b"][index].tobytes()
            assert source.segments == set(((places[index] + 40) // 4080).flat)


def test_damage_is_found_by_the_read_that_meets_it(key, fast_device):
    tensors = {"a": noise(9000), "b": noise(30_000)}
    saved = bytearray(checkpoints.save(tensors, key))
    saved[20_000] ^= 1
    framework = "cupy" if fast_device in ("cuda", "hip") else "numpy"
    with checkpoints.safe_open(io.BytesIO(saved), key, framework, fast_device) as file:
        for read in (file.get_tensors, lambda: file.get_slice("b")[::2]):
            with pytest.raises(VerificationError, match="segment 4"):
                read()
        assert modulon.to_host(file.get_tensor("a")).tobytes() == tensors["a"].tobytes()


def test_a_wrong_key_or_length_is_found_on_opening(key):
    saved = checkpoints.save(TENSORS, key, aad=b"a")
    cases = [(saved, aes.Keyset.generate(segment_size=4096), b"a"), (saved, key, b"b")]
    cases += [(data, key, b"a") for data in (b"", saved[:8192], saved[:-1], saved + b"\0")]
    for data, keyset, aad in cases:
        with pytest.raises(VerificationError):
            checkpoints.safe_open(io.BytesIO(data), keyset, "numpy", aad=aad)


def test_threads_share_a_file_until_it_is_closed(key):
    checkpoints.save_file(TENSORS, "model.enc", key)
    with checkpoints.safe_open("model.enc", key, "numpy") as file, ThreadPoolExecutor(4) as pool:
        found = dict(zip(TENSORS, pool.map(file.get_tensor, TENSORS), strict=True))
        part = file.get_slice("long")
        with pytest.raises(KeyError, match=r"^model\.enc has no tensor 'absent'$"):
            file.get_slice("absent")
    assert summary(found) == summary(TENSORS)
    with pytest.raises(InputError, match="closed"):
        part[0]


@pytest.mark.parametrize(
    ("tensors", "metadata", "cause"),
    [
        ([np.zeros(1)], None, "must be a dict"),
        ({1: np.zeros(1)}, None, "name must be a str"),
        ({"\ud800": np.zeros(1)}, None, "surrogate"),
        ({"__metadata__": np.zeros(1)}, None, "metadata="),
        ({"a": [1]}, None, "'a'.*not list"),
        ({"a": np.zeros(1, complex)}, None, "no type for complex128"),
        ({"a": np.zeros(1, object)}, None, "no type for object"),
        ({"a": np.zeros(1, ml_dtypes.float8_e4m3)}, None, "no type for float8_e4m3"),
        ({"a": noise(99_999), "b": np.ma.masked_all(1, np.uint8)}, None, "masked"),
        ({"a": np.zeros((0, 2**61), np.uint8)}, None, "'a'.*too large"),
        ({}, {"epoch": 3}, r"metadata\['epoch'\] must be a str"),
        ({}, "text", "metadata must be a dict"),
    ],
)
def test_a_failed_save_leaves_the_earlier_file(key, tensors, metadata, cause):
    checkpoints.save_file({}, "model.enc", key)
    with pytest.raises((InputError, InputTypeError), match=cause):
        checkpoints.save_file(tensors, "model.enc", key, metadata)
    assert checkpoints.load_file("model.enc", key, "numpy") == {}
    assert list(Path().iterdir()) == [Path("model.enc")]


def test_the_key_and_a_kept_file_are_not_replaced(key):
    key.save("key.json")
    with pytest.raises(InputError, match="the key"):
        checkpoints.save_file(TENSORS, "key.json", key)
    checkpoints.save_file({}, "model.enc", key)
    with pytest.raises(FileExistsError):
        checkpoints.save_file(TENSORS, "model.enc", key, overwrite=False)


@pytest.mark.parametrize(
    ("framework", "where", "cause"),
    [
        ("tf", None, "'pt', 'numpy' or 'cupy'"),
        (None, None, "must be a str"),
        ("numpy", "cuda", "NumPy has no arrays on cuda"),
        ("numpy", 1, "NumPy has no arrays on cuda:1"),
        ("numpy", -1, "at least 0"),
        ("numpy", True, "not bool"),
        ("numpy", "mps", "unknown device"),
        ("cupy", "cpu", "CuPy has no arrays on cpu"),
    ],
)
def test_a_framework_and_a_device_must_agree(key, framework, where, cause):
    with pytest.raises((InputError, InputTypeError), match=cause):
        checkpoints.load(checkpoints.save({}, key), key, framework, where)


def test_a_source_must_be_a_file_that_can_seek(key):
    with pytest.raises(InputTypeError, match="not bytes"):
        checkpoints.load_file(checkpoints.save({}, key), key, "numpy")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb"):
        with pytest.raises(InputError, match="cannot seek"):
            checkpoints.load_file(pipe, key, "numpy")
        assert not pipe.closed
