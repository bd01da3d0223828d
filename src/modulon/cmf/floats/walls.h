// Crossing a wall: unit steps that are singular or have poles, taken in power series.
//
// Their poles may cancel, so step n is found as the limit of step n + e. Few steps of a walk need
// this, so it takes one walk at a time and reads the tape line by line.
#include "cmf/floats/tape.h"

// A power series in e for every slot, in whole blocks of terms. Threads interleave theirs, `pitch`
// apart.
typedef struct {
    GLOBAL double* terms;
    u64 pitch;
    u32 n_terms;
} Series;

#define TERM(slot, k) series.terms[((slot) * series.n_terms + (k)) * series.pitch]

enum { BLOCK = 8 };

// The block of terms from `first` on, in registers.
FN void run_on_block(Line line, u32 first, Series series) {
    double sum[BLOCK];
    UNROLL
    for (u32 k = 0; k < BLOCK; ++k) sum[k] = TERM(line.c, first + k);
    for (u32 from = 0; from <= first; from += BLOCK) {
        const u32 rest = first - from;
        double a[BLOCK], b[2 * BLOCK];  // b[j] is term rest + j - BLOCK, if there is one
        UNROLL
        for (u32 i = 0; i < BLOCK; ++i) {
            a[i] = line.subtracts ? -TERM(line.a, from + i) : TERM(line.a, from + i);
            b[i] = rest ? TERM(line.b, rest + i - BLOCK) : 0;
            b[BLOCK + i] = TERM(line.b, rest + i);
        }
        UNROLL
        for (u32 i = 0; i < BLOCK; ++i) {
            UNROLL
            for (u32 k = 0; k < BLOCK; ++k) {
                if (rest || i <= k) sum[k] = fused(a[i], b[BLOCK + k - i], sum[k]);
            }
        }
    }
    UNROLL
    for (u32 k = 0; k < BLOCK; ++k) TERM(line.target, first + k) = sum[k];
}

// The highest terms come first, since a line's target may be one of its operands.
FN void run_on_series(Tape tape, u32 section, Series series) {
    GLOBAL const Line* const end = first_line(tape, section + 1);
    for (GLOBAL const Line* line = first_line(tape, section); line != end; ++line) {
        for (u32 last = series.n_terms; last; last -= BLOCK)
            run_on_block(*line, last - BLOCK, series);
    }
}

// The sum of the magnitudes of terms `from` to `to` - 1 of the two rows that begin at slot `rows`.
FN double norm_of(Layout at, u32 rows, u32 from, u32 to, Series series) {
    double norm = 0;
    ROLLED
    for (u32 slot = rows; slot < rows + 2 * at.size; ++slot) {
        for (u32 k = from; k < to; ++k) norm += magnitude(TERM(slot, k));
    }
    return norm;
}

FN u32 order_of(u32 slot, Series series) {
    u32 order = 0;
    while (order < series.n_terms && !(magnitude(TERM(slot, order)) > 0)) ++order;
    return order;
}

// Takes a unit step and adds to `order` that of the denominator it left out, unless a wall holds
// the whole line of the walk. Returns whether it stepped.
FN bool step_on_series(Tape tape, Layout at, u32 axis, bool up, u32* order, Series series) {
    const double here = TERM(at.point + axis, 0), unit = TERM(at.unit, 0);
    TERM(at.point + axis, 0) = up ? here : here - unit;
    run_on_series(tape, FIRST_AXIS + axis, series);
    const u32 own = order_of(at.walls + !up, series), opposite = order_of(at.walls + up, series);
    const bool is_open = own < series.n_terms && opposite < series.n_terms;
    TERM(at.point + axis, 0) = !is_open ? here : up ? here + unit : here - unit;
    if (!is_open) return false;

    const u32 result = up ? at.ahead : at.behind;
    const double scale = scale_for(norm_of(at, result, 0, series.n_terms, series));
    ROLLED
    for (u32 i = 0; i < 2 * at.size * series.n_terms; ++i) {
        TERM(at.rows, i) = fused(TERM(result, i), scale, 0);
    }
    *order += own;
    return true;
}

// Takes the unit steps that are left, and returns the walk's fate. If their denominators multiply
// to e^k, the rows are term k of the product, and an earlier term that is more than noise is a
// pole.
FN u32 cross_walls(Tape tape, Layout at, GLOBAL double* record, Series series) {
    const u32 n_constants = tape.code->n_constants;
    ROLLED
    for (u32 i = 0; i < (at.constants + n_constants) * series.n_terms; ++i) TERM(0, i) = 0;
    ROLLED
    for (u32 i = 0; i < at.way; ++i) TERM(i, 0) = record[i];
    ROLLED
    for (u32 i = 0; i < n_constants; ++i) TERM(at.constants + i, 0) = tape.constants[i];
    ROLLED
    for (u32 axis = 0; axis < at.n_axes; ++axis) {
        TERM(at.point + axis, 1) = fused(record[at.trajectory + axis], record[at.unit], 0);
    }

    u32 order = 0;
    for (bool moved = true; moved;) {
        bool waiting = moved = false;
        ROLLED
        for (u32 turn = 0; turn < at.n_axes; ++turn) {
            const u32 axis = axis_of(at, turn);
            const double left = record[at.left + axis];
            if (left == 0) continue;
            if (step_on_series(tape, at, axis, left > 0, &order, series)) {
                record[at.left + axis] = left > 0 ? left - 1 : left + 1;
                record[at.point + axis] = TERM(at.point + axis, 0);
                moved = true;
            } else {
                waiting = true;
            }
        }
        if (order >= series.n_terms || (waiting && !moved)) return UNDECIDED;
    }

    const double residue = norm_of(at, at.rows, 0, order, series);
    if (fused(residue, 0x1p16, 0) > norm_of(at, at.rows, order, order + 1, series))
        return AT_A_POLE;
    ROLLED
    for (u32 j = 0; j < 2 * at.size; ++j) record[at.rows + j] = TERM(at.rows + j, order);
    return WALKING;
}
