// Runs walks in residues, in Montgomery form, with a thread for each pair of a walk and a prime.
#include "rns/kernels/power.cuh"

#define VALUE_ADD(a, b) add_mod(a, b, modulus.p)
#define VALUE_SUB(a, b) sub_mod(a, b, modulus.p)
#define VALUE_MUL(a, b) montgomery_mul(a, b, modulus.p, modulus.negative_inverse)
#define VALUE_DOT(a, b, c, d) \
    montgomery_reduce((u64)(a) * (b) + (u64)(c) * (d), modulus.p, modulus.negative_inverse)
#include "rns/kernels/circuit.h"

#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)

// An integer, by Horner's rule from its sign down.
FN u32 from_limbs(GLOBAL const u32* limbs, u32 n_limbs, u32 is_signed, Modulus modulus) {
    const u32 radix = modulus.p == 2 ? 0 : modulus.r_squared;
    u32 value = (is_signed & limbs[n_limbs - 1] >> 31) ? modulus.p - modulus.one : 0;
    ROLLED
    for (u32 j = n_limbs; j-- > 0;) {
        value = VALUE_ADD(VALUE_MUL(value, radix), VALUE_MUL(limbs[j], modulus.r_squared));
    }
    return value;
}

KERNEL(THREADS, 1)
void walk(GLOBAL const Recurrence* RESTRICT code, GLOBAL const Modulus* RESTRICT moduli,
          u32 n_primes, u64 n_walks, GLOBAL const u32* RESTRICT walk_inputs, u32 walk_limbs,
          u32 walk_signed, GLOBAL const u32* RESTRICT shared_inputs, u32 shared_limbs, u32 depth,
          u32 first_snapshot, u32 second_snapshot, GLOBAL u32* RESTRICT residues, u64 stride,
          GLOBAL u32* pole_masks, GLOBAL u32* RESTRICT scratch) {
#if COMPILED
    u32 slots[FIELD(n_slots)];
#else
    GLOBAL u32* const slots = scratch + global_index();
    const u64 slot_stride = global_size();
#endif
    for (u64 lane = global_index(); lane < n_primes * n_walks; lane += global_size()) {
        const u64 prime = lane / n_walks, walk = lane - prime * n_walks;
        const Modulus modulus = moduli[prime];
        SLOT(0) = 0;
        SLOT(1) = modulus.one;
        UNROLL_IF_COMPILED
        for (u32 i = 0; i < FIELD(n_per_walk) + FIELD(n_shared); ++i) {
            SLOT(2 + i) = from_limbs(INPUT(walk, i), INPUT_LENGTH(i), INPUT_IS_SIGNED(i), modulus);
        }
        RUN(setup)
        ROLLED
        for (u32 round = 0; round < FIELD(warm_up_rounds); ++round) RUN(warm_up)

        u32 steps_before_pole = 0;
        UNROLL_BY(STEPS_AT_ONCE)
        for (u32 t = 0; t < depth; ++t) {
            RUN(step)
            steps_before_pole += SLOT(FIELD(scale)) != 0;
        }

        u32 factor = 1;  // Not in Montgomery form, so that its products leave that form.
        if (FIELD(scale) != 1) {
            factor = VALUE_MUL(montgomery_power(SLOT(FIELD(scale)), modulus.p - 2, modulus), 1);
            if (steps_before_pole < depth) {
                atomic_or_u32(pole_masks + walk,
                              pole_mask_of(steps_before_pole, first_snapshot, second_snapshot));
            }
        }
        GLOBAL u32* const target = residues + prime * stride + walk * FIELD(n_outputs);
        UNROLL_IF_COMPILED
        for (u32 i = 0; i < FIELD(n_outputs); ++i) {
            target[i] = VALUE_MUL(SLOT(FIELD(first_output) + i), factor);
        }
    }
}

KERNEL(THREADS, 1)
void clear_dead_walks(u64 n_walks, GLOBAL const u32* pole_masks, GLOBAL u8* alive,
                      GLOBAL u32* residues, u64 stride, u32 n_primes, u32 n_outputs) {
    if (global_index() < n_walks) {
        clear_if_dead(global_index(), pole_masks, alive, residues, stride, n_primes, n_outputs);
    }
}
