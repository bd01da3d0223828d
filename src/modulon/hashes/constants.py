"""Sizes, matrices and round constants. All but Winterfell's come from their papers' recipes."""

from collections.abc import Iterator, Sequence
from itertools import islice

from modulon.device import headers
from modulon.field.goldilocks import GENERATOR, P

Vector = tuple[int, ...]

_SPONGE = headers.constants("hashes/kernels/batch.h")
_LAYERS = headers.constants("hashes/kernels/linear_layers.h")
# The elements in a state, a block and a digest, and the bytes of a message that make one element.
WIDTH, RATE, DIGEST = _SPONGE["WIDTH"], _SPONGE["RATE"], _SPONGE["DIGEST"]
CHUNK_BYTES = _SPONGE["CHUNK_BYTES"]
FULL_ROUNDS, PARTIAL_ROUNDS = _LAYERS["FULL_ROUNDS"], _LAYERS["PARTIAL_ROUNDS"]
ALPHA = 7
INVERSE_ALPHA = pow(ALPHA, -1, P - 1)

_CIRCULANT_ROW = (7, 23, 8, 26, 13, 10, 9, 7, 6, 22, 21, 8)
CIRCULANT_MDS = tuple(_CIRCULANT_ROW[-i:] + _CIRCULANT_ROW[:-i] for i in range(WIDTH))

