// Arithmetic in either kind of prime field on a CPU's SIMD lanes, behind one interface. A kernel
// takes the field as a template argument, and makes it from a Modulus, which Goldilocks ignores.
// prime_fields.cuh is the GPU's twin.
//
//   Word     an element in memory. `encode` puts a constant in the form that `product` keeps.
//   Lanes    WIDTH elements in registers, from `unpack` until `pack`. Sums and products may grow,
//            and `reduced` makes them small again.
//   Factor   an encoded constant, made ready to multiply many Lanes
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
    static constexpr u32 WIDTH = WORD_LANES;

    Modulus modulus;

    INLINE explicit SmallPrime(const Modulus* modulus) : modulus(*modulus) {}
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

    INLINE Lanes p() const { return splat<U32s>(modulus.p); }
    INLINE Lanes unpack(const Word* words) const { return load<U32s>(words); }
    INLINE void pack(Word* words, Lanes x) const { store(words, x); }
    INLINE Lanes add(Lanes x, Lanes y) const { return add_mod(x, y, p()); }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return sub_mod(x, y, p()); }
    INLINE Lanes reduced(Lanes x) const { return x; }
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

    INLINE explicit Goldilocks(const Modulus*) {}
    INLINE Word product(Word a, Word b) const { return canonical(reduce_wide(u128(a) * b)); }
    INLINE Word encode(Word x) const { return x; }

#if defined(ISA_PORTABLE)
    // Canonical words throughout. The corrections are masks, as branches would be unpredictable.
    using Lanes = u64;
    using Factor = u64;

    INLINE Factor factor(Word x) const { return x; }
    INLINE Lanes unpack(const Word* words) const { return *words; }
    INLINE void pack(Word* words, Lanes x) const { *words = x; }
    INLINE Lanes add(Lanes x, Lanes y) const { return subtract(x, GOLDILOCKS_P - y); }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return x - y - u32(-u32(x < y)); }
    INLINE Lanes reduced(Lanes x) const { return x; }
    INLINE Lanes multiply(Lanes x, Lanes y) const { return product(x, y); }
#else
    // Lanes have the sizes of goldilocks.hpp, which their user keeps in range. `unpack` gives 1.
    using Lanes = Packed;
    using Factor = Constant;

    INLINE Factor factor(Word x) const { return Constant(x); }
    INLINE Lanes unpack(const Word* words) const { return load_unreduced(words); }
    INLINE void pack(Word* words, Lanes x) const { store_packed(words, x); }
    INLINE Lanes add(Lanes x, Lanes y) const { return x + y; }
    INLINE Lanes subtract(Lanes x, Lanes y) const { return x - y; }
    INLINE Lanes reduced(Lanes x) const { return reduce(x); }
    INLINE Lanes multiply(Lanes x, Lanes y) const { return x * y; }
    INLINE Lanes multiply(Lanes x, Factor y) const { return x * y.packed(); }
#endif
};

}  // namespace
}  // namespace modulon
