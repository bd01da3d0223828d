"""A header is accepted exactly when it is valid, and a false one costs little."""

import json
import tracemalloc

import numpy as np
import pytest
from checkpoint_support import plain_file
from fuzzing import damaged
from hypothesis import given, settings
from support import optional_module
from tink_support import sealed

from modulon import checkpoints
from modulon.checkpoints import header
from modulon.errors import InputError


def decode(data):
    return header.decode(lambda offset, count: data[offset : offset + count], len(data))


def entry(shape=(4,), offsets=(0, 4), dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


GOOD = json.dumps(entry()).encode()
FALSE_HEADERS = [
    (b"", "a JSON object"),
    (b"[]", "a JSON object"),
    (b'{"\xff":1}', "not UTF-8"),
    (b'{"a":%s,"\\u0061":%s}' % (GOOD, GOOD), "names 'a' twice"),
    (b'{"a":%s,}' % GOOD, "a string"),
    (b'{"a" %s}' % GOOD, "a colon"),
    (b'{"a":%s' % GOOD, "a closing brace"),
    (b'{"a":%s}\0' % GOOD, "its end"),
    (b'{"a":{"dtype":"U8",%s}' % GOOD[1:], "distinct keys"),
    (b'{"a":' + b"[" * 100_000, "valid JSON"),
    (b'{"a":{"shape":[%s]}}' % (b"9" * 5000), "valid JSON"),
    (b'{"__metadata__":{"k":"1","k":"2"}}', "names 'k' twice"),
    ({"\ud800": entry()}, "surrogate"),
    ({"__metadata__": {"k": "\udfff"}, "a": entry()}, "surrogate"),
    ({"__metadata__": {"k": 1}, "a": entry()}, "a string"),
    ({"__metadata__": [], "a": entry()}, "a JSON object"),
    ({"a": None}, "not an object"),
    ({"a": entry(dtype="F128")}, "unknown dtype"),
    ({"a": entry(dtype=["U8"])}, "unknown dtype"),
    ({"a": {"dtype": "U8", "shape": [4]}}, "data_offsets a list"),
    *(({"a": entry(shape)}, "shape a list") for shape in ([4.0], [True, 4], [-2, -2], ["4"], 4)),
    ({"a": entry(offsets=[False, 4])}, "data_offsets a list"),
    ({"a": entry(offsets=[2**64, 2**64 + 4])}, "data_offsets a list"),
    ({"a": entry([2**62 + 1, 4])}, "too large"),  # 4, modulo 2^64
    ({"a": entry(), "b": entry([0, 2**40, 2**40], [4, 4])}, "too large"),
    ({"a": entry([1] * 64 + [4])}, "64 axes"),
    *(({"a": entry(offsets=offsets)}, "do not fit") for offsets in ([0, 3], [4, 0], [0, 4, 4])),
    ({"a": entry([7], dtype="F4")}, "do not fit"),
    ({"a": entry(), "b": entry()}, "overlaps"),
    ({"a": entry(), "b": entry([0], [2, 2])}, "overlaps"),
    ({"a": entry([1], [0, 1]), "b": entry([2], [2, 4])}, "'b' follows a gap"),
    ({"a": entry([3], [0, 3])}, "take 3 bytes, but it has 4"),
    ({"a": entry([2**50], [0, 2**50])}, "but it has 4"),
]


@pytest.mark.parametrize(("text", "cause"), FALSE_HEADERS, ids=range(len(FALSE_HEADERS)))
def test_a_false_header_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        decode(plain_file(text, bytes(4)))


@pytest.mark.parametrize("plaintext", [b"", b"1234567", b"\xff" * 9, b"PK\3\4" + bytes(99)])
def test_another_kind_of_file_is_refused(key, plaintext):
    with pytest.raises(InputError, match="the input does not hold a valid safetensors file"):
        checkpoints.load(sealed(plaintext, key), key, "numpy")


def test_a_header_over_the_limit_is_not_read():
    def read(offset, count):
        assert count == 8
        return (header.MAX_HEADER_BYTES + 1).to_bytes(8, "little")

    with pytest.raises(InputError, match="100,000,000"):
        header.decode(read, 2**40)


@pytest.mark.parametrize("start", [b'{"a":[', b'{"__metadata__":{"a":[', b'{"a":{"shape":['])
def test_a_long_false_header_takes_no_more_memory_than_its_text(start):
    data = plain_file(start + b"[]," * 1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(data)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 2), ("MAX_HEADER_BYTES", 100)])
def test_what_could_not_be_loaded_is_not_saved(key, monkeypatch, limit, value):
    tensors = dict.fromkeys("abc", np.zeros(1))
    saved = checkpoints.save(tensors, key)
    monkeypatch.setattr(header, limit, value)
    with pytest.raises(InputError, match=f" {value}"):
        checkpoints.load(saved, key, "numpy")
    with pytest.raises(InputError, match=f" {value}"):
        checkpoints.save(tensors, key)


def test_other_writers_habits_are_accepted():
    fields = {"z": entry([2], [2, 4]) | {"note": {"a": [1]}}, "__metadata__": None}
    fields |= {"empty": entry([0, 3], [2, 2]), "\U0001f600": entry([], [0, 2], "F16")}
    text = b" " + json.dumps(fields, indent=4).replace("\n", "\r\n").encode() + b"\n\t "
    found = decode(plain_file(text, bytes(4)))
    assert [(name, x.shape, x.start) for name, x in found.entries.items()] == [
        ("\U0001f600", (), 0),
        ("empty", (0, 3), 2),
        ("z", (2,), 2),
    ]
    assert (found.metadata, found.data_start) == (None, 8 + len(text))


SAMPLE = {"__metadata__": {"k": "v"}, "a": entry([2, 1], [0, 8], "F32"), "b": entry([0], [8, 8])}


@settings(max_examples=150)
@given(damaged(json.dumps(SAMPLE).encode()))
def test_a_damaged_header_is_refused_or_read_as_safetensors_reads_it(text):
    data = plain_file(text, bytes(8))
    try:
        entries = decode(data).entries
    except InputError:
        return
    theirs = dict(optional_module("safetensors").deserialize(data))
    assert {name: (x.element.code, list(x.shape)) for name, x in entries.items()} == {
        name: (x["dtype"], x["shape"]) for name, x in theirs.items()
    }
