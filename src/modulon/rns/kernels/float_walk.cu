// Walks in wide floats: a thread for each walk.
#define STOPS_AT(turn) false  // Only the CPU can be interrupted inside a kernel.
#include "rns/kernels/shadow.cuh"

KERNEL(THREADS, 1)
void walk(GLOBAL const Recurrence* RESTRICT code, u64 n_walks, GLOBAL const u32* own, u32 own_limbs,
          u32 own_signed, GLOBAL const u32* common, u32 shared_limbs, u32 first_snapshot,
          u32 second_snapshot, GLOBAL const u32* obituaries, GLOBAL double* log_norms,
          GLOBAL double* ratios, u64 stride, GLOBAL u32* doubts, GLOBAL Pair* RESTRICT scratch) {
    for (u64 walk = global_index(); walk < n_walks; walk += global_size()) {
        shadow_walk(walk, code, own, own_limbs, own_signed, common, shared_limbs, first_snapshot,
                    second_snapshot, obituaries[walk], log_norms, ratios, stride, doubts,
                    scratch + global_index(), global_size());
    }
}
