"""The reference: the Rescue and Poseidon2 permutations and the sponge, in Python integers."""

from collections.abc import Sequence

from modulon.field.goldilocks import P
from modulon.hashes.constants import (
    ALPHA,
    CHUNK_BYTES,
    DIGEST,
    INVERSE_ALPHA,
    POSEIDON2_DIAGONAL,
    POSEIDON2_EXTERNAL,
    RATE,
    WIDTH,
    Vector,
)
from modulon.hashes.permutations import Permutation, Poseidon2, Power, Rescue
from modulon.hashes.sponges import Sponge

Elements = Sequence[int]


def _mix(matrix: Sequence[Vector], state: Elements) -> list[int]:
    return [sum(m * s for m, s in zip(row, state, strict=True)) % P for row in matrix]


def _add(first: Elements, second: Elements) -> list[int]:
    return [(a + b) % P for a, b in zip(first, second, strict=True)]


def _cubic_product(a: Elements, b: Elements) -> list[int]:
    """Multiply in F_p[x] / (x^3 - x - 1)."""
    c = [sum(a[i] * b[k - i] for i in range(3) if 0 <= k - i < 3) for k in range(5)]
    return [(c[0] + c[3]) % P, (c[1] + c[3] + c[4]) % P, (c[2] + c[4]) % P]


def _cubic_sbox(x: Elements) -> list[int]:
    square = _cubic_product(x, x)
    return _cubic_product(_cubic_product(square, square), _cubic_product(square, x))


def _raise(state: Elements, power: Power) -> list[int]:
    if power is Power.CUBIC:
        return [x for start in range(0, WIDTH, 3) for x in _cubic_sbox(state[start : start + 3])]
    exponent = {Power.NONE: 1, Power.SBOX: ALPHA, Power.INVERSE_SBOX: INVERSE_ALPHA}[power]
    return [pow(x, exponent, P) for x in state]


def _rescue(rescue: Rescue, state: list[int]) -> list[int]:
    for step in rescue.steps:
        if step.mixes:
            state = _mix(rescue.mds, state)
        state = _raise(_add(state, step.constants), step.power)
    return state


def _poseidon2(rounds: Poseidon2, state: list[int]) -> list[int]:
    state = _mix(POSEIDON2_EXTERNAL, state)
    for row in rounds.initial:
        state = _mix(POSEIDON2_EXTERNAL, _raise(_add(state, row), Power.SBOX))
    for constant in rounds.internal:
        state[0] = pow(state[0] + constant, ALPHA, P)
        total = sum(state)
        state = [(d * s + total) % P for d, s in zip(POSEIDON2_DIAGONAL, state, strict=True)]
    for row in rounds.terminal:
        state = _mix(POSEIDON2_EXTERNAL, _raise(_add(state, row), Power.SBOX))
    return state


def permute(permutation: Permutation, state: Elements) -> list[int]:
    if isinstance(permutation, Rescue):
        return _rescue(permutation, list(state))
    return _poseidon2(permutation, list(state))


def initial_state(sponge: Sponge, tag: int, domain: int = 0) -> list[int]:
    state = [0] * WIDTH
    state[sponge.tag_slot] = tag
    if domain:
        state[sponge.tag_slot + 1] = domain
    return state


def absorb(sponge: Sponge, state: Elements, message: Elements) -> list[int]:
    state, message = list(state), list(message)
    if sponge.tagging == "flag" and len(message) % RATE:
        message.append(1)
    message += [0] * (-len(message) % RATE)
    rate = slice(sponge.rate_start, sponge.rate_start + RATE)
    for start in range(0, len(message), RATE):
        block = message[start : start + RATE]
        state[rate] = _add(state[rate], block) if sponge.adds else block
        state = permute(sponge.permutation(), state)
    return state


def digest_of(sponge: Sponge, state: Elements) -> list[int]:
    return list(state[sponge.digest_start :][:DIGEST])


def chunks(sponge: Sponge, data: bytes) -> list[int]:
    """Turn bytes into elements, seven to each, with the sponge's end marker."""
    pieces = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
    if pieces and (len(data) % CHUNK_BYTES or len(data) <= sponge.marker_limit):
        pieces[-1] += b"\x01"
    return [int.from_bytes(piece, "little") for piece in pieces]


def hash_elements(sponge: Sponge, message: Elements, domain: int = 0) -> list[int]:
    state = initial_state(sponge, sponge.element_tag(len(message)), domain)
    return digest_of(sponge, absorb(sponge, state, message))


def hash_bytes(sponge: Sponge, data: bytes) -> list[int]:
    sponge.check_byte_length(len(data))
    state = initial_state(sponge, sponge.byte_tag(len(data)))
    return digest_of(sponge, absorb(sponge, state, chunks(sponge, data)))
