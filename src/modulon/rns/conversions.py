"""Checks the arguments of the conversions of `Basis`, and runs them a piece at a time."""

import numpy as np

from modulon.arguments import element_name, shown
from modulon.bigint import limbs
from modulon.bigint.printing import printable
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.device.staging import Columns
from modulon.errors import InputError
from modulon.rns import crt, operands
from modulon.rns.backends import backend_for
from modulon.rns.backends.protocol import Quantity
from modulon.rns.moduli import Moduli
from modulon.rns.operands import ResidueCall


def encode(
    moduli: Moduli, integers: ArrayLike, signed: bool, out: OutArray | None, device: DeviceName
) -> ResultArray:
    with Call(integers, device) as call:
        array = limbs.read_integers(call, integers, "integers")
        _require_in_range(array, moduli, signed)
        target = operands.output(call, out, (len(moduli), *array.shape), np.uint32)
        if arrays.overlap(array, target):
            array = arrays.duplicate(array)
        flat = staging.on_device_or_host(array, call.device).reshape(-1)
        table = operands.as_table(call, target)
        for piece in memory.cut(flat.size, 8 * (len(moduli) + 8)):
            crt.encode(call.device, moduli, limbs.from_array(flat[piece]), table, piece)
        return call.result(target, out)


def _require_in_range(array: Array, moduli: Moduli, signed: bool) -> None:
    held = moduli.value_range(signed)
    if array.dtype != object:
        extremes = np.iinfo(array.dtype)
        if extremes.min in held and extremes.max in held:
            return
    flat = array.reshape(-1)
    for piece in memory.cut(flat.size, 8):
        values = arrays.move(flat[piece], None)
        if int(values.min()) in held and int(values.max()) in held:
            continue
        index, value = next((i, x) for i, x in enumerate(values.tolist()) if x not in held)
        where = element_name("integers", piece.start + index, array.shape)
        if value < 0 and not signed:
            raise InputError(f"{where} is negative, so it cannot be encoded with signed=False")
        raise InputError(
            f"{where} is {shown(value)}, which the basis cannot hold: its largest "
            f"{'signed' if signed else 'unsigned'} value is {shown(held[-1])}; "
            f"use Basis.for_bits({value.bit_length()})"
        )


def decode(call: ResidueCall, signed: bool) -> ResultArray:
    with call:
        (residues,) = call.read(operations_per_word=len(call.moduli))
        table = operands.as_table(call, residues)
        integers = crt.decode(call.device, call.moduli, table, signed, call.fault)
        call.raise_if_faulty()
        return printable(integers, 31 * len(residues)).reshape(residues.shape[1:])[()]


def decode_limbs(call: ResidueCall, signed: bool) -> ResultArray:
    with call:
        (residues,) = call.read(operations_per_word=len(call.moduli))
        target = call.target((*residues.shape[1:], call.moduli.n_limbs))
        table, rows = _safe_table(call, residues, target), target.reshape(-1, call.moduli.n_limbs)
        crt.decode_limbs(call.device, call.moduli, table, signed, rows, call.fault)
        return call.finish(target)


def mixed_radix(call: ResidueCall) -> ResultArray:
    with call:
        (residues,) = call.read()
        target = call.target(residues.shape)
        table = _safe_table(call, residues, target)
        for piece in memory.cut(table.shape[1], 4 * len(table)):
            with staging.writing_columns(call.device, target.reshape(table.shape), piece) as digits:
                _fill_digits(call, table, piece, digits)
        return call.finish(target)


def estimate(call: ResidueCall, quantity: Quantity) -> ResultArray:
    with call:
        sources, device, n_primes = call.read(), call.device, len(call.moduli)
        target = call.target(sources[0].shape[1:], np.int8 if quantity == "SIGN" else np.float64)
        tables = [_safe_table(call, residues, target) for residues in sources]
        for piece in memory.cut(target.size, 4 * n_primes):
            count, digits = piece.stop - piece.start, []
            for table in tables:
                digits.append(arrays.empty(device, (n_primes, count), np.uint32))
                _fill_digits(call, table, piece, Columns(digits[-1].reshape(-1), count, count))
            with staging.writing_rows(device, target.reshape(-1)[piece]) as results:
                backend_for(device).estimate(call.moduli, quantity, digits, results)
        return call.finish(target)


def _fill_digits(call: ResidueCall, table: Array, piece: slice, digits: Columns) -> None:
    residues = staging.read_columns(call.device, table, piece)
    backend_for(call.device).mixed_radix(call.moduli, residues, digits, call.fault)


def _safe_table(call: Call, residues: Array, target: Array) -> Array:
    """Give residues as a table that writing the target cannot spoil."""
    kept = arrays.duplicate(residues) if arrays.overlap(residues, target) else residues
    return operands.as_table(call, kept)
