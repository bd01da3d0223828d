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

LONG_RESCUE = Rescue(constants.CIRCULANT_MDS, permutations.rpx().steps * 2)
TOYS = {
    "a new permutation": Sponge("toy", lambda: LONG_RESCUE),
    "a new sponge": Sponge("toy", permutations.poseidon2, 4, 2, 8, adds=True, tagging="length"),
}


@pytest.fixture(params=TOYS)
def toy(request, monkeypatch):
    monkeypatch.setitem(SPONGES, "toy", TOYS[request.param])
    return TOYS[request.param]


def test_a_new_hasher_hashes_commits_and_proves(device, toy):
    trace = edge_elements((2, 11))
    leaves = [reference.hash_elements(toy, row) for row in ntt.extend(trace, 1).tolist()]
    root = reference.hash_elements(toy, leaves[0] + leaves[1])
    assert same(hashes.get("toy").hash_elements(ntt.extend(trace, 1), device=device), leaves)
    assert same(merkle.build(leaves, "toy", device=device).root, root)
    proof = merkle.commit(trace, "toy", 1, device=device).prove(1, rows=True)
    assert same(merkle.verify(root, proof, 1, hasher="toy", depth=1, columns=11), leaves[1])


def test_the_commands_take_a_new_hasher(cli, toy, tmp_path):
    np.save(path := tmp_path / "trace.npy", trace := edge_elements((2, 3)))
    root = hashes.to_hex(merkle.commit(trace, "toy").root)
    assert cli("commit", path, "--hasher=toy")[1] == root + "\n"
    cli("prove", path, "--hasher=toy", "-i", 5, "-o", proof := tmp_path / "proof")
    options = "--hasher=toy", "--index=5", f"--root={root}", "--depth=4", "--columns=3"
    assert cli("verify", proof, *options)[0] == 0
    assert cli("hash", "--hasher=toy", path)[1][:64] == hashes.to_hex(merkle.hash_file(path, "toy"))
    assert "or toy" in cli("commit", path, "--hasher=other")[2]
    assert "or toy, not rp64" in cli("hash", path, "--hasher=rp64")[2]


SCRIPT = """
import contextlib, sys
from modulon.hashes import permutations, sponges
sponges.SPONGES["toy"] = sponges.Sponge("toy", permutations.rpo, adds=True)
from modulon.cli import main
for command in ("hash", "commit"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert "numpy" not in sys.modules
from modulon.device import registry
from modulon.selftest.hashes import CHECKS
CHECKS["toy"](registry.host())
"""


def test_help_and_the_self_test_follow_the_table():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).count("toy.") == 2


RPO, POSEIDON2 = permutations.rpo(), permutations.poseidon2()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: replace(RPO, steps=RPO.steps * 3), "42 steps"),
        (lambda: replace(RPO, mds=RPO.mds[1:]), "12 x 12"),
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
