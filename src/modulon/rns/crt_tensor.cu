// `multiply` of crt.cu on NVIDIA's 8-bit tensor cores, with the same operands and the same total.
//
// Byte t of y * c gathers y's byte i times c's byte t - i. So a word of y is four steps of the
// inner dimension as it stands, and its partner is four bytes of c, reversed, ending at byte t:
// one permutation of two neighbouring limbs. A lane ends up with all four bytes' sums of its limb.
// A byte's sum is below 2^31 for up to 8,192 primes.

// Lane 4 g + t holds words t and 4 + t of rows g and g + 8 of `a` (16 x 32 bytes) and of column g
// of `b` (32 x 8), and columns 2 t and 2 t + 1 of rows g and g + 8 of the sums.
FN void multiply_bytes(u32* sums, const u32* a, u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The four bytes that end at byte `byte` of the limb `at`, highest first.
FN u32 window(u32 below, u32 at, u32 byte) {
    return __byte_perm(below, at, 0x1234 + 0x1111 * byte);
}

// A warp does 8 LIMB_OCTETS limbs of 8 NUMBER_OCTETS numbers.
KERNEL(32 * LIMB_WARPS * NUMBER_WARPS, 2)
void multiply(u64 count, u64 padded_count, GLOBAL const Quad* RESTRICT weighted,
              GLOBAL const Quad* RESTRICT table, u32 n_tiles, u32 padded_limbs,
              GLOBAL u64* RESTRICT sums) {
    const u32 lane = thread_index() % 32, warp = thread_index() / 32;
    const u32 across = padded_limbs / (8 * LIMB_OCTETS * LIMB_WARPS);
    const u64 limb = (group_index() % across * LIMB_WARPS + warp % LIMB_WARPS) * 8 * LIMB_OCTETS;
    const u64 n = (group_index() / across * NUMBER_WARPS + warp / LIMB_WARPS) * 8 * NUMBER_OCTETS;
    if (n >= count) return;
    weighted += 4 * n + lane;
    table += 4 * limb + lane;

    u32 bytes[LIMB_OCTETS][NUMBER_OCTETS][2][4] = {{{{0}}}};
    __builtin_assume(n_tiles > 0);  // Otherwise the sums are all widened at once, and spill.
    ROLLED
    for (u32 tile = 0; tile < n_tiles; ++tile) {
        Quad y[NUMBER_OCTETS];
        UNROLL
        for (u32 i = 0; i < NUMBER_OCTETS; ++i) y[i] = weighted[32 * i];
        UNROLL
        for (u32 j = 0; j < LIMB_OCTETS; ++j) {
            const Quad below = table[32 * j], at = table[32 * j + 4];
            UNROLL
            for (u32 w = 0; w < 4; w += 2) {
                UNROLL
                for (u32 pair = 0; pair < 2; ++pair) {
                    u32 a[4];
                    UNROLL
                    for (u32 r = 0; r < 4; ++r) {
                        a[r] = window(below.word[w + r / 2], at.word[w + r / 2], 2 * pair + r % 2);
                    }
                    UNROLL
                    for (u32 i = 0; i < NUMBER_OCTETS; ++i) {
                        multiply_bytes(bytes[j][i][pair], a, y[i].word[w], y[i].word[w + 1]);
                    }
                }
            }
        }
        weighted += 4 * padded_count;
        table += 4 * (1 + padded_limbs);
    }

    sums += (limb + lane / 4) * padded_count + n + lane % 4 * 2;
    UNROLL
    for (u32 j = 0; j < LIMB_OCTETS; ++j) {
        UNROLL
        for (u32 i = 0; i < NUMBER_OCTETS; ++i) {
            GLOBAL u64* const target = sums + 8 * j * padded_count + 8 * i;
            ulonglong2 pair = {0, 0};
            UNROLL
            for (u32 byte = 0; byte < 4; ++byte) {
                pair.x += (u64)bytes[j][i][byte / 2][byte % 2 * 2] << 8 * byte;
                pair.y += (u64)bytes[j][i][byte / 2][byte % 2 * 2 + 1] << 8 * byte;
            }
            if (ACCUMULATE) {
                pair.x += target[0];
                pair.y += target[1];
            }
            *(ulonglong2*)target = pair;
        }
    }
}
