"""Residue arithmetic by the CPU's kernels."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from modulon.bigint.limbs import Limbs, to_ints
from modulon.device import cpu, headers
from modulon.device.array_types import Array, on_host
from modulon.device.base import Device, KernelRun, record_kernel
from modulon.device.staging import Columns
from modulon.rns.backends.protocol import (
    OPERATION_NUMBERS,
    QUANTITY_NUMBERS,
    REDUCTIONS,
    Batch,
    Elementwise,
    Operation,
    Position,
    Quantity,
    Route,
)
from modulon.rns.moduli import Moduli, Words
from modulon.rns.programs.circuit import Recurrence

_RESIDUES_PER_GRAIN = 1 << 16
_GEMM_PRODUCTS_PER_GRAIN = 1 << 20
_CRT_PRODUCTS_PER_GRAIN = 1 << 19
_LINES_PER_GRAIN = 1 << 15
_LANES = 16  # The widest vector holds this many residues.
_TILE = 2 * _LANES  # No conversion takes more numbers than this at once.
# The product tree spends as long on a prime as `encode`'s kernel does on this many limbs of a tile.
_TREE_COST_IN_LIMBS = 400


class CpuBackend:
    # Conversions take time quadratic in the bits.
    max_product_bits: float = 4096
    # A run that stays in the cache is faster than a larger one.
    product_bytes: int | None = 8 << 20
    min_lanes = 0

    def __init__(self, device: Device) -> None:
        self.max_decoded_primes = headers.constants("rns/kernels/crt.cpp")["MAX_DECODED_PRIMES"]

    def elementwise(
        self,
        task: Elementwise,
        position: Position,
        left: Array,
        right: Array,
        target: Array | None,
        fault: Array,
    ) -> None:
        if task.operation not in REDUCTIONS:
            on_host(fault)[0] |= map_residues(
                task.moduli, task.operation, task.exponents, *position, left, right, target
            )
            return
        cpu.launch(
            "rns_elementwise.reduce_words",
            len(left),
            grain=_RESIDUES_PER_GRAIN,
            operation=OPERATION_NUMBERS[task.operation],
            first=position.first,
            per_prime=position.per_prime,
            moduli=task.moduli.montgomery,
            reciprocals=task.moduli.reciprocals,
            words=left,
            target=target,
        )

    def matmul(
        self,
        moduli: Moduli,
        position: Position,
        left: Array,
        right: Array,
        product: Array,
        fault: Array,
    ) -> None:
        on_host(fault)[0] |= multiply_matrices(moduli, len(left), *position, left, right, product)

    def encode(self, moduli: Moduli, numbers: Limbs, residues: Columns) -> None:
        if numbers.width > _TREE_COST_IN_LIMBS * min(residues.width, _TILE):
            record_kernel(KernelRun("rns.remainder_tree", "cpu", "FLINT"))
            for n, number in enumerate(to_ints(numbers)):
                residues.column(n)[:] = moduli.tree.split(number)
            return
        cpu.launch(
            "rns_crt.encode",
            residues.width,
            grain=_crt_grain(len(moduli) * numbers.width),
            limbs=numbers.words,
            n_limbs=numbers.width,
            is_signed=int(numbers.signed),
            moduli=moduli.montgomery,
            scales=_encoding_scales(moduli, numbers.width),
            n_primes=len(moduli),
            residues=residues.flat,
            stride=residues.stride,
        )

    def decode(
        self, moduli: Moduli, residues: Columns, signed: bool, limbs: Array, fault: Array
    ) -> None:
        table = _cofactors(moduli)
        on_host(fault)[0] |= cpu.launch(
            "rns_crt.decode",
            residues.width,
            grain=_crt_grain(table.size),
            residues=residues.flat,
            stride=residues.stride,
            moduli=moduli.montgomery,
            weights=moduli.crt_weights,
            reciprocals=moduli.reciprocals,
            n_primes=len(moduli),
            table=table,
            width=table.shape[1],
            is_signed=int(signed),
            largest=moduli.largest_limbs[int(signed)],
            negated=moduli.negated_limbs,
            n_limbs=moduli.n_limbs,
            limbs=limbs,
        )

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        on_host(fault)[0] |= cpu.launch(
            "rns_garner.mixed_radix",
            residues.width,
            grain=_crt_grain(4 * len(moduli) ** 2),
            residues=residues.flat,
            residue_stride=residues.stride,
            moduli=moduli.montgomery,
            weights=moduli.garner_weights,
            n_primes=len(moduli),
            digits=digits.flat,
            stride=digits.stride,
        )

    def estimate(
        self,
        moduli: Moduli,
        quantity: Quantity,
        operands: Iterable[Columns],
        results: Array,
        fault: Array,
    ) -> None:
        count, digits = len(results), []
        for residues in operands:
            digits.append(np.empty(len(moduli) * count, np.uint32))
            self.mixed_radix(moduli, residues, Columns(digits[-1], count, count), fault)
        cpu.launch(
            "rns_estimate.estimate",
            count,
            grain=_crt_grain(32 * len(moduli)),
            count=count,
            quantity=QUANTITY_NUMBERS[f"ESTIMATE_{quantity}"],
            digits=digits[0],
            divisors=digits[-1],
            places=moduli.places,
            n_primes=len(moduli),
            results=results,
        )

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, residues: Columns, alive: Array
    ) -> Array:
        code, pole_masks = route.code(exact=True), np.zeros(batch.n_walks, np.uint32)
        if cpu.launch(
            "rns_residue_walk.walk",
            len(moduli) * batch.n_walks,
            grain=_LANES * _walk_grain(code, route.depth),
            record=True,
            code=code.words,
            moduli=moduli.montgomery,
            n_walks=batch.n_walks,
            **batch.arguments,
            depth=route.depth,
            first_snapshot=route.snapshots[0],
            second_snapshot=route.snapshots[1],
            residues=residues.flat,
            stride=residues.stride,
            pole_masks=pole_masks,
        ):
            raise _no_memory(code)
        cpu.launch(
            "rns_residue_walk.clear_dead_walks",
            batch.n_walks,
            grain=1 << 14,
            record=False,
            pole_masks=pole_masks,
            alive=alive,
            residues=residues.flat,
            stride=residues.stride,
            n_primes=len(moduli),
            n_outputs=code.n_outputs,
        )
        return pole_masks

    def score(
        self, route: Route, batch: Batch, pole_masks: Array, log_norms: Columns, ratios: Columns
    ) -> Array:
        code, inaccurate = route.code(exact=False), np.zeros(batch.n_walks, np.uint32)
        if cpu.launch(
            "rns_float_walk.walk",
            batch.n_walks,
            grain=_walk_grain(code, max(route.snapshots)),
            record=False,
            code=code.words,
            **batch.arguments,
            first_snapshot=route.snapshots[0],
            second_snapshot=route.snapshots[1],
            pole_masks=pole_masks,
            log_norms=log_norms.flat,
            ratios=ratios.flat,
            stride=ratios.stride,
            inaccurate=inaccurate,
        ):
            raise _no_memory(code)
        return inaccurate

    def wait(self) -> None:
        pass


def map_residues(
    moduli: Moduli,
    operation: Operation,
    exponents: Array | None,
    first: int,
    per_prime: int,
    left: Array,
    right: Array,
    target: Array | None,
) -> bool:
    """Launch an operation on residues, and say whether it refused one."""
    grain = _RESIDUES_PER_GRAIN if exponents is None else _RESIDUES_PER_GRAIN // 16
    return cpu.launch(
        "rns_elementwise.map_residues",
        left.size,
        grain=grain,
        operation=OPERATION_NUMBERS[operation],
        first=first,
        per_prime=per_prime,
        moduli=moduli.montgomery,
        exponents=exponents,
        left=left,
        right=right,
        target=target,
    )


def multiply_matrices(
    moduli: Moduli,
    count: int,
    first: int,
    per_prime: int,
    left: Array,
    right: Array,
    product: Array,
) -> bool:
    """Launch `count` matrix products, and say whether a residue was not reduced."""
    shape = right.shape
    n_rows, inner, n_columns = left.shape[-2], shape[-2], shape[-1]
    kernel, items_each, grain = _gemm_kernel(n_rows, inner, n_columns)
    return cpu.launch(
        kernel,
        count * items_each,
        grain=grain,
        first=first,
        per_prime=per_prime,
        moduli=moduli.montgomery,
        left=left,
        right=right,
        product=product,
        n_rows=n_rows,
        inner=inner,
        n_columns=n_columns,
    )


@functools.lru_cache(maxsize=256)
def _gemm_kernel(n_rows: int, inner: int, n_columns: int) -> tuple[str, int, int]:
    """Choose a kernel. Return its name, how many of its items make one product, and its grain."""
    limits, sides = headers.constants("rns/kernels/gemm.cpp"), sorted((n_rows, inner, n_columns))
    if sides[2] <= limits["LARGEST_SMALL"] and sides[0] * sides[1] >= 4:
        vectors = _GEMM_PRODUCTS_PER_GRAIN // (_LANES * n_rows * (inner + 8) * n_columns)
        return "rns_gemm.small", 1, _LANES * max(vectors, 1)
    strip_rows = limits["ROWS_AT_ONCE"]
    strips = _GEMM_PRODUCTS_PER_GRAIN // (strip_rows * (inner + 8) * (n_columns + _LANES))
    return "rns_gemm.large", math.ceil(n_rows / strip_rows), max(strips, 1)


def _crt_grain(products_per_number: int) -> int:
    return _TILE * max(_CRT_PRODUCTS_PER_GRAIN // (_TILE * products_per_number), 1)


def _walk_grain(code: Recurrence, depth: int) -> int:
    return max(_LINES_PER_GRAIN // code.lines_run(depth), 1)


def _no_memory(code: Recurrence) -> MemoryError:
    return MemoryError(f"no memory for a program of {code.n_slots:,} values")


_encoding_scales = functools.lru_cache(maxsize=32)(Moduli.encoding_scales)


@functools.lru_cache(maxsize=8)
def _cofactors(moduli: Moduli) -> Words:
    """The limbs of M / p, with a column for each prime p, padded to an even width."""
    table = np.zeros((moduli.n_limbs, len(moduli) + len(moduli) % 2), np.uint32)
    cpu.launch(
        "rns_crt.cofactors",
        len(moduli),
        grain=64,
        record=False,
        moduli=moduli.montgomery,
        reciprocals=moduli.reciprocals,
        modulus=moduli.modulus_limbs,
        n_limbs=moduli.n_limbs,
        table=table,
        width=table.shape[1],
    )
    return table
