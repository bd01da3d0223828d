// Runs walk.h on a CPU. Each line of the tape is read once for several vectors of walks.
#include <stdlib.h>

#include "device/kernels/host_prelude.hpp"

#define LANES 16
#define magnitude __builtin_fabs
#define UNROLL_SLOTS
// No lane reads another's slots. GCC would not vectorise a loop that it had unrolled in full.
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#endif
#define EACH_LANE INDEPENDENT for (u64 lane = 0; lane < LANES; ++lane)

namespace modulon {
namespace {

#include "cmf/floats/kernels/walk.h"

FN void run_on_lanes(Layout at, double* slots, Line line, u32 kind) {
    const u64 target = line.target, a = line.a, b = line.b, c = line.c;
    EACH_LANE PUT(target, line_of(at.words, kind, GET(a), GET(b), GET(c)));
}

FN void run_section(Tape tape, Layout at, double* slots, u32 section) {
    const Line* const end = first_line(tape, section + 1);
    for (const Line* line = first_line(tape, section); line != end; ++line) {
        if (line->kind == ADD_MAGNITUDES) {
            run_on_lanes(at, slots, *line, ADD_MAGNITUDES);
        } else if (line->kind == MULTIPLY) {
            run_on_lanes(at, slots, *line, MULTIPLY);
        } else if (line->kind == ADD) {
            run_on_lanes(at, slots, *line, ADD);
        } else if (line->kind == SUBTRACT) {
            run_on_lanes(at, slots, *line, SUBTRACT);
        } else {
            run_on_lanes(at, slots, *line, MARGIN);
        }
    }
}

// With constant words, and a constant size unless it is 0, the compiler simplifies ellipsoid.h.
template <u32 words, u32 size>
void advance_all(u64 begin, u64 end, const u32* walks, double* readings, u32 begins, u32 n_steps,
                 double* records, u32* statuses, Tape tape, double* slots, u32 n_terms) {
    Layout at = tape.code->layout;
    at.words = words;
    if (size) at.size = size;
    for (u32 i = 0; i < tape.code->n_constants; ++i)
        EACH_LANE PUT(at.constants + i, constant_of(tape, i));
    const Series series = {slots + at.lows * LANES * words, 1, n_terms};
    for (u64 first = begin; first < end; first += LANES) {
        advance_lanes(tape, at, slots, walks + first, min<u64>(LANES, end - first), records,
                      statuses, readings, begins, n_steps, series);
    }
}

// Advances walks[begin] to walks[end - 1]. Returns true if there is no memory to work in.
bool advance(u64 begin, u64 end, const u32* walks, double* readings, u32 begins, u32 n_steps,
             double* records, u32* statuses, const Code* code, const double* constants,
             u32 n_terms) {
    const Layout at = code->layout;
    const u64 bytes = at.lows * sizeof(double) * at.words * (LANES + n_terms);
    double* const slots = static_cast<double*>(aligned_alloc(64, bytes));
    if (!slots) return true;
    memset(slots, 0, bytes);
    const auto run = at.words == 2  ? advance_all<2, 0>
                     : at.size == 2 ? advance_all<1, 2>
                                    : advance_all<1, 0>;
    run(begin, end, walks, readings, begins, n_steps, records, statuses, {code, constants}, slots,
        n_terms);
    free(slots);
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL(advance));

}  // namespace modulon
