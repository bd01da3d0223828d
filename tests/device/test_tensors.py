"""PyTorch's tensors of any type and layout go in, and autograd hears of every write."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import optional_module, unavailable

import modulon
from modulon import aes, hashes, merkle, ntt, rns
from modulon.device import registry

KEY, IV = bytes(range(16)), bytes(16)
BASIS = rns.Basis.standard(2)
HASHER = hashes.get("poseidon2")


@pytest.fixture
def torch():
    return optional_module("torch")


@pytest.fixture(params=["cpu", "cuda"])
def place(request, torch):
    if request.param == "cuda" and isinstance(reason := registry.find("cuda"), str):
        unavailable("cuda", reason)
    return request.param


def refused_tag(words, out):
    with pytest.raises(modulon.VerificationError):
        aes.GCM(KEY).decrypt(words(4), IV[:12], bytes(16), out=out)


def through_a_file(words, out):

    file, keyset = io.BytesIO(), aes.Keyset.generate()
    aes.encrypt_array(bytes(32), file, keyset)
    aes.decrypt_array(io.BytesIO(file.getvalue()), keyset, out=out)


# Each fills 32 bytes, which it is given as this type and shape. `words` makes its inputs.
WRITERS = {
    "merge": ("uint64", 4, lambda words, out: HASHER.merge(words(8), out=out)),
    "hash_elements": ("uint64", 4, lambda words, out: HASHER.hash_elements(words(3), out=out)),
    "with_int": ("uint64", 4, lambda words, out: HASHER.merge_with_int(words(4), 1, out=out)),
    "forward": ("uint64", 4, lambda words, out: ntt.forward(words(4), out=out)),
    "extend": ("uint64", 4, lambda words, out: ntt.extend(words(2), 2, out=out)),
    "multiply": ("uint64", 4, lambda words, out: ntt.multiply(words(2), words(3), out=out)),
    "encode": ("uint32", (2, 4), lambda words, out: BASIS.encode(words(4), out=out)),
    "negate": ("uint32", (2, 4), lambda words, out: BASIS.negate(BASIS.encode(words(4)), out=out)),
    "log": ("float64", 4, lambda words, out: BASIS.log_magnitude(BASIS.encode(words(4)), out=out)),
    "ctr": ("float32", 8, lambda words, out: aes.CTR(KEY).encrypt(words(4), IV, out=out)),
    "in place": ("float32", 8, lambda words, out: aes.CBC(KEY).encrypt(out, IV, out=out)),
    "xts": ("uint8", 32, lambda words, out: aes.XTS(KEY + IV).encrypt(words(4), IV, out=out)),
    "gcm": ("uint8", 32, lambda words, out: aes.GCM(KEY).encrypt(words(4), IV, out=out)),
    "refused tag": ("float32", 8, refused_tag),
    "file": ("float32", 8, through_a_file),
    "random bytes": ("float32", 8, lambda words, out: aes.Keystream(KEY).bytes(out=out)),
    "random words": ("uint64", 4, lambda words, out: aes.Keystream(KEY).integers(9, out=out)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_stops_a_backward_pass_that_saved_the_tensor(torch, place, writer):
    dtype, shape, write = WRITERS[writer]
    weights = torch.ones(16, device=place, requires_grad=True)
    saved = torch.ones(16, device=place)
    loss = (weights * saved).sum()
    out = saved[8:].view(getattr(torch, dtype)).reshape(shape)
    write(lambda count: torch.arange(1, count + 1, device=place), out)
    assert saved[:8].tolist() == [1] * 8 != saved[8:].tolist()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_updating_a_tree_counts_as_a_write_to_its_views(torch, place):
    tree = merkle.build(torch.ones((2, 4), dtype=torch.int64, device=place))
    weights = torch.ones(4, device=place, requires_grad=True)
    loss = (weights * tree.leaves.view(torch.int64)).sum()
    tree.update(0, [5, 6, 7, 8])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_unpadded_text_is_a_view_of_its_out(torch, place):
    sealed = aes.ECB(KEY).encrypt(torch.ones(5, dtype=torch.uint8, device=place), padding=True)
    text = aes.ECB(KEY).decrypt(sealed, padding=True, out=sealed)
    before = text._version
    assert text.tolist() == [1] * 5
    sealed.zero_()
    assert (text.tolist(), text._version) == ([0] * 5, before + 1)


def test_bytes_written_to_a_tensor_count_too(torch):
    out = torch.zeros(4)
    aes.CTR(KEY).encrypt(bytes(16), IV, out=out)
    assert out._version > 0


def test_a_refused_out_and_an_input_keep_their_versions(torch, place):
    data, out = torch.zeros(8, dtype=torch.int64, device=place), torch.zeros(3, device=place)
    for write in (
        lambda: HASHER.merge(data, out=out),
        lambda: aes.ECB(KEY).encrypt(data, out=out),
        lambda: aes.Keystream(KEY).integers(9, out=out),
    ):
        with pytest.raises((TypeError, ValueError), match="out has"):
            write()
    HASHER.merge(data)
    assert (data._version, out._version) == (0, 0)


def test_an_out_that_pytorch_would_refuse_is_refused(torch, place):
    leaf = torch.ones(4, device=place, requires_grad=True)
    with torch.inference_mode():
        inferred = torch.ones(4, device=place)
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        dual = forward.make_dual(torch.ones(4, device=place), torch.ones(4, device=place))
        for out in (leaf, leaf * 1, leaf[:], inferred, dual):
            with pytest.raises(ValueError, match=r"requires grad|inference"):
                aes.Keystream(KEY).bytes(out=out)
            assert out.tolist() == [1] * 4
            with pytest.raises(RuntimeError):
                torch.add(leaf.detach(), 0, out=out)


def test_an_out_that_pytorch_would_take_is_written(torch, place):
    expected = aes.Keystream(KEY).bytes(16).tobytes()
    leaf = torch.ones(4, device=place, requires_grad=True)
    with torch.no_grad():
        aes.Keystream(KEY).bytes(out=leaf)
    with torch.inference_mode():
        inferred = aes.Keystream(KEY).bytes(out=torch.ones(4, device=place))
    assert leaf._version > 0
    assert modulon.to_host(leaf).tobytes() == modulon.to_host(inferred).tobytes() == expected


def test_a_conjugated_or_negated_tensor_gives_its_values(torch, place):
    numbers = torch.tensor([1 + 2j, 3 - 4j], device=place)
    for view, values in [(numbers.conj(), [1 - 2j, 3 + 4j]), (numbers[:1].conj().imag, [-2])]:
        plain = modulon.to_host(view)
        assert plain.tolist() == values
        sealed = aes.CTR(KEY).encrypt(view, IV)
        assert modulon.to_host(sealed).tobytes() == aes.CTR(KEY).encrypt(plain.tobytes(), IV)
        with pytest.raises(ValueError, match="conjugated or negated"):
            aes.Keystream(KEY).bytes(out=view)


@given(
    dtype=st.sampled_from(["bfloat16", "float32", "int64", "complex64", "uint8", "bool"]),
    rows=st.slices(3).filter(lambda part: (part.step or 1) > 0),
    count=st.integers(0, 2),
    transposed=st.booleans(),
)
def test_strided_tensors_of_any_size_give_their_bytes(dtype, rows, count, transposed):
    torch = optional_module("torch")
    table = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))
    for view in (table[rows, 1][:count], (table.T if transposed else table)[rows, : 2 * count : 2]):
        plain = modulon.to_host(view)
        assert plain.tolist() == view.tolist()
        sealed = aes.CTR(KEY).encrypt(view, IV)
        assert modulon.to_host(sealed).tobytes() == aes.CTR(KEY).encrypt(plain.tobytes(), IV)


@pytest.mark.parametrize("count", [0, 1])
def test_a_strided_tensor_of_one_element_or_none_is_read_and_written(torch, place, count):
    whole = torch.zeros(6, device=place)
    view = whole[2::3][:count]
    stream = aes.CTR(KEY).encrypt(bytes(4 * count), IV)
    assert modulon.to_host(aes.CTR(KEY).encrypt(view, IV)).tobytes() == stream
    aes.CTR(KEY).encrypt(view, IV, out=view)
    assert modulon.to_host(whole).tobytes() == (bytes(8) + stream).ljust(24, b"\0")


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_bfloat16_keeps_its_bits_on_any_device(torch, place, device, shape):
    tensor = (torch.rand(shape, device=place) * 1e30).bfloat16().requires_grad_()
    for array in (modulon.to_host(tensor), modulon.to_host(modulon.to_device(tensor, device))):
        assert (array.dtype.name, array.shape) == ("bfloat16", shape)
        assert array.view(np.int16).tolist() == tensor.detach().view(torch.int16).tolist()
        assert array.astype(np.float32).tolist() == tensor.tolist()


def test_narrow_floats_serve_as_numbers(torch):
    scores = torch.tensor([2, float("nan"), -1, 0.5])
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        best = rns.select_topk(scores.to(dtype), scores.to(dtype), 2)
        assert (best["scores"].dtype, best["scores"].float().tolist()) == (dtype, [-1, 0.5])


def test_narrow_floats_are_written_as_numbers(torch, tmp_path):
    columns = {"x": torch.tensor([0.5, float("nan"), -float("inf")]).bfloat16(), "y": 1}
    rns.write_csv(tmp_path / "out.csv", columns)
    rns.write_jsonl(tmp_path / "out.jsonl", columns)
    assert (tmp_path / "out.csv").read_text() == "x,y\n0.5,1\n,1\n-inf,1\n"
    assert (tmp_path / "out.jsonl").read_text().startswith('{"x": 0.5, "y": 1}\n{"x": null')


def test_narrow_floats_are_no_key(torch):
    with pytest.raises(TypeError, match="key must be bytes"):
        aes.CTR(modulon.to_host(torch.ones(16).bfloat16()))


def test_a_tensor_without_plain_memory_is_refused(torch):
    for tensor in (torch.ones(2).to_sparse(), torch.ones(2, device="meta")):
        for use in (modulon.to_host, lambda data: aes.CTR(KEY).encrypt(data, IV)):
            with pytest.raises(TypeError, match="a tensor is"):
                use(tensor)
