// Computes the matrix product of crt.cu, the sum over primes of y times the cofactor c, on NVIDIA's
// 8-bit tensor cores. The operands are those of its `multiply`. Single sums differ from that
// kernel's, but they carry to the same integer.
//
// Byte position t of y * c gathers y's byte i times c's byte t - i. So a word of y is four steps of
// the inner dimension as it stands, and its partner is four bytes of c, reversed, ending at byte t:
// one permutation of two neighbouring limbs. One mma instruction (see tensor.cuh) has
//
//   as rows     8 limbs at byte 2 * pair, and then the same 8 limbs at byte 2 * pair + 1,
//   as columns  8 numbers,
//   as depth    8 primes of 4 bytes each.
//
// Lane 4 g + t loads primes 4 t to 4 t + 3 of a tile, both for number g and for limb g, and feeds
// them in two at a time. The order of the primes does not matter, since both operands share it. The
// lane ends up with the sums of all four bytes of limb g, for numbers 2 t and 2 t + 1. Warps
// exchange nothing, so there is no shared memory and no barrier.
//
// A prime adds at most 4 * 255^2 to a byte's sum, so it stays below 2^31 for up to 8,192 primes.
// Longer bases take several launches, and all but the first ACCUMULATE. A limb's sum gains less
// than 2^43 from each prime, so 2^15 primes fit its 64 bits.
#include "rns/kernels/tensor.cuh"

// A warp does 8 * LIMB_FRAGMENTS limbs of 8 * NUMBER_FRAGMENTS numbers. No index needs a check,
// because padded_count is a multiple of a warp's numbers, and padded_limbs of a group's limbs.
KERNEL(32 * LIMB_WARPS * NUMBER_WARPS, 2)
void multiply(u64 count, u64 padded_count, GLOBAL const Quad* RESTRICT weighted,
              GLOBAL const Quad* RESTRICT table, u32 n_tiles, u32 padded_limbs,
              GLOBAL u64* RESTRICT sums) {
    const u32 lane = thread_index() % 32, warp = thread_index() / 32;
    const u32 across = padded_limbs / (8 * LIMB_FRAGMENTS * LIMB_WARPS);
    const u64 limb = (group_index() % across * LIMB_WARPS + warp % LIMB_WARPS) * 8 * LIMB_FRAGMENTS;
    const u64 n =
        (group_index() / across * NUMBER_WARPS + warp / LIMB_WARPS) * 8 * NUMBER_FRAGMENTS;
    if (n >= count) return;  // A warp leaves as a whole, as mma.sync requires.
    // A tile has four Quads for each number or limb, so a fragment of eight has one for each lane.
    weighted += 4 * n + lane;
    table += 4 * limb + lane;

    // The last two indices are the pair of byte positions, and the register of mma's result.
    u32 bytes[LIMB_FRAGMENTS][NUMBER_FRAGMENTS][2][4] = {{{{0}}}};
    __builtin_assume(n_tiles > 0);  // Otherwise the sums are all widened at once, and spill.
    ROLLED
    for (u32 tile = 0; tile < n_tiles; ++tile) {
        Quad y[NUMBER_FRAGMENTS];
        UNROLL
        for (u32 i = 0; i < NUMBER_FRAGMENTS; ++i) y[i] = weighted[32 * i];
        UNROLL
        for (u32 j = 0; j < LIMB_FRAGMENTS; ++j) {
            // The table begins with limb -1, so its row g holds the limb below limb g.
            const Quad below = table[32 * j], at = table[32 * j + 4];
            UNROLL
            for (u32 w = 0; w < 4; w += 2) {
                UNROLL
                for (u32 pair = 0; pair < 2; ++pair) {
                    u32 a[4];  // r / 2 picks the prime, and r % 2 the byte position.
                    UNROLL
                    for (u32 r = 0; r < 4; ++r) {
                        a[r] = window(below.word[w + r / 2], at.word[w + r / 2], 2 * pair + r % 2);
                    }
                    UNROLL
                    for (u32 i = 0; i < NUMBER_FRAGMENTS; ++i) {
                        multiply_bytes(bytes[j][i][pair], a, y[i].word[w], y[i].word[w + 1]);
                    }
                }
            }
        }
        weighted += 4 * padded_count;
        table += 4 * (1 + padded_limbs);
    }

    // Two neighbouring numbers leave in one store, which is aligned since their index is even.
    sums += (limb + lane / 4) * padded_count + n + lane % 4 * 2;
    UNROLL
    for (u32 j = 0; j < LIMB_FRAGMENTS; ++j) {
        UNROLL
        for (u32 i = 0; i < NUMBER_FRAGMENTS; ++i) {
            GLOBAL u64* const target = sums + 8 * j * padded_count + 8 * i;
            ulonglong2 totals = {0, 0};
            UNROLL
            for (u32 byte = 0; byte < 4; ++byte) {
                totals.x += (u64)bytes[j][i][byte / 2][byte % 2 * 2] << 8 * byte;
                totals.y += (u64)bytes[j][i][byte / 2][byte % 2 * 2 + 1] << 8 * byte;
            }
            if (ACCUMULATE) {
                totals.x += target[0];
                totals.y += target[1];
            }
            *(ulonglong2*)target = totals;
        }
    }
}
