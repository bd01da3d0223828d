"""The public interface of a hasher, which checks arguments and passes rows to a back end."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.array_types import Array, ArrayLike, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.device.small_calls import size_of
from modulon.device.streaming import map_rows
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.field.elements import quickly_below_p, read_rows
from modulon.field.goldilocks import P
from modulon.hashes import sponges, variable_length
from modulon.hashes.backends import backend_for
from modulon.hashes.backends.cpu import prepare_small_call
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.constants import DIGEST, WIDTH
from modulon.hashes.sponges import SPONGES, Sponge

_PAIR = 2 * DIGEST


class Hasher:
    """A hash function over the Goldilocks field, p = 2**64 - 2**32 + 1. `get` returns one.

    Elements are integers from 0 to p - 1. A state is 12 of them, and a digest is 4. Batch axes
    come first. Results are uint64 arrays of the input's library, on the input's device.

    A method raises ValueError for a wrong shape or an element outside the field, and TypeError
    for data that is not integers. It does so before it writes to `out`.

    Other Parameters
    ----------------
    device : str, optional
        Where a method runs. By default, that is where its input is.
    out : array, optional
        Where a method puts its result. It may overlap the input.
    check : bool, default True
        False trusts that the elements are below p, which leaves a GPU call asynchronous.
    domain : int, default 0
        A field element that separates one use of the hash from another. Winterfell's hashers
        take only 0.

    Examples
    --------
    >>> rpo = get("rpo")
    >>> digests = rpo.hash_elements([[1, 2, 3], [4, 5, 6]])
    >>> rpo.merge(digests.reshape(8)).shape
    (4,)
    """

    def __init__(self, sponge: Sponge) -> None:
        self._sponge = sponge

    @property
    def name(self) -> str:
        """The name under which `get` returns this hasher."""
        return self._sponge.name

    def __repr__(self) -> str:
        return f"hashes.get({self.name!r})"

    def __reduce__(self) -> tuple[Callable[[str], "Hasher"], tuple[str]]:
        return get, (self.name,)

    def permute(
        self,
        states: ArrayLike,
        *,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Apply the hasher's permutation to each state.

        Parameters
        ----------
        states : array_like, shape (..., 12)

        Returns
        -------
        array of uint64, shape (..., 12)

        Examples
        --------
        >>> get("rpo").permute([0] * 12).shape
        (12,)
        """
        with Call(states, device) as call:
            if (done := call.replay(("permute", self.name, not check), states, out)) is not None:
                return call.result(done, out)
            source = read_rows(call, states, "states", WIDTH, check=check, defer=out is None)
            call.weigh(*self._sponge.work(source.size // WIDTH, 2 * source.nbytes))
            target, backend = call.output(out, source.shape, np.uint64), backend_for(call.device)
            map_rows(
                call.device,
                lambda rows, into, _: backend.permute(self._sponge, rows, into),
                source.reshape(-1, WIDTH),
                target.reshape(-1, WIDTH),
            )
            return call.result(target, out)

    def hash_elements(
        self,
        rows: ArrayLike,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Hash each row of field elements. An empty row has the zero digest.

        Parameters
        ----------
        rows : array_like, shape (..., n)

        Returns
        -------
        array of uint64, shape (..., 4)

        Examples
        --------
        >>> get("rpo").hash_elements([0]).tolist()[0]
        8563248028282119176
        """
        is_small = out is None and type(domain) is int and not domain and size_of(rows, device)
        if is_small and quickly_below_p(rows) and rows.ndim:
            return prepare_small_call(self._sponge, rows.shape)(rows)
        with Call(rows, device) as call:
            key = "hash_elements", self.name, self._read_domain(domain), not check
            if (done := call.replay(key, rows, out)) is not None:
                return call.result(done, out)
            source = read_rows(call, rows, "rows", None, check=check, defer=out is None)
            return self._hash_last_axes(call, source, 1, domain, out)

    def merge(
        self,
        pairs: ArrayLike,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Compress each pair of digests into one, as a Merkle tree does.

        Parameters
        ----------
        pairs : array_like, shape (..., 8)
            Each row is the left digest and then the right one.

        Returns
        -------
        array of uint64, shape (..., 4)

        Examples
        --------
        >>> get("rpo").merge([0, 1, 2, 3, 4, 5, 6, 7]).tolist()[0]
        5421234586123900205
        """
        is_small = out is None and type(domain) is int and not domain and size_of(pairs, device)
        if is_small and quickly_below_p(pairs) and (shape := pairs.shape) and shape[-1] == _PAIR:
            return prepare_small_call(self._sponge, shape)(pairs)
        with Call(pairs, device) as call:
            key = "merge", self.name, self._read_domain(domain), not check
            if (done := call.replay(key, pairs, out)) is not None:
                return call.result(done, out)
            source = read_rows(call, pairs, "pairs", _PAIR, check=check, defer=out is None)
            return self._hash_last_axes(call, source, 1, domain, out)

    def merge_many(
        self,
        digests: ArrayLike,
        *,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Hash each list of digests into one digest.

        Parameters
        ----------
        digests : array_like, shape (..., k, 4)

        Returns
        -------
        array of uint64, shape (..., 4)

        Examples
        --------
        >>> get("rpo").merge_many([[0, 1, 2, 3], [4, 5, 6, 7]]).tolist()[0]
        5421234586123900205
        """
        if isinstance(digests, list | tuple) and not digests:
            digests = np.empty((0, DIGEST), np.uint64)
        with Call(digests, device) as call:
            key = "merge_many", self.name, not check
            if (done := call.replay(key, digests, out)) is not None:
                return call.result(done, out)
            source = read_rows(call, digests, "digests", DIGEST, check=check, defer=out is None)
            if source.ndim < 2:
                raise InputError(f"digests has shape {source.shape}; it must be (..., k, 4)")
            return self._hash_last_axes(call, source, 2, 0, out)

    def merge_with_int(
        self,
        digests: ArrayLike,
        values: ArrayLike,
        *,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Hash each digest together with an integer.

        One digest may go with many values, as in a proof of work, or one value with many digests.

        Parameters
        ----------
        digests : array_like, shape (..., 4)
        values : array_like, shape (...)
            Integers from 0 to 2**64 - 1.

        Returns
        -------
        array of uint64, shape (..., 4)

        Examples
        --------
        >>> get("rp64").merge_with_int([1, 2, 3, 4], range(100)).shape
        (100, 4)
        """
        with Call(digests if arrays.home_of(values) is None else values, device) as call:
            seeds = read_rows(call, digests, "digests", DIGEST, check=check)
            numbers = elements.read_words(call, values, "values")
            if seeds.ndim > 1 and numbers.ndim > 0 and seeds.shape[:-1] != numbers.shape:
                raise InputError(
                    f"digests of shape {seeds.shape} do not match values of shape {numbers.shape}"
                )
            target = call.output(out, (*(numbers.shape or seeds.shape[:-1]), DIGEST), np.uint64)
            flat = seeds.reshape(-1, DIGEST), numbers.reshape(-1), target.reshape(-1, DIGEST)
            call.weigh(*self._sponge.work_of_messages(target.size // DIGEST, target.nbytes))
            variable_length.merge_with_int(call.device, self._sponge, *flat)
            return call.result(target, out)

    def hash_bytes(
        self, data: ArrayLike, *, device: DeviceName = None, out: OutArray | None = None
    ) -> ResultArray:
        """Hash a string of bytes, or each row of an array of bytes.

        Parameters
        ----------
        data : bytes-like, or array of uint8, shape (..., n)

        Returns
        -------
        array of uint64, shape (4,) or (..., 4)

        Raises
        ------
        ValueError
            If upstream has no digest of that length: some hashers take more than 56 bytes only in
            multiples of 7.

        Examples
        --------
        >>> get("rpo").hash_bytes(b"abc").shape
        (4,)
        """
        with Call(data, device) as call:
            if (done := call.replay(("hash_bytes", self.name), data, out)) is not None:
                return call.result(done, out)
            source = _read_bytes(call, data, "data")
            self._sponge.check_byte_length(source.shape[-1])
            return self._hash_last_axes(call, source, 1, 0, out)

    def hash_elements_many(
        self,
        messages: ArrayLike | Sequence[ArrayLike],
        lengths: ArrayLike | None = None,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: OutArray | None = None,
        check: bool = True,
    ) -> ResultArray:
        """Apply `hash_elements` to k messages of any lengths, in one batch.

        Parameters
        ----------
        messages : list of array_like, or array_like
            The messages, or with `lengths` one flat array that holds them end to end. Messages on
            a GPU must be a flat array.
        lengths : array_like, shape (k,), optional

        Returns
        -------
        array of uint64, shape (k, 4)

        Examples
        --------
        >>> rpo = get("rpo")
        >>> listed = rpo.hash_elements_many([[1], [2, 3]])
        >>> listed.tolist() == rpo.hash_elements_many([1, 2, 3], lengths=[1, 2]).tolist()
        True
        """
        with Call(messages, device) as call:
            read = partial(elements.read, call, check=check)
            data, sizes = variable_length.read_messages(call, read, messages, lengths)
            domain = self._read_domain(domain)
            return variable_length.hash_messages(call, self._sponge, data, sizes, domain, out)

    def hash_bytes_many(
        self,
        messages: ArrayLike | Sequence[ArrayLike],
        lengths: ArrayLike | None = None,
        *,
        device: DeviceName = None,
        out: OutArray | None = None,
    ) -> ResultArray:
        """Apply `hash_bytes` to k messages of any lengths, in one batch.

        Parameters
        ----------
        messages : list of bytes-like, or bytes-like
            The messages, or with `lengths` their bytes end to end. Messages on a GPU must be one
            flat array of uint8.
        lengths : array_like, shape (k,), optional

        Returns
        -------
        array of uint64, shape (k, 4)

        Examples
        --------
        >>> get("rpo").hash_bytes_many([b"a", b"longer"]).shape
        (2, 4)
        """
        with Call(messages, device) as call:
            read = partial(_read_bytes, call)
            data, sizes = variable_length.read_messages(call, read, messages, lengths)
            return variable_length.hash_messages(call, self._sponge, data, sizes, 0, out)

    def _hash_last_axes(
        self, call: Call, source: Array, n_axes: int, domain: int, out: OutArray | None
    ) -> ResultArray:
        sponge, domain = self._sponge, self._read_domain(domain)
        batch_shape, length = source.shape[:-n_axes], math.prod(source.shape[-n_axes:])
        count, target = math.prod(batch_shape), call.output(out, (*batch_shape, DIGEST), np.uint64)
        call.weigh(*sponge.work_of_messages(count, source.nbytes))
        backend = backend_for(call.device)
        map_rows(
            call.device,
            lambda rows, into, _: backend.absorb(sponge, Batch.of_rows(sponge, rows, domain), into),
            source.reshape(count, length),
            target.reshape(count, DIGEST),
        )
        return call.result(target, out)

    def _read_domain(self, domain: int) -> int:
        domain = whole_number(domain, "domain", 0, P - 1)
        if domain and not self._sponge.has_domains:
            others = sponges.names(lambda sponge: sponge.has_domains and not sponge.superseded)
            raise InputError(f"{self.name} has no domains: use {others}")
        return domain


def _read_bytes(call: Call, data: object, name: str) -> Array:
    if not (isinstance(data, np.ndarray) or arrays.is_foreign(data)):
        return call.bytes(data, name)
    array = call.array(data)
    if array.dtype != np.uint8 or array.ndim == 0:
        raise InputTypeError(
            f"{name} has type {array.dtype} and shape {array.shape}; it must be uint8 (..., n)"
        )
    return array


def sponge_of(hasher: object) -> Sponge:
    """Return the entry of the table that a caller's name or `Hasher` stands for."""
    if isinstance(hasher, Hasher):
        return hasher._sponge
    if not isinstance(hasher, str):
        raise InputTypeError(f"hasher must be a name such as 'rpo', not {type(hasher).__name__}")
    if hasher not in SPONGES:
        raise InputError(f"unknown hasher {hasher!r}: use {sponges.names()}")
    return SPONGES[hasher]


_hasher_of = cache(Hasher)


def get(name: str | Hasher) -> Hasher:
    """Return the hasher with this name.

    Parameters
    ----------
    name : str or Hasher
        A name such as ``"rpo"``, ``"poseidon2"`` or ``"rp64"``. A `Hasher` is returned as it is.

    Returns
    -------
    Hasher

    Raises
    ------
    ValueError
        If no hasher has the name. The message lists all the names.

    Examples
    --------
    >>> get("poseidon2").name
    'poseidon2'
    """
    return name if isinstance(name, Hasher) else _hasher_of(sponge_of(name))
