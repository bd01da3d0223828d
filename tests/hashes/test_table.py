"""A hasher that is added to the table works everywhere, and one that no kernel takes is refused."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from goldilocks_data import edge_elements, same

from modulon import hashes, merkle, ntt
from modulon.hashes import constants, permutations, reference
from modulon.hashes.permutations import Poseidon2, Power, Rescue, Step
from modulon.hashes.sponges import SPONGES, Sponge

NAME = "added_by_a_test"
LONG_RESCUE = Rescue(constants.CIRCULANT_MDS, permutations.rpx().steps * 2)
TOYS = {
    "a new permutation": Sponge(NAME, lambda: LONG_RESCUE),
    "a new sponge": Sponge(NAME, permutations.poseidon2, 4, 2, 8, adds=True, tagging="length"),
}


@pytest.fixture(params=TOYS)
def toy(request, monkeypatch):
    monkeypatch.setitem(SPONGES, NAME, TOYS[request.param])
    return TOYS[request.param]


def test_a_new_hasher_hashes_commits_and_proves(device, toy):
    trace = edge_elements((2, 11))
    leaves = [reference.hash_elements(toy, row) for row in ntt.extend(trace, 1).tolist()]
    root = reference.hash_elements(toy, leaves[0] + leaves[1])
    assert same(hashes.get(NAME).hash_elements(ntt.extend(trace, 1), device=device), leaves)
    assert same(merkle.build(leaves, NAME, device=device).root, root)
    proof = merkle.commit(trace, NAME, 1, device=device).prove(1, rows=True)
    assert same(merkle.verify(root, proof, 1, hasher=NAME, depth=1, columns=11), leaves[1])


def test_the_commands_take_a_new_hasher(cli, toy, tmp_path):
    np.save(path := tmp_path / "trace.npy", trace := edge_elements((2, 3)))
    root = hashes.to_hex(merkle.commit(trace, NAME).root)
    assert cli("commit", path, f"--hasher={NAME}")[1] == root + "\n"
    cli("prove", path, f"--hasher={NAME}", "-i", 5, "-o", proof := tmp_path / "proof")
    options = f"--hasher={NAME}", "--index=5", f"--root={root}", "--depth=4", "--columns=3"
    assert cli("verify", proof, *options)[0] == 0
    assert cli("hash", f"--hasher={NAME}", path)[1][:64] == hashes.to_hex(
        merkle.hash_file(path, NAME)
    )
    assert f"or {NAME}" in cli("commit", path, "--hasher=other")[2]
    assert f"or {NAME}, not rp64" in cli("hash", path, "--hasher=rp64")[2]


SCRIPT = f"""
import contextlib, sys
from modulon.hashes import permutations, sponges
sponges.SPONGES["{NAME}"] = sponges.Sponge("{NAME}", permutations.rpo, digest_start=4)
from modulon.cli import main
for command in ("hash", "commit"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert "numpy" not in sys.modules
from modulon.device import registry
from modulon.selftest.hashes import CHECKS
CHECKS["{NAME}"](registry.host())
"""


def test_help_and_the_self_test_follow_the_table():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).count(NAME) == 2


RPO, POSEIDON2 = permutations.rpo(), permutations.poseidon2()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: replace(RPO, steps=RPO.steps * 3), "42 steps"),
        (lambda: replace(RPO, mds=RPO.mds[1:]), "12 x 12"),
        (lambda: replace(RPO, mds=((-1,) * 12,) * 12), "from 0 to p - 1"),
        (lambda: replace(POSEIDON2, internal=(ntt.GOLDILOCKS,) * 22), "from 0 to p - 1"),
        (lambda: replace(RPO, steps=(Step(True, (1,) * 8, Power.SBOX),)), "1 x 12"),
        (lambda: replace(RPO, steps=(Step(True, (1,) * 12, Power.CUBIC),)), "cubic"),
        (lambda: Poseidon2(POSEIDON2.initial, (1,) * 21, POSEIDON2.terminal), "1 x 22"),
        (lambda: Sponge("toy", permutations.rpo, digest_start=2), "digest_start"),
        (lambda: Sponge("toy", permutations.rpo, rate_start=4), "capacity"),
        (lambda: Sponge("toy", permutations.rpo, tag_slot=11), "capacity"),
    ],
)
def test_what_the_kernels_would_get_wrong_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
