"""The ``python`` device: the reference, a message at a time."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from modulon.aes import reference
from modulon.aes.backends.protocol import Absorb, Action, Bytes, Chain, HostEngine, blocks_in
from modulon.aes.key import Key
from modulon.aes.reference import BLOCK
from modulon.device.array_types import Array
from modulon.device.arrays import move
from modulon.device.base import record_reference

_ENCRYPT = {
    Chain.CBC: reference.cbc_encrypt,
    Chain.CFB: reference.cfb_encrypt,
    Chain.OFB: reference.ofb,
}
_DECRYPT = {Chain.CBC: reference.cbc_decrypt, Chain.CFB: reference.cfb_decrypt}


def _rows(array: Array) -> list[bytes]:
    return [row.tobytes() for row in move(array, None)]


def _fill(target: Bytes, rows: Iterable[bytes]) -> Bytes:
    target[...] = np.frombuffer(b"".join(rows), np.uint8).reshape(target.shape)
    return target


class PythonEngine(HostEngine):
    def _keys(self, mode: str) -> list[bytes]:
        record_reference(f"aes.reference.{mode}")
        return self.key.for_reference()

    def _hash_key(self) -> bytes:
        return reference.encrypt_block(self.key.for_reference(), bytes(BLOCK))

    def ecb(self, target: Bytes, source: Bytes, inverse: bool) -> None:
        crypt = reference.ecb_decrypt if inverse else reference.ecb_encrypt
        _fill(target, [crypt(self._keys("ecb"), source.tobytes())])

    def ctr(
        self, target: Bytes, source: Bytes | None, counters: Array, skip: int, narrow: bool
    ) -> None:
        keys, bits = self._keys("ctr"), 32 if narrow else 128
        rows = _rows(np.zeros_like(target) if source is None else source)
        pairs = zip(rows, _rows(counters), strict=True)
        _fill(target, [reference.ctr(keys, bytes(skip) + m, c, bits)[skip:] for m, c in pairs])

    def serial(self, target: Bytes, source: Bytes, ivs: Array, chain: Chain) -> None:
        keys, pairs = self._keys(chain.name.lower()), zip(_rows(source), _rows(ivs), strict=True)
        _fill(target, [_ENCRYPT[chain](keys, message, iv) for message, iv in pairs])

    def unchain(self, target: Bytes, source: Bytes, ivs: Array, chain: Chain) -> None:
        keys, pairs = self._keys(chain.name.lower()), zip(_rows(source), _rows(ivs), strict=True)
        _fill(target, [_DECRYPT[chain](keys, message, iv) for message, iv in pairs])

    def xts(
        self, target: Bytes, source: Bytes, tweak_key: Key, tweaks: Array | int, inverse: bool
    ) -> None:
        keys = self._keys("xts"), tweak_key.for_reference()
        if isinstance(tweaks, int):
            blocks = [(tweaks + row).to_bytes(BLOCK, "little") for row in range(len(source))]
        else:
            blocks = _rows(tweaks)
        pairs = zip(_rows(source), blocks, strict=True)
        _fill(target, [reference.xts(*keys, unit, tweak, decrypt=inverse) for unit, tweak in pairs])

    def gcm(self, target: Bytes, source: Bytes, counters: Bytes, action: Action) -> Absorb:
        if action is not Action.ENCRYPT:
            hashes = self.hash_rows(source)
        if action is not Action.HASH:
            self.ctr(target, source, counters, 0, True)
        if action is Action.ENCRYPT:
            hashes = self.hash_rows(target)
        record_reference("aes.reference.gcm")
        return lambda states: self.join(states, hashes, blocks_in(source.shape[1]))

    def integers(self, target: NDArray[np.uint64], counter: Bytes, modulus: int) -> None:
        keys = self._keys("integers")
        target[...] = reference.integers(keys, len(target), counter.tobytes(), modulus)

    def hash_rows(self, source: Bytes) -> Bytes:
        hash_key, hashes = self._hash_key(), np.empty((len(source), BLOCK), np.uint8)
        return _fill(hashes, [reference.ghash(hash_key, row) for row in _rows(source)])

    def join(self, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        shift = reference.gf_power(self._hash_key(), n_blocks)
        joined = []
        for state, row in zip(_rows(states), _rows(hashes), strict=True):
            for piece in reference.blocks(row):
                state = reference.xor(reference.gf_multiply(state, shift), piece)
            joined.append(state)
        _fill(states, joined)

    def finish_tags(self, states: Bytes, j0s: Bytes, aad_length: int, length: int) -> None:
        keys, hash_key = self.key.for_reference(), self._hash_key()
        lengths = reference.length_block(aad_length, length)
        hashes = b"".join(reference.ghash(hash_key, lengths, state) for state in _rows(states))
        _fill(states, [reference.xor(hashes, reference.ecb_encrypt(keys, j0s.tobytes()))])
