"""Digests that other programs computed, kept here so that they need no outside file.

They come from Winterfell (0.13.1 and 4eeb467), miden-crypto (475092a, 0.19.8 and 0.10.1) and the
RPO paper. The self-test holds those of permutations, merges and bytes.
"""

import pytest

from modulon import hashes

# The hasher, n, and the digest of the elements 0 to n - 1.
COUNTING = [
    ("rp64-2021", 9, "860ffe3dd479d3b592f798e07d7f39b37518319b7a22e2d21bb5d10a428e8697"),
    ("rp64", 9, "7e0f91b61316ac861e4e0129011cb3456fdf6dac6ec11a14e102b94f8b401cde"),
    ("rpo", 9, "1ef9b37fe83479a231e32069df024e69fe24ca6b104bbb40b4a9c224a0856ef4"),
    ("rpx", 9, "acb98b09bbd45d150942c80ba927010c12cb9a42adf033d808045ed57af1afe6"),
    ("poseidon2", 9, "ce283c373bcf7ebe328f9caf0c995c0c8c0fff548a10742a3c993d7a2fdc3f78"),
    ("rpo-0.10", 9, "780048a5270007853594f9ac743c2e12de506f78a8a6f8677ae99897c5afb182"),
    ("rpx-0.10", 9, "184c5afe5610c3ce4f8cada89c0059c34b112ad9a4daa075ccdce90abbe998f0"),
    ("rpo-0.19", 9, "0c55a0b27a546a48287c9e8ed9f645eebeb2e97ce541ae7ac7670ac44906d7ab"),
    ("rpx-0.19", 9, "184c5afe5610c3ce4f8cada89c0059c34b112ad9a4daa075ccdce90abbe998f0"),
    ("rpo-paper", 9, "780048a5270007853594f9ac743c2e12de506f78a8a6f8677ae99897c5afb182"),
]


@pytest.mark.parametrize(("name", "count", "digest"), COUNTING, ids=[row[0] for row in COUNTING])
def test_a_message_of_two_blocks(device, name, count, digest):
    assert hashes.to_hex(hashes.get(name).hash_elements(range(count), device=device)) == digest
