// `multiply` of crt.cu on NVIDIA's 8-bit tensor cores, with the same operands and the same total.
//
// Byte t of y * c gathers y's byte i times c's byte t - i. So a word of y is four steps of the
// inner dimension as it stands, and its partner is four bytes of c, reversed, ending at byte t:
// one permutation of two neighbouring limbs. A lane ends up with all four bytes' sums of its limb.
// A byte's sum is below 2^31 for up to 8,192 primes.
#include "rns/kernels/tensor.cuh"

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
