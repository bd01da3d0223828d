"""A proof that some leaves are in a tree."""

from dataclasses import dataclass

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import ArrayLike, HostArray
from modulon.device.arrays import Call
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.field.prime_fields import Field
from modulon.hashes.digests import GOLDILOCKS_DIGEST, DigestFormat
from modulon.hashes.tree_hasher import HasherLike, tree_hasher_of
from modulon.merkle import paths
from modulon.merkle.formats import proof_bytes, proof_json
from modulon.merkle.paths import MalformedProofError, ProofParts


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """Opened leaves and the nodes beside their paths, on the host. `Tree.prove` makes one.

    Nothing in it can be trusted until `verify` has passed, with the verifier's own root, indices,
    hasher and depth, and for rows their columns and partitions. Two proofs are equal if they
    differ only in the order in which they list their indices.

    Raises
    ------
    VerificationError
        If the parts do not fit each other, or an element is outside the field.

    Examples
    --------
    >>> Proof(1, [0], leaves=[[0, 1, 2, 3]], siblings=[[4, 5, 6, 7]])
    <proof of 1 of the 2^1 leaves of a tree>
    """

    depth: int
    """The tree has ``2**depth`` leaves."""
    indices: tuple[int, ...]
    """The indices of the opened leaves."""
    leaves: HostArray
    """A digest for each index."""
    siblings: HostArray
    """The digests beside the leaves' paths, bottom up and from left to right in each level."""
    rows: HostArray | None = None
    """For each index, the row of the extended trace that hashes to its leaf."""

    # A tree or a reader that has other digests overrides this for one proof, in `new_proof`.
    _digest = GOLDILOCKS_DIGEST

    def __post_init__(self) -> None:
        depth = paths.read_depth(self.depth)
        indices = tuple(paths.read_indices(self.indices, depth, MalformedProofError))
        count, n_siblings = len(indices), paths.count_siblings(indices, depth)
        field, length = self._digest
        vars(self).update(
            depth=depth,
            indices=indices,
            leaves=_matrix(self.leaves, "leaves", count, field, length),
            siblings=_matrix(self.siblings, "siblings", n_siblings, field, length),
            rows=None if self.rows is None else _matrix(self.rows, "rows", count, field, None),
        )

    def __repr__(self) -> str:
        return f"<proof of {len(self.indices)} of the 2^{self.depth} leaves of a tree>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Proof) or sorted(self.indices) != sorted(other.indices):
            return False
        same_text = self.to_json() == _in_order(other, self.indices).to_json()
        return same_text and self._digest == other._digest

    def to_json(self) -> str:
        """Write the proof in modulon's own format, which holds all of it.

        Returns
        -------
        str

        Examples
        --------
        >>> proof = Proof(1, [0], [[0, 1, 2, 3]], [[4, 5, 6, 7]])
        >>> Proof.from_json(proof.to_json()) == proof
        True
        """
        return proof_json.write(self._digest, _parts(self))

    @classmethod
    def from_json(cls, text: str | bytes, *, hasher: HasherLike = "rpo") -> "Proof":
        """Read what `to_json` wrote.

        Parameters
        ----------
        text : str or bytes
        hasher : str or Hasher, default "rpo"
            It gives only the length and the field of a digest. The default suits every hasher
            whose digests are 4 Goldilocks elements.

        Returns
        -------
        Proof

        Raises
        ------
        VerificationError
            If the text is not a well-formed proof.
        """
        digest = tree_hasher_of(hasher).digest
        return new_proof(digest, proof_json.read(digest, text), cls)

    def to_bytes(self, format: str) -> bytes:
        """Write the proof as Winterfell or Miden serialises it. No such format holds rows.

        Parameters
        ----------
        format : {"winterfell", "miden", "winterfell-path", "miden-path"}
            The first two are batch proofs, and the others the path of one leaf. Only ``"miden"``
            holds the leaves.

        Returns
        -------
        bytes

        Raises
        ------
        ValueError
            If the format is unknown, or is a path and the proof has several leaves.

        Examples
        --------
        >>> len(Proof(1, [0], [[0, 1, 2, 3]], [[4, 5, 6, 7]]).to_bytes("miden-path"))
        33
        """
        return proof_bytes.write(format, self._digest, _parts(self))

    @classmethod
    def from_bytes(
        cls,
        data: bytes,
        format: str,
        indices: ArrayLike,
        *,
        depth: int,
        leaves: ArrayLike | None = None,
        hasher: HasherLike = "rpo",
    ) -> "Proof":
        """Read Winterfell's or Miden's bytes as a proof of the verifier's `indices` and `depth`.

        Parameters
        ----------
        data : bytes-like
        format : str
            As for `to_bytes`.
        indices : int or list of int
        depth : int
            The tree has ``2**depth`` leaves.
        leaves : array_like, optional
            A digest for each index. Every format but ``"miden"`` needs them.
        hasher : str or Hasher, default "rpo"
            As for `from_json`.

        Returns
        -------
        Proof

        Raises
        ------
        VerificationError
            If the bytes are anything but such a proof.

        Examples
        --------
        >>> proof = Proof(1, [0], [[0, 1, 2, 3]], [[4, 5, 6, 7]])
        >>> Proof.from_bytes(proof.to_bytes("miden"), "miden", [0], depth=1) == proof
        True
        """
        try:
            view = memoryview(data)
        except TypeError:
            raise InputTypeError(f"data must be bytes, not {type(data).__name__}") from None
        depth, digest = paths.read_depth(depth), tree_hasher_of(hasher).digest
        numbers = tuple(paths.read_indices(indices, depth, MalformedProofError))
        held, siblings = proof_bytes.read(format, digest, view.tobytes(), depth, numbers)
        opened = held if leaves is None else _matrix(leaves, "leaves", len(numbers), *digest)
        if opened is None:
            raise InputError(f"a {format} proof does not hold its leaves: pass them too")
        if held is not None and not np.array_equal(held, opened):
            raise MalformedProofError("the proof holds other leaves than those given")
        return new_proof(digest, (depth, numbers, opened, siblings, None), cls)


