"""The modes of SP 800-38A, which give no authentication: ECB, CBC, CFB, OFB and CTR."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from modulon.aes.backends import columns, cpu_short
from modulon.aes.backends.key import Bytes
from modulon.aes.backends.protocol import (
    FIRST_COUNT,
    WHOLE_BLOCK_MODES,
    Counters,
    Job,
    Mode,
    as_row,
)
from modulon.aes.modes import chunks, incremental, lists, pkcs7
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.incremental import Incremental, check_rfc3686_length
from modulon.aes.modes.operands import Data, Operands, sized_bytes
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device import arrays
from modulon.device.array_types import Array, OutArray, ResultArray
from modulon.device.base import DeviceName
from modulon.errors import InputError

_NO_IV = bytes(BLOCK)  # for ECB


class _BlockMode(Cipher):
    """ECB, or a mode that feeds each block from the one before it."""

    _MODE: ClassVar[Mode]

    def _crypt(
        self,
        data: object,
        iv: object,
        out: OutArray | None,
        device: DeviceName,
        decrypt: bool,
        padding: bool = False,
    ) -> ResultArray:
        key, mode = self._key, self._MODE
        done = None if padding else cpu_short.crypt(key, mode, data, iv, out, device, decrypt)
        if done is not None:
            return done
        if lists.is_list(data, out):
            again = partial(self._crypt, out=None, device=device, decrypt=decrypt)
            if mode is Mode.ECB:
                return list(map(partial(again, iv=iv, padding=padding), data))
            ivs = lists.one_each(iv, len(data), "iv")
            if mode is Mode.CBC:
                return _list_in_blocks(again, data, ivs, decrypt, padding)
            return lists.map_messages(again, data, ivs, extend=True)
        with Operands(data, out, device) as call:
            own_ivs = call.ivs(iv)
            if padding and not decrypt:
                key.schedule()  # refuses a wiped key
                target = call.target(call.n_messages * BLOCK * (call.length // BLOCK + 1))
                rows = call.rows(target)
                pkcs7.pad_rows(rows, call.rows(call.source))
                chunks.blocks(Job(call.device, key, rows, rows), own_ivs, mode, decrypt)
                return call.as_bytes(target) if out is None else out
            if mode in WHOLE_BLOCK_MODES:
                pkcs7.check_whole_blocks(call.length, decrypt)
            job = call.job(key)
            chunks.blocks(job, own_ivs, mode, decrypt)
            if padding and call.n_messages:
                return _unpadded(call, job.target)
            return call.finish(job.target)

    def _start(
        self, iv: object, device: DeviceName, decrypt: bool, padding: bool = False
    ) -> Incremental:
        kind = incremental.Blocks if self._MODE in WHOLE_BLOCK_MODES else incremental.Feedback
        return kind(self._key, device, self._MODE, sized_bytes(iv), decrypt, padding)


class ECB(_BlockMode):
    """Electronic codebook: each block is encrypted by itself, so equal blocks stay equal.

    It hides no pattern and authenticates nothing. The arguments that all modes share (`data`, `out`
    and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> ECB(bytes(16)).encrypt(bytes(16)).hex()
    '66e94bd4ef8a2c3b884cfa59ca342b2e'
    """

    _MODE = Mode.ECB

    def encrypt(
        self,
        data: Data,
        *,
        padding: bool = False,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Encrypt whole blocks, or with padding any length.

        Parameters
        ----------
        padding : bool
            Whether to add PKCS#7 padding, of 1 to 16 bytes.

        Returns
        -------
        bytes, array or list
            The ciphertext, of the kind of `data`, or `out`. An array keeps its shape and type, but
            with padding gives a uint8 row for each message.

        Raises
        ------
        ValueError
            If a message without padding is not a multiple of 16 bytes.
        """
        return self._crypt(data, _NO_IV, out, device, False, padding)

    def decrypt(
        self,
        data: Data,
        *,
        padding: bool = False,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Decrypt whole blocks.

        Parameters
        ----------
        padding : bool
            Whether to check and remove PKCS#7 padding.

        Returns
        -------
        bytes, array or list
            The plaintext, of the kind of `data`, or `out`. With padding an array gives a uint8 row
            for each message, and a lone message's `out` gives a view of its start.

        Raises
        ------
        ValueError
            If a message is not a multiple of 16 bytes, or its padding is not valid.
        """
        return self._crypt(data, _NO_IV, out, device, True, padding)

    def encryptor(self, *, padding: bool = False, device: DeviceName = None) -> Incremental:
        """Start to `encrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(_NO_IV, device, False, padding)

    def decryptor(self, *, padding: bool = False, device: DeviceName = None) -> Incremental:
        """Start to `decrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(_NO_IV, device, True, padding)


class CBC(_BlockMode):
    """Cipher block chaining. It authenticates nothing, and its IV must be unpredictable.

    Encryption is serial within a message, and parallel across a batch. The arguments that all modes
    share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> cipher, iv = CBC(bytes(16)), bytes(range(16))
    >>> cipher.decrypt(cipher.encrypt(b"text", iv, padding=True), iv, padding=True)
    b'text'
    """

    _MODE = Mode.CBC

    def encrypt(
        self,
        data: Data,
        iv: Data,
        *,
        padding: bool = False,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Encrypt whole blocks, or with padding any length.

        Parameters
        ----------
        iv : bytes-like, array or list
            16 bytes for each message.
        padding : bool
            Whether to add PKCS#7 padding, of 1 to 16 bytes.

        Returns
        -------
        bytes, array or list
            The ciphertext, of the kind of `data`, or `out`. An array keeps its shape and type, but
            with padding gives a uint8 row for each message.

        Raises
        ------
        ValueError
            If a message without padding is not a multiple of 16 bytes.
        """
        return self._crypt(data, iv, out, device, False, padding)

    def decrypt(
        self,
        data: Data,
        iv: Data,
        *,
        padding: bool = False,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Decrypt whole blocks.

        Parameters
        ----------
        iv : bytes-like, array or list
            16 bytes for each message.
        padding : bool
            Whether to check and remove PKCS#7 padding.

        Returns
        -------
        bytes, array or list
            The plaintext, of the kind of `data`, or `out`. With padding an array gives a uint8 row
            for each message, and a lone message's `out` gives a view of its start.

        Raises
        ------
        ValueError
            If a message is not a multiple of 16 bytes, or its padding is not valid.
        """
        return self._crypt(data, iv, out, device, True, padding)

    def encryptor(
        self, iv: Data, *, padding: bool = False, device: DeviceName = None
    ) -> Incremental:
        """Start to `encrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(iv, device, False, padding)

    def decryptor(
        self, iv: Data, *, padding: bool = False, device: DeviceName = None
    ) -> Incremental:
        """Start to `decrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(iv, device, True, padding)


class _Feedback(_BlockMode):
    def encrypt(
        self, data: Data, iv: Data, *, out: OutArray | None = None, device: DeviceName = None
    ) -> ResultArray:
        """Encrypt a message of any length, or a batch.

        Parameters
        ----------
        iv : bytes-like, array or list
            16 bytes for each message.

        Returns
        -------
        bytes, array or list
            The ciphertext. It has the size and the kind of `data`, or is `out`.
        """
        return self._crypt(data, iv, out, device, False)

    def decrypt(
        self, data: Data, iv: Data, *, out: OutArray | None = None, device: DeviceName = None
    ) -> ResultArray:
        """Undo `encrypt`. The arguments and the kind of result are the same."""
        return self._crypt(data, iv, out, device, True)

    def encryptor(self, iv: Data, *, device: DeviceName = None) -> Incremental:
        """Start to `encrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(iv, device, False)

    def decryptor(self, iv: Data, *, device: DeviceName = None) -> Incremental:
        """Start to `decrypt` a message in parts, with ``update`` and ``finalize``."""
        return self._start(iv, device, True)


class CFB(_Feedback):
    """Cipher feedback (CFB128). It authenticates nothing, and its IV must be unpredictable.

    Encryption is serial within a message, and parallel across a batch. The arguments that all modes
    share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> CFB(bytes(16)).encrypt(bytes(4), bytes(16)).hex()
    '66e94bd4'
    """

    _MODE = Mode.CFB


class OFB(_Feedback):
    """Output feedback. It authenticates nothing, and an IV must never be used twice under one key.

    Both directions are serial within a message, and parallel across a batch. The arguments that all
    modes share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> OFB(bytes(16)).encrypt(bytes(4), bytes(16)).hex()
    '66e94bd4'
    """

    _MODE = Mode.OFB


class CTR(Cipher):
    """Counter mode. It authenticates nothing, and no counter may be used twice under one key.

    The arguments that all modes share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> CTR(bytes(range(16))).encrypt(bytes(4), b"\\xff" * 16, offset=16).hex()
    'c6a13b37'
    """

    _MODE = Mode.CTR

    def encrypt(
        self,
        data: Data,
        iv: Data,
        *,
        offset: int = 0,
        nonce: Data | None = None,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """XOR a message or a batch with the keystream. This both encrypts and decrypts.

        Parameters
        ----------
        iv : bytes-like, array or list
            Each message's first counter block: a 128-bit big-endian number, as in OpenSSL.
        offset : int
            The byte of the keystream at which `data` begins.
        nonce : bytes-like, optional
            With these 4 bytes an IV has 8, and the counter block is that of RFC 3686.

        Returns
        -------
        bytes, array or list
            It has the size and the kind of `data`, or is `out`.

        Raises
        ------
        ValueError
            If a message with a `nonce` would pass the ``2**32 - 1`` blocks that RFC 3686 allows.
        """
        if nonce is None and type(offset) is int and not offset:
            done = cpu_short.crypt(self._key, self._MODE, data, iv, out, device, False)
            if done is not None:
                return done
        offset = whole_number(offset, "offset", 0)
        if lists.is_list(data, out):
            again = partial(self.encrypt, offset=offset, nonce=nonce, device=device)
            return lists.map_messages(again, data, lists.one_each(iv, len(data), "iv"), extend=True)
        with Operands(data, out, device) as call:
            if nonce is None:
                counters = Counters(call.ivs(iv))
            else:
                counters = Counters(_rfc3686_counters(nonce, call.ivs(iv, size=8)))
                check_rfc3686_length(offset + call.length)
            job = call.job(self._key)
            chunks.ctr(job, counters, offset)
            return call.finish(job.target)

    decrypt = encrypt

    def encryptor(
        self, iv: Data, *, offset: int = 0, nonce: Data | None = None, device: DeviceName = None
    ) -> Incremental:
        """Start to `encrypt`, or decrypt, a message in parts, with ``update`` and ``finalize``."""
        offset = whole_number(offset, "offset", 0)
        if nonce is None:
            return incremental.Counter(self._key, device, as_row(sized_bytes(iv)), offset, False)
        counter = _rfc3686_counters(nonce, as_row(sized_bytes(iv, 8)))
        return incremental.Counter(self._key, device, counter, offset, True)

    decryptor = encryptor


def _unpadded(call: Operands, rows: Array) -> ResultArray:
    """Return the result of a call whose plaintext, still padded, is in `rows`."""
    counts = pkcs7.padding_lengths(rows)
    if (counts != counts[0]).any():
        raise InputError("the messages differ in length once unpadded: pass them as a list")
    length = call.length - int(counts[0])
    if call.batch:
        return call.as_bytes(columns.take(rows, 0, length).reshape(-1))
    if call.out is None:
        return call.as_bytes(rows[0][:length])
    return call.start_of_out(rows[0], length)


def _list_in_blocks(
    crypt: Callable[..., ResultArray],
    messages: Sequence[object],
    ivs: list[bytes],
    decrypt: bool,
    padding: bool,
) -> list[ResultArray]:
    if (texts := lists.as_bytes(messages)) is None:
        return lists.map_messages(partial(crypt, padding=padding), messages, ivs, extend=False)
    if padding and not decrypt:
        texts = [pkcs7.pad(text) for text in texts]
    for text in texts:
        pkcs7.check_whole_blocks(len(text), decrypt)
    results = lists.map_messages(crypt, texts, ivs, extend=True)
    return [pkcs7.unpad(text) for text in results] if padding and decrypt else results


def _rfc3686_counters(nonce: object, ivs: Array) -> Bytes:
    counters = np.empty((len(ivs), BLOCK), np.uint8)
    counters[:, :4] = as_row(sized_bytes(nonce, 4, "nonce"))
    counters[:, 4:12] = arrays.move(ivs, None).reshape(len(ivs), 8)
    counters[:, 12:] = as_row(FIRST_COUNT)
    return counters
