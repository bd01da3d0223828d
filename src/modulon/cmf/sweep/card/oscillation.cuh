// convergence.oscillates, from the exact leading terms of a 2 x 2 step that reads its last column.
#include "cmf/sweep/card/integers.cuh"

#define LEADING 5
#define WIDTH (4 * LIMBS)  // holds products of four entries
#define NO_DEGREE (-(1 << 20))

// The terms of n^degree, n^(degree - 1) and so on. The first may be 0.
typedef struct {
    i32 degree;
    u32 term[LEADING][WIDTH];
} Series;

// sum += x * y.
FN void add_product(u32* sum, const u32* x, const u32* y) {
    ROLLED
    for (u32 i = 0; i < WIDTH; i++) {
        u64 carry = 0;
        ROLLED
        for (u32 k = i; k < WIDTH; k++) {
            carry += (u64)x[i] * y[k - i] + sum[k];
            sum[k] = (u32)carry;
            carry >>= 32;
        }
    }
}

FN void widen(u32* target, Integer x) {
    const u32 sign = (u32)((i32)x.limb[LIMBS - 1] >> 31);
    ROLLED
    for (u32 k = 0; k < WIDTH; k++) target[k] = k < LIMBS ? x.limb[k] : sign;
}

FN void clear_series(Series* x, i32 degree) {
    x->degree = degree;
    ROLLED
    for (u32 j = 0; j < LEADING; j++) widen(x->term[j], zero_integer());
}

FN void load_series(Series* x, Slots polynomial, u32 terms) {
    const u32 length = length_of(polynomial, terms);
    clear_series(x, length ? (i32)length - 1 : NO_DEGREE);
    ROLLED
    for (u32 j = 0; j < LEADING && j < length; j++)
        widen(x->term[j], load(polynomial, length - 1 - j));
}

FN void copy_series(Series* target, const Series* x) {
    target->degree = x->degree;
    ROLLED
    for (u32 k = 0; k < LEADING * WIDTH; k++)
        target->term[k / WIDTH][k % WIDTH] = x->term[k / WIDTH][k % WIDTH];
}

// x(n) becomes x(n - 1), by repeated synthetic division.
FN void step_back(Series* x) {
    ROLLED
    for (i32 left = x->degree; left > 0; left--) ROLLED
    for (i32 j = 1; j < LEADING && j <= left; j++)
        add_multiple(x->term[j], x->term[j - 1], -1, WIDTH);
}

// sum = a * b + factor * c * d.
FN void combine(Series* sum, const Series* a, const Series* b, i32 factor, const Series* c,
                const Series* d) {
    const i32 first = a->degree + b->degree, second = c->degree + d->degree;
    clear_series(sum, factor && second > first ? second : first);
    ROLLED
    for (u32 part = 0; part < (factor ? 2 : 1); part++) {
        const Series *x = part ? c : a, *y = part ? d : b;
        const i32 offset = sum->degree - (part ? second : first);
        ROLLED
        for (i32 j = offset; j < LEADING; j++) {
            u32 column[WIDTH];
            widen(column, zero_integer());
            ROLLED
            for (i32 i = 0; i <= j - offset; i++)
                add_product(column, x->term[i], y->term[j - offset - i]);
            add_multiple(sum->term[j], column, part ? factor : 1, WIDTH);
        }
    }
}

FN i32 first_term(const Series* x) {
    i32 j = 0;
    while (j < LEADING && rounded(x->term[j], WIDTH).mantissa == 0) j++;
    return j;
}

FN i32 oscillation(Slots step, u32 terms) {
    Series entry[4], before, determinant, a;
    ROLLED
    for (u32 k = 0; k < 4; k++) load_series(entry + k, slots_from(step, k * terms), terms);
    combine(&determinant, entry, entry + 3, -1, entry + 1, entry + 2);
    copy_series(&before, entry + 1);
    step_back(&before);
    step_back(entry);
    combine(&a, entry + 3, &before, 1, entry + 1, entry);
    if (a.degree < 0) return YES;

    Series *product = entry, *bottom = entry + 2, *top = entry + 3;
    combine(product, &before, &determinant, 0, &a, &a);
    step_back(product);
    copy_series(&before, &a);
    step_back(&before);
    combine(bottom, &a, &before, 0, &a, &a);
    combine(top, &a, &before, -4, entry + 1, product);

    const i32 upper = first_term(top), lower = first_term(bottom);
    const i32 growth = (top->degree - upper) - (bottom->degree - lower);
    if (lower == LEADING) return UNSURE;
    if (upper == LEADING) return growth < -2 ? NO : UNSURE;
    if (rounded(top->term[upper], WIDTH).mantissa > 0) return growth > 2 ? YES : NO;
    if (growth != -2) return growth > -2 ? YES : NO;
    add_multiple(bottom->term[lower], top->term[upper], 4, WIDTH);
    return rounded(bottom->term[lower], WIDTH).mantissa < 0 ? YES : NO;
}
