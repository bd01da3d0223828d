"""Checks the arguments of the conversions of `Basis`, and runs them a piece at a time."""

from collections.abc import Callable, Mapping

import numpy as np

from modulon.arguments import element_name, shown
from modulon.bigint import limbs
from modulon.bigint.printing import printable
from modulon.device import arrays, memory, staging
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError
from modulon.rns import crt, elementwise, operands
from modulon.rns.backends import backend_for
from modulon.rns.backends.protocol import Quantity
from modulon.rns.moduli import Moduli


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


def decode(moduli: Moduli, residues: ArrayLike, signed: bool, device: DeviceName) -> ResultArray:
    with Call(residues, device) as call:
        array = operands.read_words(call, residues, "residues", moduli)
        fault = operands.new_fault(call.device)
        integers = crt.decode(call.device, moduli, operands.as_table(call, array), signed, fault)
        operands.raise_if_faulty(fault, {"residues": array}, moduli)
        return printable(integers, 31 * len(moduli)).reshape(array.shape[1:])[()]


def decode_limbs(
    moduli: Moduli,
    residues: ArrayLike,
    signed: bool,
    out: OutArray | None,
    device: DeviceName,
    check: bool,
) -> ResultArray:
    def fill(device: Device, tables: list[Array], target: Array, fault: Array) -> None:
        rows = target.reshape(tables[0].shape[1], moduli.n_limbs)
        crt.decode_limbs(device, moduli, tables[0], signed, rows, fault)

    given = {"residues": residues}
    return _convert(moduli, given, out, device, check, fill, lambda x: (*x[1:], moduli.n_limbs))


def mixed_radix(
    moduli: Moduli, residues: ArrayLike, out: OutArray | None, device: DeviceName, check: bool
) -> ResultArray:
    def fill(device: Device, tables: list[Array], target: Array, fault: Array) -> None:
        (table,) = tables
        for piece in memory.cut(table.shape[1], 4 * len(moduli)):
            with staging.writing_columns(device, target.reshape(table.shape), piece) as digits:
                columns = staging.read_columns(device, table, piece)
                backend_for(device).mixed_radix(moduli, columns, digits, fault)

    return _convert(moduli, {"residues": residues}, out, device, check, fill, lambda x: x)


def estimate(
    moduli: Moduli,
    quantity: Quantity,
    out: OutArray | None,
    device: DeviceName,
    check: bool,
    **given: ArrayLike,
) -> ResultArray:
    def fill(device: Device, tables: list[Array], target: Array, fault: Array) -> None:
        for piece in memory.cut(target.size, 4 * len(moduli)):
            with staging.writing_rows(device, target.reshape(-1)[piece]) as results:
                columns = (staging.read_columns(device, table, piece) for table in tables)
                backend_for(device).estimate(moduli, quantity, columns, results, fault)

    dtype = np.int8 if quantity == "SIGN" else np.float64
    return _convert(moduli, given, out, device, check, fill, lambda x: x[1:], dtype)


def _convert(
    moduli: Moduli,
    given: Mapping[str, ArrayLike],
    out: OutArray | None,
    device: DeviceName,
    check: bool,
    fill: Callable[[Device, list[Array], Array, Array], None],
    result_shape: Callable[[tuple[int, ...]], tuple[int, ...]],
    dtype: type = np.uint32,
) -> ResultArray:
    """Read the named residues, and have `fill` make the result from tables that it cannot spoil."""
    with Call(next(iter(given.values())), device) as call:
        read = operands.read_alike(call, given, moduli)
        sources = list(read.values())
        target = operands.output(call, out, result_shape(sources[0].shape), dtype)
        if any(arrays.overlap(x, target) for x in sources):
            if check:
                elementwise.require_reduced(call.device, moduli, read)
            sources = [arrays.duplicate(x) if arrays.overlap(x, target) else x for x in sources]
        fault = operands.new_fault(call.device)
        fill(call.device, [operands.as_table(call, x) for x in sources], target, fault)
        if check:
            operands.raise_if_faulty(fault, read, moduli)
        return call.result(target, out)
