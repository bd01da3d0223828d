// The float walk on a GPU: a walk to a thread, with the tape compiled in and the slots in
// registers.
#define LANES 1
#define UNROLL_SLOTS UNROLL
#define EACH_LANE for (u32 lane = 0; lane < LANES; ++lane)

#include "cmf/floats/walk.h"

FN void run_section(Tape tape, double* file, u32 section) {
    switch (section) {
#include "generated.cuh"
    }
}

// A record begins as a row of `points`, a row of `trajectories` and zeros.
KERNEL(THREADS, 1)
void start(GLOBAL double* records, u64 n_walks, GLOBAL const double* points,
           GLOBAL const double* trajectories, GLOBAL const u32* pairs) {
    const Layout at = {LAYOUT};
    const u64 walk = global_index() / at.way, slot = global_index() % at.way;
    if (walk >= n_walks) return;
    const u64 point = pairs[walk], trajectory = pairs[n_walks + walk];
    double value = 0;
    if (slot < at.trajectory) {
        value = points[point * at.trajectory + slot];
    } else if (slot < at.left) {
        value = trajectories[trajectory * at.n_axes + slot - at.trajectory];
    }
    records[global_index()] = value;
}

// `terms` has `n_terms` doubles for each slot of each thread.
KERNEL(THREADS, MIN_GROUPS)
void advance(GLOBAL const u32* walks, u64 n_walks, GLOBAL double* values, u32 begins, u32 n_steps,
             GLOBAL double* records, GLOBAL u32* fates, GLOBAL const u32* code,
             GLOBAL const double* constants, u32 n_terms, GLOBAL double* terms) {
    const Tape tape = {(GLOBAL const Code*)code, constants};
    const Layout at = {LAYOUT};
    const Series series = {terms + global_index(), global_size(), n_terms};
    for (u64 i = global_index(); i < n_walks; i += global_size()) {
        double file[N_SLOTS];
        UNROLL
        for (u32 j = 0; j < 2 * at.size; ++j)
            file[at.behind + j] = 0;  // a tape may have no way down
        advance_lanes(tape, at, file, walks + i, 1, records, fates, values, begins, n_steps,
                      series);
    }
}
