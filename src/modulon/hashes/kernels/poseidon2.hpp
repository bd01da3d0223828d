// The Poseidon2 permutation on a CPU, with one state in each lane.
#pragma once

#include "hashes/kernels/limbs.hpp"

namespace modulon {
namespace {

// A partial round multiplies sizes by 16 at most, and in doubles adds three bits after the point.
// From 32 bits, three rounds fit the 53 of a double.
constexpr int PARTIAL_ROUNDS_PER_REDUCTION = 3;

class Poseidon2 {
  public:
    // The table holds the constants of the full rounds, then those of the partial rounds.
    explicit Poseidon2(const u64* table) {
        for (Constant& constant : full) constant = Constant(*table++);
        for (Constant& constant : partial) constant = Constant(*table++);
    }

    // Takes sums of size up to 120, and leaves reduced values.
    NOINLINE void permute(Packed* state, u32 wanted, bool /* one_lane */) const {
        ROLLED
        for (int round = 0; round <= FULL_ROUNDS; round++) {
            mix_external(state);
            if (round == FULL_ROUNDS) break;
            if (round == FULL_ROUNDS / 2) partial_rounds(state);
            const Constant* constants = full + WIDTH * round;
            for (int i = 0; i < WIDTH; i++) state[i] = reduce(state[i] + constants[i].packed());
            sbox_layer(state);
        }
        for (int i = 0; i < WIDTH; i++) {
            if (wanted & quartet_of(i)) state[i] = reduce(state[i]);
        }
    }

  private:
    // Each product is taken across the whole state, so that neighbours are independent.
    static INLINE void sbox_layer(Packed* state) {
        Packed squared[WIDTH];
        for (int i = 0; i < WIDTH; i++) squared[i] = square(state[i]);
        for (int i = 0; i < WIDTH; i++) {
            state[i] = state[i] * squared[i];
            squared[i] = square(squared[i]);
        }
        for (int i = 0; i < WIDTH; i++) state[i] = state[i] * squared[i];
    }

    INLINE void partial_rounds(Packed* state) const {
        ROLLED
        for (int round = 0; round < PARTIAL_ROUNDS; round++) {
            state[0] = tighten(sbox(reduce_fraction(state[0] + partial[round].packed())));
            if (round % PARTIAL_ROUNDS_PER_REDUCTION == 0) {
                for (int i = 1; i < WIDTH; i++) state[i] = reduce_fraction(state[i]);
            }
            Packed total = state[WIDTH - 1];
            UNROLL
            for (int i = WIDTH - 2; i >= 0; i--) total = total + state[i];
            UNROLL
            for (int i = 0; i < WIDTH; i++) {
                state[i] =
                    fraction_add(state[i], DIAGONAL_NUMERATORS[i], DIAGONAL_SHIFTS[i], total);
            }
        }
        for (int i = 0; i < WIDTH; i++) state[i] = reduce_fraction(state[i]);
    }

#if defined(ISA_PORTABLE)
    // x numerator / 2^shift + y. As p = 1 modulo phi, a small multiple of p makes x divisible.
    static INLINE Packed fraction_add(Packed x, int numerator, int shift, Packed y) {
        const i128 excess = x.value & ((1 << shift) - 1);
        return scale_add({(x.value - excess * GOLDILOCKS_P) >> shift}, numerator, y);
    }

    static INLINE Packed reduce_fraction(Packed x) { return reduce(x); }
#else
    // A binary fraction is as good a field element as a whole number, while it fits a double.
    static INLINE Packed fraction_add(Packed x, int numerator, int shift, Packed y) {
        const double factor = double(numerator) / (1 << shift);
        return {fused(x.low, factor, y.low), fused(x.high, factor, y.high)};
    }

    // (1, phi - 1) and (phi, -1) both stand for zero, and so do their fractions. Subtracting the
    // right ones leaves halves that are whole and reduced.
    static INLINE Packed reduce_fraction(Packed x) {
        const F64s low = fused(x.high, -INVERSE_PHI, x.low) + ROUND_TO_ONE - ROUND_TO_ONE;
        const F64s middle = fused(x.low - low, 1 - PHI, x.high);
        const F64s high = fused(low, INVERSE_PHI, middle) + ROUND_TO_ONE - ROUND_TO_ONE;
        return {fused(high - middle, -PHI, low), high};
    }
#endif

    Constant full[FULL_ROUNDS * WIDTH], partial[PARTIAL_ROUNDS];
};

}  // namespace
}  // namespace modulon
