"""Carries stretches of walks to a GPU, and their exact products or reduced fractions back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz_mat

from modulon.cmf.walks.steps import Step
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu
from modulon.rns import recurrences

# A card gives each gcd one thread, which takes as long as FLINT does over a pair for each 32 limbs.
_LIMBS_PER_PAIR = 32


class Stretch(NamedTuple):
    """rows T(start) ... T(start + length - 1) columns, for the integer matrix T of a step."""

    step: Step
    start: int
    length: int
    rows: fmpz_mat
    columns: fmpz_mat


def matrices(stretches: Sequence[Stretch], gpu: Gpu) -> list[fmpz_mat]:
    found: dict[int, fmpz_mat] = {}
    for members, products in _products(stretches, gpu):
        found.update(
            zip(members, map(fmpz_mat, recurrences.to_ints(products).tolist()), strict=True)
        )
    return [found[index] for index in range(len(stretches))]


def fractions(stretches: Sequence[Stretch], gpu: Gpu) -> list[tuple[int, int]]:
    """The first and last entry of each product as p and q in lowest terms, with q >= 0."""
    found: dict[int, tuple[int, int]] = {}
    for members, products in _products(stretches, gpu):
        found.update(zip(members, _lowest_terms(products), strict=True))
    return [found[index] for index in range(len(stretches))]


def _lowest_terms(products: DeviceArray) -> list[tuple[int, int]]:
    if products.shape[-1] <= _LIMBS_PER_PAIR * len(products):
        with suppress(MemoryError):  # another process has filled the card since
            return [
                (p, q) for p, q in recurrences.to_ints(recurrences.lowest_terms(products)).tolist()
            ]
    return [_reduced(x[0, 0], x[-1, -1]) for x in recurrences.to_ints(products)]


def _reduced(p: int, q: int) -> tuple[int, int]:
    if q == 0:
        return (p > 0) - (p < 0), 0
    value = fmpq(p, q)
    return int(value.p), int(value.q)


def _products(stretches: Sequence[Stretch], gpu: Gpu) -> Iterator[tuple[list[int], DeviceArray]]:
    batches = defaultdict(list)
    for index, stretch in enumerate(stretches):
        batches[_kind(stretch)].append(index)
    for indices in batches.values():
        batch = [stretches[index] for index in indices]
        walks = recurrences.Walks.of(
            gpu,
            [[[entry.coeffs() for entry in row] for row in one.step.matrix] for one in batch],
            [one.start for one in batch],
            [one.rows.tolist() for one in batch],
            [one.columns.tolist() for one in batch],
        )
        for members, products in recurrences.products(walks, batch[0].length):
            yield np.take(indices, members).tolist(), products


def _kind(stretch: Stretch) -> tuple[int, ...]:
    """Stretches of one kind share arrays, in which padding takes at most a few times their size."""
    step, _, length, rows, columns = stretch
    entries = [entry for row in step.matrix for entry in row]
    sizes = (
        max(entry.length() for entry in entries) // 8,
        max(entry.height_bits() for entry in entries) // 64,
        max(x.bit_length() for x in (*rows.entries(), *columns.entries())) // 64,
    )
    return length, rows.nrows(), step.size, columns.ncols(), *(x.bit_length() for x in sizes)
