// The two kinds of field behind the one interface that the CPU transform is written against.
//
//   Word     an element in memory. `encode` puts a constant in the form that `product` keeps.
//   Lanes    WIDTH elements in registers
//   Factor   an encoded constant, made ready to multiply many Lanes
//   Turn     the same for a square root of -1
#pragma once

#include "field/kernels/goldilocks.hpp"
#include "field/kernels/modular.hpp"

namespace modulon {
namespace {

// An odd prime below 2^31. Constants are in Montgomery form; the data is not.
struct SmallPrime {
    using Word = u32;
    using Lanes = U32s;
    struct Factor {
        u32 value, quotient;
    };
    using Turn = Factor;
    static constexpr u32 WIDTH = WORD_LANES;
    static constexpr u32 MAX_LENGTH = 2048;

    Modulus modulus;

    INLINE Word product(Word a, Word b) const {
        const u64 wide = u64(a) * b, multiple = u32(wide) * modulus.negative_inverse;
        const u32 lazy = (wide + multiple * modulus.p) >> 32;
        return min(lazy, lazy - modulus.p);
    }
    INLINE Word encode(Word x) const { return product(x, modulus.r_squared); }
    // value R = quotient p + encoded, so Shoup's quotient needs no division.
    INLINE Factor factor(Word encoded) const {
        return {product(encoded, 1), encoded * modulus.negative_inverse};
    }

    INLINE Turn turn(Word encoded) const { return factor(encoded); }

    INLINE Lanes p() const { return splat<U32s>(modulus.p); }
    INLINE Lanes unpack(const Word* words) const { return load<U32s>(words); }
    INLINE void pack(Word* words, Lanes x) const { store(words, x); }
    INLINE Lanes add(Lanes x, Lanes y) const { return add_mod(x, y, p()); }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return sub_mod(x, y, p()); }
    INLINE Lanes shrink(Lanes x) const { return x; }
    INLINE Lanes multiply(Lanes x, Lanes encoded) const {
        return montgomery_mul(x, encoded, p(), splat<U32s>(modulus.negative_inverse));
    }
    INLINE Lanes multiply(Lanes x, Factor y) const {
        return shoup_mul(x, splat<U32s>(y.value), splat<U32s>(y.quotient), p());
    }
};

struct Goldilocks {
    using Word = u64;
    static constexpr u32 WIDTH = LANES;
    static constexpr u32 MAX_LENGTH = 1024;

    INLINE Word product(Word a, Word b) const { return canonical(reduce_wide(u128(a) * b)); }
    INLINE Word encode(Word x) const { return x; }

#if defined(ISA_PORTABLE)
    // Canonical words throughout. The corrections are masks, as branches would be unpredictable.
    using Lanes = u64;
    using Factor = u64;
    using Turn = u64;

    INLINE Turn turn(Word x) const { return x; }
    INLINE Factor factor(Word x) const { return x; }
    INLINE Lanes unpack(const Word* words) const { return *words; }
    INLINE void pack(Word* words, Lanes x) const { *words = x; }
    INLINE Lanes add(Lanes x, Lanes y) const { return subtract(x, GOLDILOCKS_P - y); }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return x - y - u32(-u32(x < y)); }
    INLINE Lanes shrink(Lanes x) const { return x; }
    INLINE Lanes multiply(Lanes x, Lanes y) const { return product(x, y); }
#else
    // In the sizes of goldilocks.hpp, `unpack` gives 1 and two levels take s to 5.51 s + 3. Ten
    // levels reach 8,500, which a twiddle of size 1.8 may still multiply: nothing is reduced
    // within a pass.
    using Lanes = Packed;
    struct Factor {
        double low, high;
    };
    // The square roots of -1 are 2^16 phi and its negative: ten operations in place of sixteen.
    struct Turn {
        double scale;
    };

    INLINE Turn turn(Word x) const { return {x == u64(1) << 48 ? 0x1p16 : -0x1p16}; }
    // (a + b phi) phi = -b + (a + b) phi. The result's size is 1/2 and 3/2^16 of the operand's.
    INLINE Lanes multiply(Lanes x, Turn y) const {
        const F64s scale = splat<F64s>(y.scale);
        const Split unit = split_product(x.high, -scale),
                    phi = split_product(x.low + x.high, scale);
        return {fused(phi.negated, INVERSE_PHI, unit.rest),
                fused(unit.negated + phi.negated, -INVERSE_PHI, phi.rest)};
    }

    INLINE Factor factor(Word x) const {
        const Packed centred = constant(x);
        return {centred.low[0], centred.high[0]};
    }
    INLINE Lanes unpack(const Word* words) const {
        const U64s x = load<U64s>(words), exponent = (U64s)splat<F64s>(0x1p52);
        return {(F64s)((x & 0xffffffff) | exponent) - 0x1p52, (F64s)(x >> 32 | exponent) - 0x1p52};
    }
    INLINE void pack(Word* words, Lanes x) const { store_packed(words, x); }
    INLINE Lanes add(Lanes x, Lanes y) const { return x + y; }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return x - y; }
    INLINE Lanes shrink(Lanes x) const { return reduce(x); }
    INLINE Lanes multiply(Lanes x, Lanes y) const { return x * y; }
    INLINE Lanes multiply(Lanes x, Factor y) const {
        return x * Packed{splat<F64s>(y.low), splat<F64s>(y.high)};
    }
#endif
};

}  // namespace
}  // namespace modulon
