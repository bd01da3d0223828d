// Estimates the scores of walks in floating point, one walk at a time. float_walk.h has the method.
#include <stdlib.h>

#include "device/kernels/host_prelude.hpp"

namespace modulon {
namespace {

#define COMPILED 0
#include "rns/kernels/float_walk.h"

// True if memory ran out.
bool walk(u64 begin, u64 end, const Recurrence* code, const u32* walk_inputs, u32 walk_limbs,
          u32 walk_signed, const u32* shared_inputs, u32 shared_limbs, u32 first_snapshot,
          u32 second_snapshot, const u32* pole_masks, double* log_norms, double* ratios, u64 stride,
          u32* inaccurate) {
    Checked* const slots = (Checked*)malloc(code->n_slots * sizeof(Checked));
    if (slots == nullptr) return true;
    for (u64 n = begin; n < end; ++n) {
        score_walk(n, code, walk_inputs, walk_limbs, walk_signed, shared_inputs, shared_limbs,
                   first_snapshot, second_snapshot, pole_masks[n], log_norms, ratios, stride,
                   inaccurate, slots, 1);
    }
    free(slots);
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL(walk));

}  // namespace modulon
