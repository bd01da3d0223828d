// The CPU's kernels in wide floats, from the same text as the GPU's.
#include <stdlib.h>

#include "device/kernels/host_prelude.hpp"

namespace modulon {
namespace {

#include "rns/kernels/estimate.cuh"
#include "rns/kernels/shadow.cuh"

// True if memory ran out.
bool shadow(u64 begin, u64 end, const Recurrence* code, const u32* own, u32 own_limbs,
            u32 own_signed, const u32* common, u32 shared_limbs, u32 first_snapshot,
            u32 second_snapshot, const u32* obituaries, double* log_norms, double* ratios,
            u64 stride, u32* doubts) {
    Pair* const slots = (Pair*)malloc(code->n_slots * sizeof(Pair));
    if (slots == nullptr) return true;
    for (u64 walk = begin; walk < end; ++walk) {
        shadow_walk(walk, code, own, own_limbs, own_signed, common, shared_limbs, first_snapshot,
                    second_snapshot, obituaries[walk], log_norms, ratios, stride, doubts, slots, 1);
    }
    free(slots);
    return false;
}

void estimate(u64 begin, u64 end, u64 count, u32 what, const u32* digits, const u32* divisors,
              const Place* places, u32 n_primes, u8* results) {
    for (u64 n = begin; n < end; ++n) {
        estimate_number(n, what, digits, divisors, count, places, n_primes, results);
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(shadow), KERNEL(estimate));

}  // namespace modulon
