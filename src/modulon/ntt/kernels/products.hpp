// What the CPU's kernels for polynomial products share.
#pragma once

#include "field/kernels/prime_fields.hpp"

namespace modulon {
namespace {

#include "ntt/kernels/crt.h"

// Calls run(line, first, last) for the part of [begin, end) in each line of `length` items.
template <class Run>
INLINE void by_lines(u64 begin, u64 end, u64 length, Run run) {
    for (u64 line = begin / length, start = line * length; start < end; ++line, start += length) {
        run(line, max(begin, start) - start, min(end - start, length));
    }
}

// The residue of the number whose digits are digits[0], digits[spacing], ...
INLINE u64 residue(const Weights& weights, const u32* digits, u64 spacing) {
    u128 fraction = 0;
    for (u32 k = 0; k < weights.n_digits; ++k) {
        fraction += load<u128>(weights.fractions[k]) * digits[k * spacing];
    }
    const u128 below = u128(u64(fraction)) * weights.modulus >> 64;
    return ((fraction >> 64) * weights.modulus + below) >> 64;
}

}  // namespace
}  // namespace modulon
