"""Checking proofs. Many are checked together, with one batch of compressions for each level."""

from collections.abc import Sequence, Sized
from typing import NoReturn

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.array_types import ArrayLike, HostArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.device.registry import get_or_host
from modulon.errors import InputError, InputTypeError, VerificationError
from modulon.field.elements import require_below
from modulon.hashes.tree_hasher import HasherLike, TreeHasher, tree_hasher_of
from modulon.merkle import paths
from modulon.merkle.leaves import LeafHasher
from modulon.merkle.paths import MalformedProofError
from modulon.merkle.proof import Proof, put_in_order, require_digests
from modulon.merkle.tree import compress


def verify(
    root: ArrayLike | str,
    proof: Proof,
    indices: ArrayLike,
    *,
    hasher: HasherLike,
    depth: int,
    columns: int | None = None,
    partitions: int = 1,
    device: DeviceName = None,
) -> HostArray:
    """Check a proof against the verifier's own root, indices, hasher and depth.

    Parameters
    ----------
    root : array_like of shape (4,), or str
        The trusted root, or its hexadecimal text.
    proof : Proof
    indices : int or list of int
        The leaves that the proof must open, and no others.
    hasher : str or Hasher
    depth : int
        The tree has ``2**depth`` leaves.
    columns : int, optional
        The width of the committed trace. A proof with rows needs it, and with it a proof must have
        rows. Once they hash to the leaves, the proof is put in the order of `indices`, so that
        ``proof.rows`` goes with them and with the result.
    partitions : int, default 1
        The number that was given to `commit`.
    device : str, optional
        Where to hash. By default, that is the CPU.

    Returns
    -------
    ndarray, shape (k, 4), or (4,) for one integer
        The opened leaves, in the order of `indices`.

    Raises
    ------
    VerificationError
        If the proof does not prove exactly that.

    Examples
    --------
    >>> from modulon.merkle import build
    >>> tree = build([[k] * 4 for k in range(8)], "rpo")
    >>> verify(tree.root, tree.prove(5), 5, hasher="rpo", depth=3).tolist()
    [5, 5, 5, 5]
    """
    return verify_many(
        root,
        [proof],
        [indices],
        hasher=hasher,
        depth=depth,
        columns=columns,
        partitions=partitions,
        device=device,
    )[0]


def verify_many(
    roots: ArrayLike | str,
    proofs: Sequence[Proof],
    indices: Sequence[ArrayLike],
    *,
    hasher: HasherLike,
    depth: int,
    columns: int | None = None,
    partitions: int = 1,
    device: DeviceName = None,
) -> list[HostArray]:
    """Check many proofs at once, which is faster than a call of `verify` for each.

    Parameters
    ----------
    roots : array_like of shape (4,) or (n, 4), or str
        One root for all the proofs, or a root for each.
    proofs : list of Proof
    indices : list
        For each proof, the index or the list of indices that it must open.
    hasher, depth, columns, partitions, device
        As for `verify`.

    Returns
    -------
    list of ndarray
        What `verify` returns for each proof.

    Raises
    ------
    VerificationError
        If a proof fails. The message names it.

    Examples
    --------
    >>> from modulon.merkle import build
    >>> tree = build([[k] * 4 for k in range(8)], "rpo")
    >>> proofs = [tree.prove(1), tree.prove([2, 7])]
    >>> opened = verify_many(tree.root, proofs, [1, [2, 7]], hasher="rpo", depth=3)
    >>> [leaves.shape for leaves in opened]
    [(4,), (2, 4)]
    """
    hasher, depth = tree_hasher_of(hasher), paths.read_depth(depth)
    partitions = whole_number(partitions, "partitions", 1)
    columns = None if columns is None else whole_number(columns, "columns", 1)
    if isinstance(roots, str):
        roots = hasher.digest.from_hex(roots)
    with Call(roots, device) as call:
        trusted = arrays.move(hasher.digest.read(call, roots, "root"), None)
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
            require_digests(proof, hasher.digest)
            _check_row_shape(proof, columns)
        except MalformedProofError as error:
            _fail(proofs, number, str(error), MalformedProofError)
    if proofs:
        where = get_or_host(device)
        wrong = np.flatnonzero((_roots_of(proofs, depth, hasher, where) != trusted).any(axis=1))
        if wrong.size:
            _fail(proofs, wrong[0], f"the proof does not lead to the root under {hasher.name}")
        _check_rows(proofs, LeafHasher(where, hasher, partitions))
    if columns is not None:
        _put_in_order(proofs, [tuple(paths.read_indices(wanted, depth)) for wanted in indices])
    return opened


