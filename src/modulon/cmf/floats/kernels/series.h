// Takes unit steps that are singular or have poles, in truncated power series.
//
// Their poles may cancel, so step n is found as the limit of step n + e. Few steps of a walk need
// this, so it takes one walk at a time and reads the tape line by line. The product of the
// unit steps that are left is kept with a radius for each term of each entry.

// Returns the axis at a place in the order of unit steps, in which the two halves of the axes
// alternate. In pFq their steps largely undo each other, and twice as many walks lost digits when
// all of one half went first.
FN u32 axis_of(Layout at, u32 place) { return place / 2 + place % 2 * ((at.n_axes + 1) / 2); }

// A power series in e for every slot, in whole blocks of terms. Threads interleave theirs, `stride`
// apart.
typedef struct {
    GLOBAL double* terms;
    u64 stride;
    u32 n_terms;
} Series;

#define TERM(slot, k) series.terms[((slot) * series.n_terms + (k)) * series.stride]
#define GET_TERM(slot, k) REAL_IN(TERM(slot, k), TERM((slot) + at.lows, k))
#define PUT_TERM(slot, k, value) STORE(TERM(slot, k), TERM((slot) + at.lows, k), value)

enum { BLOCK = 8 };  // terms
// A launch cannot end within a step, and radii widen with every unit step.
enum { MAX_SERIES_STEPS = 64 };

FN Real operand(Layout at, u32 slot, u32 k, bool in_magnitudes, Series series) {
    return in_magnitudes ? real_of(magnitude(TERM(slot, k)), 0) : GET_TERM(slot, k);
}

// The block of terms from `first` on, in registers, and computed in so many `words`.
FN void run_on_block(Layout at, u32 words, Line line, u32 first, Series series) {
    const bool in_magnitudes = line.kind == ADD_MAGNITUDES;
    Real sum[BLOCK];
    UNROLL
    for (u32 k = 0; k < BLOCK; ++k) sum[k] = operand(at, line.c, first + k, in_magnitudes, series);
    for (u32 from = 0; from <= first; from += BLOCK) {
        const u32 rest = first - from;
        Real a[BLOCK], b[2 * BLOCK];  // b[j] is term rest + j - BLOCK, if there is one
        UNROLL
        for (u32 i = 0; i < BLOCK; ++i) {
            const Real term = operand(at, line.a, from + i, in_magnitudes, series);
            a[i] = real_chosen(line.kind == SUBTRACT, real_negated(term), term);
            b[i] = real_of(0, 0);
            if (rest) b[i] = operand(at, line.b, rest + i - BLOCK, in_magnitudes, series);
            b[BLOCK + i] = operand(at, line.b, rest + i, in_magnitudes, series);
        }
        UNROLL
        for (u32 i = 0; i < BLOCK; ++i) {
            UNROLL
            for (u32 k = 0; k < BLOCK; ++k) {
                if (rest || i <= k) sum[k] = real_fused(words, a[i], b[BLOCK + k - i], sum[k]);
            }
        }
    }
    UNROLL
    for (u32 k = 0; k < BLOCK; ++k) PUT_TERM(line.target, first + k, sum[k]);
}

// The highest terms come first, since a line's target may be one of its operands.
FN void run_line(Layout at, Line line, Series series) {
    for (u32 last = series.n_terms; last; last -= BLOCK) {
        if (at.words == 1 || line.kind == ADD_MAGNITUDES) {
            run_on_block(at, 1, line, last - BLOCK, series);
        } else {
            run_on_block(at, 2, line, last - BLOCK, series);
        }
    }
}

// Margins have no meaning in series, and are left out.
FN void run_on_series(Tape tape, Layout at, u32 section, Series series) {
    GLOBAL const Line* const end = first_line(tape, section + 1);
    for (GLOBAL const Line* line = first_line(tape, section); line != end; ++line) {
        if (line->kind != MARGIN) run_line(at, *line, series);
    }
}

// The sum of the magnitudes of all the terms of `count` slots.
FN double norm_of(u32 first, u32 count, Series series) {
    double norm = 0;
    ROLLED
    for (u32 i = 0; i < count * series.n_terms; ++i) norm += magnitude(TERM(first, i));
    return norm;
}

FN u32 order_of(u32 slot, Series series) {
    u32 order = 0;
    while (order < series.n_terms && TERM(slot, order) == 0) ++order;
    return order;
}

// Adds to the row of slots at `target` the row at `row` times the section's entries, or its bounds.
FN void add_row_times(Layout at, u32 target, u32 row, u32 matrix, u32 kind, Series series) {
    ROLLED
    for (u32 i = 0; i < at.size * at.size; ++i) {
        const Line line = {target + i % at.size, row + i / at.size, matrix + i,
                           target + i % at.size, kind};
        if (TERM(at.bounds + i, 0) != 0) run_line(at, line, series);
    }
}

