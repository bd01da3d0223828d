import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from goldilocks_data import WITH_VECTORS, edge_elements, generated, same, vectors, words
from hypothesis import given, settings
from hypothesis import strategies as st
from support import optional_module

import modulon
from modulon import VerificationError, hashes, merkle, ntt
from modulon.device import memory, pipeline, registry
from modulon.field.goldilocks import P
from modulon.merkle import commitment


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_winterfell_roots(fast_device, name):
    for case in (case for case in vectors("commit")["cases"] if name in case["root"]):
        trace, options = words(case["trace"]), {"blowup": case["blowup"], "device": fast_device}
        tree = merkle.commit(trace, name, partitions=case["partitions"], **options)
        assert same(tree.root, words(case["root"][name]))
        if "lde" in case:
            assert same(tree.rows(range(len(tree))), words(case["lde"]))
        if name == "rp64-2021" and "root_2021_prover" in case:
            tree = merkle.commit(trace, name, convention="plonky3", **options)
            assert same(tree.root, words(case["root_2021_prover"]))


def test_the_reference_gives_winterfell_roots():
    for case in vectors("commit")["cases"]:
        options = {"partitions": case["partitions"], "device": "python"}
        tree = merkle.commit(words(case["trace"]), "poseidon2", case["blowup"], **options)
        assert same(tree.root, words(case["root"]["poseidon2"]))


def test_large_winterfell_roots(fast_device, processor_is_slow):
    for case in vectors("commit")["large"]:
        trace = modulon.to_device(
            generated(case["gen"], (case["rows"], case["width"])), fast_device
        )
        for name in ["poseidon2"] if processor_is_slow else WITH_VECTORS:
            assert same(merkle.commit(trace, name, case["blowup"]).root, words(case["root"][name]))


def test_a_commitment_is_extend_hash_and_build(fast_device):
    @settings(max_examples=6)
    @given(st.integers(1, 19), st.sampled_from([1, 2, 4]), st.integers(1, P - 1))
    def check(width, blowup, offset):
        trace = edge_elements((8, width))
        extended = ntt.extend(trace, blowup, offset=offset, device="python")
        known = merkle.build(hashes.get("poseidon2").hash_elements(extended), "poseidon2")
        tree = merkle.commit(trace, "poseidon2", blowup, offset=offset, device=fast_device)
        assert same(tree.nodes, known.nodes)
        assert same(tree.rows([5, 0]), extended[[5, 0]])

    check()


@pytest.mark.parametrize("name", ["rp64", "rpo-paper", "poseidon2"])
@pytest.mark.parametrize("partitions", [1, 2])
def test_columns_in_pieces(fast_device, name, partitions, monkeypatch):
    trace = edge_elements((8, 37))
    known = merkle.commit(trace, name, 2, partitions=partitions)
    rows = known.rows([15, 2])
    monkeypatch.setattr(commitment._Scheme, "columns_at_once", lambda *_: 8)
    tree = merkle.commit(modulon.to_device(trace, fast_device), name, 2, partitions=partitions)
    assert same(tree.nodes, known.nodes)
    assert same(tree.rows([15, 2]), rows)


def test_a_gpu_too_small_for_the_trace_or_the_tree(gpu, monkeypatch):
    trace = edge_elements((1024, 70))
    device, sizes = registry.get(gpu), []
    known = merkle.commit(trace, "poseidon2", 8)
    empty = device.empty
    monkeypatch.setattr(device, "free_bytes", lambda: trace.nbytes)
    monkeypatch.setattr(device, "empty", lambda *a: sizes.append(made := empty(*a)) or made)
    assert same(merkle.commit(trace, "poseidon2", 8, device=gpu).nodes, known.nodes)
    assert max(array.nbytes for array in sizes) < trace.nbytes / 2


@pytest.mark.parametrize(("width", "words_per_row"), [(16, 56), (32, 68), (32, 80)])
def test_a_trace_stays_on_the_host_if_it_would_leave_no_room_to_work(
    gpu, monkeypatch, width, words_per_row
):
    trace = edge_elements((256, width))
    device, known = registry.get(gpu), merkle.commit(trace, "poseidon2", 2)
    merkle.commit(trace, "poseidon2", 2, device=gpu).rows(3)  # this makes the tables
    made, allocate = [], device._allocate

    def free_bytes():
        in_use = sum(entry[1] for entry in made if sys.getrefcount(entry[0]) > 2)
        return 8 * len(trace) * words_per_row - in_use

    def allocate_if_free(nbytes):
        if nbytes > free_bytes():
            raise MemoryError
        made.append((allocate(nbytes), nbytes))
        return made[-1][0]

    monkeypatch.setattr(memory, "PIECE_BYTES", 1024)
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(device, "free_bytes", free_bytes)
    monkeypatch.setattr(device, "_allocate", allocate_if_free)
    tree = merkle.commit(trace, "poseidon2", 2, device=gpu)
    assert same(tree.nodes, known.nodes) and same(tree.rows(3), known.rows(3))


