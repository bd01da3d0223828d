"""XTS (IEEE 1619, SP 800-38E), for storage that is encrypted a sector at a time."""

import hmac
from functools import partial
from typing import Any

import numpy as np

from modulon.aes.backends import cpu_short
from modulon.aes.backends.protocol import Engine
from modulon.aes.key import Key, secret_bytes
from modulon.aes.modes import lists, routing
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.incremental import Incremental
from modulon.aes.modes.operands import Operands, host_bytes, is_list_of_messages
from modulon.aes.modes.unauthenticated import DeviceName
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device.array_types import Array
from modulon.errors import InputError

MAX_UNIT_BYTES = BLOCK << 20


class XTS(Cipher):
    """The key is the data key, then a different tweak key: 32 or 64 bytes in all.

    `iv` is the tweak: 16 bytes, or a sector number, which stands for its 16 little-endian bytes.
    The data is one unit of 16 bytes to 16 MiB, or with `sector_size` a run of sectors numbered
    from `iv`, of which the last may be shorter. Nothing is authenticated.
    """

    def __init__(self, key: Any, *, bitsliced: bool = True) -> None:
        secret = secret_bytes(key)
        if len(secret) not in (32, 64):
            raise InputError(f"the key has {len(secret)} bytes; XTS takes 32 or 64")
        halves = secret[: len(secret) // 2], secret[len(secret) // 2 :]
        if hmac.compare_digest(*halves):
            raise InputError("the two halves of an XTS key must differ")
        super().__init__(halves[0], bitsliced=bitsliced)
        self._tweak_key = Key(halves[1])

    def encrypt(
        self,
        data: Any,
        iv: Any,
        *,
        sector_size: int | None = None,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """Encrypt a data unit, a run of sectors or a batch of units."""
        return self._crypt(data, iv, sector_size, out, device, decrypt=False)

    def decrypt(
        self,
        data: Any,
        iv: Any,
        *,
        sector_size: int | None = None,
        out: Any = None,
        device: DeviceName = None,
    ) -> Any:
        """Decrypt a data unit, a run of sectors or a batch of units."""
        return self._crypt(data, iv, sector_size, out, device, decrypt=True)

    def encryptor(
        self, iv: Any, *, sector_size: int | None = None, device: DeviceName = None
    ) -> Incremental:
        """Encrypt data that comes in parts. Output comes a whole sector at a time."""
        return _Sectors(self, device, _sector_number(iv), sector_size, False)

    def decryptor(
        self, iv: Any, *, sector_size: int | None = None, device: DeviceName = None
    ) -> Incremental:
        """Decrypt data that comes in parts. Output comes a whole sector at a time."""
        return _Sectors(self, device, _sector_number(iv), sector_size, True)

    def wipe(self) -> None:
        super().wipe()
        self._tweak_key.wipe()

    def _crypt(
        self,
        data: Any,
        iv: Any,
        sector_size: int | None,
        out: Any,
        device: DeviceName,
        decrypt: bool,
    ) -> Any:
        if sector_size is None:
            done = cpu_short.xts(self._key, self._tweak_key, data, iv, out, device, decrypt)
            if done is not None:
                return done
        if _is_list_of_tweaks(iv, data):
            iv = [_sector_number(tweak).to_bytes(BLOCK, "little") for tweak in iv]
        is_batch = is_list_of_messages(iv) or len(getattr(iv, "shape", ())) > 1
        if is_batch and sector_size is not None:
            raise InputError("sector_size numbers the sectors from one tweak, not from a batch")
        if is_list_of_messages(data):
            lists.refuse_out(out)
            again = partial(self._crypt, sector_size=None, out=None, device=device, decrypt=decrypt)
            tweaks = lists.one_each(iv, len(data), "iv")
            return lists.map_messages(again, data, tweaks, extend=False)
        with Operands(data, out, device) as call:
            engine = self._engine(call.device)
            if is_batch:
                rows = call.ivs(iv)
                if call.n_messages:
                    _check_unit(call.length, "a data unit")
                target = call.target(call.source.size)
                units = call.rows(target), call.rows(call.source)
                routing.xts(engine, *units, self._tweak_key, rows, decrypt)
            else:
                first, size = _sector_number(iv), _sector_size(sector_size)
                target = call.target(call.source.size)
                self._sectors(engine, target, call.source, first, size, decrypt)
            return call.finish(target)

    def _sectors(
        self,
        engine: Engine,
        target: Array,
        source: Array,
        first: int,
        size: int | None,
        decrypt: bool,
    ) -> None:
        size = size or _check_unit(source.size, "a data unit")
        count, rest = divmod(source.size, size)
        if rest:
            _check_unit(rest, "the last sector")
        if first + count + (rest > 0) > 2**128:
            raise InputError("the sector numbers would pass 2**128 - 1")
        cut = count * size
        whole = target[:cut].reshape(count, size), source[:cut].reshape(count, size)
        routing.xts(engine, *whole, self._tweak_key, first, decrypt)
        if rest:
            last = target[cut:].reshape(1, rest), source[cut:].reshape(1, rest)
            routing.xts(engine, *last, self._tweak_key, first + count, decrypt)


class _Sectors(Incremental):
    def __init__(
        self, cipher: XTS, device: DeviceName, first: int, size: int | None, decrypt: bool
    ) -> None:
        super().__init__(cipher._engine, device)
        self._cipher, self._decrypt = cipher, decrypt
        self._next, self._size = first, _sector_size(size)

    def _usable(self, available: int) -> int:
        if self._size is None:
            _check_unit(max(available, BLOCK), "a data unit")
            return 0
        return available - available % self._size

    def _crypt(self, engine: Engine, target: Array, source: Array) -> None:
        self._cipher._sectors(engine, target, source, self._next, self._size, self._decrypt)
        self._next += source.size // (self._size or source.size)

    def _check_end(self, available: int) -> None:
        if self._size is None:
            _check_unit(available, "a data unit")


def _is_list_of_tweaks(iv: Any, data: Any) -> bool:
    """Whether `iv` has an entry for each unit of `data`, and is not the bytes of one tweak."""
    wide_numbers = isinstance(iv, np.ndarray) and iv.ndim == 1 and iv.itemsize > 1
    has_units = is_list_of_messages(data) or len(getattr(data, "shape", ())) > 1
    return has_units and (wide_numbers or isinstance(iv, list | tuple | range))


def _check_unit(size: int, name: str) -> int:
    if not BLOCK <= size <= MAX_UNIT_BYTES:
        hint = ", so give a sector_size" if size > BLOCK and name == "a data unit" else ""
        raise InputError(f"{name} has {size:,} bytes; XTS takes 16 to {MAX_UNIT_BYTES:,}{hint}")
    return size


def _sector_size(size: int | None) -> int | None:
    return None if size is None else _check_unit(whole_number(size, "sector_size", 0), "a sector")


def _sector_number(iv: Any) -> int:
    if isinstance(iv, int | np.integer):
        number = whole_number(iv, "the sector number", 0)
        if number >= 2**128:
            raise InputError("the sector number must be below 2**128")
        return number
    tweak = host_bytes(iv, "iv")
    if len(tweak) != BLOCK:
        raise InputError(f"iv has {len(tweak)} bytes; it must have 16, or be a sector number")
    return int.from_bytes(tweak, "little")
