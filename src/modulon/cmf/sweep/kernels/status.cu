// From exact p and q to a status and a delta: cmf/walks/status.py, in floats with bounded errors.
// What the bounds cannot settle is left UNDECIDED, for the host.
#include "cmf/sweep/kernels/balls.cuh"

// A long integer in two's complement.
typedef struct {
    GLOBAL const u32* limb;
    u32 length;
} Long;

FN i64 sign_of(Long x) { return (i32)x.limb[x.length - 1] >> 31; }

// Without the top limbs that only repeat the sign.
FN Long trimmed(GLOBAL const u32* limbs, u32 width) {
    Long x = {limbs, width};
    while (x.length > 1 && limbs[x.length - 1] == (u32)((i32)limbs[x.length - 2] >> 31)) x.length--;
    return x;
}

// Within 2^-51 of a trimmed integer.
FN Wide rounded(Long x) {
    const u32 unread = x.length > 4 ? x.length - 4 : 0;
    Wide leading = {(double)(i32)x.limb[x.length - 1], 32.0 * unread};
    for (u32 k = x.length - 1; k-- > unread;) append_limb(&leading, x.limb[k]);
    return wide(leading.mantissa, leading.exponent);
}

// [walk][2] from p and q as [walk][2][limb].
KERNEL(THREADS, 1)
void round_fractions(u32 count, u32 width, GLOBAL const u32* fractions, GLOBAL Wide* floats) {
    const u64 number = global_index();
    if (number < 2 * (u64)count)
        floats[number] = rounded(trimmed(fractions + number * width, width));
}

// The part of a product that has the weight 2^(32 k), as low + 2^32 high, before any carry.
typedef struct {
    i64 low, high;
} Column;

FN Column column_of(Long x, Long y, u32 k) {
    Column sum = {0, 0};
    for (u32 i = k < y.length ? 0 : k - y.length + 1; i < x.length && i <= k; i++) {
        const u64 product = (u64)x.limb[i] * y.limb[k - i];
        sum.low += (u32)product;
        sum.high += product >> 32;
    }
    // A negative integer is its limbs, unsigned, and one more limb of -1.
    if (k >= x.length && k - x.length < y.length) sum.low += sign_of(x) * y.limb[k - x.length];
    if (k >= y.length && k - y.length < x.length) sum.low += sign_of(y) * x.limb[k - y.length];
    if (k == x.length + y.length) sum.low += sign_of(x) * sign_of(y);
    return sum;
}

// The first limbs of an integer, enough to hold it, from its float.
FN Long shortened(GLOBAL const u32* limbs, u32 width, Wide size) {
    const u32 length = size.mantissa == 0 ? 1 : (u32)size.exponent / 32 + 2;
    const Long x = {limbs, length < width ? length : width};
    return x;
}

// p'/q' - p/q, a group to a pair. p' and q' are the first and the last of each `later_stride`
// limbs; with a stride of 0 all share one pair. The move is stored at `place` in the walk's two.
//
// p' q - p q' is summed from its top column down, until its leading digits have stopped cancelling.
// With p and q below 2^16 limbs, the columns stay below 2^50: the sum is exact in a double for as
// long as it is small enough to cancel.
KERNEL(THREADS, 1)
void subtract(u32 width, u32 later_width, u32 later_stride, u32 later_q, u32 place,
              GLOBAL const u32* members, GLOBAL const u32* owners, GLOBAL const u32* fractions,
              GLOBAL const Wide* floats, GLOBAL const u32* laters, GLOBAL Ball* moves) {
    SHARED Column columns[THREADS];
    SHARED Wide sum;
    const u64 member = members[group_index()];
    const Wide q_size = floats[2 * member + 1];
    const Long p = shortened(fractions + 2 * member * width, width, floats[2 * member]);
    const Long q = shortened(fractions + (2 * member + 1) * width, width, q_size);
    laters += group_index() * later_stride;
    const Long top = trimmed(laters, later_width), bottom = trimmed(laters + later_q, later_width);
    const u32 left = q.length + top.length, right = p.length + bottom.length;
    u32 unread = (left > right ? left : right) + 1;
    if (thread_index() == 0) sum.mantissa = sum.exponent = 0;
    sync_group();

    while (unread && sum.mantissa < 0x1p110 && sum.mantissa > -0x1p110) {
        const u32 n_columns = unread < THREADS ? unread : THREADS;
        if (thread_index() < n_columns) {
            const u32 k = unread - 1 - thread_index();
            const Column plus = column_of(q, top, k), minus = column_of(p, bottom, k);
            const Column difference = {plus.low - minus.low, plus.high - minus.high};
            columns[thread_index()] = difference;
        }
        sync_group();
        if (thread_index() == 0) {
            Wide leading = sum;
            for (u32 k = 0; k < n_columns; k++) {
                leading.mantissa += (double)columns[k].high;
                append_limb(&leading, (double)columns[k].low);
            }
            sum = leading;
        }
        unread -= n_columns;
        sync_group();
    }
    if (thread_index() == 0) {
        const Wide divisor = wide_mul(q_size, rounded(bottom));
        Ball move = {wide(0, 0), divisor.mantissa == 0 ? INFINITE : 0x1p-47};
        if (divisor.mantissa != 0)
            move.middle = quotient(wide(sum.mantissa, sum.exponent + 32.0 * unread), divisor);
        moves[2 * (u64)owners[member] + place] = move;
    }
}

