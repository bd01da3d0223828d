"""A proof that some leaves are in a tree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays
from modulon.device.arrays import Call
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.hashes.sponges import DIGEST
from modulon.merkle import paths
from modulon.merkle.formats import proof_bytes, proof_json
from modulon.merkle.paths import MalformedProofError


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """Opened leaves and the nodes beside their paths, on the host.

    Nothing in it can be trusted until `verify` has passed, with the verifier's own root, indices,
    hasher and depth, and for rows their columns and partitions.
    """

    depth: int
    indices: tuple[int, ...]
    leaves: NDArray[np.uint64]
    """A digest for each index."""
    siblings: NDArray[np.uint64]
    """Digests from the bottom up, and from left to right in each level."""
    rows: NDArray[np.uint64] | None = None
    """For each index, the row of the extended trace that hashes to its leaf."""

    def __post_init__(self) -> None:
        depth = paths.read_depth(self.depth)
        indices = tuple(paths.read_indices(self.indices, depth, MalformedProofError))
        needed = paths.count_siblings(indices, depth)
        checked = {
            "depth": depth,
            "indices": indices,
            "leaves": _matrix(self.leaves, "leaves", len(indices), DIGEST),
            "siblings": _matrix(self.siblings, "siblings", needed, DIGEST),
            "rows": None if self.rows is None else _matrix(self.rows, "rows", len(indices), None),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<proof of {len(self.indices)} of the 2^{self.depth} leaves of a tree>"

    def __eq__(self, other: object) -> bool:
        """The order in which two proofs list their indices does not count."""
        if not isinstance(other, Proof) or sorted(self.indices) != sorted(other.indices):
            return False
        return self.to_json() == _in_order(other, self.indices).to_json()

    def to_json(self) -> str:
        """The proof in modulon's own format, which holds all of it."""
        return proof_json.write(self.depth, self.indices, self.leaves, self.siblings, self.rows)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Proof":
        """Read what `to_json` wrote. Raises `VerificationError` if it is malformed."""
        return cls(*proof_json.read(text))

    def to_bytes(self, format: str) -> bytes:
        """The proof as upstream serialises it.

        `format` is ``"winterfell"`` or ``"miden"`` for a batch proof, and ``"winterfell-path"`` or
        ``"miden-path"`` for the path of one leaf. Only ``"miden"`` holds the leaves.
        """
        return proof_bytes.write(format, self.depth, self.indices, self.leaves, self.siblings)

    @classmethod
    def from_bytes(
        cls, data: bytes, format: str, indices: Any, *, depth: int, leaves: Any = None
    ) -> "Proof":
        """Read upstream's bytes as a proof of the verifier's `indices` and `depth`.

        `leaves` holds a digest for each index, which upstream sends apart in every format but
        ``"miden"``. Raises `VerificationError` if the bytes are anything but such a proof.
        """
        try:
            view = memoryview(data)
        except TypeError:
            raise InputTypeError(f"data must be bytes, not {type(data).__name__}") from None
        depth = paths.read_depth(depth)
        numbers = tuple(paths.read_indices(indices, depth, MalformedProofError))
        held, siblings = proof_bytes.read(format, view.tobytes(), depth, numbers)
        if leaves is None and held is None:
            raise InputError(f"a {format} proof does not hold its leaves: pass them too")
        proof = cls(depth, numbers, held if leaves is None else leaves, siblings)  # type: ignore[arg-type]
        if held is not None and not np.array_equal(held, proof.leaves):
            raise MalformedProofError("the proof holds other leaves than those given")
        return proof


def put_in_order(proof: Proof, indices: tuple[int, ...]) -> None:
    """List a proof's own indices, with their leaves and rows, in another order."""
    if proof.indices != indices:
        vars(proof).update(vars(_in_order(proof, indices)))


def _in_order(proof: Proof, indices: tuple[int, ...]) -> Proof:
    places = {index: place for place, index in enumerate(proof.indices)}
    order = [places[index] for index in indices]
    rows = None if proof.rows is None else proof.rows[order]
    return replace(proof, indices=indices, leaves=proof.leaves[order], rows=rows)


def _matrix(data: Any, name: str, count: int, width: int | None) -> NDArray[np.uint64]:
    """A read-only copy of `count` rows of elements. One row may come without its outer axis."""
    try:
        with Call(data, None) as call:
            matrix = np.array(arrays.move(elements.read(call, data, name), None))
    except InputError as error:
        raise MalformedProofError(f"in the proof, {error}") from None
    if matrix.ndim == 1:
        matrix = matrix.reshape((1, -1) if matrix.size else (0, width or 1))
    if matrix.ndim != 2 or matrix.shape[1] != (width or max(matrix.shape[1], 1)):
        raise MalformedProofError(f"the proof's {name} have shape {matrix.shape}")
    if len(matrix) != count:
        fault = "missing" if len(matrix) < count else "surplus"
        raise MalformedProofError(
            f"{fault} {name}: the proof has {len(matrix)}, and its indices and depth need {count}"
        )
    matrix.flags.writeable = False
    return matrix
