// Computes with two's complement integers of LIMBS 32-bit limbs, and with polynomials of them.
//
// Arithmetic wraps. Python chooses LIMBS so that the value of each polynomial of a walk, from 0 to
// twice the depth, fits with three bits to spare; what overflows on the way there does no harm.
#include "cmf/sweep/kernels/balls.cuh"

typedef struct {
    u32 limb[LIMBS];
} Integer;

// One walk's integers in an array [slot][limb][walk], so that neighbouring threads read together.
// The slots hold `terms` coefficients, the constant first, for each entry of the step and for its
// denominator. Then come the two rows and the column, with one slot for each number.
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

// x * y, in 2 * LIMBS limbs. A negative integer is its limbs, unsigned, less 2^(32 * LIMBS).
FN void multiply(u32* product, Integer x, Integer y) {
    UNROLL
    for (u32 k = 0; k < LIMBS; k++) product[k] = 0;
#if LIMBS > 16  // that many do not fit in registers, and would only slow the compiler down
    ROLLED
#else
    UNROLL
#endif
    for (u32 i = 0; i < LIMBS; i++) {
        u64 carry = 0;
        UNROLL
        for (u32 k = 0; k < LIMBS; k++) {
            carry += (u64)x.limb[i] * y.limb[k] + product[i + k];
            product[i + k] = (u32)carry;
            carry >>= 32;
        }
        product[i + LIMBS] = (u32)carry;
    }
    add_multiple(product + LIMBS, y.limb, (i32)x.limb[LIMBS - 1] >> 31, LIMBS);
    add_multiple(product + LIMBS, x.limb, (i32)y.limb[LIMBS - 1] >> 31, LIMBS);
}

// The result is within 2^-51 of the integer, and 0 only if that is.
FN ExtendedFloat rounded(const u32* x, u32 width) {
    ExtendedFloat leading = {(double)(i32)x[width - 1], 0};
    for (u32 k = width - 1; k-- > 0;) append_limb(&leading, x[k]);
    return extended(leading.mantissa, leading.exponent);
}

// Returns the degree plus one.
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
