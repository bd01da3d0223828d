"""Checks of the transforms and products against known answers.

Each is the start of the SHA-256 of the result that the reference gives.
"""

import hashlib
from functools import partial

import numpy as np
from numpy.typing import NDArray

from modulon import ntt, to_device, to_host
from modulon.device import arrays
from modulon.device.array_types import ArrayLike
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError
from modulon.field import prime_fields
from modulon.ntt import BABYBEAR, GOLDILOCKS
from modulon.ntt.cosets import Cosets
from modulon.selftest import WrongAnswerError, expect

_KNOWN_TRANSFORMS = {
    GOLDILOCKS: "29cdb8a4361a af775f8f7aa1 baf21cc2bdf9 2b78f456500c 3a15ea06981d",
    BABYBEAR: "a17428ed0e7b 565a7799b643 1e1aa7b3712b 01dcedb75389 03147d12a1f6",
}
_KNOWN_PRODUCTS = {
    (2**64 - 1, 1900): "592be9952bfc",
    (GOLDILOCKS, 600): "067030fe21a2",
    (998244353, 600): "e44371215abb",
    (2**64 - 1, 600): "4639eef89b15",
    (2**64 - 1, 9): "9e037e70e93b",
}


def _sample(modulus: int, *shape: int) -> NDArray[np.uint64]:
    """Make scrambled residues, of which every third is one of the two largest."""
    counter = np.arange(np.prod(shape), dtype=np.uint64)
    words = (counter + 1) ** 3 * np.uint64(0x9E3779B97F4A7C15) % np.uint64(modulus)
    return np.where(counter % 3, words, np.uint64(modulus - 1) - counter % 2).reshape(shape)


def _expect_digest(what: str, result: ArrayLike, known: str) -> None:
    digest = hashlib.sha256(to_host(result).astype("<u8").tobytes()).hexdigest()
    expect(f"the digest of {what}", digest[:12], known)


def _transforms(p: int, device: Device) -> None:
    forward = partial(ntt.forward, modulus=p, device=device)
    inverse = partial(ntt.inverse, modulus=p, device=device)
    results = {
        "a transform": forward(_sample(p, 3, 1024), axis=1),
        "an inverse": inverse(_sample(p, 128, 35), convention="plonky3", offset=5),
        "an extension": ntt.extend(_sample(p, 8), 512, modulus=p, device=device),
    }
    # The longest passes, and then three passes with twiddles by a running product. An emulated
    # GPU would take minutes.
    if device.kind == "cpu" or (isinstance(device, Gpu) and not device.target.on_cpu):
        results["a transform of 2**20"] = forward(_sample(p, 1 << 20))
        results["an inverse of 2**21"] = inverse(_sample(p, 1 << 21), offset=3)
    for (what, result), known in zip(results.items(), _KNOWN_TRANSFORMS[p].split(), strict=False):
        _expect_digest(what, result, known)


def _products(device: Device) -> None:
    """Check products by transforms over each kind of field, by five primes, and term by term."""
    for (modulus, terms), known in _KNOWN_PRODUCTS.items():
        f, g = _sample(modulus, 1100), _sample(modulus, terms)
        product = ntt.multiply(f, g, modulus, device=device)
        _expect_digest(f"a product by {terms} terms modulo {modulus}", product, known)


def _extended_rows(device: Device) -> None:
    trace, field = arrays.move(_sample(GOLDILOCKS, 128, 3), device), prime_fields.get(GOLDILOCKS)
    cosets = Cosets(device, field, trace, 4, field.generator)
    _expect_digest("some extended rows", cosets.rows([511, 0, 77]), "28fd99dd72b1")


def _range_check(device: Device) -> None:
    for p, dtype in (GOLDILOCKS, np.uint64), (BABYBEAR, np.uint32):
        data = _sample(p, 4096).astype(dtype)
        data[-1] = p
        try:
            ntt.forward(to_device(data, device), modulus=p, device=device)
        except InputError as error:
            expect("the refused element", str(error).split()[0], "coefficients[4095]")
        else:
            raise WrongAnswerError(f"{p} was accepted as an element modulo {p}")


CHECKS = {
    "Goldilocks": partial(_transforms, GOLDILOCKS),
    "BabyBear": partial(_transforms, BABYBEAR),
    "products": _products,
    "extended rows": _extended_rows,
    "range check": _range_check,
}
