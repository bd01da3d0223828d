"""Residue arithmetic by the reference, in Python integers."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from modulon.bigint.limbs import Limbs, from_ints, to_ints
from modulon.device.array_types import Array, HostArray, on_host
from modulon.device.base import Device, record_reference
from modulon.device.staging import Columns
from modulon.rns import reference
from modulon.rns.backends.protocol import REDUCTIONS, Batch, Elementwise, Position, Quantity, Route
from modulon.rns.moduli import Moduli
from modulon.rns.primes import MAX_PRIMES

_QUANTITIES: dict[Quantity, Callable[..., float]] = {
    "SIGN": reference.sign,
    "LOG_MAGNITUDE": reference.log_magnitude,
    "RATIO": reference.ratio,
}


class PythonBackend:
    max_decoded_primes = MAX_PRIMES
    max_product_bits = math.inf
    product_bytes: int | None = None
    min_lanes = 0

    def __init__(self, device: Device) -> None:
        pass

    def elementwise(
        self,
        task: Elementwise,
        position: Position,
        left: Array,
        right: Array,
        target: Array | None,
        fault: Array,
    ) -> None:
        name = task.operation.lower().removeprefix("negative_")
        record_reference(f"rns.{name}")
        a, b = on_host(left), on_host(right)
        primes = task.moduli.primes[(position.first + np.arange(len(a))) // position.per_prime]
        bad = np.maximum(a, b) >= primes
        if task.operation == "NEGATIVE_POWER":
            bad |= a == 0
        if task.operation not in REDUCTIONS and bad.any():
            on_host(fault)[0] = 1
        elif target is not None:
            second = [task.exponent] * len(a) if name == "power" else b.tolist()
            on_host(target)[:] = [
                *map(reference.ELEMENTWISE[name], a.tolist(), second, primes.tolist())
            ]

    def matmul(
        self,
        moduli: Moduli,
        position: Position,
        left: Array,
        right: Array,
        product: Array,
        fault: Array,
    ) -> None:
        record_reference("rns.matmul")
        for n, (a, b) in enumerate(zip(on_host(left), on_host(right), strict=True)):
            p = moduli.values[(position.first + n) // position.per_prime]
            on_host(fault)[0] |= max(a.max(), b.max()) >= p
            on_host(product)[n] = reference.matmul(a.tolist(), b.tolist(), p)

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        record_reference("rns.encode")
        for n, number in enumerate(to_ints(numbers)):
            residues.column(n)[:] = reference.encode(number, moduli.values)

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        integers = _integers(moduli, residues, signed, fault)
        on_host(limbs)[:] = from_ints(integers, 32 * moduli.n_limbs - 1).words

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        record_reference("rns.mixed_radix")
        for n, column in enumerate(_read(moduli, residues, fault)):
            digits.column(n)[:] = reference.mixed_radix(column, moduli.values)

    def estimate(
        self,
        moduli: Moduli,
        quantity: Quantity,
        operands: Iterable[Columns],
        results: Array,
        fault: Array,
    ) -> None:
        integers = [_integers(moduli, residues, True, fault) for residues in operands]
        on_host(results)[:] = [*map(_QUANTITIES[quantity], *integers)]

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, residues: Columns, alive: Array
    ) -> Array:
        record_reference("rns.walk")
        program, constants, direction, depth, snapshots = route
        pole_masks = np.zeros(batch.n_walks, np.uint32)
        for n, shift in enumerate(_shifts(route, batch)):
            lanes = [
                reference.walk(program, constants, shift, direction, depth, p)
                for p in moduli.values
            ]
            n_steps = min(steps for _, steps in lanes)
            pole_masks[n] = sum((n_steps < t) << bit for bit, t in enumerate((*snapshots, depth)))
            entries = np.reshape([product for product, _ in lanes], (len(moduli), -1)).T
            for i, entry in enumerate(entries, n * len(entries)):
                residues.column(i)[:] = 0 if pole_masks[n] else entry
        on_host(alive)[:] = pole_masks == 0
        return pole_masks

    def score(
        self, route: Route, batch: Batch, pole_masks: Array, log_norms: Columns, ratios: Columns
    ) -> Array:
        for n, shift in enumerate(_shifts(route, batch)):
            for row, depth in enumerate(route.snapshots):
                log_norms.column(n)[row], ratios.column(n)[row] = (
                    (math.nan, math.nan)
                    if on_host(pole_masks)[n] >> row & 1
                    else reference.scores(
                        route.program, route.constants, shift, route.direction, depth
                    )
                )
        return np.zeros(batch.n_walks, np.uint32)

    def wait(self) -> None:
        pass


def _read(moduli: Moduli, residues: Columns, fault: Array) -> list[list[int]]:
    columns: list[HostArray] = [residues.column(n) for n in range(residues.width)]
    on_host(fault)[0] |= any((column >= moduli.primes).any() for column in columns)
    return [column.tolist() for column in columns]


def _integers(moduli: Moduli, residues: Columns, signed: bool, fault: Array) -> list[int]:
    record_reference("rns.decode")
    return [reference.decode(x, moduli.values, signed) for x in _read(moduli, residues, fault)]


def _shifts(route: Route, batch: Batch) -> list[list[int]]:
    coordinates, dim = to_ints(batch.per_walk), route.program.dim
    return [coordinates[n * dim : (n + 1) * dim] for n in range(batch.n_walks)]
