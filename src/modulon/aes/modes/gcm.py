"""GCM (SP 800-38D): authenticated encryption that releases no plaintext before its tag is good."""

import hmac
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from modulon.aes.backends import cpu_short
from modulon.aes.backends.gpu import counters_after, tags_agree
from modulon.aes.backends.protocol import (
    FIRST_COUNT,
    USUAL_IV_BYTES,
    Action,
    Bytes,
    Engine,
    advance,
    as_row,
    blocks_in,
)
from modulon.aes.modes import columns, lists, routing
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.incremental import Engines, Incremental
from modulon.aes.modes.operands import Operands, host_bytes, is_list_of_messages
from modulon.aes.modes.unauthenticated import DeviceName
from modulon.aes.reference import BLOCK, length_block
from modulon.arguments import whole_number
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.errors import InputError, VerificationError

MAX_MESSAGE_BYTES = 2**36 - 32
MAX_AAD_BYTES = 2**61 - 1
TAG_SIZES = (4, 8, 12, 13, 14, 15, 16)


class GCM(Cipher):
    """An IV may have any length, best 12 bytes, and must never repeat under a key.

    `aad` is authenticated and not encrypted. A lone message's tag is bytes; a batch's tags are a
    uint8 array with a row for each message, or a list if the messages were one.

    >>> ciphertext, tag = GCM(bytes(16)).encrypt(b"", bytes(12))
    >>> tag.hex()
    '58e2fccefa7e3061367f1d57a4e7455a'
    """

    def __init__(self, key: Any, *, tag_size: int = BLOCK, bitsliced: bool = True) -> None:
        """Tags have `tag_size` bytes, and a tag of any other size is refused."""
        if whole_number(tag_size, "tag_size", 0) not in TAG_SIZES:
            raise InputError(f"tag_size is {tag_size}; it must be 12 to 16, or else 8 or 4")
        super().__init__(key, bitsliced=bitsliced)
        self._tag_size = int(tag_size)

    def encrypt(
        self, data: Any, iv: Any, aad: Any = b"", *, out: Any = None, device: DeviceName = None
    ) -> tuple[Any, Any]:
        """Return the ciphertext and the tag."""
        if (done := cpu_short.seal(self._key, data, iv, aad, out, device)) is not None:
            return done[0], done[1][: self._tag_size]
        if is_list_of_messages(data):
            lists.refuse_out(out)
            pairs = self._crypt_list(data, iv, None, aad, device)
            return [text for text, _ in pairs], [tag for _, tag in pairs]
        with Operands(data, out, device) as call:
            engine, target, j0s, aad_rows = self._prepare(call, iv, aad)
            rows = call.rows(target), call.rows(call.source)
            tags = seal(engine, *rows, j0s, aad_rows)
            if self._tag_size < BLOCK:
                tags = columns.take(tags, 0, self._tag_size)
            if not call.batch:
                return call.finish(target), bytes(arrays.move(tags, None))
            return call.finish(target), call.result(tags.reshape(*call.batch, self._tag_size))

    def decrypt(
        self,
        data: Any,
        iv: Any,
        tag: Any,
        aad: Any = b"",
        *,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """Return the plaintext, or raise `VerificationError` if any message's tag is wrong.

        After that error a separate `out` holds zeros, and data decrypted in place is unchanged.
        """
        if self._tag_size == BLOCK:
            done = cpu_short.unseal(self._key, data, iv, tag, aad, out, device)
            if done is not None:
                return done
        if is_list_of_messages(data):
            lists.refuse_out(out)
            return self._crypt_list(data, iv, lists.one_each(tag, len(data), "tag"), aad, device)
        with Operands(data, out, device) as call:
            engine, target, j0s, aad_rows = self._prepare(call, iv, aad)
            tags = arrays.duplicate(call.per_message(tag, "tag"))
            rows = call.rows(target), call.rows(call.source)
            unseal(engine, *rows, j0s, aad_rows, tags, self._tag_size, in_place=call.in_place)
            return call.finish(target)

    def encryptor(self, iv: Any, aad: Any = b"", *, device: DeviceName = None) -> "_Encryptor":
        """Encrypt a message that comes in parts. After ``finalize()``, read ``tag``."""
        return _Encryptor(self, device, host_bytes(iv, "iv"), aad)

    def decryptor(
        self, iv: Any, tag: Any = None, aad: Any = b"", *, device: DeviceName = None
    ) -> "_Decryptor":
        """Collect a ciphertext that comes in parts. All the plaintext comes from ``finalize``.

        Give the tag here, or to ``finalize``.
        """
        return _Decryptor(self, device, host_bytes(iv, "iv"), tag, host_bytes(aad, "aad"))

    def _engines(self, iv_size: int) -> Engines:
        return partial(self._engine, secret_counters=iv_size != USUAL_IV_BYTES)

    def _prepare(self, call: Operands, iv: Any, aad: Any) -> tuple[Engine, Array, Array, Array]:
        ivs = call.ivs(iv, size=None)
        engine = self._engines(ivs.shape[1])(call.device)
        aad_rows = call.per_message(aad, "aad", shared=True)
        _check_lengths(call.length, aad_rows.shape[1])
        if len(ivs) > 1 and ivs.shape[1] == USUAL_IV_BYTES and call.home is call.device:
            j0s: Array = counters_after(arrays.move(ivs, call.device), 1, True)
        else:
            j0s = first_blocks(engine, arrays.move(ivs, None))
        target = call.target(call.source.size)
        if aad_rows.size and arrays.overlap(aad_rows, target):
            aad_rows = arrays.duplicate(aad_rows)
        return engine, target, j0s, aad_rows

    def _crypt_list(
        self,
        messages: Sequence[Any],
        iv: Any,
        tags: list[bytes] | None,
        aad: Any,
        device: DeviceName,
    ) -> list[Any]:
        ivs = lists.one_each(iv, len(messages), "iv")
        if is_list_of_messages(aad) or len(getattr(aad, "shape", ())) == 2:
            aads = lists.one_each(aad, len(messages), "aad")
        else:
            aads = [host_bytes(aad, "aad")] * len(messages)
        stacked = lists.all_buffers(messages)
        texts = [bytes(message) for message in messages] if stacked else messages
        fields = [texts, ivs, aads] if tags is None else [texts, ivs, tags, aads]
        crypt = self.encrypt if tags is None else self.decrypt

        def work(positions: list[int]) -> Iterable[Any]:
            try:
                if len(positions) == 1:
                    return [crypt(*(field[positions[0]] for field in fields), device=device)]
                batch = (lists.stack([field[i] for i in positions]) for field in fields)
                result = crypt(*batch, device=device)
            except BadTagError as error:
                raise BadTagError(positions[error.index], error.reason) from None
            if tags is None:
                return [(bytes(text), bytes(tag)) for text, tag in zip(*result, strict=True)]
            return [bytes(text) for text in result]

        if not stacked:
            return lists.in_groups(range(len(texts)), work)
        return lists.in_groups([tuple(map(len, row)) for row in zip(*fields, strict=True)], work)


class BadTagError(VerificationError):
    """`index` is the message that failed, in a batch."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason

    def __str__(self) -> str:
        return f"the tag of message {self.index} {self.reason}"


def _check_lengths(length: int, aad_length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        raise InputError(f"a message has {length:,} bytes; GCM allows {MAX_MESSAGE_BYTES:,}")
    if aad_length > MAX_AAD_BYTES:
        raise InputError(f"aad has {aad_length:,} bytes; GCM allows {MAX_AAD_BYTES:,}")


def first_blocks(engine: Engine, ivs: Bytes) -> Bytes:
    """The standard's J0 for each IV."""
    rows, size = ivs.shape
    if rows == 1 and size == USUAL_IV_BYTES:
        return as_row(ivs.tobytes() + FIRST_COUNT)
    if rows and not size:
        raise InputError("iv is empty; GCM needs at least 1 byte, and 12 are usual")
    usual = size == USUAL_IV_BYTES
    ending = FIRST_COUNT if usual else bytes(-size % BLOCK) + length_block(0, size)
    blocks = np.empty((rows, size + len(ending)), np.uint8)
    blocks[:, :size], blocks[:, size:] = ivs, as_row(ending)
    return blocks if usual else engine.host.hash_rows(blocks)


def _hash_aad(engine: Engine, aad: Array, n_messages: int) -> Bytes:
    """GHASH states. Host data is hashed on the host, and a single row serves every message."""
    if aad.size == 0:
        return np.zeros((n_messages, BLOCK), np.uint8)
    states = np.zeros((len(aad), BLOCK), np.uint8)
    where = engine if isinstance(aad, DeviceArray) else engine.host
    routing.gcm(where, None, aad, states, Action.HASH, states)
    return states if len(aad) == n_messages else np.repeat(states, n_messages, axis=0)


def _run(engine: Engine, target: Any, source: Any, j0s: Any, aad: Array, action: Action) -> Array:
    """One pass over the messages, which gives their tags. Rows on the host may have gaps."""
    if (tags := engine.whole_gcm(target, source, j0s, aad, action)) is not None:
        return tags
    j0s, states = arrays.move(j0s, None), _hash_aad(engine, aad, len(source))
    has_gaps = isinstance(target, np.ndarray) and not target.flags.c_contiguous
    packed = np.empty(target.shape, np.uint8) if has_gaps else target
    routing.gcm(engine, packed, source, advance(j0s, 1, True), action, states)
    if has_gaps:
        target[...] = packed
    engine.host.finish_tags(states, j0s, aad.shape[1], source.shape[1])
    return states


def seal(engine: Engine, target: Array, source: Array, j0s: Array, aad: Array) -> Array:
    """Encrypt rows, and return their full tags."""
    return _run(engine, target, source, j0s, aad, Action.ENCRYPT)


def verify(
    engine: Engine, source: Array, j0s: Array, aad: Array, tags: Array, tag_size: int = BLOCK
) -> None:
    """Check the tags of rows without decrypting them."""
    _compare(_run(engine, None, source, j0s, aad, Action.HASH), tags, tag_size)


def unseal(
    engine: Engine,
    target: Array,
    source: Array,
    j0s: Array,
    aad: Array,
    tags: Array,
    tag_size: int = BLOCK,
    *,
    in_place: bool = False,
) -> None:
    """Decrypt rows. In place that takes two passes, so that nothing is written too soon."""
    if in_place:
        verify(engine, source, j0s, aad, tags, tag_size)
        routing.ctr(engine, target, source, j0s, BLOCK, narrow=True)
        return
    try:
        _compare(_run(engine, target, source, j0s, aad, Action.DECRYPT), tags, tag_size)
    except BaseException:
        wipe(target)
        raise


def wipe(array: Array) -> None:
    if isinstance(array, DeviceArray):
        array.device.clear(array)
        array.device.wait()
    else:
        array.fill(0)


def _compare(computed: Array, given: Array, tag_size: int) -> None:
    """The right tag of a forged message is a secret, so it is compared blind and then wiped."""
    try:
        if len(given) and given.shape[1] != tag_size:
            raise BadTagError(0, f"has {given.shape[1]} bytes, but tag_size is {tag_size}")
        if given.size == 0 or (isinstance(computed, DeviceArray) and tags_agree(computed, given)):
            return
        cut = computed if tag_size == BLOCK else columns.take(computed, 0, tag_size)
        expected, claimed = arrays.move(cut, None), arrays.move(given, None)
        if not hmac.compare_digest(expected.data.cast("B"), claimed.tobytes()):
            wrong = np.bitwise_or.reduce(expected ^ claimed, axis=1) != 0
            wipe(expected)
            wipe(cut)
            reason = "is wrong: the key, IV or aad differs, or the data has been changed"
            raise BadTagError(int(wrong.argmax()), reason)
    finally:
        wipe(computed)


class _Encryptor(Incremental):
    def __init__(self, cipher: GCM, device: DeviceName, iv: bytes, aad: Any) -> None:
        super().__init__(cipher._engines(len(iv)), device)
        with Operands(aad, None, self._device) as call:
            engine, self._aad_length = cipher._engine(call.device), call.source.size
            self._j0 = first_blocks(engine, as_row(iv))
            self._state = _hash_aad(engine, call.rows(call.source), 1)
        self._tag_size = cipher._tag_size
        self._length = 0
        self._unhashed = b""  # the ciphertext so far of the current block
        self._tag: bytes | None = None

    @property
    def tag(self) -> bytes:
        if self._tag is None:
            raise InputError("the tag is not known until finalize has been called")
        return self._tag

    def _usable(self, available: int) -> int:
        _check_lengths(self._length + available, self._aad_length)
        return available

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        head = min(-self._length % BLOCK, source.size)
        tail = source.size - (source.size - head) % BLOCK
        self._within_block(engine, target[:head], source[:head])
        rows = (flat[head:tail].reshape(1, tail - head) for flat in (target, source))
        counter = advance(self._j0, 1 + blocks_in(self._length), True)
        routing.gcm(engine, next(rows), next(rows), counter, Action.ENCRYPT, self._state)
        self._length += tail - head
        self._within_block(engine, target[tail:], source[tail:])

    def _within_block(self, engine: Engine, target: Array, source: Array) -> None:
        if source.size:
            rows = target.reshape(1, -1), source.reshape(1, -1)
            routing.ctr(engine, *rows, self._j0, BLOCK + self._length, narrow=True)
            self._length += source.size
            self._unhashed += bytes(arrays.move(target, None))
            if len(self._unhashed) == BLOCK:
                self._hash_block(engine)

    def _hash_block(self, engine: Engine) -> None:
        engine.host.join(self._state, engine.host.hash_rows(as_row(self._unhashed)), 1)
        self._unhashed = b""

    def _finish(self, engine: Engine, rest: Array) -> Array:
        if self._unhashed:
            self._hash_block(engine)
        engine.host.finish_tags(self._state, self._j0, self._aad_length, self._length)
        self._tag = self._state.tobytes()[: self._tag_size]
        return rest


class _Decryptor(Incremental):
    def __init__(self, cipher: GCM, device: DeviceName, iv: bytes, tag: Any, aad: bytes) -> None:
        super().__init__(cipher._engines(len(iv)), device)
        self._j0 = first_blocks(cipher._engine(self._device or registry.host()), as_row(iv))
        self._tag = None if tag is None else host_bytes(tag, "tag")
        self._aad, self._tag_size = aad, cipher._tag_size

    def finalize(self, tag: Any = None) -> Any:
        """Return all the plaintext, or raise `VerificationError`."""
        if tag is not None:
            self._tag = host_bytes(tag, "tag")
        if self._tag is None:
            raise InputError("a tag is needed: give it to decryptor or to finalize")
        return super().finalize()

    def _usable(self, available: int) -> int:
        _check_lengths(available, len(self._aad))
        return 0

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        assert self._tag is not None
        rows = target.reshape(1, target.size), source.reshape(1, source.size)
        aad, tag = as_row(self._aad), as_row(self._tag)
        unseal(engine, *rows, self._j0, aad, tag, self._tag_size, in_place=True)

    def _finish(self, engine: Engine, rest: Array) -> Array:
        self._crypt(engine, rest, rest)  # an empty message has a tag too
        return rest
