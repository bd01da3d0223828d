"""AES by the reference, a message at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from modulon.aes import reference
from modulon.aes.backends.host import HostBackend
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Chain, Counters, blocks_in
from modulon.aes.reference import BLOCK, RoundKeys
from modulon.device.array_types import Array, on_host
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


def _fill(target: Array, rows: Iterable[bytes]) -> None:
    on_host(target)[...] = np.frombuffer(b"".join(rows), np.uint8).reshape(target.shape)


def _map_rows(
    crypt: Callable[[RoundKeys, bytes, bytes], bytes],
    keys: RoundKeys,
    target: Array,
    source: Array,
    ivs: Array,
) -> None:
    _fill(target, [crypt(keys, *pair) for pair in zip(_rows(source), _rows(ivs), strict=True)])


def _round_keys(key: Key, mode: str) -> RoundKeys:
    record_reference(f"aes.reference.{mode.lower()}")
    return key.for_reference()


def _hash_key(key: Key) -> bytes:
    return reference.encrypt_block(key.for_reference(), bytes(BLOCK))


class PythonBackend(HostBackend):
    def ecb(self, key: Key, target: Array, source: Array, inverse: bool) -> None:
        crypt = reference.ecb_decrypt if inverse else reference.ecb_encrypt
        _fill(target, [crypt(_round_keys(key, "ecb"), on_host(source).tobytes())])

    def ctr(
        self, key: Key, target: Array, source: Array | None, counters: Counters, offset: int
    ) -> None:
        (n_blocks, skip), bits = divmod(offset, BLOCK), 32 if counters.inc32 else 128

        def crypt(keys: RoundKeys, message: bytes, counter: bytes) -> bytes:
            return reference.ctr(keys, bytes(skip) + message, counter, bits)[skip:]

        source = np.zeros(target.shape, np.uint8) if source is None else source
        _map_rows(crypt, _round_keys(key, "ctr"), target, source, counters.after(n_blocks).blocks)

    def encrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        _map_rows(_ENCRYPT[chain], _round_keys(key, chain.name), target, source, ivs)

    def decrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        _map_rows(_DECRYPT[chain], _round_keys(key, chain.name), target, source, ivs)

    def xts(
        self,
        keys: tuple[Key, Key],
        target: Array,
        source: Array,
        tweaks: Array | int,
        inverse: bool,
    ) -> None:
        both = _round_keys(keys[0], "xts"), keys[1].for_reference()
        if isinstance(tweaks, int):
            blocks = [(tweaks + row).to_bytes(BLOCK, "little") for row in range(len(source))]
        else:
            blocks = _rows(tweaks)
        pairs = zip(_rows(source), blocks, strict=True)
        _fill(target, [reference.xts(*both, unit, tweak, decrypt=inverse) for unit, tweak in pairs])

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        keys, (first,) = _round_keys(key, "integers"), _rows(counter.blocks)
        on_host(target)[...] = reference.integers(keys, len(target), first, modulus)

    def gcm(
        self,
        key: Key,
        target: Array | None,
        source: Array,
        j0s: Counters,
        aad: Array,
        action: Action,
    ) -> None:
        return None

    def gcm_pieces(
        self, key: Key, target: Array, source: Array, counters: Counters, action: Action
    ) -> Absorb:
        if action is not Action.HASH:
            self.ctr(key, target, source, counters, 0)
        hashes = self.hash_rows(key, on_host(target if action is Action.ENCRYPT else source))
        record_reference("aes.reference.gcm")
        return lambda states: self.extend_hashes(key, states, hashes, blocks_in(source.shape[1]))

    def hash_rows(self, key: Key, source: Bytes) -> Bytes:
        hash_key, hashes = _hash_key(key), np.empty((len(source), BLOCK), np.uint8)
        _fill(hashes, [reference.ghash(hash_key, row) for row in _rows(source)])
        return hashes

    def extend_hashes(self, key: Key, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        shift = reference.gf_power(_hash_key(key), n_blocks)
        extended = []
        for state, row in zip(_rows(states), _rows(hashes), strict=True):
            for piece in reference.blocks(row):
                state = reference.xor(reference.gf_multiply(state, shift), piece)
            extended.append(state)
        _fill(states, extended)

    def finish_tags(
        self, key: Key, states: Bytes, j0s: Bytes, aad_length: int, length: int
    ) -> None:
        keys, hash_key = key.for_reference(), _hash_key(key)
        lengths = reference.length_block(aad_length, length)
        hashes = b"".join(reference.ghash(hash_key, lengths, state) for state in _rows(states))
        _fill(states, [reference.xor(hashes, reference.ecb_encrypt(keys, j0s.tobytes()))])
