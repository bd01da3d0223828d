"""Messages that come in parts. The output does not depend on where they were cut."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modulon.aes.backends.protocol import Chain, Engine, as_row
from modulon.aes.modes import padding as pkcs7
from modulon.aes.modes import routing
from modulon.aes.modes.operands import Operands
from modulon.aes.reference import BLOCK, xor
from modulon.device import arrays, registry
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.errors import InputError

Engines = Callable[[Device], Engine]


def check_whole_blocks(length: int, decrypt: bool) -> None:
    if length % BLOCK:
        hint = "" if decrypt else ": pass padding=True"
        raise InputError(f"a message has {length} bytes, which is not a multiple of 16{hint}")


def join(parts: Sequence[Array], home: Device | None) -> Array:
    """Flat arrays end to end, in the memory of `home`."""
    joined: Array = arrays.empty(home, (sum(part.size for part in parts),), np.uint8)
    start = 0
    for part in parts:
        arrays.assign(joined[start : start + part.size], part)
        start += part.size
    return joined


def _row(flat: Array) -> Array:
    return flat.reshape(1, flat.size)


def _last_block(flat: Array) -> bytes:
    return bytes(arrays.move(flat[flat.size - BLOCK :], None))


class Incremental(ABC):
    """Call `update` with each part and `finalize` once, and join what they return.

    Each result is bytes, or if the part was an array, a flat uint8 array of its kind beside it.
    """

    def __init__(self, engines: Engines, device: str | Device | None) -> None:
        self._engines = engines
        self._device = None if device is None else registry.get(device)
        self._held: list[Array] = []
        self._n_held = 0
        self._like: Any = b""  # an empty part of the latest kind
        self._open = True

    def update(self, data: Any) -> Any:
        """Take the next part, and return the output that is ready."""
        self._check_open()
        with Operands(data, None, self._device) as call:
            usable = self._usable(self._n_held + call.source.size)
            self._like = call.as_bytes(arrays.empty(call.home, (0,), np.uint8))
            self._open = False  # a failure from here on leaves the state unknown
            if usable:
                source = join([*self._held, call.source], call.home) if self._held else call.source
                target = call.target(usable)
                self._crypt(self._engines(call.device), target, source[:usable])
                self._held, self._n_held, rest = [], 0, source[usable:]
            else:
                target, rest = call.target(0), call.source
            if rest.size:
                self._held.append(arrays.duplicate(rest))
                self._n_held += rest.size
            self._open = True
            return call.as_bytes(target)

    def finalize(self) -> Any:
        """Return the rest of the output."""
        self._check_open()
        self._open = False
        self._check_end(self._n_held)
        with Operands(self._like, None, self._device) as call:
            source, self._held = join(self._held, call.home), []
            return call.as_bytes(self._finish(self._engines(call.device), source))

    def _check_open(self) -> None:
        if not self._open:
            raise InputError("this message has been finalized, or has failed")

    def _usable(self, available: int) -> int:
        """How many of the bytes at hand can be processed now. Raises if they pass a limit."""
        return available

    @abstractmethod
    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        """Process the next bytes. The arrays are flat and apart, except at the end."""

    def _check_end(self, available: int) -> None:  # noqa: B027
        """Raise if the message cannot end with this many bytes still held."""

    def _finish(self, engine: Engine, rest: Array) -> Array:
        if rest.size:
            self._crypt(engine, rest, rest)
        return rest


class Counter(Incremental):
    """CTR."""

    def __init__(
        self,
        engines: Engines,
        device: str | Device | None,
        counter: bytes,
        offset: int,
        check_end: Callable[[int], None] | None,
    ) -> None:
        super().__init__(engines, device)
        self._counter, self._offset, self._check_limit = as_row(counter), offset, check_end

    def _usable(self, available: int) -> int:
        if self._check_limit is not None:
            self._check_limit(self._offset + available)
        return available

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        routing.ctr(engine, _row(target), _row(source), self._counter, self._offset)
        self._offset += source.size


class Blocks(Incremental):
    """CBC, or with no chain ECB."""

    def __init__(
        self,
        engines: Engines,
        device: str | Device | None,
        chain: Chain | None,
        iv: bytes,
        decrypt: bool,
        padding: bool,
    ) -> None:
        super().__init__(engines, device)
        self._chain, self._iv, self._decrypt, self._padding = chain, iv, decrypt, padding
        self._done = 0

    def _usable(self, available: int) -> int:
        if self._padding and self._decrypt:  # the last block may turn out to hold the padding
            available = max(available - 1, 0)
        return available - available % BLOCK

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        self._done += source.size
        if self._chain is None:
            routing.ecb(engine, target, source, self._decrypt)
            return
        iv = as_row(self._iv)
        routing.chained(engine, _row(target), _row(source), iv, self._chain, self._decrypt)
        self._iv = _last_block(source if self._decrypt else target)

    def _check_end(self, available: int) -> None:
        if self._decrypt or not self._padding:
            check_whole_blocks(self._done + available, self._decrypt)

    def _finish(self, engine: Engine, rest: Array) -> Array:
        if not self._padding:
            return rest
        if self._decrypt:
            text = super()._finish(engine, rest)
            return text[: text.size - int(pkcs7.padding_lengths(_row(text))[0])]
        block: Array = arrays.empty(arrays.home_of(rest), (BLOCK,), np.uint8)
        pkcs7.pad_rows(_row(block), _row(rest))
        return super()._finish(engine, block)


class Feedback(Incremental):
    """CFB and OFB. A block that a cut divides is done again, with what has come since."""

    def __init__(
        self, engines: Engines, device: str | Device | None, chain: Chain, iv: bytes, decrypt: bool
    ) -> None:
        super().__init__(engines, device)
        self._chain, self._iv, self._decrypt = chain, iv, decrypt
        self._begun = b""  # the input so far of the current block

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        if self._begun:
            count = min(BLOCK - len(self._begun), source.size)
            block = as_row(self._begun + bytes(arrays.move(source[:count], None)))[0]
            result = np.empty_like(block)
            self._from_block_start(engine, result, block)
            arrays.assign(target[:count], result[-count:])
            target, source = target[count:], source[count:]
        if source.size:
            self._from_block_start(engine, target, source)

    def _from_block_start(self, engine: Engine, target: Array, source: Array) -> None:
        iv = as_row(self._iv)
        routing.chained(engine, _row(target), _row(source), iv, self._chain, self._decrypt)
        whole = source.size - source.size % BLOCK
        self._begun = bytes(arrays.move(source[whole:], None))
        if whole:
            before, after = _last_block(source[:whole]), _last_block(target[:whole])
            ciphertext = before if self._decrypt else after
            self._iv = xor(before, after) if self._chain is Chain.OFB else ciphertext
