"""The modes of SP 800-38A, which give no authentication: ECB, CBC, CFB, OFB and CTR."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from modulon.aes.backends import cpu_short
from modulon.aes.backends.protocol import Chain
from modulon.aes.modes import columns, incremental, lists, routing
from modulon.aes.modes import padding as pkcs7
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.incremental import Incremental
from modulon.aes.modes.operands import Operands, host_bytes, is_list_of_messages
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.errors import InputError

DeviceName = str | Device | None
RFC3686_MAX_BYTES = BLOCK * (2**32 - 1)


def _in_blocks(
    call: Operands, crypt: Callable[[Array, Array], None], decrypt: bool, padding: bool
) -> Any:
    """Run ``crypt(target, source)`` for a mode that takes whole blocks."""
    if padding and not decrypt:
        target = call.target(call.n_messages * pkcs7.padded_length(call.length))
        rows = call.rows(target)
        pkcs7.pad_rows(rows, call.rows(call.source))
        crypt(rows, rows)
        return call.as_bytes(target) if call.out is None else call.out
    incremental.check_whole_blocks(call.length, decrypt)
    target = call.target(call.source.size)
    rows = call.rows(target)
    crypt(rows, call.rows(call.source))
    if not padding or call.n_messages == 0:
        return call.finish(target)
    counts = pkcs7.padding_lengths(rows)
    if (counts != counts[0]).any():
        raise InputError("the messages differ in length once unpadded: pass them as a list")
    length = call.length - int(counts[0])
    if call.batch:
        return call.as_bytes(columns.take(rows, 0, length).reshape(-1))
    if call.out is None:
        return call.as_bytes(target[:length])
    return call.start_of_out(target, length)


def _list_in_blocks(
    crypt: Callable[..., Any], messages: Any, ivs: list[bytes], decrypt: bool, padding: bool
) -> list[Any]:
    if not lists.all_buffers(messages):
        return lists.map_messages(partial(crypt, padding=padding), messages, ivs, extend=False)
    texts = [bytes(message) for message in messages]
    if padding and not decrypt:
        texts = [pkcs7.pad(text) for text in texts]
    for text in texts:
        incremental.check_whole_blocks(len(text), decrypt)
    results = lists.map_messages(partial(crypt, padding=False), texts, ivs, extend=True)
    return [pkcs7.unpad(text) for text in results] if padding and decrypt else results


class ECB(Cipher):
    """Each block by itself. Equal blocks give equal ciphertext, so this hides no pattern."""

    def encrypt(
        self, data: Any, *, padding: bool = False, out: Any = None, device: DeviceName = None
    ) -> Any:
        """Encrypt whole blocks, or any length with PKCS#7 `padding`."""
        return self._crypt(data, padding, out, device, decrypt=False)

    def decrypt(
        self, data: Any, *, padding: bool = False, out: Any = None, device: DeviceName = None
    ) -> Any:
        """Decrypt whole blocks, and with `padding` check and remove it."""
        return self._crypt(data, padding, out, device, decrypt=True)

    def encryptor(self, *, padding: bool = False, device: DeviceName = None) -> Incremental:
        """Encrypt a message that comes in parts."""
        return incremental.Blocks(self._engine, device, None, bytes(BLOCK), False, padding)

    def decryptor(self, *, padding: bool = False, device: DeviceName = None) -> Incremental:
        """Decrypt a message that comes in parts."""
        return incremental.Blocks(self._engine, device, None, bytes(BLOCK), True, padding)

    def _crypt(self, data: Any, padding: bool, out: Any, device: DeviceName, decrypt: bool) -> Any:
        done = None if padding else cpu_short.ecb(self._key, data, out, device, decrypt)
        if done is not None:
            return done
        if is_list_of_messages(data):
            lists.refuse_out(out)
            return [self._crypt(message, padding, None, device, decrypt) for message in data]
        with Operands(data, out, device) as call:
            crypt = partial(routing.ecb, self._engine(call.device), inverse=decrypt)
            return _in_blocks(call, crypt, decrypt, padding)


