// A walk's shadow: its recurrence over the integers, in wide floats. Shared by the GPU and the CPU.
//
// A product that cancels loses digits, and intervals would widen at every step. So a second copy of
// the walk has errors 2^24 times as large, at random. Where the two agree to 8 bits, the first has
// about 32 right; where they do not, Python works the scores out exactly.
#include "rns/kernels/wide.cuh"

#define NOISE_BITS 24
#define AGREEING_BITS 8

typedef struct {
    Wide plain, noisy;
} Pair;

// Integers below 2^53 were not rounded, so they stay as they are, and can cancel to exactly 0.
FN Wide perturbed(Wide x, u32* random) {
    *random = *random * 1664525u + 1013904223u;
    const u32 noise = x.exponent < 53 ? 0 : *random >> (32 - NOISE_BITS);
    x.mantissa = double_from_bits(bits_of_double(x.mantissa) ^ noise);
    return x;
}

FN Pair pair(Wide plain, Wide noisy, u32* random) {
    const Pair both = {plain, perturbed(noisy, random)};
    return both;
}

#define PAIRED(operation, a, b) \
    pair(operation(a.plain, b.plain), operation(a.noisy, b.noisy), random)

FN Pair pair_dot(Pair a, Pair b, Pair c, Pair d, u32* random) {
    const Pair first = PAIRED(wide_mul, a, b);
    const Pair second = PAIRED(wide_mul, c, d);
    return PAIRED(wide_add, first, second);
}

FN bool agrees(Pair x) {
    const Wide difference = wide_sub(x.plain, x.noisy);
    return difference.mantissa == 0 || difference.exponent < x.plain.exponent - AGREEING_BITS;
}

#define VALUE_ADD(a, b) PAIRED(wide_add, a, b)
#define VALUE_SUB(a, b) PAIRED(wide_sub, a, b)
#define VALUE_MUL(a, b) PAIRED(wide_mul, a, b)
#define VALUE_DOT(a, b, c, d) pair_dot(a, b, c, d, random)
#include "rns/kernels/machine.cuh"

// An integer, by Horner's rule from its sign down.
FN Wide wide_from_limbs(GLOBAL const u32* limbs, u32 n_limbs, u32 is_signed) {
    const u32 top = limbs[n_limbs - 1];
    Wide value = wide(is_signed ? (double)(i32)top : (double)top, 0);
    ROLLED
    for (u32 j = n_limbs - 1; j-- > 0;) {
        value = wide_add(wide(value.mantissa, value.exponent + 32), wide((double)limbs[j], 0));
    }
    return value;
}

// Writes, for both snapshots, the log of the outputs' norm and |output 1 / output 0|.
// `missed` is the walk's obituary. Sets bit i of its `doubts` if snapshot i may have lost its
// digits.
FN void shadow_walk(u64 walk, GLOBAL const Recurrence* code, GLOBAL const u32* own, u32 own_limbs,
                    u32 own_signed, GLOBAL const u32* common, u32 shared_limbs, u32 first_snapshot,
                    u32 second_snapshot, u32 missed, GLOBAL double* log_norms,
                    GLOBAL double* ratios, u64 stride, GLOBAL u32* doubts, GLOBAL Pair* scratch,
                    u64 slot_stride) {
#if COMPILED
    Pair slots[FIELD(n_slots)];
#else
    GLOBAL Pair* const slots = scratch;
#endif
    u32 seed = 0;
    u32* const random = &seed;
    SLOT(0) = pair(wide(0, 0), wide(0, 0), random);
    SLOT(1) = pair(wide(1, 0), wide(1, 0), random);
    OVER_SLOTS
    for (u32 i = 0; i < FIELD(n_own) + FIELD(n_shared); ++i) {
        const Wide input = wide_from_limbs(INPUT(walk, i), INPUT_LENGTH(i), INPUT_IS_SIGNED(i));
        SLOT(2 + i) = pair(input, input, random);
    }
    RUN(setup)

    u32 t = 0;
    ROLLED
    for (u32 turn = 0; turn < 2; ++turn) {
        const u32 snapshot = turn ^ (second_snapshot < first_snapshot);
        const u32 depth = snapshot ? second_snapshot : first_snapshot;
        ROLLED
        for (; t < depth; ++t) {
            if (STOPS_AT(t)) return;
            RUN(step)
        }

        Pair squares = SLOT(0);
        OVER_SLOTS
        for (u32 i = FIELD(first_output); i < FIELD(first_output) + FIELD(n_outputs); ++i) {
            const Pair square = VALUE_MUL(SLOT(i), SLOT(i));
            squares = VALUE_ADD(squares, square);
        }
        const Pair below = SLOT(FIELD(first_output)), scale = SLOT(FIELD(scale));
        const Pair above = SLOT(FIELD(n_outputs) > 1 ? FIELD(first_output) + 1 : 0);
        const double ratio =
            below.plain.mantissa == 0 ? INFINITE : wide_ratio(above.plain, below.plain);
        const double log_norm = wide_log(squares.plain) / 2 - wide_log(scale.plain);
        const u32 dead = missed & (snapshot ? MISSED_SECOND_SNAPSHOT : MISSED_FIRST_SNAPSHOT);
        if (!dead && !(agrees(squares) && agrees(below) && agrees(above) && agrees(scale)))
            doubts[walk] |= 1 << snapshot;
        log_norms[snapshot * stride + walk] = dead ? NOT_A_NUMBER : log_norm;
        ratios[snapshot * stride + walk] = dead ? NOT_A_NUMBER : ratio <= 0 ? 0 - ratio : ratio;
    }
}
