// Walks through a field in doubles, one unit step at a time. CPUs and GPUs compile this same text.
//
// A walker is a file of slots for each of LANES walks, filled by the sections of a tape (tape.py).
// It steps along each axis in turn, and puts off a step that is singular or has a pole. When only
// such steps are left, the walk must cross a wall, which is the work of walls.h.
//
// Every product is a `fused`, and nothing depends on the other lanes, so all devices round alike.
// The includer defines LANES, EACH_LANE, UNROLL_SLOTS and `run_section`.
#include "cmf/floats/walls.h"

FN void run_section(Tape tape, double* file, u32 section);

#define SLOT(slot) file[(slot) * LANES + lane]

// Each lane that has a step left along the axis takes it, unless a wall is in the way.
FN bool try_axis(Tape tape, Layout at, double* file, u32 axis) {
    u64 wanted = 0, moved = 0;
    EACH_LANE wanted |= SLOT(at.left + axis) != 0;
    if (!wanted) return false;

    EACH_LANE {
        const double unit = SLOT(at.unit);
        SLOT(at.point + axis) -= SLOT(at.left + axis) < 0 ? unit : 0;
    }
    run_section(tape, file, FIRST_AXIS + axis);
    double norm[LANES];
    EACH_LANE {
        const double left = SLOT(at.left + axis), unit = SLOT(at.unit);
        const double up = magnitude(SLOT(at.walls)), down = magnitude(SLOT(at.walls + 1));
        const double sign = (left > 0 ? 1.0 : 0.0) - (left < 0 ? 1.0 : 0.0);
        const double if_clear = up > 0 ? sign : 0, way = down > 0 ? if_clear : 0;
        // From the edge's lower end: a step up was taken, or a step down was not.
        SLOT(at.point + axis) += way > (left < 0 ? -1.0 : 0.0) ? unit : 0;
        SLOT(at.left + axis) = left - way;
        SLOT(at.way) = way;
        moved |= way != 0;
        norm[lane] = 0;
    }
    UNROLL_SLOTS
    for (u32 j = 0; j < 2 * at.size; ++j) {
        EACH_LANE {
            const double ahead = SLOT(at.ahead + j), behind = SLOT(at.behind + j);
            const double here = SLOT(at.rows + j), way = SLOT(at.way);
            SLOT(at.rows + j) = way > 0 ? ahead : way < 0 ? behind : here;
            norm[lane] += magnitude(SLOT(at.rows + j));
        }
    }
    EACH_LANE norm[lane] = scale_for(SLOT(at.way) != 0 ? norm[lane] : 1);
    UNROLL_SLOTS
    for (u32 j = 0; j < 2 * at.size; ++j) {
        EACH_LANE SLOT(at.rows + j) = fused(SLOT(at.rows + j), norm[lane], 0);
    }
    return moved;
}

// Moves into `offset` what the row of p shares with the row of q. What remains shrinks as the walk
// converges, and its rounding errors with it: unit steps can lose many digits that p/q then keeps.
FN void separate_rows(Layout at, double* file) {
    double shared[LANES], length[LANES];
    EACH_LANE shared[lane] = length[lane] = 0;
    UNROLL_SLOTS
    for (u32 j = at.rows; j < at.rows + at.size; ++j) {
        EACH_LANE {
            shared[lane] = fused(SLOT(j), SLOT(j + at.size), shared[lane]);
            length[lane] = fused(SLOT(j + at.size), SLOT(j + at.size), length[lane]);
        }
    }
    EACH_LANE {
        const double ratio = shared[lane] / length[lane];
        shared[lane] = length[lane] > 0 ? ratio : 0;
        SLOT(at.offset) += shared[lane];
    }
    UNROLL_SLOTS
    for (u32 j = at.rows; j < at.rows + at.size; ++j) {
        EACH_LANE {
            // Subnormal numbers are very slow on some processors.
            const double rest = fused(-shared[lane], SLOT(j + at.size), SLOT(j));
            SLOT(j) = magnitude(rest) < 0x1p-500 ? 0 : rest;
        }
    }
}

FN void load_record(Layout at, double* file, u32 lane, GLOBAL const double* record) {
    UNROLL_SLOTS
    for (u32 i = 0; i < at.way; ++i) SLOT(i) = record[i];
}

FN void store_record(Layout at, const double* file, u32 lane, GLOBAL double* record) {
    UNROLL_SLOTS
    for (u32 i = 0; i < at.way; ++i) record[i] = SLOT(i);
}

// Takes `n_steps` steps of the walks numbered in `walks`, one to a lane, and writes their p/q:
// infinite if q is 0, and NaN after an overflow. Lanes from `n_lanes` on are idle.
FN void advance_lanes(Tape tape, Layout at, double* file, GLOBAL const u32* walks, u32 n_lanes,
                      GLOBAL double* records, GLOBAL u32* fates, GLOBAL double* values, u32 begins,
                      u32 n_steps, Series series) {
    u64 walking[LANES];
    EACH_LANE {
        const u64 walk = walks[lane < n_lanes ? lane : 0];
        load_record(at, file, lane, records + walk * at.way);
        walking[lane] = lane < n_lanes && fates[walk] == WALKING;
    }
    if (begins) run_section(tape, file, BEGIN);

    ROLLED
    for (u32 n = 0; n < n_steps; ++n) {
        UNROLL_SLOTS
        for (u32 axis = 0; axis < at.n_axes; ++axis) {
            EACH_LANE {
                const double whole = SLOT(at.trajectory + axis);
                SLOT(at.left + axis) = walking[lane] ? whole : 0;
            }
        }
        for (bool moved = true; moved;) {
            moved = false;
            UNROLL_SLOTS
            for (u32 turn = 0; turn < at.n_axes; ++turn) {
                moved |= try_axis(tape, at, file, axis_of(at, turn));
            }
        }
        u64 stuck[LANES], any_stuck = 0;
        EACH_LANE stuck[lane] = 0;
        UNROLL_SLOTS
        for (u32 axis = 0; axis < at.n_axes; ++axis) {
            EACH_LANE stuck[lane] |= SLOT(at.left + axis) != 0;
        }
        EACH_LANE any_stuck |= stuck[lane];
        for (u32 lane = 0; any_stuck && lane < LANES; ++lane) {
            if (!stuck[lane]) continue;
            GLOBAL double* record = records + (u64)walks[lane] * at.way;
            store_record(at, file, lane, record);
            fates[walks[lane]] = cross_walls(tape, at, record, series);
            walking[lane] = fates[walks[lane]] == WALKING;
            load_record(at, file, lane, record);
        }
        separate_rows(at, file);
    }

    run_section(tape, file, READ);
    for (u32 lane = 0; lane < LANES && lane < n_lanes; ++lane) {
        store_record(at, file, lane, records + (u64)walks[lane] * at.way);
        const double p = SLOT(at.ahead), q = SLOT(at.ahead + 1);
        values[walks[lane]] = (q == 0 ? 1 : p) / q;
    }
}
