// The bounds pass finds what can be told of a walk without its large integers: its poles, whether
// p/q stops moving (freezes) or oscillates, and how far p/q can move after the depth. Each thread
// takes one walk, which is 2 x 2 and reads its last column.
//
// The entries of each step are computed exactly, so a zero among them is certain.
#include "cmf/sweep/kernels/recurrence.cuh"
#include "cmf/sweep/kernels/substitution.cuh"

FN bool step_is_zero(Slots step, u32 terms, u32 last_length, u32 n) {
    for (u32 k = 4; k-- > 0;) {
        const u32 length = k == 3 ? last_length : terms;
        if (!is_zero(value_at(slots_from(step, k * terms), length, n))) return false;
    }
    return true;
}

// Looks for poles up to twice the depth. Where all the entries vanish, only the host can tell what
// cancels.
KERNEL(THREADS, 1)
void find_poles(u32 count, u32 terms, u32 depth, GLOBAL u32* coefficients, GLOBAL u8* states) {
    const u64 walk = global_index();
    if (walk >= count) return;
    const Slots step = slots_of(coefficients, walk, count);
    const Slots denominator = slots_from(step, 4 * terms);
    const u32 length = length_of(denominator, terms);
    const u32 last_length = length_of(slots_from(step, 3 * terms), terms);
    u32 state = NEEDS_TAIL;
    for (u32 n = 0; n <= 2 * depth && state != POLE; n++) {
        if (step_is_zero(step, terms, last_length, n))
            state = UNDECIDED;
        else if (length != 1 && n < 2 * depth && is_zero(value_at(denominator, length, n)))
            state = POLE;
    }
    states[walk] = state;
}

// Each number is within 2^-51 of the truth, and 0 only if that is.
typedef struct {
    ExtendedFloat entry[4], determinant;
} Matrix;

// a * b + sign * c * d
FN ExtendedFloat sum_of_products(Integer a, Integer b, i32 sign, Integer c, Integer d) {
    u32 sum[2 * LIMBS], addend[2 * LIMBS];
    multiply(sum, a, b);
    multiply(addend, c, d);
    add_multiple(sum, addend, sign, 2 * LIMBS);
    return rounded(sum, 2 * LIMBS);
}

FN Matrix matrix_at(Slots entries, u32 terms, const u32* lengths, u32 n) {
    Matrix matrix;
    Integer exact[4];
    UNROLL
    for (u32 k = 0; k < 4; k++) {
        exact[k] = value_at(slots_from(entries, k * terms), lengths[k], n);
        matrix.entry[k] = rounded(exact[k].limb, LIMBS);
    }
    matrix.determinant = sum_of_products(exact[0], exact[3], -1, exact[1], exact[2]);
    return matrix;
}

// Computes Recurrence.far_columns at twice the depth, for a tail of 1/2. It is left in the walk's
// two `moves` for `bound_tail`, which would need half as many registers again to do this too.
KERNEL(THREADS, 1)
void find_far_column(u32 count, u32 terms, u32 depth, GLOBAL u32* coefficients,
                     GLOBAL Ball* moves) {
    const u64 walk = global_index();
    if (walk >= count) return;
    const Slots entries = slots_of(coefficients, walk, count);
    const Slots corner = slots_from(entries, terms);
    double sign = 1;
    ROLLED
    for (u32 k = 0; k < 3; k++) {  // a(n), whose sign they take; 2 B(n) B(n-1); and the other entry
        const Slots now = k == 1 ? corner : slots_from(entries, 3 * terms);
        const Slots before = k == 1 ? corner : entries;
        const ExtendedFloat sum =
            sum_of_products(value_at(now, terms, 2 * depth), value_at(corner, terms, 2 * depth - 1),
                            k == 2 ? -1 : 1, value_at(before, terms, 2 * depth - 1),
                            value_at(corner, terms, 2 * depth));
        if (k == 0)
            sign = sum.mantissa < 0 ? -1 : 1;
        else
            moves[2 * walk + k - 1].middle = times(sum, sign);
    }
}

