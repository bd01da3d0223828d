"""Results of Winterfell 0.13.1 and miden-crypto 475092a, kept here to need no outside file."""

import hashlib

import pytest

from modulon import hashes, merkle

LEAVES = [
    "c4187b3bbba330f6b74b440db2760f453b819d69bb046135ee50677393799928",
    "3c95d16b9539d51353a0bf1233eb83732ee76a0d4c8c8947a08e43323ca9ac07",
    "8a5996b2ab9e604fa51cf850728f05d6c535bef27d8960180add5aa93ccb85c8",
    "00000000000000809a6f9e9fce3b8d3e66a0e33fd471be76bdf0e5d655a92496",
    "5c692c6a54ee6a3901000000feffffff5b327d0e817bc884044afcb9120b8ce9",
    "1fdaee72b49cc73e6b859a94fe5b632aada70507b1735dad912320cd1cc1194b",
    "000000000000000086b9b0736a86950c9b209eb9f9d5ff172d870528541bd63a",
    "12d760d1fe914c8cfffffffffeffffff01000000feffffffffffffff00000000",
]
ROOT = "451f470966c4f6ab4b5f4e710038d4bbb795467ba3950fed55393674bf5dbc82"
# A format, the indices, and the start of the SHA-256 of upstream's bytes.
PROOFS = [
    ("winterfell-path", 5, "4194a5bc97108a6226c1fcffc2ce8428"),
    ("miden-path", 5, "ce8ba35e4dfeb7612a23bf776c43b031"),
    ("winterfell", [6, 1, 3], "1346e082b38a2e72646d71027f0d94b2"),
    ("miden", [6, 1, 3], "96ebcadfab0b45d6555248a419437446"),
]
FIBONACCI = [[1, 1], [2, 3], [5, 8], [13, 21], [34, 55], [89, 144], [233, 377], [610, 987]]
# The roots of that trace at blowup 8.
COMMITMENTS = {
    "rp64": "c5b69ae6e7ba7f33a34dd3429e513a1aa060b084a185c3f1dd2cfa76dc8afc0b",
    "rpo": "b44dd2ff1685736dd631a26dad22fb8b804630ec183d2333d28b425125b38878",
    "poseidon2": "84220f7f6e8cb15d2b884b5716407088d1a621d91ed7c136a7a6824b8287ac28",
}


def test_a_poseidon2_tree_and_its_proofs(device):
    tree = merkle.build([*map(hashes.from_hex, LEAVES)], "poseidon2", device=device)
    assert hashes.to_hex(tree.root) == ROOT
    for form, indices, known in PROOFS:
        assert hashlib.sha256(tree.prove(indices).to_bytes(form)).hexdigest()[:32] == known


@pytest.mark.parametrize("name", COMMITMENTS)
def test_a_trace_commitment(device, name):
    assert hashes.to_hex(merkle.commit(FIBONACCI, name, 8, device=device).root) == COMMITMENTS[name]
