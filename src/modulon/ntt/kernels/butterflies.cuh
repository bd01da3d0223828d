// The arithmetic of butterflies in a GPU's registers, over either kind of field. butterflies.hpp
// is the CPU's twin.
//
//   Sum         an element within a transform in registers, from `widen` until `narrow`
//   times_root  its product with a power of w, the root of unity whose order is the radix
#include "field/kernels/prime_fields.cuh"

#define MAX_RADIX 32

// For a prime below 2^31, the powers of w and their quotients for Shoup's product.
typedef struct {
    Field field;
    u32 powers[MAX_RADIX / 2], quotients[MAX_RADIX / 2];
} Roots;

#if GOLDILOCKS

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

FN Sum add(Sum x, Sum y, const Roots* roots) {
    CARRY_CHAIN("add.cc.u32", "addc.cc.u32", "addc.u32");
}
FN Sum subtract(Sum x, Sum y, const Roots* roots) {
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

FN Sum add(Sum x, Sum y, const Roots* roots) {
    const u64 sum = low_words(x) + low_words(y);
    return make_sum(sum, sum >> 32, x.high + y.high + (sum < low_words(x)));
}

FN Sum subtract(Sum x, Sum y, const Roots* roots) {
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
FN Sum times_root(Sum x, u32 exponent, u32 radix, const Roots* roots) {
    const u32 shift = 192 / radix * exponent, bits = shift % 32;
    const u32 sign = (i32)x.high >> 31;
    const u32 w0 = x.low << bits, w1 = funnel(x.low, x.middle, bits);
    const u32 w2 = funnel(x.middle, x.high, bits), w3 = (i32)x.high >> (bits ? 32 - bits : 31);
    if (shift < 32) return subtract(fold_words(w0, w1, w2), make_sum(w3, sign, sign), roots);
    if (shift < 64) return subtract(fold_words(0, w0, w1), make_sum(w2, w3, sign), roots);
    return subtract(make_sum(-w0, w0 - (w0 != 0), 0), make_sum(w1, w2, w3), roots);
}

FN Sum widen(Word x) { return make_sum(x, x >> 32, 0); }

// Every output includes input 0 once and is below 2^70 in magnitude: 256 p makes them all positive.
FN Sum widen_first(Word x) { return add(widen(x), make_sum(256, -256, 255), 0); }

FN Word narrow(Sum x) {
    const Sum folded = fold_words(x.low, x.middle, x.high);
    return low_words(folded) + (u32)-folded.high;  // after a carry the low words are below 2^41
}

#else

typedef u32 Sum;

FN Sum add(Sum x, Sum y, const Roots* roots) { return add_mod(x, y, roots->field.p); }
FN Sum subtract(Sum x, Sum y, const Roots* roots) { return sub_mod(x, y, roots->field.p); }
FN Sum times_root(Sum x, u32 exponent, u32 radix, const Roots* roots) {
    return shoup_mul(x, roots->powers[exponent], roots->quotients[exponent], roots->field.p);
}
FN Sum widen(Word x) { return x; }
FN Sum widen_first(Word x) { return x; }
FN Word narrow(Sum x) { return x; }

#endif