// A row v in floats, whose true value is v + e. Bounds on e[0] and e[1] alone would grow as the
// walk of absolute values does. But the cross product of v and e grows by the determinant, exactly,
// and with one entry of e it gives the other.
typedef struct {
    ExtendedFloat value[2], radius[2], cross;
} RowBall;

FN RowBall row_of(ExtendedFloat first, ExtendedFloat second) {
    const RowBall row = {{first, second},
                         {times(magnitude(first), 0x1p-50), times(magnitude(second), 0x1p-50)},
                         times(magnitude(extended_mul(first, second)), 0x1p-49)};
    return row;
}

// With v[p] as the pivot and o the other index,
//     (e T)[i] = e[p] / v[p] * (v T)[i] +- cross(v, e) / v[p] * T[o][i].
// A row that has become 0 in floats gets radii that nothing can use.
FN RowBall advanced(RowBall row, const Matrix* step) {
    const ExtendedFloat sizes[2] = {magnitude(row.value[0]), magnitude(row.value[1])};
    const bool on_second =
        sizes[0].mantissa == 0 ||
        is_below(extended_mul(row.radius[1], sizes[0]), extended_mul(row.radius[0], sizes[1]));
    const ExtendedFloat pivot = on_second ? sizes[1] : sizes[0];
    if (pivot.mantissa == 0) {
        row.radius[0] = row.radius[1] = extended(1, 1e100);
        return row;
    }
    const ExtendedFloat inverse = quotient(extended(1, 0), pivot);
    const ExtendedFloat along = extended_mul(on_second ? row.radius[1] : row.radius[0], inverse);
    const ExtendedFloat across = extended_mul(row.cross, inverse);

    RowBall next;
    ExtendedFloat rounding[2], reach[2];
    UNROLL
    for (u32 i = 0; i < 2; i++) {
        const ExtendedFloat upper = extended_mul(row.value[0], step->entry[i]);
        const ExtendedFloat lower = extended_mul(row.value[1], step->entry[2 + i]);
        const ExtendedFloat other = magnitude(on_second ? step->entry[i] : step->entry[2 + i]);
        next.value[i] = extended_add(upper, lower);
        rounding[i] = times(sum_of_sizes(upper, lower), 0x1p-50);  // the entry, a product, a sum
        const ExtendedFloat exact_size = sum_of_sizes(next.value[i], rounding[i]);
        const ExtendedFloat carried =
            extended_add(extended_mul(along, exact_size), extended_mul(across, other));
        next.radius[i] = extended_add(carried, rounding[i]);
        reach[i] = sum_of_sizes(next.value[i], carried);
    }
    next.cross = extended_add(
        extended_mul(row.cross, magnitude(step->determinant)),
        extended_add(extended_mul(rounding[0], reach[1]), extended_mul(rounding[1], reach[0])));
    return next;
}

// The radii are themselves rounded, by under 2^-48 a step; doubling covers any allowed depth.
FN Ball last_entry(RowBall row) {
    const Ball ball = {row.value[1], 2 * extended_ratio(row.radius[1], magnitude(row.value[1]))};
    return ball;
}

// With R the two rows at the depth and Q the steps after it, p/q moves by det R Q[0][1] / (q q').
FN Ball move_of(Ball determinant, Ball corner, Ball q, Ball later_q) {
    Ball move = {extended(0, 0), INFINITE};
    const double error = determinant.error + corner.error + q.error + later_q.error + 0x1p-50;
    if (error < USABLE_ERROR / 2) {
        move.middle = quotient(extended_mul(determinant.middle, corner.middle),
                               extended_mul(q.middle, later_q.middle));
        move.error = 2 * error;
    }
    return move;
}

// An entry is an integer, so it is 0 if it is below 1.
FN i32 is_nonzero(RowBall row, u32 i) {
    if (is_below(times(row.radius[i], 2), magnitude(row.value[i]))) return YES;
    return is_below(sum_of_sizes(row.value[i], row.radius[i]), extended(0.5, 0)) ? NO : UNSURE;
}

FN u32 frozen_status(i32 has_denominator) {
    return has_denominator == YES  ? RATIONAL
           : has_denominator == NO ? SMALL_DENOMINATOR
                                   : UNDECIDED;
}

