import pickle

import numpy as np
import pytest

import modulon
from modulon import hashes
from modulon.field.goldilocks import P

RPO = hashes.get("rpo")
PAIRS = np.zeros((3, 8), np.uint64)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hashes.get("RPO256"), ValueError, "unknown hasher 'RPO256': use rpo"),
        (lambda: hashes.get(None), TypeError, "a name such as"),
        (lambda: RPO.permute(PAIRS), ValueError, r"shape \(3, 8\); it must be \(..., 12\)"),
        (lambda: RPO.hash_elements(5), ValueError, "shape"),
        (lambda: RPO.hash_elements([1, -1]), ValueError, r"rows\[1\] is -1"),
        (lambda: RPO.hash_elements([1.0]), TypeError, "float"),
        (lambda: RPO.hash_elements(b"abc"), TypeError, "must hold integers"),
        (lambda: RPO.hash_elements([[1], [1, 2]]), ValueError, "differ in length"),
        (lambda: RPO.hash_bytes("text"), TypeError, "not str"),
        (lambda: RPO.hash_bytes(PAIRS), TypeError, "must be uint8"),
        (lambda: RPO.merge(PAIRS, domain=P), ValueError, "domain"),
        (lambda: RPO.merge(PAIRS, domain=1.0), TypeError, "domain"),
        (lambda: hashes.get("rp64").merge(PAIRS, domain=1), ValueError, "no domains"),
        (lambda: RPO.merge(PAIRS, out=np.zeros((2, 4), np.uint64)), ValueError, "out has shape"),
        (lambda: RPO.merge_many([1, 2, 3, 4]), ValueError, "k, 4"),
        (lambda: RPO.merge_with_int([1, 2, 3, 4], 2**64), ValueError, r"below 2\^64"),
        (lambda: RPO.merge_with_int([1, 2, 3, 4], np.array([-1])), ValueError, "is -1"),
        (lambda: RPO.merge_with_int(PAIRS[:, :4], [1, 2]), ValueError, "do not match"),
        (lambda: RPO.hash_elements_many([[1], [2, P]]), ValueError, r"messages\[1\]\[1\]"),
        (lambda: RPO.hash_elements_many([1, 2, 3], [1, 1]), ValueError, "add up to 2"),
        (lambda: RPO.hash_elements_many([1], np.array([2, -1])), ValueError, r"lengths\[0\]"),
        (lambda: RPO.hash_elements_many(PAIRS), TypeError, "with lengths"),
        (lambda: hashes.get("rp64").hash_bytes_many([bytes(70), bytes(57)]), ValueError, "57"),
        (lambda: hashes.from_bytes(bytes(31)), ValueError, "not 31"),
        (lambda: hashes.from_hex("0x12"), ValueError, "64 hex digits"),
        (lambda: hashes.to_hex([1, 2, 3]), ValueError, "shape"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_element_at_p_is_located_and_out_is_untouched(device):
    pairs = PAIRS.copy()
    pairs[2, 5] = P
    out = modulon.to_device(np.ones((3, 4), np.uint64), device)
    with pytest.raises(ValueError, match=rf"pairs\[2, 5\] is {P}"):
        RPO.merge(modulon.to_device(pairs, device), out=out, device=device)
    assert (modulon.to_host(out) == 1).all()


def test_no_messages():
    assert RPO.hash_elements_many([]).shape == RPO.hash_bytes_many([]).shape == (0, 4)


def test_a_hasher_survives_pickling():
    assert pickle.loads(pickle.dumps(RPO)) is hashes.get("rpo")


@pytest.mark.parametrize("name", ["rpo", "poseidon2", "rp64", "rpo-0.10"])
@pytest.mark.parametrize("shape", [(0,), (0, 8), (3, 0), (8,), (2, 3, 8), (5, 13)])
def test_small_calls_with_no_options_match_the_reference(name, shape):
    hasher, rows = hashes.get(name), np.arange(np.prod(shape), dtype=np.uint64).reshape(shape)
    known = hasher.hash_elements(rows, device="python")
    assert np.array_equal(hasher.hash_elements(rows), known)
    assert shape[-1] != 8 or np.array_equal(hasher.merge(rows), known)
