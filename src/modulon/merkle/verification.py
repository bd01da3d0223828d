"""Checking proofs. Many climb their trees together, with one batch of merges for each level."""

from collections.abc import Sequence, Sized
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from modulon import hashes
from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.arrays import Call
from modulon.errors import InputError, InputTypeError, VerificationError
from modulon.hashes.hasher import DeviceName, Hasher, read_rows
from modulon.hashes.sponges import DIGEST, RATE
from modulon.merkle import leaves, paths
from modulon.merkle.paths import MalformedProofError
from modulon.merkle.proof import Proof, put_in_order

Matrix = NDArray[np.uint64]


def verify(
    root: Any,
    proof: Proof,
    indices: Any,
    *,
    hasher: str | Hasher,
    depth: int,
    columns: int | None = None,
    partitions: int = 1,
    device: DeviceName = None,
) -> Matrix:
    """The leaves at `indices` of the tree with this `root`, or else a `VerificationError`.

    The root is a digest, or its hexadecimal text. The leaves come back on the host: (k, 4) in the
    order of `indices`, or (4,) for a single integer.

    A proof with rows passes only if the verifier names their width, `columns`, and they hash to its
    leaves in the commitment's `partitions`. The proof is then put in the order of `indices`, so
    that `proof.rows` goes with them and with the leaves. With `columns`, a proof must have rows.
    """
    options: dict[str, Any] = {"columns": columns, "partitions": partitions, "device": device}
    return verify_many(root, [proof], [indices], hasher=hasher, depth=depth, **options)[0]


def verify_many(
    roots: Any,
    proofs: Sequence[Proof],
    indices: Sequence[Any],
    *,
    hasher: str | Hasher,
    depth: int,
    columns: int | None = None,
    partitions: int = 1,
    device: DeviceName = None,
) -> list[Matrix]:
    """`verify` each proof with its entry of `indices`, against one root or a root for each.

    The error names a proof that fails.
    """
    hasher, depth = hashes.get(hasher), paths.read_depth(depth)
    partitions = whole_number(partitions, "partitions", 1)
    columns = None if columns is None else whole_number(columns, "columns", 1)
    if isinstance(roots, str):
        roots = hashes.from_hex(roots)
    with Call(roots, device) as call:
        trusted = arrays.move(read_rows(call, roots, "root", DIGEST), None)
    if not (isinstance(proofs, Sized) and isinstance(indices, Sized)):
        raise InputTypeError("proofs and indices must be lists, with an entry for each proof")
    if len(indices) != len(proofs) or trusted.shape[:-1] not in ((), (len(proofs),)):
        raise InputError(
            f"{len(proofs)} proofs do not match {len(indices)} entries of indices "
            f"and roots of shape {trusted.shape}"
        )
    opened = []
    for number, (proof, wanted) in enumerate(zip(proofs, indices, strict=True)):
        try:
            opened.append(_opened_leaves(proof, wanted, depth))
            _check_row_shape(proof, columns)
        except MalformedProofError as error:
            _fail(proofs, number, str(error), MalformedProofError)
    if proofs:
        wrong = np.flatnonzero((_climb(proofs, depth, hasher, device) != trusted).any(axis=1))
        if wrong.size:
            _fail(proofs, wrong[0], f"the proof does not lead to the root under {hasher.name}")
        _check_rows(proofs, hasher, partitions, device)
    if columns is not None:
        _put_in_order(proofs, [tuple(paths.read_indices(wanted, depth)) for wanted in indices])
    return opened


def _fail(
    proofs: Sequence[Proof], number: int, cause: str, error: type[Exception] = VerificationError
) -> NoReturn:
    raise error(f"proofs[{number}]: {cause}" if len(proofs) > 1 else cause) from None


