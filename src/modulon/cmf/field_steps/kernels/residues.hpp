// Residues modulo one prime, in Montgomery's form with R = 2^64.
#pragma once

#include "cmf/field_steps/kernels/integers.hpp"

namespace modulon {
namespace {

// A prime of 62 bits with no pattern, so that no start or parameter is likely to be a multiple.
constexpr u64 PRIME = 0x3a5f19c7d2e48bbb;
constexpr u64 R_MOD_PRIME = (u128(1) << 64) % PRIME;
constexpr u64 R_SQUARED = u128(R_MOD_PRIME) * R_MOD_PRIME % PRIME;

INLINE u64 minus(u64 a, u64 b) { return min(a - b, a - b + PRIME); }
INLINE u64 plus(u64 a, u64 b) { return min(a + b, a + b - PRIME); }

// Returns x / R, for x below R * PRIME.
INLINE u64 reduced(u128 x) {
    constexpr u64 inverse = inverse_of(PRIME);
    return minus(x >> 64, u128(u64(x) * inverse) * PRIME >> 64);
}

INLINE u64 times(u64 a, u64 b) { return reduced(u128(a) * b); }

// Returns x / R^width.
INLINE u64 scaled_residue(const u64* x, u32 width) {
    u64 residue = 0;
    for (u32 i = 0; i < width; ++i) residue = reduced(u128(residue) + x[i]);
    return minus(residue, x[width - 1] >> 63);
}

INLINE u64 residue_of(const u64* x, u32 width) {
    u64 residue = scaled_residue(x, width);
    for (u32 i = 0; i <= width; ++i) residue = times(residue, R_SQUARED);
    return residue;
}

INLINE u64 residue_of(i64 x) {
    const u64 residue = times(magnitude(x), R_SQUARED);
    return x < 0 ? minus(0, residue) : residue;
}

// The residue of this number in a fixed sequence without a pattern (SplitMix64's).
INLINE u64 general_residue(u64 number) {
    u64 x = (number + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return reduced(x ^ x >> 31);
}

}  // namespace
}  // namespace modulon
