"""AES and its modes in plain Python, after FIPS 197, SP 800-38A, SP 800-38D and IEEE 1619.

This is the oracle of the tests and the `python` device. It looks up tables at secret indices, so
it is not constant-time.
"""

from collections.abc import Iterator, Sequence
from functools import cache

BLOCK = 16
RoundKeys = Sequence[bytes]
GF_ONE = b"\x80".ljust(BLOCK, b"\0")  # in GHASH's field


def _times(a: int, b: int) -> int:
    """Multiply in GF(2^8) = GF(2)[x] / (x^8 + x^4 + x^3 + x + 1)."""
    product = 0
    while b:
        product ^= a * (b & 1)
        a = a << 1 ^ 0x11B * (a >> 7)
        b >>= 1
    return product


def _make_sbox() -> bytes:
    powers = [1]  # 3 generates the multiplicative group
    while len(powers) < 255:
        powers.append(_times(powers[-1], 3))
    inverses = {0: 0} | {power: powers[-exponent] for exponent, power in enumerate(powers)}
    spread = (y ^ y << 1 ^ y << 2 ^ y << 3 ^ y << 4 for _, y in sorted(inverses.items()))
    return bytes((y ^ y >> 8 ^ 0x63) & 0xFF for y in spread)


SBOX = _make_sbox()
INVERSE_SBOX = bytes(SBOX.index(value) for value in range(256))
MIX, INVERSE_MIX = (2, 3, 1, 1), (14, 11, 13, 9)


@cache
def _multiples(coefficient: int) -> bytes:
    return bytes(_times(x, coefficient) for x in range(256))


def xor(a: bytes, b: bytes) -> bytes:
    """XOR `a` with the first len(a) bytes of `b`."""
    return (int.from_bytes(a) ^ int.from_bytes(b[: len(a)])).to_bytes(len(a))


def blocks(data: bytes) -> Iterator[bytes]:
    return (data[start : start + BLOCK] for start in range(0, len(data), BLOCK))


def shift_rows(state: bytes, direction: int = 1) -> bytes:
    """Rotate row r by r columns. Byte 4c + r of a state is row r of column c."""
    return bytes(state[(i + direction * 4 * (i % 4)) % BLOCK] for i in range(BLOCK))


def mix_columns(state: bytes, coefficients: Sequence[int] = MIX) -> bytes:
    a, b, c, d = (state.translate(_multiples(coefficient)) for coefficient in coefficients)
    return bytes(
        a[column + row]
        ^ b[column + (row + 1) % 4]
        ^ c[column + (row + 2) % 4]
        ^ d[column + (row + 3) % 4]
        for column in range(0, BLOCK, 4)
        for row in range(4)
    )


def expand_key(key: bytes) -> list[bytes]:
    words = [key[start : start + 4] for start in range(0, len(key), 4)]
    key_words, round_constant = len(words), 1
    for i in range(key_words, 4 * (key_words + 7)):
        word = words[-1]
        if i % key_words == 0:
            word = xor((word[1:] + word[:1]).translate(SBOX), bytes([round_constant, 0, 0, 0]))
            round_constant = _times(round_constant, 2)
        elif key_words == 8 and i % 8 == 4:
            word = word.translate(SBOX)
        words.append(xor(words[-key_words], word))
    return list(blocks(b"".join(words)))


def encrypt_block(keys: RoundKeys, block: bytes) -> bytes:
    state = xor(block, keys[0])
    for key in keys[1:-1]:
        state = xor(mix_columns(shift_rows(state.translate(SBOX))), key)
    return xor(shift_rows(state.translate(SBOX)), keys[-1])


def decrypt_block(keys: RoundKeys, block: bytes) -> bytes:
    state = xor(block, keys[-1])
    for key in reversed(keys[1:-1]):
        state = mix_columns(xor(shift_rows(state, -1).translate(INVERSE_SBOX), key), INVERSE_MIX)
    return xor(shift_rows(state, -1).translate(INVERSE_SBOX), keys[0])


def ecb_encrypt(keys: RoundKeys, data: bytes) -> bytes:
    return b"".join(encrypt_block(keys, block) for block in blocks(data))


def ecb_decrypt(keys: RoundKeys, data: bytes) -> bytes:
    return b"".join(decrypt_block(keys, block) for block in blocks(data))


def add_to_counter(counter: bytes, amount: int, bits: int = 128) -> bytes:
    """Add to the last `bits` bits of a big-endian counter block; the rest stays as it is."""
    fixed, value = divmod(int.from_bytes(counter), 1 << bits)
    return (fixed << bits | (value + amount) % (1 << bits)).to_bytes(BLOCK)


