// The Poseidon2 permutation with a whole state in one thread. In the partial rounds, all but the
// S-box's element stay in limbs.
#include "hashes/limbs.cuh"

#if LIMBS_IN_DOUBLES
// A binary fraction is as good a field element as a whole number, while it fits a double. Limbs
// are lifted by 2^64 to have room for bits after the point.
FN Limb lift(Limb x) { return x * 0x1p64; }
FN Limb lower(Limb x) { return x * 0x1p-64; }
FN Limb round_lifted(Limb x) { return x + 0x1.8p-958 - 0x1.8p-958; }

// x = x numerator / 2^shift + y, where x is (low, high) and y is (to_low, to_high).
FN void fraction_add(Limb* low, Limb* high, int numerator, int shift, Limb to_low, Limb to_high) {
    const double factor = (double)numerator / (1 << shift);
    *low = fused(*low, factor, to_low);
    *high = fused(*high, factor, to_high);
}

// (1, phi - 1) and (phi, -1) both stand for zero, and so do their fractions. Subtracting the right
// ones leaves limbs that are whole, and about phi / 2 at most.
FN void reduce_limbs(Limb* low, Limb* high) {
    const Limb whole = round_lifted(fused(*high, -0x1p-32, *low));
    const Limb middle = fused(*low - whole, 1 - 0x1p32, *high);
    *high = round_lifted(fused(whole, 0x1p-32, middle));
    *low = fused(*high - middle, -0x1p32, whole);
}
#else
FN Limb lift(Limb x) { return x; }
FN Limb lower(Limb x) { return x; }

// The bits shifted out come back by 1 / 2^shift = (phi / 2^shift)(1 - phi).
FN void fraction_add(Limb* low, Limb* high, int numerator, int shift, Limb to_low, Limb to_high) {
    const i64 mask = (1 << shift) - 1;
    const i64 from_low = (*low & mask) << (32 - shift), from_high = (*high & mask) << (32 - shift);
    *low = scale_add((*low >> shift) + from_low + from_high, numerator, to_low);
    *high = scale_add((*high >> shift) - from_low, numerator, to_high);
}

// Leaves limbs between -2^16 and phi + 2^16.
FN void reduce_limbs(Limb* low, Limb* high) {
    const i64 carry = *low >> 32, top = *high >> 32;
    *low = (i64)(u32)*low - top;
    *high = (i64)(u32)*high + top + carry;
}
#endif

FN void partial_rounds(Limb* low, Limb* high) {
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        low[i] = lift(low[i]);
        high[i] = lift(high[i]);
    }
    ROLLED
    for (u32 round = 0;; round++) {
        reduce_limbs(low, high);
        if (round % PARTIAL_ROUNDS_PER_REDUCTION == 0 || round == PARTIAL_ROUNDS) {
            UNROLL
            for (int i = 1; i < WIDTH; i++) reduce_limbs(low + i, high + i);
        }
        if (round == PARTIAL_ROUNDS) break;
        const u32 index = WIDTH * (FULL_ROUNDS + 1) + round;
        const u64 raised = sbox(join_with_constant(lower(low[0]), lower(high[0]), index));
        low[0] = lift(low_limb(raised));
        high[0] = lift(high_limb(raised));
        Limb low_total = low[WIDTH - 1], high_total = high[WIDTH - 1];
        UNROLL
        for (int i = WIDTH - 2; i >= 0; i--) {
            low_total += low[i];
            high_total += high[i];
        }
        UNROLL
        for (int i = 0; i < WIDTH; i++) {
            fraction_add(low + i, high + i, DIAGONAL_NUMERATORS[i], DIAGONAL_SHIFTS[i], low_total,
                         high_total);
        }
    }
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        low[i] = lower(low[i]);
        high[i] = lower(high[i]);
    }
}

// ROUND_CONSTANTS has a row for each full round, a row of zeros, then the partial rounds'.
FN void permute_state(u64* state, u32 wanted) {
    ROLLED
    for (u32 round = 0;; round++) {
        Limb low[WIDTH], high[WIDTH];
        UNROLL
        for (int i = 0; i < WIDTH; i++) {
            low[i] = low_limb(state[i]);
            high[i] = high_limb(state[i]);
        }
        mix_external(low);
        mix_external(high);
        if (round == FULL_ROUNDS / 2) partial_rounds(low, high);
        UNROLL
        for (int i = 0; i < WIDTH; i++) {
            state[i] = join_with_constant(low[i], high[i], WIDTH * round + i);
        }
        if (round == FULL_ROUNDS) break;
        UNROLL
        for (int i = 0; i < WIDTH; i++) state[i] = sbox(state[i]);
    }
}
