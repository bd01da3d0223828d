"""Messages that come in parts. The output does not depend on where they were cut."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Chain, Counters, as_row
from modulon.aes.modes import chunks, pkcs7
from modulon.aes.modes.chunks import one_row
from modulon.aes.modes.operands import Data, Operands
from modulon.aes.reference import BLOCK, xor
from modulon.device import arrays, registry
from modulon.device.array_types import Array, ResultArray
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError


def join(parts: Sequence[Array], home: Device | None) -> Array:
    """Put flat arrays end to end, in the memory of `home`."""
    joined = arrays.empty(home, (sum(part.size for part in parts),), np.uint8)
    start = 0
    for part in parts:
        arrays.assign(joined[start : start + part.size], part)
        start += part.size
    return joined


def _last_block(flat: Array) -> bytes:
    return arrays.move(flat[flat.size - BLOCK :], None).tobytes()


class Incremental(ABC):
    """The encryption or decryption of one message that comes in parts.

    A mode's ``encryptor`` or ``decryptor`` makes it. Call `update` with each part and `finalize`
    once, and join what they return. Each result is bytes, or if the part was an array, a flat uint8
    array of the same library on the same device.

    Examples
    --------
    >>> from modulon import aes
    >>> parts = aes.CTR(bytes(16)).encryptor(bytes(16))
    >>> (parts.update(bytes(1)) + parts.update(bytes(3)) + parts.finalize()).hex()
    '66e94bd4'
    """

    def __init__(self, key: Key, device: DeviceName) -> None:
        self._key = key
        self._device = None if device is None else registry.get(device)
        self._held: list[Array] = []
        self._n_held = 0
        self._like: object = b""  # an empty part of the latest kind
        self._open = True

    def update(self, data: Data) -> ResultArray:
        """Take the next part, and return the output that is ready."""
        self._check_open()
        with Operands(data, None, self._device) as call:
            usable = self._usable(self._n_held + call.source.size)
            self._like = call.as_bytes(arrays.empty(call.home, (0,), np.uint8))
            self._open = False  # a failure from here on leaves the state unknown
            if usable:
                source = join([*self._held, call.source], call.home) if self._held else call.source
                target = call.target(usable)
                self._crypt(call.device, target, source[:usable])
                self._held, self._n_held, rest = [], 0, source[usable:]
            else:
                target, rest = call.target(0), call.source
            if rest.size:
                self._held.append(arrays.duplicate(rest))
                self._n_held += rest.size
            self._open = True
            return call.as_bytes(target)

    def finalize(self) -> ResultArray:
        """Return the rest of the output."""
        self._check_open()
        self._open = False
        self._check_end(self._n_held)
        self._key.schedule()  # refuses a wiped key
        with Operands(self._like, None, self._device) as call:
            source, self._held = join(self._held, call.home), []
            return call.as_bytes(self._finish(call.device, source))

    def _check_open(self) -> None:
        if not self._open:
            raise InputError("this message has been finalized, or has failed")

    def _usable(self, available: int) -> int:
        """Count the bytes at hand that can be processed now, or raise if they pass a limit."""
        return available

    @abstractmethod
    def _crypt(self, device: Device, target: Array, source: Array) -> None:
        """Process the next bytes. The arrays are flat and apart, except at the end."""

    def _check_end(self, available: int) -> None:  # noqa: B027
        """Raise if the message cannot end with this many bytes still held."""

    def _finish(self, device: Device, rest: Array) -> Array:
        if rest.size:
            self._crypt(device, rest, rest)
        return rest


class Counter(Incremental):
    """A message in CTR mode. `check_limit` raises if the keystream may not reach a byte."""

    def __init__(
        self,
        key: Key,
        device: DeviceName,
        counter: Bytes,
        offset: int,
        check_limit: Callable[[int], None] | None,
    ) -> None:
        super().__init__(key, device)
        self._counter, self._offset, self._check_limit = Counters(counter), offset, check_limit

    def _usable(self, available: int) -> int:
        if self._check_limit is not None:
            self._check_limit(self._offset + available)
        return available

    def _crypt(self, device: Device, target: Array, source: Array) -> None:
        chunks.ctr(device, self._key, one_row(target), one_row(source), self._counter, self._offset)
        self._offset += source.size


class Blocks(Incremental):
    """A message in CBC mode, or with no chain in ECB mode."""

    def __init__(
        self,
        key: Key,
        device: DeviceName,
        chain: Chain | None,
        iv: bytes,
        decrypt: bool,
        padding: bool,
    ) -> None:
        super().__init__(key, device)
        self._chain, self._iv, self._decrypt, self._padding = chain, iv, decrypt, padding
        self._done = 0

    def _usable(self, available: int) -> int:
        if self._padding and self._decrypt:  # the last block may turn out to hold the padding
            available = max(available - 1, 0)
        return available - available % BLOCK

    def _crypt(self, device: Device, target: Array, source: Array) -> None:
        self._done += source.size
        if self._chain is None:
            chunks.ecb(device, self._key, target, source, self._decrypt)
            return
        iv = as_row(self._iv)
        chunks.chained(
            device, self._key, one_row(target), one_row(source), iv, self._chain, self._decrypt
        )
        self._iv = _last_block(source if self._decrypt else target)

    def _check_end(self, available: int) -> None:
        if self._decrypt or not self._padding:
            pkcs7.check_whole_blocks(self._done + available, self._decrypt)

    def _finish(self, device: Device, rest: Array) -> Array:
        if not self._padding:
            return rest
        if self._decrypt:
            text = super()._finish(device, rest)
            return text[: text.size - int(pkcs7.padding_lengths(one_row(text))[0])]
        block = arrays.empty(arrays.home_of(rest), (BLOCK,), np.uint8)
        pkcs7.pad_rows(one_row(block), one_row(rest))
        return super()._finish(device, block)


class Feedback(Incremental):
    """A message in CFB or OFB mode. A block that a cut divides is done again as more comes."""

    def __init__(
        self, key: Key, device: DeviceName, chain: Chain, iv: bytes, decrypt: bool
    ) -> None:
        super().__init__(key, device)
        self._chain, self._iv, self._decrypt = chain, iv, decrypt
        self._begun = b""  # the input so far of the current block

    def _crypt(self, device: Device, target: Array, source: Array) -> None:
        if self._begun:
            count = min(BLOCK - len(self._begun), source.size)
            block = as_row(self._begun + arrays.move(source[:count], None).tobytes())[0]
            result = np.empty_like(block)
            self._from_block_start(device, result, block)
            arrays.assign(target[:count], result[-count:])
            target, source = target[count:], source[count:]
        if source.size:
            self._from_block_start(device, target, source)

    def _from_block_start(self, device: Device, target: Array, source: Array) -> None:
        iv = as_row(self._iv)
        chunks.chained(
            device, self._key, one_row(target), one_row(source), iv, self._chain, self._decrypt
        )
        whole = source.size - source.size % BLOCK
        self._begun = arrays.move(source[whole:], None).tobytes()
        if whole:
            before, after = _last_block(source[:whole]), _last_block(target[:whole])
            ciphertext = before if self._decrypt else after
            self._iv = xor(before, after) if self._chain is Chain.OFB else ciphertext
