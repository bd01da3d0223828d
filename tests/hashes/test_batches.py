"""Batches of every shape against the reference."""

import signal
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from goldilocks_data import HASHERS, edge_elements, field_elements, same
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import hashes
from modulon.device import memory, pipeline, registry
from modulon.field.goldilocks import P
from modulon.hashes import constants, reference, variable_length
from modulon.hashes.backends import backend_for
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.permutations import Power, Rescue, Step
from modulon.hashes.sponges import SPONGES

LENGTHS = [0, 1, 7, 8, 9, 0, 16, 17, 3, 40, 8, 25, 0, 2, 15, 24, 1, 33, 5]


@cache
def known_rows(name, count, length):
    rows = edge_elements((count, length), seed=length)
    return rows, [reference.hash_elements(SPONGES[name], row) for row in rows.tolist()]


@pytest.mark.parametrize("name", HASHERS)
def test_counts_either_side_of_each_width(fast_device, name):
    rows, digests = known_rows(name, 130, 8)
    for count in (0, 1, 2, 3, 4, 5, 7, 8, 9, 63, 64, 65, 127, 128, 130):
        assert same(hashes.get(name).merge(rows[:count], device=fast_device), digests[:count])


def check_different_lengths(name, device):
    sponge, hasher = SPONGES[name], hashes.get(name)
    messages = [edge_elements(length, seed).tolist() for seed, length in enumerate(LENGTHS)]
    known = [reference.hash_elements(sponge, message) for message in messages]
    assert same(hasher.hash_elements_many(messages, device=device), known)
    flat = modulon.to_device([x for message in messages for x in message], device)
    assert same(hasher.hash_elements_many(flat, LENGTHS, device=device), known)

    sizes = [0, 1, 6, 7, 8, 55, 56, 63, 112, 119, 49] + [57, 111] * (sponge.whole_chunks_past > 56)
    strings = [np.random.default_rng(size).bytes(size) for size in sizes]
    known = [reference.hash_bytes(sponge, string) for string in strings]
    assert same(hasher.hash_bytes_many(strings, device=device), known)


@pytest.mark.parametrize("name", [*HASHERS, "rpo-paper"])
def test_messages_of_different_lengths(fast_device, name):
    check_different_lengths(name, fast_device)


@pytest.mark.parametrize("name", HASHERS)
def test_a_thread_for_each_message(per_message_gpu, name):
    check_different_lengths(name, per_message_gpu)
    rows, digests = known_rows(name, 130, 8)
    assert same(hashes.get(name).merge(rows, device=per_message_gpu), digests)


def test_messages_in_several_runs(device, monkeypatch):
    monkeypatch.setattr(variable_length, "_RUN_MESSAGES", 5)
    monkeypatch.setattr(memory, "PIECE_BYTES", 100)
    check_different_lengths("poseidon2", device)


@pytest.mark.parametrize("name", HASHERS)
def test_permutation_matches_reference(fast_device, name):
    @given(st.lists(st.lists(field_elements, min_size=12, max_size=12), min_size=1, max_size=3))
    def check(states):
        known = [reference.permute(SPONGES[name].permutation(), state) for state in states]
        assert same(hashes.get(name).permute(states, device=fast_device), known)

    check()


def test_products_of_edge_words(fast_device):
    steps = (Step(False, (0,) * 12, Power.CUBIC),)
    cubic = Rescue(constants.CIRCULANT_MDS, steps)
    hasher = hashes.Hasher(replace(SPONGES["rpx"], permutation=lambda: cubic))
    states = edge_elements((300, 12)).tolist()
    states[0][:2] = 0x505B24ABD, 0x98EB615BB72581BF  # breaks the reduction that suits squares
    known = [reference.permute(cubic, state) for state in states]
    assert same(hasher.permute(states, device=fast_device), known)


@pytest.mark.parametrize("name", HASHERS)
def test_many_states_agree_with_portable_code(fast_device, name):
    states = edge_elements((3000, 12), seed=5)
    with modulon.device.cores.limits(isa="portable"):
        known = hashes.get(name).permute(states, device="cpu")
    assert same(hashes.get(name).permute(states, device=fast_device), known)


def test_merge_with_int_broadcasts(device):
    hasher, sponge = hashes.get("rp64"), SPONGES["rp64"]
    values = [0, P - 1, P, 5, 2**64 - 1]
    digests = edge_elements((5, 4)).tolist()

    def known(digest, value):
        return reference.hash_elements(sponge, digest + ([value] if value < P else [value - P, 1]))

    def found(digests, values):
        return hasher.merge_with_int(modulon.to_device(digests, device), values, device=device)

    assert same(found(digests, values), list(map(known, digests, values)))
    assert same(found(digests[0], values), [known(digests[0], value) for value in values])
    assert same(found(digests, P), [known(digest, P) for digest in digests])


def test_batch_axes_strides_and_overlap(device):
    rows, digests = known_rows("poseidon2", 12, 11)
    hasher = hashes.get("poseidon2")
    found = hasher.hash_elements(rows.reshape(3, 4, 11), device=device)
    assert same(found, np.array(digests, np.uint64).reshape(3, 4, 4))
    assert same(hasher.hash_elements(np.asfortranarray(rows)[::-1], device=device), digests[::-1])
    assert same(hasher.hash_elements(rows.astype(">u8"), device=device), digests)

    words = modulon.to_device(rows.reshape(-1).copy(), device)
    out = words[8:56].reshape(12, 4)
    assert hasher.hash_elements(words.reshape(12, 11), out=out, device=device) is out
    assert same(out, digests)

    states = edge_elements((9, 12))
    known = [reference.permute(SPONGES["poseidon2"].permutation(), s) for s in states.tolist()]
    states = modulon.to_device(states, device)
    assert same(hasher.permute(states, out=states, device=device), known)


def test_rows_of_bytes(device):
    rows = np.random.default_rng(1).integers(0, 256, (2, 5, 61), np.uint8)
    known = [[reference.hash_bytes(SPONGES["rpx"], r.tobytes()) for r in part] for part in rows]
    assert same(hashes.get("rpx").hash_bytes(rows, device=device), known)


def test_host_rows_stream_through_a_gpu(gpu, monkeypatch):
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", pipeline.CHUNK_BYTES // 64)
    pairs = edge_elements((20_001, 8))
    hasher = hashes.get("poseidon2")
    found = hasher.merge(pairs, device=gpu)
    assert isinstance(found, np.ndarray)
    assert np.array_equal(found, hasher.merge(pairs, device="cpu"))


def test_an_interrupt_stops_one_long_message():
    hasher, out = hashes.get("rpo"), np.zeros(4, np.uint64)
    hasher.hash_bytes(b"a")
    message = np.zeros(1 << 28, np.uint8)  # five million permutations in one chain
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        hasher.hash_bytes(message, out=out)
    assert not out.any()


def test_a_message_may_start_past_2_to_the_32(tmp_path):
    device, sponge, start = registry.get("cpu"), SPONGES["rpo"], 2**32 + 5
    data = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=start + 3)
    data[start:] = list(b"abc")
    found = np.empty((2, 4), np.uint64)
    backend_for(device).absorb(sponge, Batch(data, 2, 3, start, tag=sponge.byte_tag(3)), found)
    assert same(found, [reference.hash_bytes(sponge, text) for text in (bytes(3), b"abc")])
