// The two kinds of field behind the one interface that the GPU kernels are written against.
//
//   Word   an element. `product` is Montgomery's, and is canonical if its second factor is.
//   Sum    an element within a transform in registers, from `widen` until `narrow`

#if GOLDILOCKS
#include "field/kernels/goldilocks.cuh"
typedef u64 Word;
#else
#include "field/kernels/modular.cuh"
typedef u32 Word;
#endif

// Used by the primes below 2^31. The roots are the powers of one whose order is the radix.
typedef struct {
    u32 p, negative_inverse, r_squared;
    u32 roots[16], quotients[16];
} Field;

#if GOLDILOCKS

FN Word product(Word a, Word b, const Field* field) { return montgomery_multiply(a, b); }
FN Word encode(Word x, const Field* field) { return canonical(to_montgomery(x)); }
FN Word finish(Word x) { return canonical(x); }
FN bool is_element(Word x, const Field* field) { return x < GOLDILOCKS_P; }

// A signed 96-bit integer, so that a sum takes three instructions and no correction.
typedef struct {
    u32 low, middle, high;
} Sum;

FN Sum make_sum(u32 low, u32 middle, u32 high) {
    const Sum sum = {low, middle, high};
    return sum;
}

FN u64 low_words(Sum x) { return (u64)x.middle << 32 | x.low; }

#if BACKEND_CUDA

#define CARRY_CHAIN(first, second, third)                                                  \
    Sum result;                                                                            \
    asm(first " %0, %3, %6; " second " %1, %4, %7; " third " %2, %5, %8;"                  \
        : "=&r"(result.low), "=&r"(result.middle), "=&r"(result.high)                      \
        : "r"(x.low), "r"(x.middle), "r"(x.high), "r"(y.low), "r"(y.middle), "r"(y.high)); \
    return result

FN Sum add(Sum x, Sum y, const Field* field) {
    CARRY_CHAIN("add.cc.u32", "addc.cc.u32", "addc.u32");
}
FN Sum subtract(Sum x, Sum y, const Field* field) {
    CARRY_CHAIN("sub.cc.u32", "subc.cc.u32", "subc.u32");
}

FN Sum fold_words(u32 low, u32 middle, u32 high) {
    Sum result;
    asm("mad.lo.cc.u32 %0, %5, 0xffffffff, %3;  madc.hi.cc.u32 %1, %5, 0xffffffff, %4;\n"
        "addc.u32 %2, 0, 0;"
        : "=&r"(result.low), "=&r"(result.middle), "=&r"(result.high)
        : "r"(low), "r"(middle), "r"(high));
    return result;
}

#define funnel(low, high, bits) __funnelshift_l(low, high, bits)

#else

FN Sum add(Sum x, Sum y, const Field* field) {
    const u64 sum = low_words(x) + low_words(y);
    return make_sum(sum, sum >> 32, x.high + y.high + (sum < low_words(x)));
}

FN Sum subtract(Sum x, Sum y, const Field* field) {
    const u64 difference = low_words(x) - low_words(y);
    return make_sum(difference, difference >> 32, x.high - y.high - (low_words(x) < low_words(y)));
}

// low + middle phi + high (phi - 1), from three unsigned words: below 2^65.
FN Sum fold_words(u32 low, u32 middle, u32 high) {
    const u64 part = high * GOLDILOCKS_EPSILON, sum = part + ((u64)middle << 32 | low);
    return make_sum(sum, sum >> 32, sum < part);
}

// The upper word of (high : low) shifted left by less than 32 bits.
#define funnel(low, high, bits) ((u32)(((u64)(high) << 32 | (low)) >> (32 - (bits))))

#endif

// x w^exponent, for exponent < radix / 2. As 2 has order 192, w = 2^(192 / radix) and this is a
// shift. Its four words are folded by phi^2 = phi - 1 and phi^3 = -1, to below 2^65 + |x| / 2.
FN Sum rotate_sum(Sum x, u32 exponent, u32 radix, const Field* field) {
    const u32 shift = 192 / radix * exponent, bits = shift % 32;
    const u32 sign = (i32)x.high >> 31;
    const u32 w0 = x.low << bits, w1 = funnel(x.low, x.middle, bits);
    const u32 w2 = funnel(x.middle, x.high, bits), w3 = (i32)x.high >> (bits ? 32 - bits : 31);
    if (shift < 32) return subtract(fold_words(w0, w1, w2), make_sum(w3, sign, sign), field);
    if (shift < 64) return subtract(fold_words(0, w0, w1), make_sum(w2, w3, sign), field);
    return subtract(make_sum(-w0, w0 - (w0 != 0), 0), make_sum(w1, w2, w3), field);
}

FN Sum widen(Word x) { return make_sum(x, x >> 32, 0); }

// Every output includes input 0 once and is below 2^70 in magnitude: 256 p makes them all positive.
FN Sum widen_first(Word x) { return add(widen(x), make_sum(256, -256, 255), 0); }

FN Word narrow(Sum x) {
    const Sum folded = fold_words(x.low, x.middle, x.high);
    return low_words(folded) + (u32)-folded.high;  // after a carry the low words are below 2^41
}

#else

FN Word product(Word a, Word b, const Field* field) {
    return montgomery_mul(a, b, field->p, field->negative_inverse);
}
FN Word encode(Word x, const Field* field) { return product(x, field->r_squared, field); }
FN Word finish(Word x) { return x; }
FN bool is_element(Word x, const Field* field) { return x < field->p; }

typedef u32 Sum;

FN Sum add(Sum x, Sum y, const Field* field) { return add_mod(x, y, field->p); }
FN Sum subtract(Sum x, Sum y, const Field* field) { return sub_mod(x, y, field->p); }
FN Sum rotate_sum(Sum x, u32 exponent, u32 radix, const Field* field) {
    return shoup_mul(x, field->roots[exponent], field->quotients[exponent], field->p);
}
FN Sum widen(Word x) { return x; }
FN Sum widen_first(Word x) { return x; }
FN Word narrow(Sum x) { return x; }

#endif
