// Estimates a walk's scores by running its recurrence in floats with an extended exponent.
//
// A product that cancels loses digits, and intervals would widen at every step. So a second copy of
// the walk has errors 2^24 times as large, at random. Where the two agree to 8 bits, the first has
// about 32 right; where they do not, Python works the scores out exactly.
#include "bigint/kernels/extended_float.h"

#define NOISE_BITS 24
#define AGREEING_BITS 8

// A value, with the perturbed copy that checks it.
typedef struct {
    ExtendedFloat plain, noisy;
} Checked;

// Integers below 2^53 were not rounded, so they stay as they are, and can cancel to exactly 0.
FN ExtendedFloat perturbed(ExtendedFloat x, u32* random) {
    *random = *random * 1664525u + 1013904223u;
    const u32 noise = x.exponent < 53 ? 0 : *random >> (32 - NOISE_BITS);
    x.mantissa = double_from_bits(bits_of_double(x.mantissa) ^ noise);
    return x;
}

FN Checked checked(ExtendedFloat plain, ExtendedFloat noisy, u32* random) {
    const Checked both = {plain, perturbed(noisy, random)};
    return both;
}

#define ON_BOTH(operation, a, b) \
    checked(operation(a.plain, b.plain), operation(a.noisy, b.noisy), random)

FN Checked checked_dot(Checked a, Checked b, Checked c, Checked d, u32* random) {
    const Checked first = ON_BOTH(extended_mul, a, b);
    const Checked second = ON_BOTH(extended_mul, c, d);
    return ON_BOTH(extended_add, first, second);
}

FN bool agrees(Checked x) {
    const ExtendedFloat difference = extended_sub(x.plain, x.noisy);
    return difference.mantissa == 0 || difference.exponent < x.plain.exponent - AGREEING_BITS;
}

#define VALUE_ADD(a, b) ON_BOTH(extended_add, a, b)
#define VALUE_SUB(a, b) ON_BOTH(extended_sub, a, b)
#define VALUE_MUL(a, b) ON_BOTH(extended_mul, a, b)
#define VALUE_DOT(a, b, c, d) checked_dot(a, b, c, d, random)
#include "rns/kernels/circuit.h"

// An integer, by Horner's rule from its sign down.
FN ExtendedFloat extended_from_limbs(GLOBAL const u32* limbs, u32 n_limbs, u32 is_signed) {
    const u32 top = limbs[n_limbs - 1];
    ExtendedFloat value = extended(is_signed ? (double)(i32)top : (double)top, 0);
    ROLLED
    for (u32 j = n_limbs - 1; j-- > 0;) {
        value = extended_add(extended(value.mantissa, value.exponent + 32),
                             extended((double)limbs[j], 0));
    }
    return value;
}

// Writes, for both snapshots, the log of the outputs' norm and |output 1 / output 0|.
// Sets bit i of the walk's word in `inaccurate` if snapshot i may have lost its digits.
FN void score_walk(u64 walk, GLOBAL const Recurrence* code, GLOBAL const u32* walk_inputs,
                   u32 walk_limbs, u32 walk_signed, GLOBAL const u32* shared_inputs,
                   u32 shared_limbs, u32 first_snapshot, u32 second_snapshot, u32 pole_mask,
                   GLOBAL double* log_norms, GLOBAL double* ratios, u64 stride,
                   GLOBAL u32* inaccurate, GLOBAL Checked* scratch, u64 slot_stride) {
#if COMPILED
    Checked slots[FIELD(n_slots)];
#else
    GLOBAL Checked* const slots = scratch;
#endif
    u32 seed = 0;
    u32* const random = &seed;
    SLOT(0) = checked(extended(0, 0), extended(0, 0), random);
    SLOT(1) = checked(extended(1, 0), extended(1, 0), random);
    UNROLL_IF_COMPILED
    for (u32 i = 0; i < FIELD(n_per_walk) + FIELD(n_shared); ++i) {
        const ExtendedFloat input =
            extended_from_limbs(INPUT(walk, i), INPUT_LENGTH(i), INPUT_IS_SIGNED(i));
        SLOT(2 + i) = checked(input, input, random);
    }
    RUN(setup)

    u32 t = 0;
    ROLLED
    for (u32 turn = 0; turn < 2; ++turn) {
        const u32 snapshot = turn ^ (second_snapshot < first_snapshot);
        const u32 depth = snapshot ? second_snapshot : first_snapshot;
        ROLLED
        for (; t < depth; ++t) {
            if (INTERRUPTED_AT(t)) return;
            RUN(step)
        }

        Checked squares = SLOT(0);
        UNROLL_IF_COMPILED
        for (u32 i = FIELD(first_output); i < FIELD(first_output) + FIELD(n_outputs); ++i) {
            const Checked square = VALUE_MUL(SLOT(i), SLOT(i));
            squares = VALUE_ADD(squares, square);
        }
        const Checked below = SLOT(FIELD(first_output)), scale = SLOT(FIELD(scale));
        const Checked above = SLOT(FIELD(n_outputs) > 1 ? FIELD(first_output) + 1 : 0);
        const double ratio =
            below.plain.mantissa == 0 ? INFINITE : extended_ratio(above.plain, below.plain);
        const double log_norm = extended_log(squares.plain) / 2 - extended_log(scale.plain);
        const u32 dead =
            pole_mask & (snapshot ? POLE_BEFORE_SECOND_SNAPSHOT : POLE_BEFORE_FIRST_SNAPSHOT);
        if (!dead && !(agrees(squares) && agrees(below) && agrees(above) && agrees(scale)))
            inaccurate[walk] |= 1 << snapshot;
        log_norms[snapshot * stride + walk] = dead ? NOT_A_NUMBER : log_norm;
        ratios[snapshot * stride + walk] = dead ? NOT_A_NUMBER : ratio <= 0 ? 0 - ratio : ratio;
    }
}
