"""AES by the reference, a message at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from modulon.aes import reference
from modulon.aes.backends.host import HostBackend
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Counters, Job, Mode, as_row, blocks_in
from modulon.aes.reference import BLOCK, RoundKeys
from modulon.device.array_types import Array, on_host
from modulon.device.arrays import move
from modulon.device.base import record_reference

_ENCRYPT = {
    Mode.CBC: reference.cbc_encrypt,
    Mode.CFB: reference.cfb_encrypt,
    Mode.OFB: reference.ofb,
}
_DECRYPT = {Mode.CBC: reference.cbc_decrypt, Mode.CFB: reference.cfb_decrypt}


def _rows(array: Array) -> list[bytes]:
    return [row.tobytes() for row in move(array, None)]


def _fill(target: Array, rows: Iterable[bytes]) -> None:
    on_host(target)[...] = np.frombuffer(b"".join(rows), np.uint8).reshape(target.shape)


def _map_rows(
    crypt: Callable[[RoundKeys, bytes, bytes], bytes], job: Job, ivs: Array, mode: Mode
) -> None:
    keys, pairs = _round_keys(job.key, mode.name), zip(_rows(job.source), _rows(ivs), strict=True)
    _fill(job.target, [crypt(keys, message, iv) for message, iv in pairs])


def _round_keys(key: Key, mode: str) -> RoundKeys:
    record_reference(f"aes.reference.{mode.lower()}")
    return key.for_reference()


def _hash_key(key: Key) -> bytes:
    return reference.encrypt_block(key.for_reference(), bytes(BLOCK))


class PythonBackend(HostBackend):
    def ecb(self, job: Job, inverse: bool) -> None:
        crypt = reference.ecb_decrypt if inverse else reference.ecb_encrypt
        _fill(job.target, [crypt(_round_keys(job.key, "ecb"), on_host(job.source).tobytes())])

    def ctr(self, job: Job, counters: Counters, offset: int, xor: bool = True) -> None:
        (n_blocks, skip), bits = divmod(offset, BLOCK), 32 if counters.inc32 else 128

        def crypt(keys: RoundKeys, message: bytes, counter: bytes) -> bytes:
            text = message if xor else bytes(len(message))
            return reference.ctr(keys, bytes(skip) + text, counter, bits)[skip:]

        _map_rows(crypt, job, counters.after(n_blocks).blocks, Mode.CTR)

    def encrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        _map_rows(_ENCRYPT[mode], job, ivs, mode)

    def decrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        _map_rows(_DECRYPT[mode], job, ivs, mode)

    def xts(self, job: Job, tweak_key: Key, tweaks: Array | int, inverse: bool) -> None:
        def crypt(keys: RoundKeys, unit: bytes, tweak: bytes) -> bytes:
            return reference.xts(keys, tweak_keys, unit, tweak, decrypt=inverse)

        tweak_keys = tweak_key.for_reference()
        if isinstance(tweaks, int):
            numbers = range(tweaks, tweaks + len(job.source))
            tweaks = np.vstack([as_row(number.to_bytes(BLOCK, "little")) for number in numbers])
        _map_rows(crypt, job, tweaks, Mode.XTS)

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        keys, (first,) = _round_keys(key, "integers"), _rows(counter.blocks)
        on_host(target)[...] = reference.integers(keys, len(target), first, modulus)

    def gcm_pieces(self, job: Job, counters: Counters, action: Action) -> Absorb:
        if action is not Action.HASH:
            self.ctr(job, counters, 0)
        text = on_host(job.target if action is Action.ENCRYPT else job.source)
        hashes = self.hash_rows(job.key, text)
        record_reference("aes.reference.gcm")
        return lambda states: self.extend_hashes(job.key, states, hashes, blocks_in(text.shape[1]))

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

    def finish_tags(self, key: Key, states: Bytes, j0s: Bytes, lengths: bytes) -> None:
        keys, hash_key = key.for_reference(), _hash_key(key)
        hashes = b"".join(reference.ghash(hash_key, lengths, state) for state in _rows(states))
        _fill(states, [reference.xor(hashes, reference.ecb_encrypt(keys, j0s.tobytes()))])
