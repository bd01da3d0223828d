"""The public face of a hasher: it reads and checks arguments, and hands rows to the kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modulon.arguments import whole_number
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.streaming import is_ready, map_rows
from modulon.errors import InputError, InputTypeError
from modulon.field import elements
from modulon.field.goldilocks import P
from modulon.hashes import ragged
from modulon.hashes.backends import cpu, python
from modulon.hashes.constants import WIDTH
from modulon.hashes.sponges import DIGEST, RATE, SPONGES, Sponge

DeviceName = str | Device | None


class Hasher:
    """A hash function over the Goldilocks field. `get` makes one.

    Elements are integers below p, and results are uint64 arrays where the input lives and of its
    kind. Batch axes come first. `out` may overlap the input. ``check=False`` trusts that the
    elements are below p, which on a GPU leaves the call asynchronous.
    """

    def __init__(self, sponge: Sponge) -> None:
        self._sponge = sponge

    @property
    def name(self) -> str:
        return self._sponge.name

    def __repr__(self) -> str:
        return f"hashes.get({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return get, (self.name,)

    def permute(
        self, states: Any, *, device: DeviceName = None, out: Any = None, check: bool = True
    ) -> Any:
        """The permutation of each state: (..., 12) to (..., 12)."""
        with Call(states, device) as call:
            source = read_rows(call, states, "states", WIDTH, check=check, late=out is None)
            target = call.output(out, source.shape, np.uint64)
            map_rows(
                call.device,
                lambda rows, into, _: python.permute(call.device, self._sponge, rows, into),
                source.reshape(-1, WIDTH),
                target.reshape(-1, WIDTH),
            )
            return call.result(target, out)

    def hash_elements(
        self,
        rows: Any,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: Any = None,
        check: bool = True,
    ) -> Any:
        """The digest of each row: (..., n) to (..., 4). An empty row has the zero digest.

        >>> get("rpo").hash_elements([0]).tolist()[0]
        8563248028282119176
        """
        if _is_small(rows, domain, device, out):
            return cpu.row_hasher(self._sponge, rows.shape)(rows)
        with Call(rows, device) as call:
            source = read_rows(call, rows, "rows", None, check=check, late=out is None)
            return self._hash_rows(call, source, 1, domain, out)

    def merge(
        self,
        pairs: Any,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: Any = None,
        check: bool = True,
    ) -> Any:
        """The parent of each two digests, laid side by side: (..., 8) to (..., 4)."""
        if _is_small(pairs, domain, device, out) and pairs.shape[-1] == RATE:
            return cpu.row_hasher(self._sponge, pairs.shape)(pairs)
        with Call(pairs, device) as call:
            source = read_rows(call, pairs, "pairs", RATE, check=check, late=out is None)
            return self._hash_rows(call, source, 1, domain, out)

    def merge_many(
        self, digests: Any, *, device: DeviceName = None, out: Any = None, check: bool = True
    ) -> Any:
        """One digest for each list of digests: (..., k, 4) to (..., 4)."""
        if isinstance(digests, list | tuple) and not digests:
            digests = np.empty((0, DIGEST), np.uint64)
        with Call(digests, device) as call:
            source = read_rows(call, digests, "digests", DIGEST, check=check, late=out is None)
            if source.ndim < 2:
                raise InputError(f"digests has shape {source.shape}; it must be (..., k, 4)")
            return self._hash_rows(call, source, 2, 0, out)

    def merge_with_int(
        self,
        digests: Any,
        values: Any,
        *,
        device: DeviceName = None,
        out: Any = None,
        check: bool = True,
    ) -> Any:
        """Hash digests (..., 4) with integers (...) from 0 to 2^64 - 1, giving (..., 4).

        One digest may go with many values, as in a proof of work, or one value with many digests.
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
            ragged.merge_with_int(call.device, self._sponge, *flat)
            return call.result(target, out)

    def hash_bytes(self, data: Any, *, device: DeviceName = None, out: Any = None) -> Any:
        """The digest (4,) of a bytes-like object, or of each row of a uint8 array (..., n)."""
        with Call(data, device) as call:
            source = _read_bytes(call, data, "data")
            self._sponge.check_byte_length(source.shape[-1])
            return self._hash_rows(call, source, 1, 0, out)

    def hash_elements_many(
        self,
        messages: Any,
        lengths: Any = None,
        *,
        domain: int = 0,
        device: DeviceName = None,
        out: Any = None,
        check: bool = True,
    ) -> Any:
        """`hash_elements` of k messages of any lengths, giving (k, 4).

        Pass a list of messages, or one flat array of them end to end, and their `lengths`.
        """
        with Call(messages, device) as call:
            if lengths is None:
                parts = [
                    elements.read(call, message, f"messages[{index}]", check=check)
                    for index, message in enumerate(_listed(messages))
                ]
                data, lengths = _joined(parts, np.uint64)
            else:
                data = elements.read(call, messages, "messages", check=check)
            return self._hash_messages(call, data, lengths, domain, out)

    def hash_bytes_many(
        self, messages: Any, lengths: Any = None, *, device: DeviceName = None, out: Any = None
    ) -> Any:
        """`hash_bytes` of k messages of any lengths, passed as to `hash_elements_many`."""
        with Call(messages, device) as call:
            if lengths is None:
                parts = [
                    _read_bytes(call, message, f"messages[{index}]")
                    for index, message in enumerate(_listed(messages))
                ]
                data, lengths = _joined(parts, np.uint8)
            else:
                data = _read_bytes(call, messages, "messages")
            return self._hash_messages(call, data, lengths, 0, out)

    def _hash_rows(self, call: Call, source: Array, axes: int, domain: int, out: Any) -> Any:
        """Hash the last `axes` axes of `source`."""
        domain = self._checked_domain(domain)
        batch_shape, length = source.shape[:-axes], math.prod(source.shape[-axes:])
        target = call.output(out, (*batch_shape, DIGEST), np.uint64)
        device, rows = call.device, source.reshape(math.prod(batch_shape), length)
        if out is None and len(rows) and is_ready(rows, device) and is_ready(target, device):
            python.hash_rows(device, self._sponge, rows, target, domain)
        else:
            map_rows(
                device,
                lambda rows, into, _: python.hash_rows(device, self._sponge, rows, into, domain),
                rows,
                target.reshape(-1, DIGEST),
            )
        return call.result(target, out)

    def _hash_messages(self, call: Call, data: Array, lengths: Any, domain: int, out: Any) -> Any:
        if data.ndim != 1:
            raise InputError(f"messages has shape {data.shape}; with lengths it must be flat")
        domain = self._checked_domain(domain)
        sizes = ragged.read_lengths(call, lengths, data.size)
        target = call.output(out, (len(sizes), DIGEST), np.uint64)
        ragged.hash_messages(call.device, self._sponge, data, sizes, target, domain)
        return call.result(target, out)

    def _checked_domain(self, domain: int) -> int:
        domain = whole_number(domain, "domain")
        if not 0 <= domain < P:
            raise InputError(f"domain must be at least 0 and below p = {P}")
        if domain and not self._sponge.has_domains:
            raise InputError(f"{self.name} has no domains: use rpo, rpx or poseidon2")
        return domain


