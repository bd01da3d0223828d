// The arithmetic that the CPU's permutations share: limbs, round constants and the S-box. The
// sizes in comments are those of field/kernels/goldilocks.hpp.
#pragma once

#include "field/kernels/goldilocks.hpp"

namespace modulon {
namespace {

#define FN INLINE
#define GLOBAL
#define CONSTANT constexpr
using Limb = Packed;
#include "hashes/kernels/batch.h"
#include "hashes/kernels/linear_layers.h"

// A constant, converted once and broadcast at each use.
#if defined(ISA_PORTABLE)
struct Constant {
    Constant() = default;
    INLINE explicit Constant(u64 word) : word(word) {}
    INLINE Packed packed() const { return constant(word); }
    u64 word;
};
#else
struct Constant {
    Constant() = default;
    INLINE explicit Constant(u64 word) : low(constant(word).low[0]), high(constant(word).high[0]) {}
    INLINE Packed packed() const { return {splat<F64s>(low), splat<F64s>(high)}; }
    double low, high;
};
#endif

// x^7, of size 116, for a reduced x.
INLINE Packed sbox(Packed x) {
    const Packed squared = square(x);
    return square(squared) * (squared * x);
}

}  // namespace
}  // namespace modulon