def _fail(
    proofs: Sequence[Proof], number: int, cause: str, error: type[Exception] = VerificationError
) -> NoReturn:
    raise error(f"proofs[{number}]: {cause}" if len(proofs) > 1 else cause) from None


def _opened_leaves(proof: Proof, indices: ArrayLike, depth: int) -> HostArray:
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
    found: HostArray = proof.leaves[[places[index] for index in wanted]]
    return found[0] if paths.is_single(indices) else found


def _check_row_shape(proof: Proof, columns: int | None) -> None:
    """Refuse rows of any width but the verifier's.

    A leaf does not fix its row's width: the digests of its partitions would pass for a row.
    """
    width = None if proof.rows is None else proof.rows.shape[1]
    if width == columns:
        return
    if columns is None:
        raise MalformedProofError(
            "the proof has rows, which prove nothing unless the verifier names the columns: "
            "give the trace's width as columns= (--columns), and its partitions"
        )
    if width is None:
        raise MalformedProofError("the proof has no rows")
    raise MalformedProofError(f"the proof's rows have {width} columns, not {columns}")


def _put_in_order(proofs: Sequence[Proof], orders: list[tuple[int, ...]]) -> None:
    """Put each proof in the verifier's order.

    Left to the prover, the order would decide which row a verifier takes for which index.
    """
    for proof, order in zip(proofs, orders, strict=True):
        put_in_order(proof, order)
    if any(proof.indices != order for proof, order in zip(proofs, orders, strict=True)):
        raise InputError("one proof is given twice, and its rows cannot be in both orders")


def _roots_of(proofs: Sequence[Proof], depth: int, hasher: TreeHasher, device: Device) -> HostArray:
    """Compute the root that each proof leads to.

    The known nodes of a level stay sorted by their owner, which is the number of their proof, and
    then by position. A node that is alone in its pair takes its proof's next sibling.
    """
    owners = np.repeat(np.arange(len(proofs)), [len(proof.indices) for proof in proofs])
    positions = np.array([index for proof in proofs for index in proof.indices], np.uint64)
    order = np.lexsort((positions, owners))
    owners, positions = owners[order], positions[order]
    nodes: HostArray = np.concatenate([proof.leaves for proof in proofs])[order]
    siblings = np.concatenate([proof.siblings for proof in proofs])
    # A proof was checked when it was made, but the arrays of a copy of it can be changed.
    require_below(nodes, hasher.digest.field.p, "leaves")
    require_below(siblings, hasher.digest.field.p, "siblings")
    next_sibling = np.cumsum([0, *(len(proof.siblings) for proof in proofs[:-1])])
    for _ in range(depth):
        parents, sides = positions >> 1, (positions & 1).astype(np.intp)
        starts_pair = np.append(True, (parents[1:] != parents[:-1]) | (owners[1:] != owners[:-1]))
        pair_of = np.cumsum(starts_pair) - 1
        alone = starts_pair & np.append(starts_pair[1:], True)
        lone_owners = owners[alone]
        rank_in_proof = np.arange(len(lone_owners)) - np.searchsorted(lone_owners, lone_owners)

        pairs = np.empty((pair_of[-1] + 1, 2, nodes.shape[1]), nodes.dtype)
        pairs[pair_of, sides] = nodes
        taken = next_sibling[lone_owners] + rank_in_proof
        pairs[pair_of[alone], 1 - sides[alone]] = siblings[taken]
        next_sibling += np.bincount(lone_owners, minlength=len(proofs))
        nodes = np.empty_like(nodes[: len(pairs)])
        compress(device, hasher, pairs.reshape(len(pairs), -1), nodes)
        owners, positions = owners[starts_pair], parents[starts_pair]
    return nodes


def _check_rows(proofs: Sequence[Proof], leaf_hasher: LeafHasher) -> None:
    """Check that rows hash to their leaves. All the proofs have rows of one width, or none has."""
    rows = [proof.rows for proof in proofs if proof.rows is not None]
    if not rows:
        return
    table, leaves = np.concatenate(rows), np.concatenate([proof.leaves for proof in proofs])
    require_below(table, leaf_hasher.hasher.digest.field.p, "rows")
    wrong = (leaf_hasher.leaves_of(table) != leaves).any(axis=1)
    if wrong.any():
        opened = [(number, index) for number, proof in enumerate(proofs) for index in proof.indices]
        number, index = opened[wrong.argmax()]
        partitions = leaf_hasher.partitions
        _fail(proofs, number, f"row {index} does not hash to its leaf with {partitions=}")
