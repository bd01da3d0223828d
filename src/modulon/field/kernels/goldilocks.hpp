// Goldilocks arithmetic on a CPU: p = 2^64 - 2^32 + 1. With phi = 2^32, phi^2 = phi - 1.
//
// `Packed` holds LANES elements. Sums and small multiples are not reduced, so each value has a
// size, in units of phi, that its user must keep in range:
//   load_packed, Constant, reduce, tighten   give size 0.501
//   load_unreduced                           gives size 1
//   x + y, x - y, scale_add                  add and scale sizes, which must stay below 2^20
//   x * y, square                            need size(x) size(y) < 2^17, and give 1 + 3 times that
// So from size 0.501, four products in a row are safe (1.8, 10.3, 315, 297,000). A sum must pass
// through `reduce` before a product; `tighten` is the cheaper form for the result of a product.
#pragma once

#include "device/native/simd.hpp"

namespace modulon {
namespace {

constexpr u64 GOLDILOCKS_P = 0xffffffff00000001;
constexpr u64 GOLDILOCKS_EPSILON = 0xffffffff;  // 2^64 mod p

// Any u64 in, [0, p) out. One subtraction is enough because 2^64 < 2p.
INLINE u64 canonical(u64 x) { return x >= GOLDILOCKS_P ? x - GOLDILOCKS_P : x; }

// Some u64 congruent to x.
INLINE u64 reduce_wide(u128 x) {
    const u64 low = u64(x), top = u64(x >> 96), middle = u64(u32(x >> 64)) * GOLDILOCKS_EPSILON;
    u64 sum;
    if (__builtin_expect(__builtin_sub_overflow(low, top, &sum), 0)) sum -= GOLDILOCKS_EPSILON;
    const bool wrapped = __builtin_add_overflow(sum, middle, &sum);
    return sum + u32(-u32(wrapped));  // a wrapped sum is below (phi - 1)^2
}

#if defined(ISA_PORTABLE)

constexpr int LANES = 1;

// A reduced value is any u64. Sums are signed, and stay below 2^85 in magnitude.
struct Packed {
    i128 value;
};

// Any u64, converted once and broadcast at each use.
struct Constant {
    u64 word;

    Constant() = default;
    INLINE explicit Constant(u64 word) : word(word) {}
    INLINE Packed packed() const { return {word}; }
};

INLINE Packed load_packed(const u64* words) { return {*words}; }
INLINE void store_packed(u64* words, Packed x) { *words = canonical(u64(x.value)); }
INLINE Packed operator+(Packed x, Packed y) { return {x.value + y.value}; }
INLINE Packed operator-(Packed x, Packed y) { return {x.value - y.value}; }
INLINE Packed scale(Packed x, int factor) { return {x.value * factor}; }
INLINE Packed scale_add(Packed x, int factor, Packed y) { return {x.value * factor + y.value}; }
INLINE Packed reduce(Packed x) { return {reduce_wide(x.value + (i128(GOLDILOCKS_P) << 24))}; }
INLINE Packed tighten(Packed x) { return x; }
INLINE Packed operator*(Packed x, Packed y) {
    return {reduce_wide(u128(u64(x.value)) * u64(y.value))};
}
INLINE Packed square(Packed x) { return x * x; }

#else

constexpr int LANES = VECTOR_BYTES / 8;

// low + high phi, as two whole numbers in doubles; the size is the larger magnitude over phi.
// Vector units have no 64-bit product, and a square takes 12 operations this way against 22 on
// 32-bit integers. Every operation is exact.
struct Packed {
    F64s low, high;
};

constexpr double PHI = 0x1p32, INVERSE_PHI = 0x1p-32;
// Adding one of these rounds to a whole number (below 2^51), or a multiple of phi (below 2^83).
constexpr double ROUND_TO_ONE = 0x1.8p52, ROUND_TO_PHI = 0x1.8p84;

INLINE F64s quotient_by_phi(F64s x) {
    return fused(x, INVERSE_PHI, splat<F64s>(ROUND_TO_ONE)) - ROUND_TO_ONE;
}

INLINE Packed reduce(Packed x) {
    const F64s top = quotient_by_phi(x.high), low = x.low - top, carry = quotient_by_phi(low);
    return {fused(carry, -PHI, low), fused(top, 1 - PHI, x.high) + carry};
}

INLINE Packed tighten(Packed x) { return reduce(x); }

// The representative between -p/2 and p/2 has halves of at most phi/2.
struct Constant {
    double low, high;

