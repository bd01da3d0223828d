// Walks through a field in doubles, one unit step at a time. CPUs and GPUs compile this same text.
//
// Each of LANES walks has its slots, which the sections of a tape fill (tape.h). A walk steps along
// each axis in turn, and puts off a step that may be singular or have a pole. When only such steps
// are left, series.h takes them. Each matrix goes to ellipsoid.h, which bounds the errors.
//
// Every product is a `fused`, and nothing depends on the other lanes, so all devices round alike.
// The includer defines LANES, EACH_LANE, UNROLL_SLOTS, `magnitude` and `run_section`.
// clang-format off
#include "cmf/tape/kernels/tape.h"
#include "cmf/floats/kernels/double_word.h"
#include "cmf/floats/kernels/ellipsoid.h"
#include "cmf/floats/kernels/series.h"
// clang-format on

FN void run_section(Tape tape, Layout at, double* slots, u32 section);

// The slot of an axis among those from `first` on. A GPU keeps its slots in registers only if none
// is indexed by a variable, so with one lane these two go through all the axes.
FN double get_of_axis(Layout at, const double* slots, u64 lane, u32 first, u32 axis) {
    if (LANES > 1) return SLOT(first + axis);
    double value = 0;
    UNROLL_SLOTS
    for (u32 k = 0; k < at.n_axes; ++k) {
        const double own = SLOT(first + k);
        value = k == axis ? own : value;
    }
    return value;
}

FN void set_of_axis(Layout at, double* slots, u64 lane, u32 first, u32 axis, double value) {
    if (LANES > 1) {
        SLOT(first + axis) = value;
        return;
    }
    UNROLL_SLOTS
    for (u32 k = 0; k < at.n_axes; ++k) {
        const double own = SLOT(first + k);
        SLOT(first + k) = k == axis ? value : own;
    }
}

// Each lane that has a step left this way along the axis takes its matrix, if that is certain to be
// regular, and is marked in `moved`.
FN void try_move(Tape tape, Layout at, double* slots, u32 axis, bool up, u64* moved) {
    const double sign = up ? 1 : -1;
    double left[LANES], here[LANES];
    u64 wanted = 0, any_moves = 0;
    EACH_LANE {
        left[lane] = get_of_axis(at, slots, lane, at.left, axis);
        wanted |= times(left[lane], sign) > 0;
    }
    if (!wanted) return;

    // The matrices of both directions are evaluated at the lower end of their edge.
    EACH_LANE {
        here[lane] = get_of_axis(at, slots, lane, at.point, axis);
        set_of_axis(at, slots, lane, at.point, axis, fused(up ? 0 : -1, SLOT(at.unit), here[lane]));
    }
    run_section(tape, at, slots, FIRST_MOVE + 2 * axis + !up);
    EACH_LANE {
        const double margin = SLOT(at.regular);
        const double way = (times(left[lane], sign) > 0 ? margin : 0) > 0 ? sign : 0;
        set_of_axis(at, slots, lane, at.point, axis, fused(way, SLOT(at.unit), here[lane]));
        set_of_axis(at, slots, lane, at.left, axis, left[lane] - way);
        SLOT(at.moves) = way;
        moved[lane] |= way != 0;
        any_moves |= way != 0;
    }
    if (any_moves) take_matrix(tape, at, slots);
}

// Returns whether any lane stepped along the axis.
FN bool try_axis(Tape tape, Layout at, double* slots, u32 axis) {
    u64 moved[LANES], any_moved = 0;
    EACH_LANE moved[lane] = 0;
    clear_matrix(at, slots);
    if (LANES == 1) {
        try_move(tape, at, slots, axis, get_of_axis(at, slots, 0, at.left, axis) > 0, moved);
    } else {
        for (u32 down = 0; down < 2; ++down) try_move(tape, at, slots, axis, !down, moved);
    }
    EACH_LANE any_moved |= moved[lane];
    if (any_moved) multiply_rows(at, slots, moved);
    return any_moved;
}

