// Tells whether a 2 x 2 walk that reads its last column oscillates, and whether it can still turn,
// freeze or meet a pole after some depth. The reference is cmf/walks/limits/recurrence.py.
//
// The polynomials are exact. They are too large for a thread's own memory, which the driver would
// reserve for every thread that the GPU can hold, so they lie in a scratch area.
#include "cmf/sweep/kernels/integers.cuh"

// The scratch area has this many slots for each term of an entry. They hold 6 entries, 4 products
// of two and 2 products of four.
#define SCRATCH_SLOTS 54

// Each coefficient has `width` limbs, in two's complement.
typedef struct {
    Slots slots;
    u32 width, length;
} Polynomial;

FN GLOBAL u32* limb_of(Polynomial x, u32 power, u32 k) {
    return x.slots.first + (power * x.width + k) * x.slots.stride;
}

// Takes room for `terms` coefficients of `n_slots` slots each.
FN Polynomial allocate(Slots* scratch, u32 terms, u32 n_slots) {
    const Polynomial x = {*scratch, n_slots * LIMBS, 0};
    *scratch = slots_from(*scratch, terms * n_slots);
    return x;
}

FN i32 sign_at(Polynomial x, u32 power) {
    if ((i32)*limb_of(x, power, x.width - 1) < 0) return -1;
    u32 any = 0;
    ROLLED
    for (u32 k = 0; k < x.width; k++) any |= *limb_of(x, power, k);
    return any != 0;
}

// Whether no coefficient is of the opposite sign, and the constant term is not 0.
FN bool has_one_sign(Polynomial x, i32 sign) {
    if (!x.length || sign_at(x, 0) != sign) return false;
    ROLLED
    for (u32 power = 1; power < x.length; power++)
        if (sign_at(x, power) == -sign) return false;
    return true;
}

FN bool has_no_root(Polynomial x) {
    return x.length && has_one_sign(x, sign_at(x, 0) < 0 ? -1 : 1);
}

// x[target] += factor * y[source]
FN void add_term(Polynomial x, u32 target, Polynomial y, u32 source, u32 factor) {
    u64 carry = 0;
    ROLLED
    for (u32 k = 0; k < x.width; k++) {
        carry += (u64)*limb_of(y, source, k) * factor + *limb_of(x, target, k);
        *limb_of(x, target, k) = (u32)carry;
        carry >>= 32;
    }
}

// x(n) becomes x(n + offset), by repeated synthetic division.
FN void shift(Polynomial x, u32 offset) {
    ROLLED
    for (u32 done = 1; done < x.length; done++) {
        ROLLED
        for (u32 power = x.length - 1; power >= done; power--)
            add_term(x, power - 1, x, power, offset);
    }
}

// A copy of x(n + offset).
FN Polynomial shifted(Slots* scratch, u32 terms, Polynomial x, u32 offset) {
    Polynomial copy = allocate(scratch, terms, x.width / LIMBS);
    copy.length = x.length;
    ROLLED
    for (u32 k = 0; k < x.length * x.width; k++) *limb_of(copy, 0, k) = *limb_of(x, 0, k);
    if (offset) shift(copy, offset);
    return copy;
}

FN i64 signed_limb(Polynomial x, u32 power, u32 k) {
    const u32 limb = *limb_of(x, power, k);
    return k + 1 == x.width ? (i64)(i32)limb : (i64)limb;
}

// sum += factor * x * y, where the sum is twice as wide and the factor is small.
FN void add_product(Polynomial* sum, i32 factor, Polynomial x, Polynomial y) {
    const u32 length = x.length && y.length ? x.length + y.length - 1 : 0, last = x.width - 1;
    ROLLED
    for (u32 power = 0; power < length; power++) {
        i64 carry = 0;
        ROLLED
        for (u32 k = 0; k < sum->width; k++) {
            i64 low = 0, high = 0;
            const u32 first = power < y.length ? 0 : power - y.length + 1;
            ROLLED
            for (u32 i = first; i < x.length && i <= power; i++) {
                for (u32 j = k < last ? 0 : k - last; j <= last && j <= k; j++) {
                    const u64 product =
                        (u64)signed_limb(x, i, j) * (u64)signed_limb(y, power - i, k - j);
                    low += (u32)product;
                    high += j == last || k - j == last ? (i64)product >> 32 : (i64)(product >> 32);
                }
            }
            carry += factor * low + (power < sum->length ? *limb_of(*sum, power, k) : 0);
            *limb_of(*sum, power, k) = (u32)carry;
            carry = (carry >> 32) + factor * high;
        }
    }
    if (length > sum->length) sum->length = length;
    while (sum->length && !sign_at(*sum, sum->length - 1)) sum->length--;
}

FN Polynomial entry_from(Slots* scratch, Slots step, u32 terms, u32 entry, u32 start) {
    const Slots slots = slots_from(step, entry * terms);
    const Polynomial x = {slots, LIMBS, length_of(slots, terms)};
    return shifted(scratch, terms, x, start);
}

typedef enum { MAY_TURN, STEADY, OSCILLATING } Behaviour;

// The polynomials are in j, for n = depth + j. Each entry is wanted up to n - 2, and the sum of the
// magnitudes of its coefficients stays below the bound at depth + 1 by which LIMBS was chosen.
FN Behaviour behaviour_from(Slots step, u32 terms, u32 depth, Slots scratch) {
    const Polynomial top_left = entry_from(&scratch, step, terms, 0, depth - 2);
    const Polynomial corner_before = entry_from(&scratch, step, terms, 1, depth - 2);
    const Polynomial bottom_left = entry_from(&scratch, step, terms, 2, depth - 2);
    const Polynomial bottom_right = entry_from(&scratch, step, terms, 3, depth - 2);
    Polynomial determinant = allocate(&scratch, 2 * terms, 2);
    add_product(&determinant, 1, top_left, bottom_right);
    add_product(&determinant, -1, corner_before, bottom_left);
    shift(determinant, 1);
    if (!has_no_root(determinant) || !has_no_root(entry_from(&scratch, step, terms, 4, depth)))
        return MAY_TURN;

    const Polynomial corner = shifted(&scratch, terms, corner_before, 1);
    shift(bottom_right, 1);
    Polynomial a_before = allocate(&scratch, 2 * terms, 2);
    add_product(&a_before, 1, bottom_right, corner_before);
    add_product(&a_before, 1, top_left, corner);
    if (!a_before.length) return OSCILLATING;
    shift(corner, 1);
    Polynomial corners = allocate(&scratch, 2 * terms, 2);
    add_product(&corners, 1, corner, corner_before);

    Polynomial bottom = allocate(&scratch, 4 * terms, 4);
    add_product(&bottom, 1, shifted(&scratch, 2 * terms, a_before, 1), a_before);
    Polynomial top = shifted(&scratch, 4 * terms, bottom, 0);
    add_product(&top, -4, corners, determinant);

    const i32 growth = (i32)top.length - (i32)bottom.length;
    if (top.length && sign_at(top, top.length - 1) < 0) {
        if (growth != -2) return growth > -2 ? OSCILLATING : MAY_TURN;
        add_term(bottom, bottom.length - 1, top, top.length - 1, 4);
        return sign_at(bottom, bottom.length - 1) < 0 ? OSCILLATING : MAY_TURN;
    }
    if (growth > 2) return OSCILLATING;
    return has_one_sign(bottom, 1) && (!top.length || has_one_sign(top, 1)) ? STEADY : MAY_TURN;
}
