// Integers of a fixed number of 32-bit limbs, in two's complement, and polynomials of them.
//
// Arithmetic wraps. Python chooses LIMBS so that the value of each polynomial of a walk, from 0 to
// twice the depth, fits with three bits to spare; what overflows on the way there does no harm.
#include "cmf/sweep/card/balls.cuh"

typedef struct {
    u32 limb[LIMBS];
} Integer;

// One walk's integers in an array [slot][limb][walk], so that neighbouring threads read together.
// The slots hold `terms` coefficients, the constant first, for each entry of the step and for its
// denominator. Then come the two rows and the columns, with one slot for each number.
typedef struct {
    GLOBAL u32* first;
    u64 stride;
} Slots;

FN Slots slots_of(GLOBAL u32* array, u64 walk, u64 count) {
    const Slots slots = {array + walk, count};
    return slots;
}

FN Slots slots_from(Slots slots, u64 slot) {
    slots.first += slot * LIMBS * slots.stride;
    return slots;
}

FN Integer load(Slots slots, u32 slot) {
    GLOBAL const u32* limbs = slots_from(slots, slot).first;
    Integer x;
    UNROLL
    for (u32 k = 0; k < LIMBS; k++) x.limb[k] = limbs[k * slots.stride];
    return x;
}

FN void store(Slots slots, u32 slot, Integer x) {
    GLOBAL u32* limbs = slots_from(slots, slot).first;
    UNROLL
    for (u32 k = 0; k < LIMBS; k++) limbs[k * slots.stride] = x.limb[k];
}

FN Integer zero_integer(void) {
    const Integer zero = {{0}};
    return zero;
}

FN bool is_zero(Integer x) {
    u32 any = 0;
    UNROLL
    for (u32 k = 0; k < LIMBS; k++) any |= x.limb[k];
    return !any;
}

// sum += x * factor, over `width` limbs. With |factor| < 2^31 no carry leaves 63 bits.
FN void add_multiple(u32* sum, const u32* x, i32 factor, u32 width) {
    i64 carry = 0;
    for (u32 k = 0; k < width; k++) {
        carry += (i64)x[k] * factor + sum[k];
        sum[k] = (u32)carry;
        carry >>= 32;
    }
}

// sum += x * y, over `width` limbs.
FN void add_product(u32* sum, const u32* x, const u32* y, u32 width) {
    for (u32 i = 0; i < width; i++) {
        u64 carry = 0;
        for (u32 k = i; k < width; k++) {
            carry += (u64)x[i] * y[k - i] + sum[k];
            sum[k] = (u32)carry;
            carry >>= 32;
        }
    }
}

FN void widen(u32* target, Integer x, u32 width) {
    const u32 sign = (u32)((i32)x.limb[LIMBS - 1] >> 31);
    for (u32 k = 0; k < width; k++) target[k] = k < LIMBS ? x.limb[k] : sign;
}

// Within 2^-51 of the integer, and 0 only if that is.
FN Wide rounded(const u32* x, u32 width) {
    Wide leading = {(double)(i32)x[width - 1], 0};
    for (u32 k = width - 1; k-- > 0;) append_limb(&leading, x[k]);
    return wide(leading.mantissa, leading.exponent);
}

// The degree plus one.
FN u32 length_of(Slots polynomial, u32 terms) {
    while (terms && is_zero(load(polynomial, terms - 1))) terms--;
    return terms;
}

FN Integer value_at(Slots polynomial, u32 length, u32 n) {
    Integer value = zero_integer();
    while (length--) {
        const Integer coefficient = load(polynomial, length);
        u64 carry = 0;
        UNROLL
        for (u32 k = 0; k < LIMBS; k++) {
            carry += (u64)value.limb[k] * n + coefficient.limb[k];
            value.limb[k] = (u32)carry;
            carry >>= 32;
        }
    }
    return value;
}
