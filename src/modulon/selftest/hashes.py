"""Checks of every hasher, against digests from Winterfell or Miden, or else the reference's."""

from functools import partial

import numpy as np

from modulon import hashes
from modulon.device.array_types import HostArray
from modulon.device.arrays import to_device
from modulon.device.base import PYTHON, Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError
from modulon.field.goldilocks import P
from modulon.hashes.backends.gpu import per_element_limit
from modulon.hashes.constants import DIGEST, WIDTH
from modulon.hashes.sponges import SPONGES
from modulon.selftest import expect

# The last four elements of the permuted 0..11, the merge of 0..7, and the hash of the bytes 1..63.
_KNOWN = {
    "rpo": (
        "ded50567b9caa2824744360c7f5a4eddc788190530abb16d2fa88a767092a9e5",
        "2d15fa1522183c4b10e47645ff7626875396dba8794a6461818f21a9d0ddd877",
        "78b335bc12f821c6f01bdb8a40e85b26dd5c5ddf5a03f533664c241405d3aad0",
    ),
    "rpx": (
        "926644d320a3a2009c00ee987774366700a97cce028f10ec19b89807278b3e5f",
        "fba9851ea40a2490b55a5be697b9299676234f8b58fa414f02ec02c8be5d4e99",
        "64f92f33ec7d59ce81366f1a9992243b960fd68208d44d374578ca1783d889ed",
    ),
    "poseidon2": (
        "6ccac253c001b72358bfdfdc93d533d22eb56f51f9a5ff4e6601f4f18944af0a",
        "1f85f52c5851b7c7d12cf9070f228bedd3a32b0922a014e25692a8395772f5f2",
        "6658e20176d4c11d06b71d760fef3cba4a9c5cdab9801d806a27046899ffd823",
    ),
    "rp64": (
        "5964cc48dc49063063841c48fb8552a5e6e56495eb627a700665e82801575c09",
        "cc3166340c834f2523998537728b93581fb000eb627216887aa929f78e6830d7",
        "21734c46a640dde9113dfae925146b0e5435cc6841defc5034422087fa5f279f",
    ),
    "rp64-2021": (
        "3a8bfa561617af680e4ae8f8dc71b683cc3db1ba28f8517dda4c7dc754572e8c",
        "f926e7a1346345f7c49719a3fe31640c1fb252464f3319b3090d02739078e981",
        "7ce91614a03e54f713f05d86e700c5446f64bfa29c1ae45bc9423e00e0f886d6",
    ),
}


def _results(name: str, count: int, device: Device) -> dict[str, HostArray]:
    hasher = hashes.get(name)
    states = np.tile(np.arange(WIDTH, dtype=np.uint64), (count, 1))
    data = np.tile(np.arange(1, 64, dtype=np.uint8), (count, 1))
    return {
        "the permutation": hasher.permute(states, device=device)[:, -DIGEST:],
        "the merge": hasher.merge(states[:, : 2 * DIGEST], device=device),
        "the hash of bytes": hasher.hash_bytes(data, device=device),
    }


def _check_hasher(name: str, device: Device) -> None:
    answers = _KNOWN.get(name) or [hashes.to_hex(x[0]) for x in _results(name, 1, PYTHON).values()]
    # Lone messages and large batches take different kernels.
    for count in (1, per_element_limit(device) + 1 if isinstance(device, Gpu) else 9):
        found = _results(name, count, device)
        for (what, digests), known in zip(found.items(), answers, strict=True):
            expect(what, list(map(hashes.to_hex, np.unique(digests, axis=0))), [known])


def _check_with_int(device: Device) -> None:
    digests = hashes.get("rp64").merge_with_int([1, 2, 3, 4], [P - 1, P], device=device)
    expect("merge_with_int", digests[:, 0].tolist(), [14493484406329533423, 454079755029049498])


def _check_range(device: Device) -> None:
    refusal = ""
    try:
        hashes.get("rpo").hash_elements(to_device([P - 1] * 99 + [P], device), device=device)
    except InputError as error:
        refusal = str(error)
    expect("the refused element", refusal.split()[:1], ["rows[99]"])


CHECKS = {
    **{name: partial(_check_hasher, name) for name in SPONGES},
    "merge_with_int": _check_with_int,
    "range check": _check_range,
}
