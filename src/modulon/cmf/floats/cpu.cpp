// The float walk on a CPU. Each line of the tape is read once for several vectors of walks.
#include <stdlib.h>

#include "rns/host_prelude.hpp"

#define LANES 16
#define UNROLL_SLOTS
// No lane reads another's slots.
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
#define EACH_LANE INDEPENDENT for (u64 lane = 0; lane < LANES; ++lane)

namespace modulon {
namespace {

#include "cmf/floats/walk.h"

FN void run_section(Tape tape, double* file, u32 section) {
    const Line* const end = first_line(tape, section + 1);
    for (const Line* line = first_line(tape, section); line != end; ++line) {
        const u64 target = line->target, a = line->a, b = line->b, c = line->c;
        if (line->subtracts) {
            EACH_LANE SLOT(target) = fused(-SLOT(a), SLOT(b), SLOT(c));
        } else {
            EACH_LANE SLOT(target) = fused(SLOT(a), SLOT(b), SLOT(c));
        }
    }
}

// Advances walks[begin] to walks[end - 1]. Returns true if there is no memory to work in.
bool advance(u64 begin, u64 end, const u32* walks, double* values, u32 begins, u32 n_steps,
             double* records, u32* fates, const Code* code, const double* constants, u32 n_terms) {
    const Layout at = code->layout;
    const u64 bytes = code->n_slots * sizeof(double) * (LANES + n_terms);
    double* const file = static_cast<double*>(aligned_alloc(64, bytes));
    if (!file) return true;
    memset(file, 0, bytes);
    for (u32 i = 0; i < code->n_constants; ++i) EACH_LANE SLOT(at.constants + i) = constants[i];
    const Series series = {file + code->n_slots * LANES, 1, n_terms};
    for (u64 first = begin; first < end; first += LANES) {
        advance_lanes({code, constants}, at, file, walks + first, min<u64>(LANES, end - first),
                      records, fates, values, begins, n_steps, series);
    }
    free(file);
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL(advance));

}  // namespace modulon
