"""Which nodes a proof holds. A node is named by its height and its position in that level."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from modulon.arguments import shown, whole_number
from modulon.device import arrays
from modulon.device.array_types import ArrayLike, HostArray
from modulon.errors import InputError, InputTypeError, VerificationError

MAX_DEPTH = 64

Node = tuple[int, int]
ProofParts = tuple[int, tuple[int, ...], HostArray, HostArray, HostArray | None]
"""The fields of a `Proof`: its depth, indices, leaves, siblings and rows."""


class MalformedProofError(VerificationError, InputError):
    """A proof that fails by its form, before anything is hashed."""


def read_depth(depth: int) -> int:
    levels = whole_number(depth, "depth")
    if not 1 <= levels <= MAX_DEPTH:
        raise MalformedProofError(f"depth is {shown(levels)}; it must be from 1 to {MAX_DEPTH}")
    return levels


def is_single(indices: object) -> bool:
    """Say whether `indices` is one integer, and not a list of them."""
    return hasattr(indices, "__index__") and not getattr(indices, "shape", ())


def read_indices(indices: ArrayLike, depth: int, error: type[InputError] = InputError) -> list[int]:
    """Read one leaf index or several, in the caller's order. They must be distinct and in range."""
    given: object = arrays.to_host(indices).tolist() if hasattr(indices, "shape") else indices
    listed = [given] if is_single(given) else given
    if not isinstance(listed, list | tuple | range):
        raise InputTypeError(f"indices must be an integer or a list, not {type(given).__name__}")
    numbers = [whole_number(index, "an index") for index in listed]
    for index in numbers:
        if not 0 <= index < 1 << depth:
            raise error(f"index {shown(index)} is out of range for a tree of {1 << depth} leaves")
    if not numbers:
        raise error("at least one index is needed")
    for before, after in pairwise(sorted(numbers)):
        if before == after:
            raise error(f"index {after} is repeated")
    return numbers


def levels(indices: Sequence[int], depth: int) -> Iterator[list[int]]:
    """Give the sorted positions on the leaves' paths at each height, up to just below the root."""
    positions = sorted(indices)
    for _ in range(depth):
        yield positions
        positions = list(dict.fromkeys(position >> 1 for position in positions))


def count_siblings(indices: Sequence[int], depth: int) -> int:
    """Count the siblings in a proof without walking its paths."""
    # A path that meets the one before it at height h brings h - 1 siblings, and is itself one.
    return depth + sum((left ^ right).bit_length() - 2 for left, right in pairwise(sorted(indices)))


def siblings(indices: Sequence[int], depth: int) -> Iterator[Node]:
    """Give the nodes beside the leaves' paths in a proof's order: bottom up, and left to right."""
    for height, positions in enumerate(levels(indices, depth)):
        known = set(positions)
        yield from ((height, position ^ 1) for position in positions if position ^ 1 not in known)
