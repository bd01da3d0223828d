"""GCM (SP 800-38D): authenticated encryption that releases no plaintext before its tag is good."""

from collections.abc import Callable, Iterable, Sequence

from modulon.aes.backends import backend_for, columns, cpu_short
from modulon.aes.backends.key import Key, Secret
from modulon.aes.backends.protocol import USUAL_IV_BYTES, Action, Counters, Job, as_row, blocks_in
from modulon.aes.modes import chunks, lists
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.gcm_rows import BadTagError, GcmRows, hash_aad
from modulon.aes.modes.incremental import Incremental
from modulon.aes.modes.operands import (
    Data,
    Operands,
    host_bytes,
    is_list_of_messages,
    is_matrix,
    stack,
)
from modulon.aes.reference import BLOCK, length_block
from modulon.arguments import whole_number
from modulon.device import arrays, registry
from modulon.device.array_types import Array, OutArray, ResultArray, on_host
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError

MAX_MESSAGE_BYTES = 2**36 - 32
MAX_AAD_BYTES = 2**61 - 1
TAG_SIZES = (4, 8, 12, 13, 14, 15, 16)


class GCM(Cipher):
    """Galois/Counter Mode, which encrypts and authenticates.

    Use it unless another program fixes the mode. An IV must never be used twice under one key. The
    arguments that all modes share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    tag_size : int
        The bytes in a tag: 12 to 16, or else 8 or 4. A tag of any other size is refused.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> ciphertext, tag = GCM(bytes(16)).encrypt(b"", bytes(12))
    >>> tag.hex()
    '58e2fccefa7e3061367f1d57a4e7455a'
    """

    def __init__(self, key: Secret, *, tag_size: int = BLOCK, bitsliced: bool = True) -> None:
        self._tag_size = whole_number(tag_size, "tag_size", 0)
        if self._tag_size not in TAG_SIZES:
            raise InputError(f"tag_size is {tag_size}; it must be 12 to 16, or else 8 or 4")
        super().__init__(key, bitsliced=bitsliced)

    def encrypt(
        self,
        data: Data,
        iv: Data,
        aad: Data = b"",
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> tuple[ResultArray, ResultArray]:
        """Encrypt a message or a batch, and compute the tags.

        Parameters
        ----------
        data : buffer, array or list
            The plaintext, of at most ``2**36 - 32`` bytes a message.
        iv : bytes-like, array or list
            An IV of any length, best 12 bytes, for each message.
        aad : buffer, array or list
            Associated data, which is authenticated and not encrypted: one for all messages, or one
            for each.

        Returns
        -------
        ciphertext : bytes, array or list
            It has the size and the kind of `data`, or is `out`.
        tag : bytes, array or list
            A lone message's tag is bytes. A batch's tags are a uint8 array of shape
            ``(*batch, tag_size)``, or a list if `data` was one.

        Raises
        ------
        ValueError
            If the IV is empty, or a message is too long.

        Examples
        --------
        >>> ciphertext, tag = GCM(bytes(16)).encrypt(b"text", bytes(12), b"header")
        >>> len(ciphertext), len(tag)
        (4, 16)
        """
        if (done := cpu_short.gcm_encrypt(self._key, data, iv, aad, out, device)) is not None:
            return done if self._tag_size == BLOCK else (done[0], done[1][: self._tag_size])
        if lists.is_list(data, out):
            pairs = self._crypt_list(data, iv, None, aad, device)
            return [text for text, _ in pairs], [tag for _, tag in pairs]
        with Operands(data, out, device) as call:
            batch = self._prepare(call, iv, aad)
            tags, text = batch.encrypt(), batch.job.target
            if self._tag_size < BLOCK:
                tags = columns.take(tags, 0, self._tag_size)
            if not call.batch:
                return call.finish(text), arrays.move(tags, None).tobytes()
            return call.finish(text), call.result(tags.reshape(*call.batch, self._tag_size))

    def decrypt(
        self,
        data: Data,
        iv: Data,
        tag: Data,
        aad: Data = b"",
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Check the tags of a message or a batch, and decrypt it.

        Parameters
        ----------
        data, tag : buffer, array or list
            The ciphertext and the tag that `encrypt` returned.
        iv, aad : buffer, array or list
            What `encrypt` was given.

        Returns
        -------
        bytes, array or list
            The plaintext. It has the size and the kind of `data`, or is `out`.

        Raises
        ------
        VerificationError
            If any message's tag is wrong. A separate `out` then holds zeros, and data that was to
            be decrypted in place is unchanged.

        Examples
        --------
        >>> cipher, iv = GCM(bytes(16)), bytes(12)
        >>> ciphertext, tag = cipher.encrypt(b"text", iv)
        >>> cipher.decrypt(ciphertext, iv, tag)
        b'text'
        """
        if self._tag_size == BLOCK:
            done = cpu_short.gcm_decrypt(self._key, data, iv, tag, aad, out, device)
            if done is not None:
                return done
        if lists.is_list(data, out):
            return self._crypt_list(data, iv, lists.one_each(tag, len(data), "tag"), aad, device)
        with Operands(data, out, device) as call:
            batch = self._prepare(call, iv, aad)
            tags = arrays.duplicate(call.per_message(tag, "tag"))
            batch.decrypt(tags, self._tag_size, in_place=call.in_place)
            return call.finish(batch.job.target)

    def encryptor(self, iv: Data, aad: Data = b"", *, device: DeviceName = None) -> "GcmEncryptor":
        """Start to encrypt a message that comes in parts. The arguments are those of `encrypt`.

        Returns
        -------
        GcmEncryptor
            Call its ``update`` with each part and its ``finalize`` once, and then read its ``tag``.

        Examples
        --------
        >>> parts = GCM(bytes(16)).encryptor(bytes(12))
        >>> ciphertext = parts.update(b"te") + parts.update(b"xt") + parts.finalize()
        >>> GCM(bytes(16)).decrypt(ciphertext, bytes(12), parts.tag)
        b'text'
        """
        return GcmEncryptor(self, device, host_bytes(iv, "iv"), aad)

    def decryptor(
        self, iv: Data, tag: Data | None = None, aad: Data = b"", *, device: DeviceName = None
    ) -> "GcmDecryptor":
        """Start to collect a ciphertext that comes in parts. The arguments are those of `decrypt`.

        Returns
        -------
        GcmDecryptor
            Its ``update`` only keeps each part. Its ``finalize``, which takes the tag if none is
            given here, returns all of the plaintext.
        """
        return GcmDecryptor(self, device, host_bytes(iv, "iv"), tag, host_bytes(aad, "aad"))

    def _prepare(self, call: Operands, iv: object, aad: object) -> GcmRows:
        ivs, aad_rows = call.ivs(iv, size=None), call.per_message(aad, "aad", shared=True)
        _check_lengths(call.length, aad_rows.shape[1])
        if len(ivs) > 1 and ivs.shape[1] == USUAL_IV_BYTES and call.home is call.device:
            ivs = arrays.move(ivs, call.device)
        j0s, job = _j0s(call.device, self._key, ivs), call.job(self._key)
        if aad_rows.size and arrays.overlap(aad_rows, job.target):
            aad_rows = arrays.duplicate(aad_rows)
        return GcmRows(job, j0s, aad_rows)

    def _crypt_list(
        self,
        messages: Sequence[object],
        iv: object,
        tags: list[bytes] | None,
        aad: object,
        device: DeviceName,
    ) -> list[ResultArray]:
        ivs = lists.one_each(iv, len(messages), "iv")
        if is_list_of_messages(aad) or is_matrix(aad):
            aads = lists.one_each(aad, len(messages), "aad")
        else:
            aads = [host_bytes(aad, "aad")] * len(messages)
        texts, others = lists.as_bytes(messages), [ivs, aads] if tags is None else [ivs, tags, aads]
        crypt: Callable[..., ResultArray] = self.encrypt if tags is None else self.decrypt

        def work(positions: list[int]) -> Iterable[ResultArray]:
            try:
                if texts is None or len(positions) == 1:
                    fields = texts or messages, *others
                    return [crypt(*(field[positions[0]] for field in fields), device=device)]
                batch = (stack([field[i] for i in positions]) for field in (texts, *others))
                result = crypt(*batch, device=device)
            except BadTagError as error:
                raise BadTagError(positions[error.index], error.reason) from None
            if tags is None:
                return [(bytes(text), bytes(tag)) for text, tag in zip(*result, strict=True)]
            return [bytes(text) for text in result]

        if texts is None:
            return lists.in_groups(range(len(messages)), work)
        sizes = [tuple(map(len, row)) for row in zip(texts, *others, strict=True)]
        return lists.in_groups(sizes, work)


def _check_lengths(length: int, aad_length: int) -> None:
    if length > MAX_MESSAGE_BYTES:
        raise InputError(f"a message has {length:,} bytes; GCM allows {MAX_MESSAGE_BYTES:,}")
    if aad_length > MAX_AAD_BYTES:
        raise InputError(f"aad has {aad_length:,} bytes; GCM allows {MAX_AAD_BYTES:,}")


def _j0s(device: Device, key: Key, ivs: Array) -> Counters:
    key.schedule()  # refuses a wiped key
    if len(ivs) and not ivs.size:
        raise InputError("iv is empty; GCM needs at least 1 byte, and 12 are usual")
    return backend_for(device).j0s(key, ivs)


class GcmEncryptor(Incremental):
    """The GCM encryption of one message that comes in parts. `GCM.encryptor` makes it."""

    def __init__(self, cipher: GCM, device: DeviceName, iv: bytes, aad: object) -> None:
        super().__init__(cipher._key, device)
        with Operands(aad, None, self._device) as call:
            self._j0 = _j0s(call.device, self._key, as_row(iv))
            self._state = hash_aad(call.device, self._key, call.rows(call.source), 1)
            self._aad_length = call.source.size
        self._tag_size = cipher._tag_size
        self._length = 0
        self._unhashed = b""  # the ciphertext so far of the current block
        self._tag: bytes | None = None

    @property
    def tag(self) -> bytes:
        """The message's tag, which is known once `finalize` has been called."""
        if self._tag is None:
            raise InputError("the tag is not known until finalize has been called")
        return self._tag

    def _usable(self, available: int) -> int:
        _check_lengths(self._length + available, self._aad_length)
        return available

    def _crypt(self, job: Job) -> None:
        size = job.source.size
        head = min(-self._length % BLOCK, size)
        tail = size - (size - head) % BLOCK
        if head:
            self._within_block(job.select(slice(head)))
        counter = self._j0.after(1 + blocks_in(self._length))
        whole = job.select(slice(head, tail)) if tail - head < size else job
        chunks.gcm(whole.in_rows(), counter, Action.ENCRYPT, self._state)
        self._length += tail - head
        if tail < size:
            self._within_block(job.select(slice(tail, size)))

    def _within_block(self, job: Job) -> None:
        chunks.ctr(job.in_rows(), self._j0, BLOCK + self._length)
        self._length += job.source.size
        self._unhashed += arrays.move(job.target, None).tobytes()
        if len(self._unhashed) == BLOCK:
            self._hash_block(job.device)

    def _hash_block(self, device: Device) -> None:
        backend, key = backend_for(device), self._key
        backend.extend_hashes(key, self._state, backend.hash_rows(key, as_row(self._unhashed)), 1)
        self._unhashed = b""

    def _finish(self, rest: Job) -> Array:
        if self._unhashed:
            self._hash_block(rest.device)
        j0, lengths = on_host(self._j0.blocks), length_block(self._aad_length, self._length)
        backend_for(rest.device).finish_tags(self._key, self._state, j0, lengths)
        self._tag = self._state.tobytes()[: self._tag_size]
        return rest.target


class GcmDecryptor(Incremental):
    """The GCM decryption of one message that comes in parts. `GCM.decryptor` makes it."""

    def __init__(self, cipher: GCM, device: DeviceName, iv: bytes, tag: object, aad: bytes) -> None:
        super().__init__(cipher._key, device)
        self._j0 = _j0s(registry.get_or_host(device), self._key, as_row(iv))
        self._tag = None if tag is None else host_bytes(tag, "tag")
        self._aad, self._tag_size = aad, cipher._tag_size

    def finalize(self, tag: Data | None = None) -> ResultArray:
        """Check the tag, and return all of the plaintext or raise `VerificationError`."""
        if tag is not None:
            self._tag = host_bytes(tag, "tag")
        if self._tag is None:
            raise InputError("a tag is needed: give it to decryptor or to finalize")
        return super().finalize()

    def _usable(self, available: int) -> int:
        _check_lengths(available, len(self._aad))
        return 0

    def _crypt(self, job: Job) -> None:
        assert self._tag is not None
        message = GcmRows(job.in_rows(), self._j0, as_row(self._aad))
        message.decrypt(as_row(self._tag), self._tag_size, in_place=True)

    def _finish(self, rest: Job) -> Array:
        self._crypt(rest)  # an empty message has a tag too
        return rest.target
