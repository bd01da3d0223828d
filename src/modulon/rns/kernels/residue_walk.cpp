// Runs walks in residues, in Montgomery form, with a SIMD lane for each pair of a walk and a prime.
#include <stdlib.h>

#include "device/kernels/host_prelude.hpp"
#include "rns/kernels/lanes.hpp"

namespace modulon {
namespace {

#define COMPILED 0
#define VALUE_ADD(a, b) add_mod(a, b, modulus.p)
#define VALUE_SUB(a, b) sub_mod(a, b, modulus.p)
#define VALUE_MUL(a, b) modulus.multiply(a, b)
#define VALUE_DOT(a, b, c, d) modulus.reduce(multiply_wide(a, b) + multiply_wide(c, d))
#include "rns/kernels/circuit.h"

// Integers, by Horner's rule from their signs down.
INLINE U32s from_limbs(const u32* const* limbs, u32 n_limbs, u32 is_signed,
                       const ModulusLanes& modulus) {
    const U32s radix = modulus.p == 2 ? U32s{} : modulus.r_squared;
    U32s value{};
    for (u32 j = n_limbs; j-- > 0;) {
        const U32s limb = gather([&](int lane) { return limbs[lane][j]; });
        if (is_signed && j == n_limbs - 1) value = (I32s)limb < 0 ? modulus.p - modulus.one : value;
        value = VALUE_ADD(VALUE_MUL(value, radix), modulus.to_montgomery(limb));
    }
    return value;
}

// Items are lanes, walk by walk within a prime. True if memory ran out.
bool walk(u64 begin, u64 end, const Recurrence* code, const Modulus* moduli, u64 n_walks,
          const u32* walk_inputs, u32 walk_limbs, u32 walk_signed, const u32* shared_inputs,
          u32 shared_limbs, u32 depth, u32 first_snapshot, u32 second_snapshot, u32* residues,
          u64 stride, u32* pole_masks) {
    constexpr u64 slot_stride = 1;
    U32s* const slots = (U32s*)aligned_alloc(sizeof(U32s), code->n_slots * sizeof(U32s));
    if (slots == nullptr) return true;
    for (; begin < end; begin += WORD_LANES) {
        u64 primes[WORD_LANES], walks[WORD_LANES];
        for (int lane = 0; lane < WORD_LANES; ++lane) {
            const u64 item = min(begin + lane, end - 1);
            primes[lane] = item / n_walks;
            walks[lane] = item % n_walks;
        }
        const ModulusLanes modulus(moduli, primes);
        SLOT(0) = U32s{};
        SLOT(1) = modulus.one;
        for (u32 i = 0; i < code->n_per_walk + code->n_shared; ++i) {
            const u32* limbs[WORD_LANES];
            for (int lane = 0; lane < WORD_LANES; ++lane) limbs[lane] = INPUT(walks[lane], i);
            SLOT(2 + i) = from_limbs(limbs, INPUT_LENGTH(i), INPUT_IS_SIGNED(i), modulus);
        }
        RUN(setup)
        for (u32 round = 0; round < code->warm_up_rounds; ++round) RUN(warm_up)

        U32s steps_before_pole{};
        for (u32 t = 0; t < depth && !INTERRUPTED_AT(t); ++t) {
            RUN(step)
            steps_before_pole -= (U32s)(SLOT(code->scale) != 0);
        }

        U32s factor = splat<U32s>(1u);  // Not in Montgomery form, so its products leave that form.
        if (code->scale != 1) {
            factor = modulus.from_montgomery(modulus.power(SLOT(code->scale), modulus.p - 2));
        }
        const int n_lanes = min<u64>(WORD_LANES, end - begin);
        for (u32 i = 0; i < code->n_outputs; ++i) {
            const U32s output = VALUE_MUL(SLOT(code->first_output + i), factor);
            for (int lane = 0; lane < n_lanes; ++lane) {
                residues[primes[lane] * stride + walks[lane] * code->n_outputs + i] = output[lane];
            }
        }
        for (int lane = 0; lane < n_lanes; ++lane) {
            if (steps_before_pole[lane] == depth) continue;
            const u32 mask = pole_mask_of(steps_before_pole[lane], first_snapshot, second_snapshot);
            __atomic_fetch_or(pole_masks + walks[lane], mask, __ATOMIC_RELAXED);
        }
    }
    free(slots);
    return false;
}

void clear_dead_walks(u64 begin, u64 end, const u32* pole_masks, u8* alive, u32* residues,
                      u64 stride, u32 n_primes, u32 n_outputs) {
    for (u64 walk = begin; walk < end; ++walk) {
        clear_if_dead(walk, pole_masks, alive, residues, stride, n_primes, n_outputs);
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(walk), KERNEL(clear_dead_walks));

}  // namespace modulon
