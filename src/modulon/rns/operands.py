"""Reading callers' residues, and naming what is wrong with them."""

import numpy as np

from modulon.arguments import element_name, shown
from modulon.bigint import limbs
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, DeviceArray, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError, InputTypeError
from modulon.rns.backends import backend_for
from modulon.rns.backends.protocol import Elementwise, Run
from modulon.rns.moduli import Moduli


class ZeroInverseError(InputError, ZeroDivisionError):
    """The inverse of zero was asked for."""


def can_multiply(left: tuple[int, ...], right: tuple[int, ...]) -> bool:
    """Say whether two shapes are (K, ..., rows, inner) and (K, ..., inner, columns)."""
    return len(left) == len(right) >= 3 and left[:-2] == right[:-2] and left[-1] == right[-2]


class ResidueCall(Call):
    """A call of a method of `Basis` on residues, which are given under the names that errors use.

    Inside its context, `read` comes first and `finish` last.
    """

    refuses_zero = False
    """This is set for a call that inverts its operand."""

    def __init__(
        self, moduli: Moduli, out: OutArray | None, device: DeviceName, check: bool, **given: object
    ) -> None:
        super().__init__(next(iter(given.values())), device)
        self.moduli, self.out, self.check, self._given = moduli, out, check, given

    def read(
        self,
        dtype: type[np.unsignedinteger] = np.uint32,
        alike: bool = True,
        operations_per_word: int = 0,
    ) -> list[Array]:
        """Read the operands, which must have one shape if `alike`, and make the word `fault`.

        Work that a GPU could repay gives its `operations_per_word`.
        """
        read = {name: _read_words(self, x, name, dtype) for name, x in self._given.items()}
        if alike and len(read) > 1 and len({array.shape for array in read.values()}) > 1:
            shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in read.items())
            raise InputError(f"{shapes}; they must be equal")
        if operations_per_word:
            n_words = sum(array.size for array in read.values())
            self.weigh(
                ("residues", operations_per_word), n_words * operations_per_word, 8 * n_words
            )
        self._operands, self.fault = read, new_fault(self.device)
        return [*read.values()]

    def target(self, shape: tuple[int, ...], dtype: type = np.uint32) -> Array:
        """Give the array to fill. If that would overwrite an operand, check the operands now."""
        target = output(self, self.out, shape, dtype)
        if self.check and self.overwrites_an_operand(target):
            self._require_reduced()
        return target

    def overwrites_an_operand(self, target: Array) -> bool:
        read = self._operands.values()
        return self.out is not None and any(arrays.overlap(x, target) for x in read)

    def _require_reduced(self) -> None:
        device, moduli, task = self.device, self.moduli, Elementwise("NEGATE")
        if self.refuses_zero:
            exponents = arrays.move(moduli.reduce_exponent(-1), device)
            task = Elementwise("NEGATIVE_POWER", -1, exponents)
        for array in self._operands.values():
            source, per_prime = staging.on_device_or_host(array, device), array.size // len(moduli)
            for block, (flat,) in staging.flat_blocks([source], 0):
                for piece in memory.cut(flat.size, 4):
                    first, words = block.start + piece.start, arrays.move(flat[piece], device)
                    run = Run(moduli, first, per_prime, words, words, self.fault)
                    backend_for(device).elementwise(task, run, None)
        self.raise_if_faulty()

    def raise_if_faulty(self) -> None:
        """Wait for the kernels, and if one has set `fault`, raise an error that names the entry."""
        if arrays.move(self.fault, None)[0]:
            for name, array in self._operands.items():
                _refuse_unreduced(array, name, self.moduli, zero=self.refuses_zero)
            names = " or ".join(self._operands)
            raise InputError(f"{names} held an unreduced residue during the call")

    def finish(self, target: Array) -> ResultArray:
        """Hand the filled `target` to the caller, unless the check finds a fault."""
        if self.check:
            self.raise_if_faulty()
        return self.result(target, self.out)


def _read_words(
    call: ResidueCall, data: object, name: str, dtype: type[np.unsignedinteger]
) -> Array:
    """Read unsigned words with a row for each prime. Kernels check that they are reduced."""
    if type(data) is np.ndarray and data.dtype == dtype:
        array: Array = data
    else:
        array = limbs.read_integers(call, data, name)
    require_same_place(call, array, name)
    if array.shape[:1] != (len(call.moduli),):
        raise InputError(
            f"{name} has shape {array.shape}, but its first axis must match the basis, which has "
            f"{len(call.moduli)} primes: was it encoded in another basis?"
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
            _refuse_unreduced(array, name, call.moduli)
        raise InputError(f"{name} must hold integers from 0 to 2**64 - 1")
    return array.astype(wanted)


def require_same_place(call: Call, array: Array, name: str) -> None:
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