_HASHERS = {name: Hasher(sponge) for name, sponge in SPONGES.items()}


def sponge_of(hasher: "str | Hasher") -> Sponge:
    if isinstance(hasher, Hasher):
        return hasher._sponge
    if not isinstance(hasher, str):
        raise InputTypeError(f"hasher must be a name such as 'rpo', not {type(hasher).__name__}")
    if hasher not in SPONGES:
        raise InputError(f"unknown hasher {hasher!r}: use {', '.join(SPONGES)}")
    return SPONGES[hasher]


def get(name: "str | Hasher") -> Hasher:
    """The hasher with this name: rpo, rpx, poseidon2, rp64, rp64-2021, or an older release's."""
    return name if isinstance(name, Hasher) else _HASHERS[sponge_of(name).name]


def read_rows(
    call: Call, data: Any, name: str, width: int | None, *, check: bool = True, late: bool = False
) -> Array:
    """Field elements whose last axis has this `width`, or any width."""
    array = elements.read(call, data, name, check=check, late=late)
    if array.ndim == 0 or width not in (None, array.shape[-1]):
        raise InputError(f"{name} has shape {array.shape}; it must be (..., {width or 'n'})")
    return array


def _is_small(rows: Any, domain: int, device: DeviceName, out: Any) -> bool:
    """Whether a call has a few valid elements, ready for the CPU, and asks for nothing special."""
    on_cpu = device is None or (type(device) is str and device == "cpu")
    plain = out is None and on_cpu and type(domain) is int and not domain
    if not (plain and elements.quickly_below_p(rows)):
        return False
    return rows.ndim > 0 and is_ready(rows, registry.host())


def _read_bytes(call: Call, data: Any, name: str) -> Array:
    if not (isinstance(data, DeviceArray) or hasattr(data, "__dlpack__")):
        return call.bytes(data, name)
    array = call.array(data)
    if array.dtype != np.uint8 or array.ndim == 0:
        raise InputTypeError(
            f"{name} has type {array.dtype} and shape {array.shape}; it must be uint8 (..., n)"
        )
    return array


def _listed(messages: Any) -> Sequence[Any]:
    if not isinstance(messages, list | tuple):
        raise InputTypeError("messages must be a list, or else a flat array with lengths")
    return messages


def _joined(parts: list[Array], dtype: type[np.generic]) -> tuple[Array, Array]:
    for index, part in enumerate(parts):
        if isinstance(part, DeviceArray):
            raise InputTypeError("pass messages on a GPU as one flat array, with lengths")
        if part.ndim != 1:
            raise InputError(f"messages[{index}] has shape {part.shape}; it must have one axis")
    flat = np.concatenate([np.empty(0, dtype), *map(np.asarray, parts)])
    return flat, np.array([len(part) for part in parts], np.int64)
