"""Reading callers' residues, and naming what is wrong with them."""

from typing import Any

import numpy as np

from modulon.bigint import limbs
from modulon.device import arrays, memory, pieces, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError
from modulon.rns.moduli import Moduli

_WORD = np.dtype(np.uint32)


def are_plain(moduli: Moduli, device: str | Device | None, a: Any, b: Any) -> bool:
    """Whether the CPU's kernels can take these residues as they are, which saves 20 µs a call."""
    on_cpu = (registry.get_or_host(device)).kind == "cpu"
    return on_cpu and _is_plain(a) and _is_plain(b) and len(a) == len(moduli.values)


def is_plain_output(out: Any, shape: tuple[int, ...], a: Any, b: Any) -> bool:
    """Likewise for `out`, which must be apart from the operands."""
    fits = _is_plain(out) and out.shape == shape
    return fits and not (np.may_share_memory(out, a) or np.may_share_memory(out, b))


def _is_plain(array: Any) -> bool:
    is_words = type(array) is np.ndarray and array.dtype is _WORD
    return is_words and array.flags.carray and array.ndim > 0 and array.size > 0


def read_words(call: Call, data: Any, name: str, moduli: Moduli, dtype: type = np.uint32) -> Array:
    """`data` as unsigned words with a row for each prime. Kernels check that they are reduced."""
    plain = type(data) is np.ndarray and data.dtype == dtype
    array = data if plain else limbs.read_integers(call, data, name)
    require_beside(call, array, name)
    if array.shape[:1] != (len(moduli),):
        raise InputError(
            f"{name} has shape {array.shape}, but its first axis must match the basis, which has "
            f"{len(moduli)} primes: was it encoded in another basis?"
        )
    if array.dtype == dtype:
        return array
    wanted: np.dtype[Any] = np.dtype(dtype)
    if isinstance(array, DeviceArray):
        # Read as unsigned, a negative int32 is above every prime, so the kernels refuse it.
        if array.dtype != np.int32 or wanted != np.uint32:
            raise InputTypeError(f"{name} has type {array.dtype}; on a GPU it must be {wanted}")
        return array.view(wanted)
    if array.size and not 0 <= int(array.min()) <= int(array.max()) <= np.iinfo(wanted).max:
        if wanted == np.uint32:
            refuse_unreduced(array, name, moduli)
        raise InputError(f"{name} must hold integers from 0 to 2**64 - 1")
    return array.astype(wanted)


def require_beside(call: Call, array: Array, name: str) -> None:
    home = arrays.home_of(array)
    if home is not call.home:
        raise InputError(
            f"{name} is on {home or 'the host'}, but the first operand is on "
            f"{call.home or 'the host'}: move one with modulon.to_device"
        )


def refuse_unreduced(array: Array, name: str, moduli: Moduli, *, zero: bool = False) -> None:
    """Raise at the first entry that is not reduced, or with `zero` has no inverse, if any."""
    per_prime = array.size // len(moduli)
    flat: Any = array.flat if isinstance(array, np.ndarray) else array.reshape(-1)
    for piece in memory.cut(array.size, 64):
        words = arrays.move(flat[piece], None)
        primes = moduli.primes[np.arange(piece.start, piece.stop) // per_prime].astype(np.int64)
        for index in np.flatnonzero((words < int(zero)) | (words >= primes))[:1].tolist():
            where = limbs.element_name(name, piece.start + index, array.shape)
            value, p = int(words[index]), primes[index]
            if value == 0:
                raise ZeroInverseError(f"{where} is zero, which has no inverse modulo {p}")
            raise InputError(
                f"{where} is {limbs.describe(value)}, an unreduced residue: "
                f"it must be at least 0 and below its prime, {p}"
            )


class ZeroInverseError(InputError, ZeroDivisionError):
    """The inverse of zero was asked for."""


def report(fault: Array, operands: dict[str, Array], moduli: Moduli, *, zero: bool = False) -> None:
    """Wait for the kernels, and if one has set `fault`, raise an error that names the entry."""
    if arrays.move(fault, None)[0]:
        for name, array in operands.items():
            refuse_unreduced(array, name, moduli, zero=zero)
        raise InputError(f"{' or '.join(operands)} held an unreduced residue during the call")


def output(call: Call, out: Any, shape: tuple[int, ...], dtype: type) -> Array:
    """An array to fill that is within the device's reach. `call.result` delivers it."""
    if call.home is None or call.home is call.device:
        return call.output(out, shape, dtype)
    if out is not None:
        call.output(out, shape, dtype)
    return np.empty(shape, dtype)


def table(call: Call, residues: Array) -> Array:
    """Residues with one column for each number, within the device's reach."""
    columns = residues.size // len(residues)
    return pieces.within_reach(residues, call.device).reshape(len(residues), columns)
