// Runs walk.h on a GPU: a walk to a thread, with the tape compiled in and the slots in registers.
#define LANES 1
#if BACKEND_HIP
#define magnitude __builtin_fabs
#else
#define magnitude fabs
#endif
#define UNROLL_SLOTS UNROLL
#define EACH_LANE for (u32 lane = 0; lane < LANES; ++lane)

#include "cmf/floats/kernels/walk.h"

FN void run_section(Tape tape, Layout at, double* slots, u32 section) {
    const u32 lane = 0;
    switch (section) {
#include "generated.cuh"
    }
}

// A record begins as a row of `points`, a row of `trajectories` and zeros.
KERNEL(THREADS, 1)
void start(GLOBAL double* records, u64 n_walks, GLOBAL const double* points,
           GLOBAL const double* trajectories, GLOBAL const u32* pairs) {
    const Layout at = {LAYOUT};
    const u64 walk = global_index() / record_length(at), slot = global_index() % record_length(at);
    if (walk >= n_walks) return;
    const u64 point = pairs[walk], trajectory = pairs[n_walks + walk];
    double value = 0;
    if (slot < at.weight) {
        value = points[point * at.weight + slot];
    } else if (slot < at.left) {
        value = trajectories[trajectory * (at.left - at.weight) + slot - at.weight];
    }
    records[global_index()] = value;
}

// `terms` has `n_terms` doubles for each word of each thread.
KERNEL(THREADS, MIN_GROUPS)
void advance(GLOBAL const u32* walks, u64 n_walks, GLOBAL double* readings, u32 begins, u32 n_steps,
             GLOBAL double* records, GLOBAL u32* statuses, GLOBAL const u32* code,
             GLOBAL const double* constants, u32 n_terms, GLOBAL double* terms) {
    const Tape tape = {(GLOBAL const Code*)code, constants};
    const Layout at = {LAYOUT};
    const Series series = {terms + global_index(), global_size(), n_terms};
    for (u64 i = global_index(); i < n_walks; i += global_size()) {
        double slots[N_WORDS];
        advance_lanes(tape, at, slots, walks + i, 1, records, statuses, readings, begins, n_steps,
                      series);
    }
}
