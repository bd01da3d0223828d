// What the CPU's butterflies need beyond a field's own arithmetic: the longest pass, and the
// product with a square root of -1. butterflies.cuh is the GPU's twin.
#pragma once

#include "field/kernels/prime_fields.hpp"

namespace modulon {
namespace {

constexpr u32 SMALL_PRIME_MAX_LOG_LENGTH = 11;
// In the sizes of goldilocks.hpp, `unpack` gives 1 and two levels take s to 5.51 s + 3. Ten levels
// reach 8,500, which a twiddle of size 1.8 may still multiply: nothing is reduced within a pass.
constexpr u32 GOLDILOCKS_MAX_LOG_LENGTH = 10;

template <class Field>
constexpr u32 MAX_LENGTH = 1 << (std::is_same_v<Field, Goldilocks> ? GOLDILOCKS_MAX_LOG_LENGTH
                                                                   : SMALL_PRIME_MAX_LOG_LENGTH);

// A root of unity of order four, made ready to multiply many Lanes.
template <class Field>
struct FourthRoot {
    using Lanes = typename Field::Lanes;
    typename Field::Factor factor;

    INLINE FourthRoot(const Field& field, typename Field::Word encoded)
        : factor(field.factor(encoded)) {}
    INLINE Lanes times(const Field& field, Lanes x) const { return field.multiply(x, factor); }
};

#if !defined(ISA_PORTABLE)
// The two such roots are 2^16 phi and its negative: ten operations in place of sixteen.
template <>
struct FourthRoot<Goldilocks> {
    double scale;

    INLINE FourthRoot(const Goldilocks&, u64 root)
        : scale(root == u64(1) << 48 ? 0x1p16 : -0x1p16) {}

    // (a + b phi) phi = -b + (a + b) phi. The result's size is 1/2 and 3/2^16 of the operand's.
    INLINE Packed times(const Goldilocks&, Packed x) const {
        const F64s scales = splat<F64s>(scale);
        const Split unit = split_product(x.high, -scales);
        return join(unit, split_product(x.low + x.high, scales));
    }
};
#endif

}  // namespace
}  // namespace modulon