def test_rows_travel_in_proofs():
    trace = edge_elements((8, 20))
    tree = merkle.commit(trace, "poseidon2", 4, partitions=2)
    proof = merkle.Proof.from_json(tree.prove([9, 3], rows=True).to_json())
    assert same(proof.rows, ntt.extend(trace, 4)[[9, 3]])
    options = {"hasher": "poseidon2", "depth": 5, "columns": 20, "partitions": 2}
    assert same(merkle.verify(tree.root, proof, [9, 3], **options), tree.leaves[[9, 3]])
    forged = proof.rows.copy()
    forged[1, 19] = 0
    with pytest.raises(VerificationError, match="row 3 does not hash"):
        merkle.verify(tree.root, replace(proof, rows=forged), [9, 3], **options)
    trace[0, 0] = 12345
    with pytest.raises(ValueError, match="changed since commit"):
        tree.rows(3)
    with pytest.raises(ValueError, match="built from leaves"):
        merkle.build(tree.leaves).rows(3)


def test_the_digests_of_two_partitions_do_not_pass_for_a_row():
    tree = merkle.commit(edge_elements((4, 16)), "poseidon2", 2, partitions=2)
    proof = tree.prove(3, rows=True)
    forged = replace(proof, rows=tree.hasher.hash_elements(proof.rows.reshape(2, 8)).reshape(8))
    options = {"hasher": "poseidon2", "depth": 3, "partitions": 2}
    for offered, columns, cause in (
        (forged, None, "names the columns"),
        (forged, 16, "have 8 columns, not 16"),
        (tree.prove(3), 16, "has no rows"),
    ):
        with pytest.raises(VerificationError, match=cause):
            merkle.verify(tree.root, offered, 3, columns=columns, **options)
    assert same(merkle.verify(tree.root, tree.prove(3), 3, **options), tree.leaves[3])


@pytest.mark.parametrize(
    ("trace", "options", "cause"),
    [
        ([[1], [2], [3]], {}, "power of two"),
        ([[1], [P]], {}, r"trace\[1, 0\]"),
        ([1, 2], {}, "rows, columns"),
        ([[], []], {}, "rows, columns"),
        ([[1], [2]], {"blowup": 3}, "blowup"),
        ([[1], [2]], {"blowup": 2**40}, "blowup"),
        (np.broadcast_to(np.int8(1), (2**29, 2**20)), {}, r"limit is 2\^28"),
        (np.broadcast_to(np.int8(1), (2**28, 2**20)), {"blowup": 32}, r"has 2\*\*32 points"),
        ([[1]], {"blowup": 1}, "at least 2"),
        ([[1], [2]], {"partitions": 0}, "partitions"),
        ([[1], [2]], {"convention": "other"}, "convention"),
    ],
)
def test_bad_traces_are_refused(trace, options, cause):
    with pytest.raises(ValueError, match=cause):
        merkle.commit(trace, **options)


@pytest.mark.skipif("MODULON_TEST_LARGE" not in os.environ, reason="set MODULON_TEST_LARGE")
def test_more_than_2_to_the_32_cells(gpu):
    """Each column is a multiple of one, so that a processor can check any extended row."""
    if gpu == "opencl":
        pytest.skip("the trace is made with CuPy")
    cupy, hasher = optional_module("cupy"), hashes.get("poseidon2")
    column = np.random.default_rng(0).integers(0, 2**50, 1 << 22, np.uint64)
    factors = np.arange(1, 1033, dtype=np.uint64)
    trace = cupy.asarray(column)[:, None] * cupy.asarray(factors)
    assert trace.size > 2**32
    assert same(hasher.hash_elements(trace)[-1], hasher.hash_elements(column[-1] * factors))

    tree = merkle.commit(trace, hasher, blowup=4)
    indices = np.linspace(0, len(tree) - 1, 1001, dtype=int)
    rows = ntt.extend(column, 4)[indices].astype(object)[:, None] * factors.astype(object) % P
    leaves = modulon.to_host(tree.leaves)
    assert same(leaves[indices], hasher.hash_elements(rows))
    assert same(tree.root, merkle.build(leaves, hasher).root)
    trace[-1, -1] = P
    with pytest.raises(ValueError, match=r"trace\[4194303, 1031\]"):
        merkle.commit(trace, hasher)
