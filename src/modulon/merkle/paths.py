"""Which nodes a proof holds. A node is named by its height and its position in that level."""

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from modulon.device import arrays
from modulon.errors import VerificationError

MAX_DEPTH = 64

Node = tuple[int, int]


class MalformedProofError(VerificationError, ValueError):
    """A proof that fails by its form, before anything is hashed."""


def read_depth(depth: Any) -> int:
    if not _is_integer(depth):
        raise TypeError(f"depth must be an integer, not {type(depth).__name__}")
    if not 1 <= operator.index(depth) <= MAX_DEPTH:
        raise MalformedProofError(f"depth is {_shown(depth)}; it must be from 1 to {MAX_DEPTH}")
    return operator.index(depth)


def is_single(indices: Any) -> bool:
    """Whether `indices` is one integer, and not a list of them."""
    return hasattr(indices, "__index__") and not getattr(indices, "shape", ())


def read_indices(indices: Any, depth: int, error: type[ValueError] = ValueError) -> list[int]:
    """One leaf index or several, in the caller's order, once known to be distinct and in range."""
    if hasattr(indices, "shape"):
        indices = arrays.to_host(indices).tolist()
    listed = [indices] if is_single(indices) else indices
    if not isinstance(listed, list | tuple | range):
        raise TypeError(f"indices must be an integer or a list, not {type(indices).__name__}")
    for index in listed:
        if not _is_integer(index):
            raise TypeError(f"an index must be an integer, not {type(index).__name__}")
        if not 0 <= operator.index(index) < 1 << depth:
            raise error(f"index {_shown(index)} is out of range for a tree of {1 << depth} leaves")
    numbers = [operator.index(index) for index in listed]
    if not numbers:
        raise error("at least one index is needed")
    for before, after in pairwise(sorted(numbers)):
        if before == after:
            raise error(f"index {after} is repeated")
    return numbers


def _is_integer(value: object) -> bool:
    return is_single(value) and not isinstance(value, bool)


def _shown(number: Any) -> str:
    bits = operator.index(number).bit_length()
    return str(number) if bits <= 256 else f"(a {bits}-bit integer)"


def levels(indices: Sequence[int], depth: int) -> Iterator[list[int]]:
    """The sorted positions on the leaves' paths at each height, from 0 to just below the root."""
    positions = sorted(indices)
    for _ in range(depth):
        yield positions
        positions = list(dict.fromkeys(position >> 1 for position in positions))


def count_siblings(indices: Sequence[int], depth: int) -> int:
    """A path that meets the one before it at height h brings h - 1 siblings, and is itself one."""
    return depth + sum((left ^ right).bit_length() - 2 for left, right in pairwise(sorted(indices)))


def siblings(indices: Sequence[int], depth: int) -> Iterator[Node]:
    """The nodes beside the leaves' paths, in a proof's order: bottom up, and left to right."""
    for height, positions in enumerate(levels(indices, depth)):
        known = set(positions)
        yield from ((height, position ^ 1) for position in positions if position ^ 1 not in known)
