// The Poseidon2 permutation on a GPU, with a whole state in one thread. In the partial rounds, all
// but the S-box's element stay in limbs.
#include "hashes/kernels/limbs.cuh"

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

// x^7 plus a constant, in limbs from 0 to 4 phi. A linear layer comes next, so the last product is
// not reduced: its words are divided by 2^64 as they are, by 1 / phi = 1 - phi and
// 1 / phi^2 = -phi. The constant is a spare operand of additions that are needed anyway, and
// cancels the 2 phi that keeps the high limb positive.
FN void sbox_to_limbs(u64 x, u32 index, Limb* low, Limb* high) {
    const u64 squared = montgomery_square(x), addend = SBOX_ADDENDS[index];
    u32 t[4];
    product_words(montgomery_square(squared), montgomery_multiply(squared, x), t);
    *low = to_limb((u64)t[2] + t[1] + (u32)addend);
    *high = to_limb((U64(2) << 32 | t[3]) + (addend >> 32) - t[0] - t[1]);
}

// The sum is reduced in every round, so the elements grow apart. After four rounds their sum is
// below 2^41 with 12 bits after the point, which a double still holds: so they are reduced after
// every fifth. The S-box's element needs no reduction: it stays whole, and below 9 phi in size.
FN void partial_rounds(Limb* low, Limb* high) {
    UNROLL
    for (int i = 1; i < WIDTH; i++) low[i] = lift(low[i]), high[i] = lift(high[i]);
    ROLLED
    for (u32 round = 0;;) {
        UNROLL
        for (int i = 1; i < WIDTH; i++) reduce_limbs(low + i, high + i);
        if (round == PARTIAL_ROUNDS) break;
        const u32 end = round + 5 < PARTIAL_ROUNDS ? round + 5 : PARTIAL_ROUNDS;
        ROLLED
        do {
            const u64 x = join_with_constant(low[0], high[0], 2 * WIDTH + round);
            sbox_to_limbs(x, WIDTH * FULL_ROUNDS - 1, low, high);  // that constant is zero
            Limb low_total = low[1], high_total = high[1];
            UNROLL
            for (int i = 2; i < WIDTH; i++) low_total += low[i], high_total += high[i];
            low_total += lift(low[0]), high_total += lift(high[0]);
            reduce_limbs(&low_total, &high_total);
            low[0] = scale_add(low[0], DIAGONAL_NUMERATORS[0], lower(low_total));
            high[0] = scale_add(high[0], DIAGONAL_NUMERATORS[0], lower(high_total));
            UNROLL
            for (int i = 1; i < WIDTH; i++) {
                fraction_add(low + i, high + i, DIAGONAL_NUMERATORS[i], DIAGONAL_SHIFTS[i],
                             low_total, high_total);
            }
        } while (++round < end);
    }
    UNROLL
    for (int i = 1; i < WIDTH; i++) low[i] = lower(low[i]), high[i] = lower(high[i]);
}

// ROUND_CONSTANTS has the first row of each half of the full rounds, then the partial rounds'. The
// other rows are added a linear layer early, as SBOX_ADDENDS.
FN void permute_state(u64* state, u32 wanted) {
    Limb low[WIDTH], high[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) low[i] = low_limb(state[i]), high[i] = high_limb(state[i]);
    mix_external(low);
    mix_external(high);
    ROLLED
    for (u32 side = 0; side < 2; side++) {
        if (side) partial_rounds(low, high);
        UNROLL
        for (int i = 0; i < WIDTH; i++) add_constant(low + i, high + i, WIDTH * side + i);
        ROLLED
        for (u32 round = FULL_ROUNDS / 2 * side; round < FULL_ROUNDS / 2 * (side + 1); round++) {
            UNROLL
            for (int i = 0; i < WIDTH; i++) {
                sbox_to_limbs(join(low[i], high[i]), WIDTH * round + i, low + i, high + i);
            }
            mix_external(low);
            mix_external(high);
        }
    }
    UNROLL
    for (int i = 0; i < WIDTH; i++) state[i] = join(low[i], high[i]);
}
