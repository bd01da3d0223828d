"""Trees over a hasher of another field and digest length, against trees of Python lists."""

import pickle

import numpy as np
import pytest
from ntt_data import elements

import modulon
from modulon import VerificationError, merkle, ntt
from modulon.device import arrays
from modulon.field import prime_fields
from modulon.hashes.digests import DigestFormat
from modulon.merkle import Proof, commitment

P, LENGTH = ntt.BABYBEAR, 5


def row_hash(row):
    return [sum(pow(x + i + k, 7, P) for i, x in enumerate(row)) % P for k in range(LENGTH)]


def compression(pair):
    """It differs from the row hash, as Plonky3's does."""
    return row_hash([x + 1 for x in reversed(pair)])


class Toy:
    """A `TreeHasher` that computes on the host, wherever its arrays are."""

    name = "toy"
    digest = DigestFormat(prime_fields.get(P), LENGTH)
    block_length, state_length, operations_per_block = 3, 8, 1

    def compress(self, device, pairs, parents):
        assert pairs.dtype == parents.dtype == np.uint32
        found = [compression(pair) for pair in modulon.to_host(pairs).tolist()]
        arrays.assign(parents, np.array(found, np.uint32))

    def hash_rows(self, device, pieces, width, target, stride):
        parts = [modulon.to_host(matrix)[:, run] for matrix, run in pieces]
        assert all(part.shape[1] % self.block_length == 0 for part in parts[:-1])
        rows = np.hstack(parts)
        assert rows.shape[1] == width and rows.dtype == target.dtype == np.uint32
        for i, row in enumerate(rows.tolist()):
            place = target.reshape(-1)[i * stride : i * stride + LENGTH]
            arrays.assign(place, np.array(row_hash(row), np.uint32))


TOY = Toy()
LEAVES = elements((8, LENGTH), P)
TRACE = elements((4, 11), P)


def nodes_of(leaves):
    heap = [[0] * LENGTH] * len(leaves) + leaves
    for k in reversed(range(1, len(leaves))):
        heap[k] = compression(heap[2 * k] + heap[2 * k + 1])
    return heap[: len(leaves)]


def test_build_and_update(device):
    tree = merkle.build(modulon.to_device(LEAVES, device), TOY, device=device)
    assert tree.nodes.dtype == np.uint32 and tree.hasher is TOY
    assert modulon.to_host(tree.nodes).tolist() == nodes_of(LEAVES.tolist())
    changed = LEAVES.tolist()
    changed[6], changed[1] = [1] * LENGTH, [P - 1] * LENGTH
    tree.update([6, 1], [changed[6], changed[1]])
    assert modulon.to_host(tree.nodes).tolist() == nodes_of(changed)
    assert np.array(nodes_of(changed)[1], "<u4").tobytes().hex() in repr(tree)


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize("at_once", [3, 11])
def test_commit_and_open_rows(device, partitions, at_once, monkeypatch):
    monkeypatch.setattr(commitment._Scheme, "columns_at_once", lambda *_: at_once)
    rows = ntt.extend(TRACE, 2, modulus=P, device="python").tolist()
    hashed = rows if partitions == 1 else [row_hash(row[:6]) + row_hash(row[6:]) for row in rows]
    leaves = [*map(row_hash, hashed)]
    options = {"partitions": partitions, "device": device}
    tree = merkle.commit(modulon.to_device(TRACE, device), TOY, 2, **options)
    assert modulon.to_host(tree.nodes).tolist() == nodes_of(leaves)
    proof = Proof.from_json(tree.prove([5, 2], rows=True).to_json(), hasher=TOY)
    opened = merkle.verify(tree.root, proof, [2, 5], hasher=TOY, depth=3, columns=11, **options)
    assert (opened.dtype, opened.tolist()) == (np.uint32, [leaves[2], leaves[5]])
    assert (proof.rows.dtype, proof.rows.tolist()) == (np.uint32, [rows[2], rows[5]])


@pytest.mark.parametrize("form", ["winterfell", "winterfell-path", "miden", "miden-path"])
def test_proofs_as_bytes(form):
    nodes, proof = nodes_of(LEAVES.tolist()), merkle.build(LEAVES, TOY).prove(2)
    assert proof.siblings.tolist() == [LEAVES[3].tolist(), nodes[4], nodes[3]]
    read = Proof.from_bytes(proof.to_bytes(form), form, 2, depth=3, leaves=LEAVES[2], hasher=TOY)
    root = np.array(nodes[1], "<u4").tobytes().hex()
    assert merkle.verify(root, read, 2, hasher=TOY, depth=3).tolist() == LEAVES[2].tolist()
    with pytest.raises(VerificationError, match="does not lead to the root under toy"):
        merkle.verify(nodes[2], read, 2, hasher=TOY, depth=3)


def test_the_hashers_field_and_length_are_enforced():
    proof = merkle.build(LEAVES, TOY).prove(2)
    outside = proof.to_json().replace(LEAVES[3].tobytes().hex(), "ff" * 4 * LENGTH)
    other = merkle.build(np.zeros((8, 4), np.uint64)).prove(2)
    for call, cause in [
        (lambda: merkle.build(np.full((2, LENGTH), P, np.uint64), TOY), f"below p = {P}"),
        (lambda: merkle.commit([[0], [P]], TOY), f"below p = {P}"),
        (lambda: merkle.build(LEAVES[:, :4], TOY), r"must be \(..., 5\)"),
        (lambda: Proof.from_json(outside, hasher=TOY), f"below p = {P}"),
        (lambda: Proof.from_json(proof.to_json()), "64 hex digits"),
        (lambda: merkle.verify(LEAVES[0], other, 2, hasher=TOY, depth=3), "same hasher="),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_proof_keeps_its_kind_of_digest_through_a_pickle():
    tree = merkle.build(LEAVES, TOY)
    proof = pickle.loads(pickle.dumps(tree.prove([6, 2])))
    assert proof == tree.prove([2, 6])
    assert merkle.verify(tree.root, proof, [2, 6], hasher=TOY, depth=3).shape == (2, LENGTH)
