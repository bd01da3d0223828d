"""The form in which requests for values go to a GPU, and its answers come back.

Both are arrays and bytes, so a worker process can make the one and read the other, and the thread
that drives the GPU never handles an integer of FLINT's.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from flint import arb, fmpz, fmpz_poly

from modulon.bigint import limbs
from modulon.cmf.walks.backends.protocol import Evaluation, ValueRequest
from modulon.cmf.walks.values import Difference, Value
from modulon.device import headers
from modulon.device.array_types import HostArray

LEADING_WORDS = headers.constants("cmf/walks/kernels/differences.cu")["LEADING_WORDS"]
_LEADING_BYTES = 4 * (LEADING_WORDS + 1)
_WITHIN_ONE = arb(0, 1)


class Shape(NamedTuple):
    """Requests that have one shape share arrays on the GPU."""

    depths: tuple[int, ...]
    """The walk's own depth, and then each sample's."""
    size: int
    n_columns: int
    lengths: tuple[int, ...]
    """These are the same for walks of about one size, so padding takes a few times that at most."""


class Pack(NamedTuple):
    """The integers of requests that have one shape, as in `recurrences.Walks`."""

    steps: HostArray
    rows: HostArray
    columns: HostArray
    """[walk][depth][m][c][word]: the columns that are read at each of the shape's depths."""


class Found(NamedTuple):
    """The answer to one request. Integers are little-endian, in two's complement."""

    p: bytes
    q: bytes
    is_reduced: bool
    later: bytes
    """For each sample p'/q', what the kernel `leading_words` makes of q p' - p q', and of q'."""


def packed(requests: Sequence[ValueRequest]) -> tuple[dict[Shape, Pack], list[int]]:
    """Sort requests by shape. Also return the place of each among the walks of all the packs."""
    groups = defaultdict(list)
    for index, (walk, depth, samples) in enumerate(requests):
        entries, every = [*chain(*walk.step.matrix)], 2 if walk.reads_one_column else 1
        readings = walk.columns, *(sample.columns for sample in samples)
        columns = [int(x) for matrix in readings for x in matrix.entries()[::every]]
        rows = [*map(int, walk.rows.entries())]
        lengths = length_classes(entries, rows + columns)
        shape = Shape((depth, *(x.depth for x in samples)), walk.step.size, 2 // every, lengths)
        groups[shape].append((index, entries, rows, columns))
    packs = {}
    order: list[int] = []
    for shape, members in groups.items():
        indices, steps, all_rows, all_columns = zip(*members, strict=True)
        polynomials, size = [*chain(*steps)], shape.size
        length = max(1, *map(len, polynomials))
        terms = [[*map(int, x.coeffs()), *[0] * (length - len(x))] for x in polynomials]
        packs[shape] = Pack(
            _words(terms, size, size, length),
            _words(all_rows, 2, size),
            _words(all_columns, len(shape.depths), size, shape.n_columns),
        )
        order += indices
    return packs, np.argsort(order).tolist()


def length_classes(entries: list[fmpz_poly], integers: Sequence[int | fmpz]) -> tuple[int, ...]:
    """Give the rough logarithms of a step's degree and height, and of its reading's height."""
    lengths = (
        max(map(len, entries)) // 8,
        max(map(fmpz_poly.height_bits, entries)) // 64,
        max([x.bit_length() for x in integers]) // 128,
    )
    return tuple([int(x).bit_length() for x in lengths])


def joined(packs: Sequence[Pack]) -> Pack:
    """Join packs of one shape, padding their polynomials and their integers to the longest."""
    return Pack(*(_joined(arrays) for arrays in zip(*packs, strict=True)))


def evaluation(found: Found) -> Evaluation:
    p, q = (fmpz(int.from_bytes(part, "little", signed=True)) for part in found[:2])
    value = Value(p, q) if found.is_reduced else Value(p, q).reduced()
    return Evaluation(*value, partial(_differences, q, found.later))


def _differences(q: fmpz, later: bytes, _: Value) -> list[Difference]:
    """`q` is the GPU's own, which may not be in lowest terms."""
    balls = [_ball(later[k : k + _LEADING_BYTES]) for k in range(0, len(later), _LEADING_BYTES)]
    pairs = zip(balls[::2], balls[1::2], strict=True)
    return [Difference(top / (later_q * q), later_q) for top, later_q in pairs]


def _ball(leading: bytes) -> arb:
    floor = fmpz(int.from_bytes(leading[4:], "little", signed=True))
    if n_dropped := int.from_bytes(leading[:4], "little"):
        return (floor + _WITHIN_ONE) * arb((1, 32 * n_dropped))
    return arb(floor)


def _words(lists: Sequence[list[int]], *shape: int) -> HostArray:
    words = np.asarray(limbs.from_ints([*chain.from_iterable(lists)]).words)
    return words.reshape(-1, *shape, words.shape[1])


def _joined(arrays: Sequence[HostArray]) -> HostArray:
    length, n_words = (max(array.shape[axis] for array in arrays) for axis in (-2, -1))
    whole = np.zeros((sum(map(len, arrays)), *arrays[0].shape[1:-2], length, n_words), np.uint32)
    first = 0
    for array in arrays:
        part, width = whole[first : first + len(array), ..., : array.shape[-2], :], array.shape[-1]
        part[..., :width] = array
        part[..., width:] = (array[..., -1:] >> 31) * np.uint32(0xFFFFFFFF)
        first += len(array)
    return whole