class CBC(Cipher):
    """Cipher block chaining. The IV has 16 bytes and must be unpredictable.

    Encryption is serial within a message, and parallel across a batch.
    """

    def encrypt(
        self,
        data: Any,
        iv: Any,
        *,
        padding: bool = False,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """Encrypt whole blocks, or any length with PKCS#7 `padding`."""
        return self._crypt(data, iv, padding, out, device, decrypt=False)

    def decrypt(
        self,
        data: Any,
        iv: Any,
        *,
        padding: bool = False,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """Decrypt whole blocks, and with `padding` check and remove it."""
        return self._crypt(data, iv, padding, out, device, decrypt=True)

    def encryptor(
        self, iv: Any, *, padding: bool = False, device: DeviceName = None
    ) -> Incremental:
        """Encrypt a message that comes in parts."""
        return incremental.Blocks(self._engine, device, Chain.CBC, _block(iv), False, padding)

    def decryptor(
        self, iv: Any, *, padding: bool = False, device: DeviceName = None
    ) -> Incremental:
        """Decrypt a message that comes in parts."""
        return incremental.Blocks(self._engine, device, Chain.CBC, _block(iv), True, padding)

    def _crypt(
        self, data: Any, iv: Any, padding: bool, out: Any, device: DeviceName, decrypt: bool
    ) -> Any:
        if not padding:
            done = cpu_short.chained(self._key, data, iv, out, device, Chain.CBC, decrypt)
            if done is not None:
                return done
        if is_list_of_messages(data):
            lists.refuse_out(out)
            again = partial(self._crypt, out=None, device=device, decrypt=decrypt)
            ivs = lists.one_each(iv, len(data), "iv")
            return _list_in_blocks(again, data, ivs, decrypt, padding)
        with Operands(data, out, device) as call:
            engine, rows = self._engine(call.device), call.ivs(iv)
            crypt = partial(routing.chained, engine, ivs=rows, chain=Chain.CBC, decrypt=decrypt)
            return _in_blocks(call, crypt, decrypt, padding)


class _Feedback(Cipher):
    _CHAIN: ClassVar[Chain]

    def encrypt(self, data: Any, iv: Any, *, out: Any = None, device: DeviceName = None) -> Any:
        """Encrypt any length."""
        return self._crypt(data, iv, out, device, decrypt=False)

    def decrypt(self, data: Any, iv: Any, *, out: Any = None, device: DeviceName = None) -> Any:
        """Decrypt any length."""
        return self._crypt(data, iv, out, device, decrypt=True)

    def encryptor(self, iv: Any, *, device: DeviceName = None) -> Incremental:
        """Encrypt a message that comes in parts."""
        return incremental.Feedback(self._engine, device, self._CHAIN, _block(iv), False)

    def decryptor(self, iv: Any, *, device: DeviceName = None) -> Incremental:
        """Decrypt a message that comes in parts."""
        return incremental.Feedback(self._engine, device, self._CHAIN, _block(iv), True)

    def _crypt(self, data: Any, iv: Any, out: Any, device: DeviceName, decrypt: bool) -> Any:
        done = cpu_short.chained(self._key, data, iv, out, device, self._CHAIN, decrypt)
        if done is not None:
            return done
        if is_list_of_messages(data):
            lists.refuse_out(out)
            again = partial(self._crypt, out=None, device=device, decrypt=decrypt)
            return lists.map_messages(again, data, lists.one_each(iv, len(data), "iv"), extend=True)
        with Operands(data, out, device) as call:
            engine, ivs = self._engine(call.device), call.ivs(iv)
            target = call.target(call.source.size)
            rows = call.rows(target), call.rows(call.source)
            routing.chained(engine, *rows, ivs, self._CHAIN, decrypt)
            return call.finish(target)


class CFB(_Feedback):
    """Cipher feedback with 128-bit segments. The IV has 16 bytes and must be unpredictable.

    Encryption is serial within a message, and parallel across a batch.
    """

    _CHAIN = Chain.CFB


class OFB(_Feedback):
    """Output feedback. The IV has 16 bytes and must never repeat under a key.

    Both directions are serial within a message, and parallel across a batch.
    """

    _CHAIN = Chain.OFB


class CTR(Cipher):
    """Counter mode. The IV is the first counter block: a 128-bit big-endian number, as in OpenSSL.

    No counter value may be used twice under a key.

    >>> CTR(bytes(range(16))).encrypt(bytes(4), b"\\xff" * 16, offset=16).hex()
    'c6a13b37'
    """

    def encrypt(
        self,
        data: Any,
        iv: Any,
        *,
        offset: int = 0,
        nonce: Any = None,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """XOR `data` with the keystream from byte `offset` on, which also decrypts.

        With a 4-byte `nonce` the IV has 8 bytes, and the counter block is that of RFC 3686.
        """
        offset = whole_number(offset, "offset", 0)
        done = (
            cpu_short.ctr(self._key, data, iv, out, device)
            if nonce is None and not offset
            else None
        )
        if done is not None:
            return done
        if is_list_of_messages(data):
            lists.refuse_out(out)
            again = partial(self.encrypt, offset=offset, nonce=nonce, device=device)
            return lists.map_messages(again, data, lists.one_each(iv, len(data), "iv"), extend=True)
        with Operands(data, out, device) as call:
            engine = self._engine(call.device)
            if nonce is None:
                counters = call.ivs(iv)
            else:
                counters = _rfc3686_counters(nonce, call.ivs(iv, size=8))
                _check_rfc3686_length(offset + call.length)
            target = call.target(call.source.size)
            routing.ctr(engine, call.rows(target), call.rows(call.source), counters, offset)
            return call.finish(target)

    decrypt = encrypt

    def encryptor(
        self, iv: Any, *, offset: int = 0, nonce: Any = None, device: DeviceName = None
    ) -> Incremental:
        """Encrypt, or decrypt, a message that comes in parts."""
        offset = whole_number(offset, "offset", 0)
        if nonce is None:
            return incremental.Counter(self._engine, device, _block(iv), offset, None)
        rows = np.frombuffer(_block(iv, 8), np.uint8).reshape(1, 8)
        counter = bytes(_rfc3686_counters(nonce, rows))  # type: ignore[arg-type]
        return incremental.Counter(self._engine, device, counter, offset, _check_rfc3686_length)

    decryptor = encryptor


def _block(iv: Any, size: int = BLOCK, name: str = "iv") -> bytes:
    block = host_bytes(iv, name)
    if len(block) != size:
        raise InputError(f"{name} has {len(block)} bytes; it must have {size}")
    return block


def _rfc3686_counters(nonce: Any, ivs: Array) -> Array:
    counters = np.zeros((len(ivs), BLOCK), np.uint8)
    counters[:, :4] = list(_block(nonce, 4, "nonce"))
    counters[:, 4:12] = arrays.move(ivs, None).reshape(len(ivs), 8)
    counters[:, 15] = 1
    return counters


def _check_rfc3686_length(end: int) -> None:
    if end > RFC3686_MAX_BYTES:
        raise InputError(
            f"the message would reach byte {end:,}; RFC 3686 allows {RFC3686_MAX_BYTES:,}"
        )
