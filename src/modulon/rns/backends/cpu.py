"""Residue arithmetic by the CPU's kernels."""

import functools
import math
from collections.abc import Callable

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
    Backend,
    Batch,
    Elementwise,
    Operation,
    Products,
    Quantity,
    Run,
    Scores,
)
from modulon.rns.moduli import Moduli, Words
from modulon.rns.programs.circuit import Recurrence
from modulon.rns.programs.route import Route

_RESIDUES_PER_GRAIN = 1 << 16
_GEMM_PRODUCTS_PER_GRAIN = 1 << 20
_CRT_PRODUCTS_PER_GRAIN = 1 << 19
_LINES_PER_GRAIN = 1 << 15
_LANES = 16  # The widest vector holds this many residues.
_TILE = 2 * _LANES  # No conversion takes more numbers than this at once.
# The product tree spends as long on a prime as `encode`'s kernel does on this many limbs of a tile.
_TREE_COST_IN_LIMBS = 400


class CpuBackend(Backend):
    # Conversions take time quadratic in the bits.
    max_product_bits = 4096
    # A run that stays in the cache is faster than a larger one.
    product_bytes = 8 << 20

    def __init__(self, device: Device) -> None:
        self.max_decoded_primes = headers.constants("rns/kernels/crt.cpp")["MAX_DECODED_PRIMES"]

    def elementwise(self, task: Elementwise, run: Run, target: Array | None) -> None:
        moduli, first, per_prime, left, right, fault = run
        if task.operation not in REDUCTIONS:
            operation, _, exponents = task
            if map_residues(moduli, operation, exponents, first, per_prime, left, right, target):
                on_host(fault)[0] = 1
            return
        cpu.launch(
            "rns_elementwise.reduce_words",
            len(left),
            grain=_RESIDUES_PER_GRAIN,
            operation=OPERATION_NUMBERS[task.operation],
            first=first,
            per_prime=per_prime,
            moduli=moduli.montgomery,
            reciprocals=moduli.reciprocals,
            words=left,
            target=target,
        )

    def matmul(self, run: Run, product: Array) -> None:
        moduli, first, per_prime, left, right, fault = run
        launch = matmul_launcher(left.shape, right.shape, per_prime)
        if launch(first=first, moduli=moduli.montgomery, left=left, right=right, product=product):
            on_host(fault)[0] = 1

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
        if cpu.launch(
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
        ):
            on_host(fault)[0] = 1

    def mixed_radix(self, moduli: Moduli, residues: Columns, digits: Columns, fault: Array) -> None:
        if cpu.launch(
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
        ):
            on_host(fault)[0] = 1

    def estimate(
        self, moduli: Moduli, quantity: Quantity, digits: list[Array], results: Array
    ) -> None:
        cpu.launch(
            "rns_estimate.estimate",
            len(results),
            grain=_crt_grain(32 * len(moduli)),
            count=len(results),
            quantity=QUANTITY_NUMBERS[f"ESTIMATE_{quantity}"],
            digits=digits[0],
            divisors=digits[-1],
            places=moduli.places,
            n_primes=len(moduli),
            results=results,
        )

    def walk(
        self, route: Route, batch: Batch, moduli: Moduli, products: Products, alive: Array
    ) -> None:
        code = route.code(exact=True)
        if cpu.launch(
            "rns_residue_walk.walk",
            len(moduli) * batch.n_walks,
            grain=_LANES * _walk_grain(code, route.depth),
            code=code.words,
            moduli=moduli.montgomery,
            n_walks=batch.n_walks,
            depth=route.depth,
            **batch.arguments(route.snapshots),
            **products._asdict(),
        ):
            raise _no_memory(code)
        cpu.launch(
            "rns_residue_walk.clear_dead_walks",
            batch.n_walks,
            grain=1 << 14,
            record=False,
            alive=alive,
            n_primes=len(moduli),
            n_outputs=code.n_outputs,
            **products._asdict(),
        )

    def score(self, route: Route, batch: Batch, scores: Scores) -> None:
        code = route.code(exact=False)
        if cpu.launch(
            "rns_float_walk.walk",
            batch.n_walks,
            grain=_walk_grain(code, max(route.snapshots)),
            record=False,
            code=code.words,
            **batch.arguments(route.snapshots),
            **scores._asdict(),
        ):
            raise _no_memory(code)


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


@functools.lru_cache(maxsize=256)
def matmul_launcher(
    left: tuple[int, ...], right: tuple[int, ...], per_prime: int
) -> Callable[..., bool]:
    """Choose the kernel for stacks of these shapes, and give it all that the shapes decide.

    The result takes the kernel's other arguments, and says whether a residue was not reduced.
    """
    count, (n_rows, inner), n_columns = math.prod(left[:-2]), left[-2:], right[-1]
    launch = functools.partial(
        cpu.launch, per_prime=per_prime, n_rows=n_rows, inner=inner, n_columns=n_columns
    )
    limits, sides = headers.constants("rns/kernels/gemm.cpp"), sorted((n_rows, inner, n_columns))
    if sides[2] <= limits["LARGEST_SMALL"] and sides[0] * sides[1] >= 4:
        vectors = _GEMM_PRODUCTS_PER_GRAIN // (_LANES * n_rows * (inner + 8) * n_columns)
        return functools.partial(launch, "rns_gemm.small", count, grain=_LANES * max(vectors, 1))
    strip_rows = limits["ROWS_AT_ONCE"]
    n_strips = count * math.ceil(n_rows / strip_rows)
    grain = _GEMM_PRODUCTS_PER_GRAIN // (strip_rows * (inner + 8) * (n_columns + _LANES))
    return functools.partial(launch, "rns_gemm.large", n_strips, grain=max(grain, 1))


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