// Follows a walk in floats. `moves` gets the furthest that p/q can move after twice the depth, if
// it is steady by then, and its move up to there. A fraction ends before its singular step, and is
// rational unless q is 0 both there and at the depth. A field's walks come here only if endless.
KERNEL(THREADS, 1)
void bound_tail(u32 count, u32 terms, u32 depth, GLOBAL u32* coefficients, GLOBAL u8* states,
                GLOBAL Ball* moves) {
    const u64 walk = global_index();
    if (walk >= count || states[walk] != NEEDS_TAIL) return;
    const Slots entries = slots_of(coefficients, walk, count);
    u32 lengths[4] = {1, 1, 1, 1};
    const Matrix rows = matrix_at(slots_from(entries, 5 * terms), 1, lengths, 0);
    if (rows.determinant.mantissa == 0) {
        states[walk] = UNDECIDED;
        return;
    }
    UNROLL
    for (u32 k = 0; k < 4; k++) lengths[k] = length_of(slots_from(entries, k * terms), terms);

    RowBall q_row = row_of(rows.entry[2], rows.entry[3]),
            tail_row = row_of(extended(1, 0), extended(0, 0));
    Ball determinant = {rows.determinant, (2 * depth + 1) * 0x1p-50}, q = last_entry(q_row);
    Ball head_determinant = determinant;
    i32 at_depth = NO;  // whether q is other than 0 there
    for (u32 n = 0; n <= 2 * depth; n++) {
        const Matrix step = matrix_at(entries, terms, lengths, n);
        if (step.determinant.mantissa == 0) {
            states[walk] = frozen_status(either(is_nonzero(q_row, 1), at_depth));
            return;
        }
        if (n == 2 * depth) break;
        q_row = advanced(q_row, &step);
        determinant.middle = extended_mul(determinant.middle, step.determinant);
        if (n >= depth) tail_row = advanced(tail_row, &step);
        if (n + 1 == depth) {
            at_depth = is_nonzero(q_row, 1);
            q = last_entry(q_row);
            head_determinant = determinant;
        }
    }
    const ExtendedFloat zero = extended(0, 0);
    const Matrix far = {{zero, moves[2 * walk].middle, zero, moves[2 * walk + 1].middle}, zero};
    const Ball later_q = last_entry(q_row), far_q = last_entry(advanced(q_row, &far));
    const Ball gap = move_of(head_determinant, last_entry(tail_row), q, later_q);
    const Ball corner = {far.entry[1], 0x1p-51};
    const Ball rest = move_of(determinant, corner, later_q, far_q);
    const bool is_bounded = later_q.middle.mantissa * far_q.middle.mantissa > 0;
    moves[2 * walk] = rest;
    moves[2 * walk + 1] = gap;
    if (!lengths[1])  // a triangular step never moves p/q
        states[walk] = frozen_status(at_depth);
    else if (is_bounded && rest.error < USABLE_ERROR && gap.error < USABLE_ERROR)
        states[walk] = HAS_TAIL;
}

// A walk that oscillates needs no tail. Any other is left to the host unless it has one, and is
// steady from twice the depth. `scratch` has room for each of the first `n_threads` threads.
KERNEL(THREADS, 1)
void find_oscillation(u32 count, u32 n_threads, u32 terms, u32 depth, GLOBAL u32* scratch,
                      GLOBAL u32* coefficients, GLOBAL u8* states, GLOBAL u8* oscillates) {
    if (global_index() >= n_threads) return;
    const Slots own = slots_of(scratch, global_index(), n_threads);
    for (u64 walk = global_index(); walk < count; walk += n_threads) {
        if (states[walk] != NEEDS_TAIL && states[walk] != HAS_TAIL) continue;
        const Behaviour behaviour =
            behaviour_from(slots_of(coefficients, walk, count), terms, 2 * depth, own);
        oscillates[walk] = behaviour == OSCILLATING;
        const bool is_bounded = behaviour == STEADY && states[walk] == HAS_TAIL;
        states[walk] = behaviour == OSCILLATING || is_bounded ? HAS_TAIL : UNDECIDED;
    }
}
