// A walk's shadow: its recurrence over the integers, in wide floats. Shared by the GPU and the CPU.
#include "rns/wide.cuh"

#define VALUE_ADD(a, b) wide_add(a, b)
#define VALUE_SUB(a, b) wide_sub(a, b)
#define VALUE_MUL(a, b) wide_mul(a, b)
#define VALUE_DOT(a, b, c, d) wide_add(wide_mul(a, b), wide_mul(c, d))
#include "rns/machine.cuh"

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
// `missed` is the walk's obituary.
FN void shadow_walk(u64 walk, GLOBAL const Recurrence* code, GLOBAL const u32* own, u32 own_limbs,
                    u32 own_signed, GLOBAL const u32* common, u32 shared_limbs, u32 first_snapshot,
                    u32 second_snapshot, u32 missed, GLOBAL double* log_norms,
                    GLOBAL double* ratios, u64 stride, GLOBAL Wide* scratch, u64 slot_stride) {
#if COMPILED
    Wide slots[FIELD(n_slots)];
#else
    GLOBAL Wide* const slots = scratch;
#endif
    SLOT(0) = wide(0, 0);
    SLOT(1) = wide(1, 0);
    OVER_SLOTS
    for (u32 i = 0; i < FIELD(n_own) + FIELD(n_shared); ++i) {
        SLOT(2 + i) = wide_from_limbs(INPUT(walk, i), INPUT_LENGTH(i), INPUT_IS_SIGNED(i));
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

        Wide squares = SLOT(0);
        OVER_SLOTS
        for (u32 i = FIELD(first_output); i < FIELD(first_output) + FIELD(n_outputs); ++i) {
            squares = wide_add(squares, wide_mul(SLOT(i), SLOT(i)));
        }
        const Wide below = SLOT(FIELD(first_output));
        const Wide above = SLOT(FIELD(n_outputs) > 1 ? FIELD(first_output) + 1 : 0);
        const double ratio = below.mantissa == 0 ? INFINITE : wide_ratio(above, below);
        const double log_norm = wide_log(squares) / 2 - wide_log(SLOT(FIELD(scale)));
        const u32 dead = missed & (snapshot ? MISSED_SECOND_SNAPSHOT : MISSED_FIRST_SNAPSHOT);
        log_norms[snapshot * stride + walk] = dead ? NOT_A_NUMBER : log_norm;
        ratios[snapshot * stride + walk] = dead ? NOT_A_NUMBER : ratio <= 0 ? 0 - ratio : ratio;
    }
}
