// The Rescue permutations on a GPU, with a whole state in one thread. Loops stay rolled, and rotate
// the state past one copy of each S-box: unrolled code outgrows the instruction cache and is
// slower.
#define CHAINS 4
#include "hashes/kernels/rescue_sboxes.cuh"

FN void rotate_state(u64* state, int by) {
    u64 rotated[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) rotated[i] = state[(i + by) % WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) state[i] = rotated[i];
}

#if DENSE
// DENSE_PIECES holds each entry, and each entry times phi, as four pieces of 16 bits. A sum of 24
// products of a piece and a limb is below 2^53.
FN u64 dense_row(const Limb* low, const Limb* high, int row, u32 constant_index) {
    Limb sums[4] = {to_limb(ROUND_CONSTANTS[2 * constant_index]), 0,
                    to_limb(ROUND_CONSTANTS[2 * constant_index + 1]), 0};
    UNROLL
    for (int j = 0; j < WIDTH; j++) {
        UNROLL
        for (int k = 0; k < 4; k++) {
            const int at = 8 * (WIDTH * row + j) + k;
            sums[k] = scale_add(low[j], DENSE_PIECES[at], sums[k]);
            sums[k] = scale_add(high[j], DENSE_PIECES[at + 4], sums[k]);
        }
    }
    const u64 odd = join(sums[1], sums[3]);
    return join(scale_add(low_limb(odd), 1 << 16, sums[0]),
                scale_add(high_limb(odd), 1 << 16, sums[2]));
}
#endif

FN void mix_and_add(u64* state, u32 step) {
    Limb low[WIDTH], high[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        low[i] = low_limb(state[i]);
        high[i] = high_limb(state[i]);
    }
    if (STEP_MIXES[step]) {
#if DENSE
        UNROLL
        for (int i = 0; i < WIDTH; i++) state[i] = dense_row(low, high, i, WIDTH * step + i);
        return;
#else
        mix_circulant(low);
        mix_circulant(high);
#endif
    }
    UNROLL
    for (int i = 0; i < WIDTH; i++)
        state[i] = join_with_constant(low[i], high[i], WIDTH * step + i);
}

FN void permute_state(u64* state, u32 wanted) {
    ROLLED
    for (u32 step = 0; step < STEPS; step++) {
        mix_and_add(state, step);
        const u32 power = STEP_POWERS[step];
        if (HAS_CUBIC && power == POWER_CUBIC) {
            ROLLED
            for (int triple = 0; triple < 4; triple++) {
                cubic_sbox(state);
                rotate_state(state, 3);
            }
        } else if (power != POWER_NONE) {
            ROLLED
            for (u32 first = 0; first < WIDTH; first += CHAINS) {
                if (power == POWER_SBOX) {
                    EACH_CHAIN(i) state[i] = sbox(state[i]);
                } else if (step + 1 < STEPS || wanted & quartet_of(first)) {
                    inverse_sbox(state);
                }
                rotate_state(state, CHAINS);
            }
        }
    }
}