_BLOCK = ((2, 3, 1, 1), (1, 2, 3, 1), (1, 1, 2, 3), (3, 1, 1, 2))
POSEIDON2_EXTERNAL = tuple(
    tuple(_BLOCK[i % 4][j % 4] * (1 + (i // 4 == j // 4)) for j in range(WIDTH))
    for i in range(WIDTH)
)
_HALF = pow(2, -1, P)
POSEIDON2_DIAGONAL = tuple(
    entry % P for entry in (-2, 1, 2, _HALF, 3, 4, -_HALF, -3, -4, _HALF**2, -(_HALF**2), _HALF**3)
)


def in_rows(words: Sequence[int]) -> tuple[Vector, ...]:
    return tuple(tuple(words[start : start + WIDTH]) for start in range(0, len(words), WIDTH))


def dense_mds() -> tuple[Vector, ...]:
    """Row-reduce the 12 x 24 Vandermonde matrix of the generator to [I | A], and transpose A."""
    rows = [[pow(GENERATOR, i * j, P) for j in range(2 * WIDTH)] for i in range(WIDTH)]
    for column in range(WIDTH):
        inverse = pow(rows[column][column], -1, P)
        pivot = [entry * inverse % P for entry in rows[column]]
        rows = [
            [(a - row[column] * b) % P for a, b in zip(row, pivot, strict=True)] for row in rows
        ]
        rows[column] = pivot
    return tuple(zip(*(row[WIDTH:] for row in rows), strict=True))


def rpo_constants() -> tuple[Vector, ...]:
    """Derive fourteen rows, two to a round, from SHAKE256 of the instance's name."""
    import hashlib

    stream = hashlib.shake_256(f"RPO({P},12,4,128)".encode()).digest(9 * 14 * WIDTH)
    starts = range(0, len(stream), 9)
    return in_rows([int.from_bytes(stream[at : at + 9], "little") % P for at in starts])


def poseidon2_constants() -> list[int]:
    """Derive the 118 constants, in order of use, from the Poseidon paper's Grain shift register."""
    bits = _grain_bits()
    words = iter(lambda: int("".join(map(str, islice(bits, 64))), 2), None)
    return list(islice((word for word in words if word < P), FULL_ROUNDS * WIDTH + PARTIAL_ROUNDS))


def _grain_bits() -> Iterator[int]:
    # A prime field, a power S-box, 64 bits, 12 elements, 8 full rounds and 22 partial ones.
    seed = f"{1:02b}{0:04b}{64:012b}{WIDTH:012b}{FULL_ROUNDS:010b}{PARTIAL_ROUNDS:010b}" + "1" * 30
    register = [int(bit) for bit in seed]

    def step() -> int:
        r = register
        r.append(r[62] ^ r[51] ^ r[38] ^ r[23] ^ r[13] ^ r[0])
        del r[0]
        return r[-1]

    for _ in range(160):
        step()
    while True:
        keep, bit = step(), step()
        if keep:
            yield bit


# Winterfell's round constants, two rows to a round. The Rescue-Prime paper's recipe does not give
# them, so they can only be tabulated.
WINTERFELL_CONSTANTS = in_rows((
    0xC12511FE3F05BC93, 0xDE138177D4BC8D50, 0x41A41133ED513BAB, 0x8B9B358BF1541407,
    0x8811AC5B71F566FC, 0xD96B7B8D6EB551ED, 0x8CDE21B6E08FAB9F, 0xBD202D5ECAE6B667,
    0x203FBF544D885590, 0x08898687FEC7D215, 0x7B1AE5EAD4F885B7, 0x9230E13F804371C8,
    0x6EDF8B19AD8F4219, 0x77E5B3C5F75E2B50, 0x5A0C009B62AEEB6F, 0x4C9807DE7ADD4629,
    0x293F47E2CF706AFD, 0xCEC6FDB2025B035B, 0xC482CC108E143A06, 0x52D8C53C7DE7FC5D,
    0x46FFDD098D718EC0, 0xA832E5AF91EBE0F3, 0xF18919F8EF4993EC, 0x25B8DDD3B26D63DC,
    0xCA3AAE98583875B2, 0x83150D8142C884AF, 0x5B1E6A10AC7929B6, 0xAFCC3CCAA7F1687F,
    0x63D572FEFBE31A88, 0xA4CBCE92B20EECBA, 0xF881F994B450B291, 0x112B95FD4AFA6D29,
    0x5EC89DE8DD3749EF, 0x1DB2D98BA5C8BF25, 0x168AF46AB08A5719, 0x00B506FCC319607E,
    0x227DD59D41E99FB2, 0xC74530A8275A53BD, 0x2E2BECAC8CEAD640, 0x534B13B8B181D3E4,
    0xF1BD493C6FA7B59F, 0xA3E81BC699C88F97, 0xCD6D16D216B19D26, 0x0A6F82A7F22B0E28,
    0x8298A7A24FF71F41, 0xE3AC374BCD19C3EA, 0x5F4DD2F35796AB55, 0xC20AB0DB1A71BABC,
    0xE20ADE8256CA1C4D, 0xB8810F1EA71E24D8, 0xB98DE6597B3BE5A0, 0x087C9A49334EC939,
    0xB28A72E84B1411CB, 0xAA460370410F62FF, 0x7239E665C1D9AD88, 0xBAE2F135B2D28670,
    0x8D3BED3D779B93C0, 0xCF7E41C71DD1769D, 0x51A28102CD3DAA49, 0xFB897286AEEA1585,
    0x90D768FF06F8103D, 0xB7B51F7F855352FC, 0x094667E81FDA04D2, 0x211B134CA7988C10,
    0x35C5ADAF58FB6321, 0xB3C04A20241B5426, 0x1B6172FC911F457F, 0xC24B1AF4E26DD6C3,
    0x0D8CCA8EC807CE1A, 0x74ABAC228776A02E, 0x04B39BC37587568E, 0x3A6691C8D2BE5047,
    0x5455C1D8CADCD8EE, 0x679EC163FF57ABFA, 0x4C758208AEE29B8B, 0xCBE61B2DA5D15D78,
    0xB4238D0882A9E9D2, 0x12E3E889FB9AD102, 0x549213CEDF124231, 0x46ED8115D4CAF607,
    0x770BD0FE0D1B6FC3, 0x8139FA71CA3132BD, 0xEB70A63394D0D235, 0x4FC30F4895870690,
    0x1FB3CAA4759FFFDE, 0x3E750136D80C33F4, 0x372DE50A046F6155, 0x2420C2DC9806E0D4,
    0x4FF08D230920A71A, 0x2868028BDEEC6360, 0xFF928EE31564963A, 0x62055F98CC1F063D,
    0xE6BBD37ED57D19EE, 0x0244D118CDE94668, 0xA0ED6C2DE4F7A87A, 0x294FDD943C5D8393,
    0xBDE8166196A5E3FB, 0x004515CFA1305AB9, 0xE6A1B98244D828CD, 0x03DC750779CCF882,
    0x4559C961075D20A9, 0x0ADC681392EB1CB4, 0xE3ECF19C59AC1BEC, 0x8AA71B96EE8B348A,
    0xE88D40A09DE061A1, 0x1D326A95F8091D30, 0xDE4DD832FDA7951C, 0x59ECF508D3302A87,
    0xD16AB61F9F64EBBE, 0x3087152F1AB28CB7, 0x77FF5FFFF6BCB880, 0x2223FDA219980C75,
    0x36BE4D0B4D27FA42, 0xCD23264DF672DA6B, 0x27A8C3F8F817F0B7, 0x76095B249D144D05,
    0xF9E9CD996748F880, 0x09FE94D3A1FCF663, 0x61AE5219DB0C05C5, 0x7AD09D451EA370A6,
    0xC1B3A7376A3106B9, 0x86A7574489CE3257, 0xFEC250D2BB878C5B, 0x2A0AC6F28E435EDB,
    0x191C01651878CBCD, 0xACE886ADF99D7A1F, 0xA6539C51D67CD482, 0xB2972F697CC878BC,
    0x6D3F9F15645DFBE1, 0x946A0B1395613652, 0x77F9313120E2E752, 0x13BF3A438C89044C,
    0xF1DBF30608A06426, 0x101787451EE57777, 0xF90F5B2570ABA526, 0x57F7EB204C8B5E82,
    0xF5DA3CEED7939F10, 0x3A6929392F1F419E, 0xABE5A7AF3D2175E7, 0x8AED911875E6973F,
    0x4D3EC3843BF34B4D, 0xADC07EF4A390AC3D, 0x45020984B563A74F, 0x4DACCF713AC1AED5,
    0xF4851A1E79C68508, 0x55AD547627280B3D, 0xD10384E6E3B7F0E8, 0x3E808BC8F78CCBE7,
    0xA0210B8E3F0D224D, 0xB152A80E4E69A723, 0xF79E69711D17DAF1, 0xBA8A7F232DFA643C,
    0x52952BC7E8C11C0D, 0xEC7BD7773DE3D610, 0x79F401667ECE5515, 0x67209C07B5E0BE7A,
    0xFE80BB2B782F2DC0, 0x019904A6DF3223A7, 0x3D719A98C771AB0A, 0x9723A2C00A5D0C24,
    0x6274B39615F62B02, 0x65F0B7F13623021B, 0x5ED79CF0D1259560, 0xC253FE01EFC5109C,
    0xDD338605D58541E7, 0xB07CF56CD446C6BF, 0x3953470B3F44FCBA, 0x6AF1C157CA0B3636,
))  # fmt: skip
