// Computes a walk's status, and bounds on its delta, from exact p and q. It follows
// cmf/walks/status.py, in floats with bounded errors. What the bounds cannot settle is left
// UNDECIDED, for the host.
#include "cmf/sweep/kernels/balls.cuh"

// A long integer in two's complement.
typedef struct {
    GLOBAL const u32* limb;
    u32 length;
} LongInteger;

FN i64 sign_of(LongInteger x) { return (i32)x.limb[x.length - 1] >> 31; }

// Drops the top limbs that only repeat the sign.
FN LongInteger trimmed(GLOBAL const u32* limbs, u32 width) {
    LongInteger x = {limbs, width};
    while (x.length > 1 && limbs[x.length - 1] == (u32)((i32)limbs[x.length - 2] >> 31)) x.length--;
    return x;
}

// The result is within 2^-51 of the integer, which must be trimmed.
FN ExtendedFloat rounded(LongInteger x) {
    const u32 unread = x.length > 4 ? x.length - 4 : 0;
    ExtendedFloat leading = {(double)(i32)x.limb[x.length - 1], 32.0 * unread};
    for (u32 k = x.length - 1; k-- > unread;) append_limb(&leading, x.limb[k]);
    return extended(leading.mantissa, leading.exponent);
}

// Rounds p and q, given as [walk][2][limb], to `floats` as [walk][2].
KERNEL(THREADS, 1)
void round_fractions(u32 count, u32 width, GLOBAL const u32* fractions,
                     GLOBAL ExtendedFloat* floats) {
    const u64 number = global_index();
    if (number < 2 * (u64)count)
        floats[number] = rounded(trimmed(fractions + number * width, width));
}

// The part of a product that has the weight 2^(32 k), as low + 2^32 high, before any carry.
typedef struct {
    i64 low, high;
} Column;

FN Column column_of(LongInteger x, LongInteger y, u32 k) {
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
FN LongInteger shortened(GLOBAL const u32* limbs, u32 width, ExtendedFloat size) {
    const u32 length = size.mantissa == 0 ? 1 : (u32)size.exponent / 32 + 2;
    const LongInteger x = {limbs, length < width ? length : width};
    return x;
}

// Computes each walk's distance p'/q' - p/q from the `limit` p'/q', with a group of threads.
//
// p' q - p q' is summed from its top column down, until its leading digits have stopped cancelling.
// With p and q below 2^16 limbs, the columns stay below 2^50: the sum is exact in a double for as
// long as it is small enough to cancel.
KERNEL(THREADS, 1)
void subtract(u32 width, u32 limit_width, GLOBAL const u32* fractions,
              GLOBAL const ExtendedFloat* floats, GLOBAL const u32* limit, GLOBAL Ball* to_limit) {
    SHARED Column columns[THREADS];
    SHARED ExtendedFloat sum;
    const u64 member = group_index();
    const ExtendedFloat q_size = floats[2 * member + 1];
    const LongInteger p = shortened(fractions + 2 * member * width, width, floats[2 * member]);
    const LongInteger q = shortened(fractions + (2 * member + 1) * width, width, q_size);
    const LongInteger top = trimmed(limit, limit_width),
                      bottom = trimmed(limit + limit_width, limit_width);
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
            ExtendedFloat leading = sum;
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
        const ExtendedFloat divisor = extended_mul(q_size, rounded(bottom));
        Ball move = {extended(0, 0), divisor.mantissa == 0 ? INFINITE : 0x1p-47};
        if (divisor.mantissa != 0)
            move.middle = quotient(extended(sum.mantissa, sum.exponent + 32.0 * unread), divisor);
        to_limit[member] = move;
    }
}

// Whether |a| > |b|, if they are sums of usable balls whose sizes add up to `size`.
FN i32 exceeds(ExtendedFloat a, ExtendedFloat b, ExtendedFloat size) {
    const ExtendedFloat excess = extended_sub(magnitude(a), magnitude(b));
    if (is_below(magnitude(excess), times(magnitude(size), 4 * USABLE_ERROR))) return UNSURE;
    return excess.mantissa > 0 ? YES : NO;
}

typedef struct {
    ExtendedFloat limit_radius;
    u64 has_limit;
} Criteria;

// Whether the value at twice the depth stands for the limit. `gap` is the move of p/q up to there,
// and `rest` the furthest that it moves after that.
FN i32 has_settled(ExtendedFloat rest, ExtendedFloat gap) {
    const ExtendedFloat size = sum_of_sizes(gap, rest);
    const ExtendedFloat far = extended_add(gap, rest);
    if (far.mantissa * gap.mantissa <= 0) return NO;
    return both(exceeds(times(gap, GAP_FACTOR - 1), far, times(size, GAP_FACTOR)),
                exceeds(times(far, GAP_FACTOR - 1), gap, times(size, GAP_FACTOR)));
}

// Whether a limit at the distance `error` is well outside of what the walk can reach.
FN i32 is_missed(ExtendedFloat rest, ExtendedFloat gap, ExtendedFloat error) {
    const ExtendedFloat size = sum_of_sizes(error, sum_of_sizes(gap, rest));
    return exceeds(extended_sub(error, gap), times(rest, 2), size);
}

// `error` is the distance to the limit, if there is one. Floats can refute a limit, but it takes
// the host to confirm it.
FN u32 status_of(Criteria criteria, ExtendedFloat q, bool oscillates, Ball rest, Ball gap,
                 Ball error) {
    if (q.mantissa == 0 || q.exponent == 0) return SMALL_DENOMINATOR;
    if (oscillates) return NOT_CONVERGING;
    if (!(gap.error < USABLE_ERROR && rest.error < USABLE_ERROR) || gap.middle.mantissa == 0)
        return UNDECIDED;
    if (!criteria.has_limit) return has_settled(rest.middle, gap.middle) == YES ? OK : UNDECIDED;
    if (!(error.error < USABLE_ERROR)) return UNDECIDED;
    return is_missed(rest.middle, gap.middle, error.middle) == YES ? NOT_CONVERGING : UNDECIDED;
}

// Stores each walk's status. If it is OK, the true delta lies between the two bounds, which are
// stored at the walk's position in the batch.
KERNEL(THREADS, 1)
void classify(u32 count, Criteria criteria, GLOBAL const u32* walks, GLOBAL const u32* positions,
              GLOBAL const ExtendedFloat* floats, GLOBAL const u8* oscillates,
              GLOBAL const Ball* moves, GLOBAL const Ball* to_limit, GLOBAL u8* states,
              GLOBAL double* lower_bounds, GLOBAL double* upper_bounds) {
    const u64 member = global_index();
    if (member >= count) return;
    const u64 walk = walks[member];
    const ExtendedFloat q = floats[2 * member + 1];
    const Ball rest = moves[2 * walk], gap = moves[2 * walk + 1];
    Ball error = gap;
    if (criteria.has_limit) {
        error = to_limit[member];
        error.error += extended_ratio(criteria.limit_radius, magnitude(error.middle));
    }
    const u32 status = status_of(criteria, q, oscillates[walk], rest, gap, error);
    states[walk] = status;
    if (status != OK) return;

    const double log_error = extended_log(error.middle), log_q = extended_log(q);
    const double delta = -1 - log_error / log_q, size = log_error < 0 ? -log_error : log_error;
    const double radius = (2 * error.error + 0x1p-46 * (1 + size)) / log_q + 0x1p-50;
    lower_bounds[positions[walk]] = delta - radius;
    upper_bounds[positions[walk]] = delta + radius;
}