def _opened_leaves(proof: Proof, indices: Any, depth: int) -> Matrix:
    if not isinstance(proof, Proof):
        raise InputTypeError(
            f"a proof must be a Proof, not {type(proof).__name__}: "
            "read it with Proof.from_json or Proof.from_bytes"
        )
    wanted = paths.read_indices(indices, depth, MalformedProofError)
    if proof.depth != depth:
        raise MalformedProofError(f"the proof is for a tree of depth {proof.depth}, not {depth}")
    places = {index: place for place, index in enumerate(proof.indices)}
    if missing := set(wanted) - places.keys():
        raise MalformedProofError(f"the proof does not open index {min(missing)}")
    if surplus := places.keys() - set(wanted):
        raise MalformedProofError(f"the proof opens index {min(surplus)}, which was not asked for")
    found: Matrix = proof.leaves[[places[index] for index in wanted]]
    return found[0] if paths.is_single(indices) else found


def _check_row_shape(proof: Proof, columns: int | None) -> None:
    """A leaf does not fix its row's width: the digests of two partitions pass for a row of 8."""
    if columns is None:
        if proof.rows is not None:
            raise MalformedProofError(
                "the proof has rows, which prove nothing unless the verifier names the columns: "
                "give the trace's width as columns= (--columns), and its partitions"
            )
    elif proof.rows is None:
        raise MalformedProofError("the proof has no rows")
    elif proof.rows.shape[1] != columns:
        raise MalformedProofError(
            f"the proof's rows have {proof.rows.shape[1]} columns, not {columns}"
        )


def _put_in_order(proofs: Sequence[Proof], orders: list[tuple[int, ...]]) -> None:
    """Left to the prover, the order would decide which row a verifier takes for which index."""
    for proof, order in zip(proofs, orders, strict=True):
        put_in_order(proof, order)
    if any(proof.indices != order for proof, order in zip(proofs, orders, strict=True)):
        raise InputError("one proof is given twice, and its rows cannot be in both orders")


def _climb(proofs: Sequence[Proof], depth: int, hasher: Hasher, device: DeviceName) -> Matrix:
    """The root that each proof leads to. A level's nodes stay sorted by proof, then by position."""
    owners = np.repeat(np.arange(len(proofs)), [len(proof.indices) for proof in proofs])
    positions = np.array([index for proof in proofs for index in proof.indices], np.uint64)
    order = np.lexsort((positions, owners))
    owners, positions = owners[order], positions[order]
    nodes: Matrix = np.concatenate([proof.leaves for proof in proofs])[order]
    siblings = np.concatenate([proof.siblings for proof in proofs])
    next_sibling = np.cumsum([0, *(len(proof.siblings) for proof in proofs[:-1])])
    for _ in range(depth):
        parents, sides = positions >> 1, (positions & 1).astype(np.intp)
        starts_pair = np.append(True, (parents[1:] != parents[:-1]) | (owners[1:] != owners[:-1]))
        pair_of = np.cumsum(starts_pair) - 1
        alone = starts_pair & np.append(starts_pair[1:], True)
        takers = owners[alone]
        rank_in_proof = np.arange(len(takers)) - np.searchsorted(takers, takers)

        pairs = np.empty((pair_of[-1] + 1, 2, DIGEST), np.uint64)
        pairs[pair_of, sides] = nodes
        pairs[pair_of[alone], 1 - sides[alone]] = siblings[next_sibling[takers] + rank_in_proof]
        next_sibling += np.bincount(takers, minlength=len(proofs))
        nodes = hasher.merge(pairs.reshape(-1, RATE), device=device)
        owners, positions = owners[starts_pair], parents[starts_pair]
    return nodes


def _check_rows(
    proofs: Sequence[Proof], hasher: Hasher, partitions: int, device: DeviceName
) -> None:
    by_width: dict[int, dict[int, Matrix]] = {}
    for number, proof in enumerate(proofs):
        if proof.rows is not None:
            by_width.setdefault(proof.rows.shape[1], {})[number] = proof.rows
    for rows in by_width.values():
        found = leaves.of_rows(np.concatenate([*rows.values()]), hasher, partitions, device)
        wrong = (found != np.concatenate([proofs[number].leaves for number in rows])).any(axis=1)
        if wrong.any():
            opened = [(number, index) for number in rows for index in proofs[number].indices]
            number, index = opened[wrong.argmax()]
            _fail(proofs, number, f"row {index} does not hash to its leaf with {partitions=}")
