// Defines the few names of prelude.cuh that the CPU needs to compile the .h files, which it shares
// with the GPU.
#pragma once

#include "device/native/kernel.hpp"

#define FN INLINE
#define GLOBAL
#define U64(digits) digits##ULL
// Whether Ctrl-C should end a long loop at this iteration. Only one iteration in 1,024 checks: a
// late one, so that short loops never do, and a multiple of 4, so that loops in steps of 4 meet it.
#define INTERRUPTED_AT(turn) ((turn) % 1024 == 1020 && abandoned())

namespace modulon {
namespace {

INLINE double double_from_bits(u64 bits) { return bit_cast<double>(bits); }
INLINE u64 bits_of_double(double value) { return bit_cast<u64>(value); }
INLINE double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
INLINE u64 mul_high_u64(u64 a, u64 b) { return (u128)a * b >> 64; }

}  // namespace
}  // namespace modulon