def new_proof(digest: DigestFormat, parts: ProofParts, kind: type[Proof] = Proof) -> Proof:
    """Make a proof as its constructor does, for digests of any length and field."""
    proof = kind.__new__(kind)
    vars(proof)["_digest"] = digest
    kind.__init__(proof, *parts)
    return proof


def _parts(proof: Proof) -> ProofParts:
    return proof.depth, proof.indices, proof.leaves, proof.siblings, proof.rows


def require_digests(proof: Proof, digest: DigestFormat) -> None:
    """Refuse a proof whose elements were checked for digests of another length or field."""
    if proof._digest != digest:
        raise MalformedProofError(
            f"the proof's digests are {proof._digest}, and the hasher's {digest}: "
            "read the proof with the same hasher="
        )


def put_in_order(proof: Proof, indices: tuple[int, ...]) -> None:
    """List a proof's own indices, with their leaves and rows, in another order."""
    if proof.indices != indices:
        vars(proof).update(vars(_in_order(proof, indices)))


def _in_order(proof: Proof, indices: tuple[int, ...]) -> Proof:
    places = {index: place for place, index in enumerate(proof.indices)}
    order = [places[index] for index in indices]
    rows = None if proof.rows is None else proof.rows[order]
    parts = proof.depth, indices, proof.leaves[order], proof.siblings, rows
    return new_proof(proof._digest, parts)


def _matrix(data: object, name: str, count: int, field: Field, width: int | None) -> HostArray:
    """Make a read-only copy of `count` rows. One row may come without its outer axis."""
    try:
        with Call(data, None) as call:
            matrix = np.array(arrays.move(elements.read(call, data, name, field), None))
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