// Multiplies the series in `matrix`, whose radii are in `product`, by the section's entries.
FN void multiply_series(Tape tape, Layout at, Series series) {
    const u32 size = at.size, next = at.product + size * size, row_terms = size * series.n_terms;
    // A line in series rounds each term up to `n_terms` times.
    const double share =
        times(ROUNDOFF * precision_of(at) * series.n_terms, tape.code->n_roundings + size);
    ROLLED
    for (u32 first = 0; first < size * size; first += size) {
        const u32 row = at.matrix + first, radii = at.product + first;
        ROLLED
        for (u32 i = 0; i < 2 * row_terms; ++i) PUT_TERM(next, i, real_of(0, 0));
        add_row_times(at, next, row, at.entries, ADD, series);
        add_row_times(at, next + size, radii, at.entries, ADD_MAGNITUDES, series);
        ROLLED
        for (u32 i = 0; i < row_terms; ++i)
            TERM(radii, i) = times(TERM(radii, i) + magnitude(TERM(row, i)), share);
        add_row_times(at, next + size, radii, at.bounds, ADD_MAGNITUDES, series);
        ROLLED
        for (u32 i = 0; i < row_terms; ++i) {
            PUT_TERM(row, i, GET_TERM(next, i));
            TERM(radii, i) = TERM(next + size, i);
        }
    }
    const double scale = scale_for(norm_of(at.matrix, size * size, series));
    ROLLED
    for (u32 i = 0; i < size * row_terms; ++i) {
        PUT_TERM(at.matrix, i, real_scaled(GET_TERM(at.matrix, i), scale));
        TERM(at.product, i) = fused(TERM(at.product, i), scale, FLOOR);
    }
}

// Takes a unit step and adds to `order` that of the denominator it left out, unless the step is
// singular on the whole line of the walk. Returns whether it stepped. The order is exact: the
// denominator's factors are integers below 2^53, and their product has not overflowed.
FN bool step_on_series(Tape tape, Layout at, u32 axis, bool up, u32* order, Series series) {
    const double here = TERM(at.point + axis, 0), unit = TERM(at.unit, 0);
    TERM(at.point + axis, 0) = up ? here : here - unit;
    run_on_series(tape, at, FIRST_MOVE + 2 * axis + !up, series);
    const u32 own = order_of(at.denominators, series),
              opposite = order_of(at.denominators + 1, series);
    const bool is_exact = norm_of(at.denominators + 2, 1, series) < 0x1p53 &&
                          norm_of(at.denominators, 1, series) < 0x1p1023;
    const bool can_step = is_exact && own < series.n_terms && opposite < series.n_terms;
    TERM(at.point + axis, 0) = !can_step ? here : up ? here + unit : here - unit;
    if (!can_step) return false;
    multiply_series(tape, at, series);
    *order += own;
    return true;
}

// Takes the unit steps that are left, and returns the walk's status. If their denominators multiply
// to e^k, an earlier term of their product that is certainly not 0 is a pole. Otherwise term k is
// their matrix, or there is a pole after all, and the walk fails the filter whatever is made of it.
// The matrix is left in the first terms of `entries` and `bounds`.
FN u32 take_singular_steps(Tape tape, Layout at, GLOBAL double* record, Series series) {
    const u32 n_constants = tape.code->n_constants;
    ROLLED
    for (u32 i = 0; i < (at.constants + n_constants) * series.n_terms; ++i)
        PUT_TERM(0, i, real_of(0, 0));
    ROLLED
    for (u32 i = 0; i < at.moves; ++i) TERM(i, 0) = record[i];
    PUT_TERM(at.inverse_unit, 0, inverse_unit_of(at, record));
    ROLLED
    for (u32 i = 0; i < n_constants; ++i) PUT_TERM(at.constants + i, 0, constant_of(tape, i));
    ROLLED
    for (u32 k = 0; k < series.n_terms; ++k) TERM(at.tiny, k) = TINY;
    ROLLED
    for (u32 i = 0; i < at.size; ++i) TERM(at.matrix + i * at.size + i, 0) = 1;
    double n_left = 0;
    ROLLED
    for (u32 axis = 0; axis < at.n_axes; ++axis) {
        TERM(at.point + axis, 1) = times(record[at.trajectory + axis], record[at.unit]);
        n_left += magnitude(record[at.left + axis]);
    }
    if (n_left > MAX_SERIES_STEPS) return UNDECIDED;

    u32 order = 0;
    for (bool moved = true; moved;) {
        bool waiting = moved = false;
        ROLLED
        for (u32 place = 0; place < at.n_axes; ++place) {
            const u32 axis = axis_of(at, place);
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

    const double per_radius = 0x1p53 / precision_of(at) / tape.code->n_roundings;
    ROLLED
    for (u32 i = 0; i < at.size * at.size; ++i) {
        for (u32 k = 0; k < order; ++k) {
            if (magnitude(TERM(at.matrix + i, k)) > TERM(at.product + i, k)) return AT_A_POLE;
        }
        const Real entry = GET_TERM(at.matrix + i, order);
        PUT_TERM(at.entries + i, 0, entry);
        TERM(at.bounds + i, 0) =
            fused(TERM(at.product + i, order), per_radius, magnitude(entry.high));
    }
    return WALKING;
}
