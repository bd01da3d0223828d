"""XTS (IEEE 1619, SP 800-38E), for storage that is encrypted a sector at a time."""

import hmac
from collections.abc import Iterable
from functools import partial
from typing import TypeGuard

import numpy as np

from modulon.aes.backends import cpu_short
from modulon.aes.backends.key import Key, Secret, secret_bytes
from modulon.aes.backends.protocol import Job
from modulon.aes.modes import chunks, lists
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.incremental import Incremental
from modulon.aes.modes.operands import Data, Operands, host_bytes, is_list_of_messages, shape_of
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device.array_types import OutArray, ResultArray
from modulon.device.base import DeviceName
from modulon.errors import InputError

MAX_UNIT_BYTES = BLOCK << 20


class XTS(Cipher):
    """XTS, the mode for disks. It keeps lengths, and authenticates nothing.

    The arguments that all modes share (`data`, `out` and `device`) are described in `modulon.aes`.

    Parameters
    ----------
    key : bytes-like
        The data key and then a different tweak key: 32 or 64 bytes in all.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> disk = XTS(bytes(range(32)))
    >>> sectors = disk.encrypt(bytes(1024), 40, sector_size=512)  # sectors 40 and 41
    >>> disk.decrypt(sectors[512:], 41) == bytes(512)
    True
    """

    def __init__(self, key: Secret, *, bitsliced: bool = True) -> None:
        secret = secret_bytes(key)
        if len(secret) not in (32, 64):
            raise InputError(f"the key has {len(secret)} bytes; XTS takes 32 or 64")
        halves = secret[: len(secret) // 2], secret[len(secret) // 2 :]
        if hmac.compare_digest(*halves):
            raise InputError("the two halves of an XTS key must differ")
        super().__init__(halves[0], bitsliced=bitsliced)
        self._keys = self._key, Key(halves[1], bitsliced)

    def encrypt(
        self,
        data: Data,
        iv: Data,
        *,
        sector_size: int | None = None,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Encrypt a data unit, a run of sectors or a batch of units.

        Parameters
        ----------
        data : buffer, array or list
            A unit has 16 bytes to 16 MiB, and need not be whole blocks.
        iv : int, bytes-like, array or list
            Each unit's tweak: 16 bytes, or a sector number, which stands for its 16 little-endian
            bytes.
        sector_size : int, optional
            With this, `data` is a run of sectors numbered from `iv`. The last may be shorter.

        Returns
        -------
        bytes, array or list
            The ciphertext. It has the size and the kind of `data`, or is `out`.

        Raises
        ------
        ValueError
            If a unit is too short or too long, or a sector number would pass ``2**128 - 1``.
        """
        return self._crypt(data, iv, sector_size, out, device, decrypt=False)

    def decrypt(
        self,
        data: Data,
        iv: Data,
        *,
        sector_size: int | None = None,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Undo `encrypt`. The arguments and the kind of result are the same."""
        return self._crypt(data, iv, sector_size, out, device, decrypt=True)

    def encryptor(
        self, iv: Data, *, sector_size: int | None = None, device: DeviceName = None
    ) -> Incremental:
        """Start to `encrypt` data in parts. The output comes a whole sector at a time."""
        return _Sectors(self, device, _sector_number(iv), sector_size, False)

    def decryptor(
        self, iv: Data, *, sector_size: int | None = None, device: DeviceName = None
    ) -> Incremental:
        """Start to `decrypt` data in parts. The output comes a whole sector at a time."""
        return _Sectors(self, device, _sector_number(iv), sector_size, True)

    def wipe(self) -> None:
        """Zero the round keys of both keys now."""
        for key in self._keys:
            key.wipe()

    def _crypt(
        self,
        data: object,
        iv: object,
        sector_size: int | None,
        out: OutArray | None,
        device: DeviceName,
        decrypt: bool,
    ) -> ResultArray:
        if sector_size is None:
            done = cpu_short.xts(self._keys, data, iv, out, device, decrypt)
            if done is not None:
                return done
        if _is_list_of_tweaks(iv, data):
            iv = [_sector_number(tweak).to_bytes(BLOCK, "little") for tweak in iv]
        is_batch = is_list_of_messages(iv) or len(shape_of(iv)) > 1
        if is_batch and sector_size is not None:
            raise InputError("sector_size numbers the sectors from one tweak, not from a batch")
        if lists.is_list(data, out):
            again = partial(self._crypt, sector_size=None, out=None, device=device, decrypt=decrypt)
            tweaks = lists.one_each(iv, len(data), "iv")
            return lists.map_messages(again, data, tweaks, extend=False)
        with Operands(data, out, device) as call:
            if is_batch:
                rows = call.ivs(iv)
                if call.n_messages:
                    _check_unit(call.length, "a data unit")
                job = call.job(self._key)
                chunks.xts(job, self._keys[1], rows, decrypt)
            else:
                self._key.schedule()  # a wiped key is refused even when there is no data
                first, size = _sector_number(iv), _sector_size(sector_size)
                job = Job(call.device, self._key, call.target(call.source.size), call.source)
                self._sectors(job, first, size, decrypt)
            return call.finish(job.target)

    def _sectors(self, job: Job, first: int, size: int | None, decrypt: bool) -> None:
        """Run XTS on flat bytes, which are sectors numbered from `first`, or else one unit."""
        size = size or _check_unit(job.source.size, "a data unit")
        count, rest = divmod(job.source.size, size)
        if rest:
            _check_unit(rest, "the last sector")
        if first + count + (rest > 0) > 2**128:
            raise InputError("the sector numbers would pass 2**128 - 1")
        whole = job.select(slice(count * size)) if rest else job
        chunks.xts(whole.in_rows(count), self._keys[1], first, decrypt)
        if rest:
            chunks.xts(job.from_byte(count * size).in_rows(), self._keys[1], first + count, decrypt)


class _Sectors(Incremental):
    """A run of sectors that comes in parts, or with no sector size one data unit."""

    def __init__(
        self, cipher: XTS, device: DeviceName, first: int, size: int | None, decrypt: bool
    ) -> None:
        super().__init__(cipher._key, device)
        self._cipher, self._decrypt = cipher, decrypt
        self._next, self._size = first, _sector_size(size)

    def _usable(self, available: int) -> int:
        if self._size is None:
            _check_unit(max(available, BLOCK), "a data unit")
            return 0
        return available - available % self._size

    def _crypt(self, job: Job) -> None:
        self._cipher._sectors(job, self._next, self._size, self._decrypt)
        self._next += job.source.size // (self._size or job.source.size)

    def _check_end(self, available: int) -> None:
        if self._size is None:
            _check_unit(available, "a data unit")


def _is_list_of_tweaks(iv: object, data: object) -> TypeGuard[Iterable[object]]:
    """Whether `iv` has an entry for each unit of `data`, and is not the bytes of one tweak."""
    wide_numbers = isinstance(iv, np.ndarray) and iv.ndim == 1 and iv.itemsize > 1
    has_units = is_list_of_messages(data) or len(shape_of(data)) > 1
    return has_units and (wide_numbers or isinstance(iv, list | tuple | range))


def _check_unit(size: int, name: str) -> int:
    if not BLOCK <= size <= MAX_UNIT_BYTES:
        hint = ", so give a sector_size" if size > BLOCK and name == "a data unit" else ""
        raise InputError(f"{name} has {size:,} bytes; XTS takes 16 to {MAX_UNIT_BYTES:,}{hint}")
    return size


def _sector_size(size: int | None) -> int | None:
    return None if size is None else _check_unit(whole_number(size, "sector_size", 0), "a sector")


def _sector_number(iv: object) -> int:
    if isinstance(iv, int | np.integer):
        return whole_number(iv, "the sector number", 0, 2**128 - 1)
    tweak = host_bytes(iv, "iv")
    if len(tweak) != BLOCK:
        raise InputError(f"iv has {len(tweak)} bytes; it must have 16, or be a sector number")
    return int.from_bytes(tweak, "little")