// Whether |a| > |b|, if they are sums of usable balls whose sizes add up to `size`.
FN i32 exceeds(Wide a, Wide b, Wide size) {
    const Wide excess = wide_sub(magnitude(a), magnitude(b));
    if (is_below(magnitude(excess), times(magnitude(size), 4 * USABLE_ERROR))) return UNSURE;
    return excess.mantissa > 0 ? YES : NO;
}

typedef struct {
    Wide limit_radius;
    u32 is_second_order, has_limit;
} Rules;

// Whether the value at twice the depth stands for the limit. For a 2 x 2 walk `other` is the
// furthest that p/q moves after that; for a larger one it is the move to 3/2 of the depth.
FN i32 has_settled(Rules rules, Wide other, Wide gap) {
    const Wide size = sum_of_sizes(gap, other);
    if (!rules.is_second_order) return exceeds(times(other, SLOWEST), wide_sub(gap, other), size);
    const Wide far = wide_add(gap, other);
    if (far.mantissa * gap.mantissa <= 0) return NO;
    return both(exceeds(times(gap, GAP_FACTOR - 1), far, times(size, GAP_FACTOR)),
                exceeds(times(far, GAP_FACTOR - 1), gap, times(size, GAP_FACTOR)));
}

// Whether a limit at the distance `error` is well outside of what the walk can reach.
FN i32 is_missed(Rules rules, Wide other, Wide gap, Wide error) {
    const Wide size = sum_of_sizes(gap, other);
    const Wide reach = rules.is_second_order ? times(other, 2) : times(size, 0x1p16);
    const i32 is_far = exceeds(wide_sub(error, gap), reach, sum_of_sizes(error, size));
    return rules.is_second_order ? is_far : both(is_far, has_settled(rules, other, gap));
}

// `error` is the distance to the limit, if there is one. Floats can refute a limit, but it takes
// the host to confirm it.
FN u32 status_of(Rules rules, Wide q, bool oscillates, Ball other, Ball gap, Ball error) {
    if (q.mantissa == 0 || q.exponent == 0) return SMALL_DENOMINATOR;
    if (oscillates) return NOT_CONVERGING;
    if (!(gap.error < USABLE_ERROR && other.error < USABLE_ERROR) || gap.middle.mantissa == 0)
        return UNDECIDED;
    if (!rules.has_limit)
        return has_settled(rules, other.middle, gap.middle) == YES ? OK : UNDECIDED;
    if (!(error.error < USABLE_ERROR)) return UNDECIDED;
    return is_missed(rules, other.middle, gap.middle, error.middle) == YES ? NOT_CONVERGING
                                                                           : UNDECIDED;
}

// The true delta of a walk that is OK lies between its floor and its ceiling, which are stored at
// its place in the batch.
KERNEL(THREADS, 1)
void judge(u32 count, Rules rules, GLOBAL const u32* owners, GLOBAL const u32* places,
           GLOBAL const Wide* floats, GLOBAL const u8* oscillates, GLOBAL const Ball* moves,
           GLOBAL const Ball* to_limit, GLOBAL u8* states, GLOBAL double* floors,
           GLOBAL double* ceilings) {
    const u64 member = global_index();
    if (member >= count) return;
    const u64 walk = owners[member];
    const Wide q = floats[2 * member + 1];
    const Ball other = moves[2 * walk], gap = moves[2 * walk + 1];
    Ball error = gap;
    if (rules.has_limit) {
        error = to_limit[2 * walk];
        error.error += wide_ratio(rules.limit_radius, magnitude(error.middle));
    }
    const u32 status = status_of(rules, q, oscillates[walk], other, gap, error);
    states[walk] = status;
    if (status != OK) return;

    const double log_error = wide_log(error.middle), log_q = wide_log(q);
    const double delta = -1 - log_error / log_q, size = log_error < 0 ? -log_error : log_error;
    const double radius = (2 * error.error + 0x1p-46 * (1 + size)) / log_q + 0x1p-50;
    floors[places[walk]] = delta - radius;
    ceilings[places[walk]] = delta + radius;
}
