"""Merkle trees, proofs and commitments, with the roots that Winterfell and Miden compute."""

# This package has no kernels of its own. It hashes through a `TreeHasher` (hashes/tree_hasher.py),
# which also gives it the length and the field of a digest, and it extends traces through `ntt`.

from modulon.merkle.commitment import commit
from modulon.merkle.file_root import hash_file
from modulon.merkle.proof import Proof
from modulon.merkle.tree import Tree, build
from modulon.merkle.verification import verify, verify_many

__all__ = ["Proof", "Tree", "build", "commit", "hash_file", "verify", "verify_many"]
