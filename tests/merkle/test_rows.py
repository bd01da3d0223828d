"""A row counts as checked only at the width, and in the order, that the verifier names."""

from dataclasses import replace

import pytest
from goldilocks_data import edge_elements, same
from hypothesis import given
from hypothesis import strategies as st

from modulon import VerificationError, merkle

TRACE = edge_elements((4, 20))
TREE = merkle.commit(TRACE, "rpo", 2, partitions=2)
OPTIONS = {"hasher": "rpo", "depth": 3, "columns": 20, "partitions": 2}


@pytest.fixture
def forged():
    proof = TREE.prove([3], rows=True)
    return replace(proof, rows=TREE.hasher.hash_elements(proof.rows.reshape(2, 10)).reshape(8))


def test_digests_of_partitions_do_not_pass_for_a_row(forged):
    with pytest.raises(VerificationError, match="names the columns"):
        merkle.verify(TREE.root, forged, [3], hasher="rpo", depth=3)
    with pytest.raises(VerificationError, match=r"proofs\[1\].*names the columns"):
        merkle.verify_many(TREE.root, [TREE.prove(1), forged], [1, 3], hasher="rpo", depth=3)


@given(st.permutations([0, 3, 6, 7]), st.permutations([0, 3, 6, 7]))
def test_rows_and_leaves_come_in_the_verifiers_order(proved, asked):
    proof = TREE.prove(proved, rows=True)
    leaves = merkle.verify(TREE.root, proof, asked, **OPTIONS)
    assert same(leaves, TREE.leaves[asked]) and same(proof.rows, TREE.rows(asked))
    assert proof.indices == tuple(asked) and same(proof.leaves, leaves)
    assert proof == TREE.prove(proved, rows=True)


def test_one_proof_cannot_be_in_two_orders():
    proof = TREE.prove([7, 3], rows=True)
    with pytest.raises(ValueError, match="given twice"):
        merkle.verify_many(TREE.root, [proof, proof], [[3, 7], [7, 3]], **OPTIONS)


def test_two_leaves_do_not_pass_for_a_row_of_a_shallower_tree():
    proof = TREE.prove([0, 1])
    parent = TREE.hasher.merge(proof.leaves.reshape(8))
    forged = merkle.Proof(2, (0,), parent, proof.siblings, proof.leaves.reshape(8))
    with pytest.raises(VerificationError, match="depth 2, not 3"):
        merkle.verify(TREE.root, forged, 0, hasher="rpo", depth=3, columns=8)