// Takes what it can of one step of the lanes that are `walking`. It marks those that are left
// `waiting` at a unit step that may be singular, and returns whether there is one.
FN bool take_regular_steps(Tape tape, Layout at, double* slots, const u64* walking, u64* waiting) {
    UNROLL_SLOTS
    for (u32 axis = 0; axis < at.n_axes; ++axis) {
        EACH_LANE {
            const double whole = SLOT(at.trajectory + axis);
            SLOT(at.left + axis) = walking[lane] ? whole : 0;
        }
    }
    for (;;) {
        bool moved = false;
        ROLLED
        for (u32 place = 0; place < at.n_axes; ++place)
            moved |= try_axis(tape, at, slots, axis_of(at, place));
        u64 any_waiting = 0;
        EACH_LANE waiting[lane] = 0;
        UNROLL_SLOTS
        for (u32 axis = 0; axis < at.n_axes; ++axis) {
            EACH_LANE waiting[lane] |= SLOT(at.left + axis) != 0;
        }
        EACH_LANE any_waiting |= waiting[lane];
        if (!moved || !any_waiting) return any_waiting;
    }
}

// A record has the first slots, then with two words the low words of the rows and of R.
FN u32 record_length(Layout at) { return at.moves + (at.words - 1) * (at.moves - at.rows); }

FN void load_record(Layout at, double* slots, u32 lane, GLOBAL const double* record) {
    UNROLL_SLOTS
    for (u32 i = 0; i < at.moves; ++i)
        PUT(i, REAL_IN(record[i], i < at.rows ? 0 : record[i - at.rows + at.moves]));
    PUT(at.inverse_unit, inverse_unit_of(at, record));
}

FN void store_record(Layout at, const double* slots, u32 lane, GLOBAL double* record) {
    UNROLL_SLOTS
    for (u32 i = 0; i < record_length(at); ++i)
        record[i] = SLOT(i < at.moves ? i : at.lows + at.rows + i - at.moves);
}

// Takes `n_steps` steps of the walks numbered in `walks`, one to a lane. Three `readings` are
// written for each: p and q times some common factor, and a bound on the error of either, which is
// infinite or NaN if nothing is known. Lanes from `n_lanes` on are idle.
FN void advance_lanes(Tape tape, Layout at, double* slots, GLOBAL const u32* walks, u32 n_lanes,
                      GLOBAL double* records, GLOBAL u32* statuses, GLOBAL double* readings,
                      u32 begins, u32 n_steps, Series series) {
    u64 walking[LANES], waiting[LANES];
    EACH_LANE {
        const u64 walk = walks[lane < n_lanes ? lane : 0];
        load_record(at, slots, lane, records + walk * record_length(at));
        walking[lane] = lane < n_lanes && statuses[walk] == WALKING;
        PUT(at.tiny, real_of(TINY, 0));
    }

    // The first pass begins the walks, and the last reads p and q from rows that are not stored.
    ROLLED
    for (u32 pass = !begins; pass <= n_steps + 1; ++pass) {
        if (pass == 0 || pass > n_steps) {
            for (u32 lane = 0; pass && lane < LANES && lane < n_lanes; ++lane)
                store_record(at, slots, lane, records + (u64)walks[lane] * record_length(at));
            run_section(tape, at, slots, pass ? READ : BEGIN);
            EACH_LANE waiting[lane] = walking[lane];
        } else if (take_regular_steps(tape, at, slots, walking, waiting)) {
            for (u32 lane = 0; lane < LANES; ++lane) {
                if (!waiting[lane]) continue;
                GLOBAL double* record = records + (u64)walks[lane] * record_length(at);
                store_record(at, slots, lane, record);
                statuses[walks[lane]] = take_singular_steps(tape, at, record, series);
                waiting[lane] = walking[lane] = statuses[walks[lane]] == WALKING;
                load_record(at, slots, lane, record);
                UNROLL_SLOTS
                for (u32 i = at.entries; i < at.matrix; ++i) PUT(i, GET_TERM(i, 0));
            }
        } else {
            continue;
        }
        EACH_LANE SLOT(at.moves) = 1;
        clear_matrix(at, slots);
        take_matrix(tape, at, slots);
        multiply_rows(at, slots, waiting);
    }

    for (u32 lane = 0; lane < LANES && lane < n_lanes; ++lane) {
        GLOBAL double* reading = readings + 3 * (u64)walks[lane];
        const Real p = GET(at.rows), q = GET(at.rows + at.size + 1);
        double radius = magnitude(p.low) + magnitude(q.low);
        UNROLL_SLOTS
        for (u32 i = 0; i < 3; ++i) radius += magnitude(SLOT(at.errors + i));  // two columns of R
        reading[0] = p.high;
        reading[1] = q.high;
        reading[2] = radius;
    }
}