    Constant() = default;
    INLINE explicit Constant(u64 word) {
        const i64 centred = i64(word > GOLDILOCKS_P / 2 ? word - GOLDILOCKS_P : word);
        low = i32(centred);
        high = (centred >> 32) + (i32(centred) < 0);
    }
    INLINE Packed packed() const { return {splat<F64s>(low), splat<F64s>(high)}; }
};

// LANES words, each any u64.
INLINE Packed load_unreduced(const u64* words) {
    const U64s x = load<U64s>(words), exponent = (U64s)splat<F64s>(0x1p52);
    return {(F64s)((x & 0xffffffff) | exponent) - 0x1p52, (F64s)(x >> 32 | exponent) - 0x1p52};
}

INLINE Packed load_packed(const u64* words) { return reduce(load_unreduced(words)); }

// Writes LANES canonical words. x is reduced or a product.
INLINE void store_packed(u64* words, Packed x) {
    x = reduce(x);  // now |x| < p, so x or x + p is canonical
    const U64s bias = (U64s)splat<F64s>(ROUND_TO_ONE);
    const U64s value = (U64s)(x.low + ROUND_TO_ONE) - bias + ((U64s)(x.high + ROUND_TO_ONE) << 32);
    store(words, value + ((U64s)(fused(x.high, PHI, x.low) < 0) & GOLDILOCKS_P));
}

INLINE Packed operator+(Packed x, Packed y) { return {x.low + y.low, x.high + y.high}; }
INLINE Packed operator-(Packed x, Packed y) { return {x.low - y.low, x.high - y.high}; }
INLINE Packed scale(Packed x, int factor) {
    return {x.low * double(factor), x.high * double(factor)};
}
INLINE Packed scale_add(Packed x, int factor, Packed y) {
    return {fused(x.low, factor, y.low), fused(x.high, factor, y.high)};
}

// x y = rest - negated, where `negated` is a multiple of phi and |rest| <= phi / 2.
struct Split {
    F64s negated, rest;
};

INLINE Split split_product(F64s x, F64s y) {
    const F64s negated = ROUND_TO_PHI - fused(x, y, splat<F64s>(ROUND_TO_PHI));
    return {negated, fused(x, y, negated)};
}

// unit + phi_part phi
INLINE Packed join(Split unit, Split phi_part) {
    return {fused(phi_part.negated, INVERSE_PHI, unit.rest),
            fused(unit.negated + phi_part.negated, -INVERSE_PHI, phi_part.rest)};
}

// (a + b phi)^2 = (a - b)(a + b) + b (2a + b) phi
INLINE Packed square(Packed x) {
    const F64s sum = x.low + x.high;
    const Split unit = split_product(x.low - x.high, sum);
    return join(unit, split_product(x.high, sum + x.low));
}

// (a + b phi)(c + d phi) = (ac - bd) + ((a + b)(c + d) - ac) phi
INLINE Packed operator*(Packed x, Packed y) {
    const Split lows = split_product(x.low, y.low), highs = split_product(x.high, y.high);
    const Split sums = split_product(x.low + x.high, y.low + y.high);
    return {fused(sums.negated - lows.negated, INVERSE_PHI, lows.rest - highs.rest),
            fused(highs.negated - sums.negated, INVERSE_PHI, sums.rest - lows.rest)};
}

#endif

}  // namespace
}  // namespace modulon
