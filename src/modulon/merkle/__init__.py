"""Merkle trees, proofs and commitments, with the roots that Winterfell and Miden compute."""

from modulon.merkle.commitment import commit
from modulon.merkle.file_root import hash_file
from modulon.merkle.proof import Proof
from modulon.merkle.tree import Tree, build
from modulon.merkle.verification import verify, verify_many

__all__ = ["Proof", "Tree", "build", "commit", "hash_file", "verify", "verify_many"]
