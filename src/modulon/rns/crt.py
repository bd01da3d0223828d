"""Converts between integers and residues on any device, in pieces that take little memory.

Residues are tables with a row for each prime, on the device or on the host. `fault` is a word on
the device, which is set if one of them is not reduced.
"""

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.bigint.limbs import Limbs
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array
from modulon.device.base import Device, KernelRun, record_kernel
from modulon.device.streaming import is_ready
from modulon.rns.backends import backend_for
from modulon.rns.moduli import Moduli


def encode(device: Device, moduli: Moduli, numbers: Limbs, residues: Array, piece: slice) -> None:
    """Fill a piece of the columns of `residues` from as many numbers."""
    with staging.writing_columns(device, residues, piece) as columns:
        backend_for(device).encode(moduli, numbers.to(device), columns)


def decode(
    device: Device, moduli: Moduli, residues: Array, signed: bool, fault: Array
) -> NDArray[np.object_]:
    """Find the Python integer of each column."""
    backend, integers = backend_for(device), np.empty(residues.shape[1], object)
    # Pieces are small, because each is held three times over: as limbs, bytes and integers.
    runs = memory.cut(len(integers), 8 * (len(moduli) + 24))
    if len(moduli) > backend.max_decoded_primes:
        record_kernel(KernelRun("rns.product_tree", "cpu", "FLINT"))
        host = arrays.move(residues, None)
        for piece in runs:
            if (host[:, piece] >= moduli.primes[:, None]).any():
                arrays.assign(fault, np.ones(1, np.uint32))
            integers[piece] = [moduli.tree.combine(x, signed) for x in host[:, piece].T.tolist()]
        return integers
    for piece in runs:
        words = arrays.empty(device, (piece.stop - piece.start, moduli.n_limbs), np.uint32)
        backend.decode(moduli, staging.read_columns(device, residues, piece), signed, words, fault)
        integers[piece] = limbs.to_ints(Limbs(words))
    return integers


def decode_limbs(
    device: Device, moduli: Moduli, residues: Array, signed: bool, target: Array, fault: Array
) -> None:
    """Fill a row of `moduli.n_limbs` limbs from each column."""
    backend = backend_for(device)
    if len(moduli) > backend.max_decoded_primes:
        host = arrays.move(residues, None)
        for piece in memory.cut(len(target), 8 * len(moduli)):
            integers = decode(device, moduli, host[:, piece], signed, fault).tolist()
            arrays.assign(target[piece], limbs.from_ints(integers, 32 * moduli.n_limbs - 1).words)
        return
    in_place = is_ready(residues, device) and is_ready(target, device)
    for piece in memory.cut(len(target), 0 if in_place else 8 * len(moduli)):
        with staging.writing_rows(device, target[piece]) as rows:
            columns = staging.read_columns(device, residues, piece)
            backend.decode(moduli, columns, signed, rows, fault)
