"""PyTorch's tensors, on the host and on CUDA, and CuPy's arrays."""

import io

import ml_dtypes
import numpy as np
import pytest
from checkpoint_support import noise, plain_file
from support import optional_module, unavailable
from tink_support import opened, sealed

from modulon import aes, checkpoints
from modulon.device import registry
from modulon.errors import InputError, InputTypeError

TYPES = """
    bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64
    complex64 float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz
    float4_e2m1fn_x2
"""
BUSY_CYCLES = 200_000_000  # about a tenth of a second


@pytest.fixture
def torch():
    return optional_module("torch")


@pytest.fixture
def cuda():
    if isinstance(reason := registry.find("cuda"), str):
        unavailable("cuda", reason)


@pytest.fixture(params=["cpu", "cuda"])
def place(request, torch):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


def test_every_type_is_stored_as_safetensors_stores_it(key, torch, place):
    raw = {name: noise((3, 8), np.bool_ if name == "bool" else np.uint8) for name in TYPES.split()}

    def tensors(device):
        words = {name: torch.tensor(x.view(np.uint8), device=device) for name, x in raw.items()}
        typed = {name: x.view(getattr(torch, name)) for name, x in words.items()}
        empty = torch.empty((0, 2), dtype=torch.bfloat16, device=device)
        return typed | {"scalar": torch.tensor(2.5, device=device), "empty": empty}

    theirs = optional_module("safetensors.torch").save(tensors("cpu"), {"format": "pt"})
    assert opened(checkpoints.save(tensors(place), key, {"format": "pt"}), key) == theirs
    loaded = checkpoints.load(sealed(theirs, key), key, "pt", torch.device(place))
    assert {name: (x.dtype, x.shape, x.device) for name, x in loaded.items()} == {
        name: (x.dtype, x.shape, x.device) for name, x in tensors(place).items()
    }
    assert loaded["scalar"].item() == 2.5
    for name, array in raw.items():
        assert loaded[name].view(torch.uint8).cpu().numpy().tobytes() == array.tobytes()
        assert loaded[name].data_ptr() % 64 == 0


def test_views_parameters_and_tied_weights_are_saved_by_value(key, torch, place):
    weight = torch.nn.Parameter(torch.arange(12.0, device=place).reshape(3, 4))
    waves = torch.complex(weight, weight + 1)
    tensors = {"embedding": weight, "head": weight, "transposed": weight.bfloat16().T}
    tensors |= {"conjugate": waves.conj(), "negated": waves.conj().imag, "one": weight[1:2, 2]}
    tensors |= {"expanded": weight[0].expand(2, 4), "host": torch.ones(3), "numpy": np.ones(2)}
    tensors |= {"odd address": torch.arange(9, dtype=torch.uint8, device=place)[1:]}
    loaded = checkpoints.load(checkpoints.save(tensors, key), key, "pt", place)
    assert {name: x.tolist() for name, x in loaded.items()} == {
        name: x.tolist() for name, x in tensors.items()
    }
    assert loaded["embedding"].data_ptr() != loaded["head"].data_ptr()
    assert not loaded["head"].requires_grad


def test_slices_of_tensors(key, torch, place):
    weight = torch.arange(6000.0).reshape(60, 100).bfloat16()
    pairs = torch.tensor(noise((8, 4)))
    f4 = pairs.to(place).view(torch.float4_e2m1fn_x2).T
    saved = io.BytesIO(checkpoints.save({"w": weight, "f4": f4}, key))
    with checkpoints.safe_open(saved, key, "pt", place) as file:
        indices = np.s_[30:], np.s_[:, 50:], np.s_[3, 4], np.s_[5:2], np.s_[None, ::7, 1::9]
        for index in (*indices, np.s_[..., [70, -50]], torch.tensor([9, 2]), np.s_[3, None, [1]]):
            part = file.get_slice("w")[index]
            assert part.device.type == place
            assert torch.equal(part.cpu(), weight[index])
        with pytest.raises(InputTypeError, match="mask"):
            file.get_slice("w")[torch.ones(60, dtype=torch.uint8)]
        nibbles = file.get_slice("f4")
        assert (nibbles.get_shape(), nibbles.get_dtype()) == ([4, 16], "F4")
        assert nibbles[1:, 4:10].view(torch.uint8).tolist() == pairs.T[1:, 2:5].tolist()
        with pytest.raises(InputTypeError, match="cannot hold a list"):
            nibbles[[0, 1]]
        for index in (np.s_[:, 1:3], np.s_[:, :3], np.s_[:, ::2], np.s_[0, 0], np.s_[..., None]):
            with pytest.raises(InputError, match="pairs"):
                nibbles[index]


