"""Reading callers' residues, and naming what is wrong with them."""

from collections.abc import Mapping

import numpy as np

from modulon.arguments import element_name, shown
from modulon.bigint import limbs
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, DeviceArray, OutArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError
from modulon.rns.moduli import Moduli


class ZeroInverseError(InputError, ZeroDivisionError):
    """The inverse of zero was asked for."""


def can_multiply(left: tuple[int, ...], right: tuple[int, ...]) -> bool:
    """Say whether two shapes are (K, ..., rows, inner) and (K, ..., inner, columns)."""
    return len(left) == len(right) >= 3 and left[:-2] == right[:-2] and left[-1] == right[-2]


def read_alike(
    call: Call,
    given: Mapping[str, object],
    moduli: Moduli,
    dtype: type[np.unsignedinteger] = np.uint32,
) -> dict[str, Array]:
    """Read each named argument with `read_words`, and require that they have one shape."""
    read = {name: read_words(call, data, name, moduli, dtype) for name, data in given.items()}
    if len({array.shape for array in read.values()}) > 1:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in read.items())
        raise InputError(f"{shapes}; they must be equal")
    return read


def read_words(
    call: Call, data: object, name: str, moduli: Moduli, dtype: type[np.unsignedinteger] = np.uint32
) -> Array:
    """Read unsigned words with a row for each prime. Kernels check that they are reduced."""
    if type(data) is np.ndarray and data.dtype == dtype:
        array: Array = data
    else:
        array = limbs.read_integers(call, data, name)
    require_beside(call, array, name)
    if array.shape[:1] != (len(moduli),):
        raise InputError(
            f"{name} has shape {array.shape}, but its first axis must match the basis, which has "
            f"{len(moduli)} primes: was it encoded in another basis?"
        )
    if array.dtype == dtype:
        return array
    wanted = np.dtype(dtype)
    if isinstance(array, DeviceArray):
        # Read as unsigned, a negative int32 is above every prime, so the kernels refuse it.
        if array.dtype != np.int32 or wanted != np.uint32:
            raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must be {wanted}")
        return array.view(wanted)
    if array.size and not 0 <= int(array.min()) <= int(array.max()) <= np.iinfo(wanted).max:
        if wanted == np.uint32:
            _refuse_unreduced(array, name, moduli)
        raise InputError(f"{name} must hold integers from 0 to 2**64 - 1")
    return array.astype(wanted)


def require_beside(call: Call, array: Array, name: str) -> None:
    home = arrays.home_of(array)
    if home is not call.home:
        raise InputError(
            f"{name} is on {home or 'the host'}, but the first operand is on "
            f"{call.home or 'the host'}: move one with modulon.to_device"
        )


def _refuse_unreduced(array: Array, name: str, moduli: Moduli, *, zero: bool = False) -> None:
    """Raise at the first entry that is not reduced, or with `zero` has no inverse, if any."""
    per_prime = array.size // len(moduli)
    flat = array.flat if isinstance(array, np.ndarray) else array.reshape(-1)
    for piece in memory.cut(array.size, 64):
        words = arrays.move(flat[piece], None)
        primes = moduli.primes[np.arange(piece.start, piece.stop) // per_prime].astype(np.int64)
        for index in np.flatnonzero((words < int(zero)) | (words >= primes))[:1].tolist():
            where = element_name(name, piece.start + index, array.shape)
            value, p = int(words[index]), primes[index]
            if value == 0:
                raise ZeroInverseError(f"{where} is zero, which has no inverse modulo {p}")
            raise InputError(
                f"{where} is {shown(value)}, an unreduced residue: "
                f"it must be at least 0 and below its prime, {p}"
            )


def new_fault(device: Device) -> Array:
    """Make the word that kernels set if they read a residue that is not reduced."""
    return arrays.zeros(device, (1,), np.uint32)


def raise_if_faulty(
    fault: Array, operands: dict[str, Array], moduli: Moduli, *, zero: bool = False
) -> None:
    """Wait for the kernels, and if one has set `fault`, raise an error that names the entry."""
    if arrays.move(fault, None)[0]:
        for name, array in operands.items():
            _refuse_unreduced(array, name, moduli, zero=zero)
        raise InputError(f"{' or '.join(operands)} held an unreduced residue during the call")


def output(call: Call, out: OutArray | None, shape: tuple[int, ...], dtype: type) -> Array:
    """Give an array to fill, on the call's device or the host. `call.result` delivers it."""
    if call.home is None or call.home is call.device:
        return call.output(out, shape, dtype)
    if out is not None:
        call.output(out, shape, dtype)
    return np.empty(shape, dtype)


def as_table(call: Call, residues: Array) -> Array:
    """Reshape residues to one column for each number, on the call's device or the host."""
    columns = residues.size // len(residues)
    return staging.on_device_or_host(residues, call.device).reshape(len(residues), columns)
