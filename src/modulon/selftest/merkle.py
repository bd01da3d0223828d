"""Checks of trees and commitments against roots that Winterfell computed."""

import numpy as np

from modulon import hashes, merkle
from modulon.device.arrays import to_device
from modulon.device.base import Device
from modulon.selftest import expect

_FIBONACCI = [[1, 1], [2, 3], [5, 8], [13, 21], [34, 55], [89, 144], [233, 377], [610, 987]]
_FIBONACCI_ROOT = "2b17da897de19ccbf34677f282945b0c158a12d6dcbe3d06eead6b1f0201d19d"
_COUNTING_ROOT = "b3abd58ac6c6ac48088f16ce56a62fce5b97734e87fd2ea1feb4753644889e88"


def _check_tree(device: Device) -> None:
    leaves = np.arange(32, dtype=np.uint64).reshape(8, 4)
    tree = merkle.build(to_device(leaves[[0, 1, 2, 6, 4, 5, 3, 7]], device), "rp64", device=device)
    tree.update([6, 3], leaves[[6, 3]])
    expect("the root", hashes.to_hex(tree.root), _COUNTING_ROOT)
    proof = tree.prove([1, 6])
    opened = merkle.verify(_COUNTING_ROOT, proof, [1, 6], hasher="rp64", depth=3, device=device)
    expect("the opened leaves", opened.tolist(), leaves[[1, 6]].tolist())


def _check_commitment(device: Device) -> None:
    tree = merkle.commit(_FIBONACCI, "rpo", blowup=2, device=device)
    expect("the root", hashes.to_hex(tree.root), _FIBONACCI_ROOT)
    expect("row 0", tree.rows(0).tolist(), [402986879265484936, 16693617512429889607])


CHECKS = {"tree, update and proof": _check_tree, "trace commitment": _check_commitment}
