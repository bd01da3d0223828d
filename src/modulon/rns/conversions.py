"""Callers' integers to residues and back: the arguments are read here, and crt.py does the work."""

from typing import Any

import numpy as np

from modulon.bigint import limbs
from modulon.bigint.printing import printable
from modulon.device import arrays, memory, pieces
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError
from modulon.rns import crt, elementwise, operands
from modulon.rns.crt import Estimate
from modulon.rns.moduli import Moduli

Where = str | Device | None


def encode(moduli: Moduli, integers: Any, signed: bool, out: Any, device: Where) -> Any:
    with Call(integers, device) as call:
        array = limbs.read_integers(call, integers, "integers")
        _require_held(array, moduli, signed)
        target = operands.output(call, out, (len(moduli), *array.shape), np.uint32)
        if arrays.overlap(array, target):
            array = arrays.duplicate(array)
        flat, table = (
            pieces.within_reach(array, call.device).reshape(-1),
            operands.table(call, target),
        )
        for piece in memory.cut(flat.size, 8 * (len(moduli) + 8)):
            crt.encode(call.device, moduli, limbs.from_array(flat[piece]), table, piece)
        return call.result(target, out)


def _require_held(array: Array, moduli: Moduli, signed: bool) -> None:
    span = moduli.span(signed)
    if array.dtype != object:
        extremes = np.iinfo(array.dtype)
        if extremes.min in span and extremes.max in span:
            return
    flat = array.reshape(-1)
    for piece in memory.cut(flat.size, 8):
        values = arrays.move(flat[piece], None)
        if int(values.min()) in span and int(values.max()) in span:
            continue
        index, value = next((i, x) for i, x in enumerate(values.tolist()) if x not in span)
        where = limbs.element_name("integers", piece.start + index, array.shape)
        if value < 0 and not signed:
            raise InputError(f"{where} is negative, so it cannot be encoded with signed=False")
        raise InputError(
            f"{where} is {limbs.describe(value)}, which the basis cannot hold: its largest "
            f"{'signed' if signed else 'unsigned'} value is {limbs.describe(span[-1])}; "
            f"use Basis.for_bits({value.bit_length()})"
        )


def decode(moduli: Moduli, residues: Any, signed: bool, device: Where) -> Any:
    with Call(residues, device) as call:
        array = operands.read_words(call, residues, "residues", moduli)
        fault = pieces.zeros(call.device, 1)
        integers = crt.decode(call.device, moduli, operands.table(call, array), signed, fault)
        operands.report(fault, {"residues": array}, moduli)
        return printable(integers, 31 * len(moduli)).reshape(array.shape[1:])[()]


class _Reading:
    """A call that reads residues and fills an array."""

    def __init__(self, call: Call, moduli: Moduli, given: dict[str, Any]) -> None:
        self.call, self.moduli = call, moduli
        self.read = {name: operands.read_words(call, x, name, moduli) for name, x in given.items()}
        self.shape, *others = (array.shape[1:] for array in self.read.values())
        if others and others[0] != self.shape:
            shapes = " and ".join(f"{name} has shape {x.shape}" for name, x in self.read.items())
            raise InputError(f"{shapes}; they must be equal")
        self.fault = pieces.zeros(call.device, 1)

    def tables(self, target: Array, check: bool) -> list[Array]:
        """The operands, safe from writes to `target`."""
        call = self.call
        if check and any(arrays.overlap(array, target) for array in self.read.values()):
            elementwise.require_reduced(call.device, self.moduli, self.read)
        return [
            operands.table(call, arrays.duplicate(x) if arrays.overlap(x, target) else x)
            for x in self.read.values()
        ]

    def finish(self, target: Array, out: Any, check: bool) -> Any:
        if check:
            operands.report(self.fault, self.read, self.moduli)
        return self.call.result(target, out)


def decode_limbs(
    moduli: Moduli, residues: Any, signed: bool, out: Any, device: Where, check: bool
) -> Any:
    with Call(residues, device) as call:
        job = _Reading(call, moduli, {"residues": residues})
        target = operands.output(call, out, (*job.shape, moduli.n_limbs), np.uint32)
        (table,) = job.tables(target, check)
        rows = target.reshape(table.shape[1], moduli.n_limbs)
        crt.decode_limbs(call.device, moduli, table, signed, rows, job.fault)
        return job.finish(target, out, check)


def mixed_radix(moduli: Moduli, residues: Any, out: Any, device: Where, check: bool) -> Any:
    with Call(residues, device) as call:
        job = _Reading(call, moduli, {"residues": residues})
        target = operands.output(call, out, (len(moduli), *job.shape), np.uint32)
        (table,) = job.tables(target, check)
        crt.mixed_radix(call.device, moduli, table, operands.table(call, target), job.fault)
        return job.finish(target, out, check)


def estimate(
    moduli: Moduli, what: Estimate, given: dict[str, Any], out: Any, device: Where, check: bool
) -> Any:
    with Call(next(iter(given.values())), device) as call:
        job = _Reading(call, moduli, given)
        dtype = np.int8 if what == Estimate.SIGN else np.float64
        target = operands.output(call, out, job.shape, dtype)
        tables = job.tables(target, check)
        crt.estimate(call.device, moduli, what, tables, target.reshape(-1), job.fault)
        return job.finish(target, out, check)
