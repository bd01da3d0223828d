// Estimates the scores of walks in floating point, a walk to a thread. float_walk.h has the method.
#define INTERRUPTED_AT(turn) false  // Only the CPU can be interrupted inside a kernel.
#include "rns/kernels/float_walk.h"

KERNEL(THREADS, 1)
void walk(GLOBAL const Recurrence* RESTRICT code, u64 n_walks, GLOBAL const u32* walk_inputs,
          u32 walk_limbs, u32 walk_signed, GLOBAL const u32* shared_inputs, u32 shared_limbs,
          u32 first_snapshot, u32 second_snapshot, GLOBAL const u32* pole_masks,
          GLOBAL double* log_norms, GLOBAL double* ratios, u64 stride, GLOBAL u32* inaccurate,
          GLOBAL Checked* RESTRICT scratch) {
    for (u64 walk = global_index(); walk < n_walks; walk += global_size()) {
        score_walk(walk, code, walk_inputs, walk_limbs, walk_signed, shared_inputs, shared_limbs,
                   first_snapshot, second_snapshot, pole_masks[walk], log_norms, ratios, stride,
                   inaccurate, scratch + global_index(), global_size());
    }
}
