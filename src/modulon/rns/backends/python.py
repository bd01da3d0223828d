"""Residue arithmetic by the reference, in Python integers."""

import math
from collections.abc import Callable

import numpy as np

from modulon.bigint.limbs import Limbs, from_ints, to_ints
from modulon.device.array_types import Array, HostArray, on_host
from modulon.device.base import Device, record_reference
from modulon.device.staging import Columns
from modulon.rns import reference
from modulon.rns.backends.protocol import (
    REDUCTIONS,
    Backend,
    Batch,
    Elementwise,
    Products,
    Quantity,
    Run,
    Scores,
)
from modulon.rns.moduli import Moduli
from modulon.rns.programs.route import Route

_QUANTITIES: dict[Quantity, Callable[..., float]] = {
    "SIGN": reference.sign,
    "LOG_MAGNITUDE": reference.log_magnitude,
    "RATIO": reference.ratio,
}


class PythonBackend(Backend):
    def __init__(self, device: Device) -> None:
        pass

    def elementwise(self, task: Elementwise, run: Run, target: Array | None) -> None:
        name = task.operation.lower().removeprefix("negative_")
        record_reference(f"rns.{name}")
        a, b, primes = _operands(run)
        bad = np.maximum(a, b) >= primes
        if task.operation == "NEGATIVE_POWER":
            bad |= a == 0
        if task.operation not in REDUCTIONS and bad.any():
            on_host(run.fault)[0] = 1
        elif target is not None:
            second = [task.exponent] * len(a) if name == "power" else b.tolist()
            function = reference.ELEMENTWISE[name]
            on_host(target)[:] = [*map(function, a.tolist(), second, primes.tolist())]

    def matmul(self, run: Run, product: Array) -> None:
        record_reference("rns.matmul")
        for n, (a, b, p) in enumerate(zip(*_operands(run), strict=True)):
            on_host(run.fault)[0] |= max(a.max(), b.max()) >= p
            on_host(product)[n] = reference.matmul(a.tolist(), b.tolist(), int(p))

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        record_reference("rns.encode")
        for n, number in enumerate(to_ints(numbers)):
            residues.column(n)[:] = reference.encode(number, moduli.values)

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        record_reference("rns.decode")
        columns = _read(moduli, residues, fault)
        integers = [reference.decode(column, moduli.values, signed) for column in columns]
        on_host(limbs)[:] = from_ints(integers, 32 * moduli.n_limbs - 1).words

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        record_reference("rns.mixed_radix")
        for n, column in enumerate(_read(moduli, residues, fault)):
            digits.column(n)[:] = reference.mixed_radix(column, moduli.values)

    def estimate(
        self, moduli: Moduli, quantity: Quantity, digits: list[Array], results: Array
    ) -> None:
        record_reference("rns.estimate")
        for n in range(len(results)):
            columns = (on_host(table)[:, n].tolist() for table in digits)
            values = (reference.from_mixed_radix(x, moduli.values, True) for x in columns)
            on_host(results)[n] = _QUANTITIES[quantity](*values)

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, products: Products, alive: Array
    ) -> None:
        record_reference("rns.walk")
        pole_masks, depths = on_host(products.pole_masks), (*route.snapshots, route.depth)
        for n, shift in enumerate(_shifts(route, batch)):
            lanes = [reference.walk(route, shift, p) for p in moduli.values]
            matrices, n_steps = zip(*lanes, strict=True)
            pole_masks[n] = sum((min(n_steps) < t) << bit for bit, t in enumerate(depths))
            entries = np.reshape(matrices, (len(moduli), -1)).T
            for i, entry in enumerate(entries, n * len(entries)):
                on_host(products.residues)[i :: products.stride] = 0 if pole_masks[n] else entry
        on_host(alive)[:] = pole_masks == 0

    def score(self, route: Route, batch: Batch, scores: Scores) -> None:
        for n, shift in enumerate(_shifts(route, batch)):
            for row, depth in enumerate(route.snapshots):
                is_dead, at = on_host(scores.pole_masks)[n] >> row & 1, row * scores.stride + n
                pair = (math.nan, math.nan) if is_dead else reference.scores(route, shift, depth)
                on_host(scores.log_norms)[at], on_host(scores.ratios)[at] = pair


def _operands(run: Run) -> tuple[HostArray, HostArray, HostArray]:
    """Give the left items, the right items, and the prime of each."""
    rows = (run.first + np.arange(len(run.left))) // run.per_prime
    return on_host(run.left), on_host(run.right), run.moduli.primes[rows]


def _read(moduli: Moduli, residues: Columns, fault: Array) -> list[list[int]]:
    columns = [residues.column(n) for n in range(residues.width)]
    on_host(fault)[0] |= any((column >= moduli.primes).any() for column in columns)
    return [column.tolist() for column in columns]


def _shifts(route: Route, batch: Batch) -> list[list[int]]:
    coordinates, dim = to_ints(batch.per_walk), route.program.dim
    return [coordinates[n * dim : (n + 1) * dim] for n in range(batch.n_walks)]
