// The arithmetic that the CPU's permutations share: limbs, linear layers and the S-box. The
// sizes in comments are those of field/kernels/goldilocks.hpp.
#pragma once

#include "device/kernels/host_prelude.hpp"
#include "field/kernels/goldilocks.hpp"

namespace modulon {
namespace {

#define CONSTANT constexpr
using Limb = Packed;
#include "hashes/kernels/batch.h"
#include "hashes/kernels/linear_layers.h"

// x^7, of size 116, for a reduced x.
INLINE Packed sbox(Packed x) {
    const Packed squared = square(x);
    return square(squared) * (squared * x);
}

}  // namespace
}  // namespace modulon