def test_what_pytorch_or_safetensors_lacks_is_refused(key, torch):
    pair = torch.zeros((), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    unfit = torch.eye(2).to_sparse(), torch.empty(2, device="meta"), torch.eye(2).cdouble(), pair

    class Sharded(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise NotImplementedError

    freed, sharded = torch.ones(9), torch.Tensor._make_wrapper_subclass(Sharded, [2])
    freed.untyped_storage().resize_(0)  # as FSDP does between steps
    with pytest.raises(InputError, match="64 axes"):
        checkpoints.save({"a": torch.zeros([1] * 65)}, key)
    for tensor in (*unfit, freed, sharded, torch.nn.UninitializedParameter()):
        with pytest.raises(InputTypeError, match="cannot save 'a'"):
            checkpoints.save({"a": tensor}, key)
    for code, shape in (("F6_E3M2", [4]), ("F4", [2, 3])):
        plain = plain_file({"a": {"dtype": code, "shape": shape, "data_offsets": [0, 3]}}, bytes(3))
        with pytest.raises(InputTypeError, match="cannot load 'a': PyTorch"):
            checkpoints.load(sealed(plain, key), key)
    with pytest.raises(InputError, match="no tensors on opencl"):
        checkpoints.load(checkpoints.save({}, key), key, "pt", "opencl")


@pytest.mark.parametrize("where", [0, "cuda", "cuda:0"])
def test_work_on_a_stream_of_pytorchs_is_waited_for(torch, cuda, where):
    key, size = aes.Keyset.generate(), 10_000_000
    checkpoints.save_file({"w": torch.zeros(size, device="cuda")}, "model.enc", key)  # compiles
    checkpoints.load_file("model.enc", key, "pt", where)
    with torch.cuda.stream(torch.cuda.Stream()):
        weight = torch.zeros(size, device="cuda")
        torch.cuda._sleep(BUSY_CYCLES)
        weight += 1
        checkpoints.save_file({"w": weight, "strided": weight[::2]}, "model.enc", key)
        torch.cuda._sleep(BUSY_CYCLES)
        weight.fill_(7)
        del weight  # the load gets this memory, which the stream has yet to fill
        loaded = checkpoints.load_file("model.enc", key, "pt", where)
    torch.cuda.synchronize()
    assert [(x.device.index, bool((x == 1).all())) for x in loaded.values()] == [(0, True)] * 2


def test_cupy_arrays_on_a_stream(key, cuda):
    cupy = optional_module("cupy")
    host = noise((300, 500), np.int32)
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.asarray(host) ^ 1
        tensors = {"a": array, "t": array.T, "scalar": array[1, 2], "empty": array[:0]}
        checkpoints.save_file(tensors, "model.enc", key)
        loaded = checkpoints.load_file("model.enc", key, "cupy")
        with checkpoints.safe_open("model.enc", key, "cupy", 0) as file:
            loaded["part"] = file.get_slice("a")[::2, 100:]
            loaded["rows"] = file.get_slice("a")[[7, 2]]
    host ^= 1
    expected = {"a": host, "t": host.T, "scalar": host[1, 2], "empty": host[:0]}
    for name, values in (expected | {"part": host[::2, 100:], "rows": host[[7, 2]]}).items():
        assert isinstance(loaded[name], cupy.ndarray)
        np.testing.assert_array_equal(loaded[name].get(), values, strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_cupy_holds_the_types_of_ml_dtypes(key, cuda, dtype):
    saved = checkpoints.save({"a": noise((3, 5), dtype)}, key)
    loaded = checkpoints.load(saved, key, "cupy")
    assert (loaded["a"].dtype, loaded["a"].shape) == (dtype, (3, 5))
    assert opened(checkpoints.save(loaded, key), key) == opened(saved, key)