def ctr(keys: RoundKeys, data: bytes, counter: bytes, bits: int = 128) -> bytes:
    return b"".join(
        xor(block, encrypt_block(keys, add_to_counter(counter, i, bits)))
        for i, block in enumerate(blocks(data))
    )


def integers(keys: RoundKeys, count: int, counter: bytes, modulus: int) -> list[int]:
    """Read each keystream block as a little-endian fraction in [0, 1), and scale it."""
    stream = ctr(keys, bytes(BLOCK * count), counter)
    return [int.from_bytes(block, "little") * modulus >> 128 for block in blocks(stream)]


def cbc_encrypt(keys: RoundKeys, data: bytes, iv: bytes) -> bytes:
    chain = [iv]
    for block in blocks(data):
        chain.append(encrypt_block(keys, xor(block, chain[-1])))
    return b"".join(chain[1:])


def cbc_decrypt(keys: RoundKeys, data: bytes, iv: bytes) -> bytes:
    return xor(ecb_decrypt(keys, data), iv + data)


def cfb_encrypt(keys: RoundKeys, data: bytes, iv: bytes) -> bytes:
    chain = [iv]
    for block in blocks(data):
        chain.append(xor(block, encrypt_block(keys, chain[-1])))
    return b"".join(chain[1:])


def cfb_decrypt(keys: RoundKeys, data: bytes, iv: bytes) -> bytes:
    pairs = zip(blocks(data), blocks(iv + data), strict=False)
    return b"".join(xor(block, encrypt_block(keys, previous)) for block, previous in pairs)


def ofb(keys: RoundKeys, data: bytes, iv: bytes) -> bytes:
    chain = [iv]
    for _ in blocks(data):
        chain.append(encrypt_block(keys, chain[-1]))
    return xor(data, b"".join(chain[1:]))


def double_tweak(tweak: bytes) -> bytes:
    value = int.from_bytes(tweak, "little") << 1
    return (value % 2**128 ^ 0x87 * (value >> 128)).to_bytes(BLOCK, "little")


def xts(
    keys: RoundKeys, tweak_keys: RoundKeys, data: bytes, tweak: bytes, *, decrypt: bool
) -> bytes:
    def crypt(block: bytes, mask: bytes) -> bytes:
        return xor((decrypt_block if decrypt else encrypt_block)(keys, xor(block, mask)), mask)

    pieces = list(blocks(data))
    masks = [encrypt_block(tweak_keys, tweak)]
    while len(masks) < len(pieces):
        masks.append(double_tweak(masks[-1]))
    tail = pieces.pop() if len(data) % BLOCK else b""
    if tail and decrypt:
        masks[-2:] = masks[-1], masks[-2]
    result = [crypt(block, mask) for block, mask in zip(pieces, masks, strict=False)]
    if tail:  # ciphertext stealing
        stolen = result.pop()
        result += [crypt(tail + stolen[len(tail) :], masks[-1]), stolen[: len(tail)]]
    return b"".join(result)


def gf_multiply(a: bytes, b: bytes) -> bytes:
    """Multiply modulo x^128 + x^7 + x^2 + x + 1; the top bit of byte 0 is the x^0 coefficient."""
    product, multiple = 0, int.from_bytes(b)
    for bit in f"{int.from_bytes(a):0128b}":
        product ^= multiple * int(bit)
        multiple = multiple >> 1 ^ (0xE1 << 120) * (multiple & 1)
    return product.to_bytes(BLOCK)


def gf_power(base: bytes, exponent: int) -> bytes:
    power = GF_ONE
    for bit in f"{exponent:b}":
        power = gf_multiply(power, power)
        if bit == "1":
            power = gf_multiply(power, base)
    return power


def ghash(hash_key: bytes, data: bytes, state: bytes = bytes(BLOCK)) -> bytes:
    """Absorb `data`, padded with zeros to whole blocks."""
    for block in blocks(data):
        state = gf_multiply(xor(state, block.ljust(BLOCK, b"\0")), hash_key)
    return state


def length_block(first_bytes: int, second_bytes: int) -> bytes:
    return (8 * first_bytes).to_bytes(8) + (8 * second_bytes).to_bytes(8)


def gcm_encrypt(keys: RoundKeys, data: bytes, iv: bytes, aad: bytes) -> tuple[bytes, bytes]:
    hash_key = encrypt_block(keys, bytes(BLOCK))
    if len(iv) == 12:
        j0 = iv + (1).to_bytes(4)
    else:
        j0 = ghash(hash_key, length_block(0, len(iv)), ghash(hash_key, iv))
    ciphertext = ctr(keys, data, add_to_counter(j0, 1, 32), 32)
    state = bytes(BLOCK)
    for part in (aad, ciphertext, length_block(len(aad), len(data))):
        state = ghash(hash_key, part, state)
    return ciphertext, xor(state, encrypt_block(keys, j0))
