// Arithmetic modulo p < 2^31 in 32-bit SIMD lanes, with R = 2^32. Each lane may have its own p.
// modular.cuh is the GPU's twin, and modular.py prepares the constants.
#pragma once

#include "device/native/simd.hpp"

namespace modulon {
namespace {

constexpr int WORD_LANES = VECTOR_BYTES / 4;

// A row of montgomery_constants().
struct Modulus {
    u32 p, negative_inverse, one, r_squared;
};

// A 64-bit value for each lane of a U32s. Which lane sits where depends on the instruction set.
struct Products {
    U64s first, second;
};

INLINE Products operator+(Products a, Products b) {
    return {a.first + b.first, a.second + b.second};
}

INLINE U32s minimum(U32s a, U32s b) { return a < b ? a : b; }
INLINE U32s maximum(U32s a, U32s b) { return a < b ? b : a; }

INLINE Products multiply_wide(U32s a, U32s b) {
#if defined(ISA_NEON)
    return {(U64s)vmull_u32(vget_low_u32(a), vget_low_u32(b)), (U64s)vmull_high_u32(a, b)};
#else
    return {multiply_low_halves((U64s)a, (U64s)b),
            multiply_low_halves((U64s)a >> 32, (U64s)b >> 32)};
#endif
}

INLINE U32s high_words(Products x) {
#if defined(ISA_AVX512)
    return (U32s)_mm512_mask_shuffle_epi32((__m512i)x.second, 0x5555, (__m512i)x.first,
                                           _MM_PERM_DDBB);
#elif defined(ISA_AVX2)
    return (U32s)_mm256_blend_epi32((__m256i)(x.first >> 32), (__m256i)x.second, 0xaa);
#elif defined(ISA_NEON)
    return vuzp2q_u32((U32s)x.first, (U32s)x.second);
#else
    return (U32s)(x.first >> 32 | (x.second & 0xffffffff00000000));
#endif
}

// [0, 2p) in, [0, p) out. Below p the difference wraps, and so is the larger.
INLINE U32s reduce_once(U32s x, U32s p) {
#if defined(ISA_PORTABLE)
    return x - p + (p & (U32s)((I32s)(x - p) >> 31));  // SSE2 has no unsigned minimum.
#else
    return minimum(x, x - p);
#endif
}

// [0, p) in and out.
INLINE U32s add_mod(U32s a, U32s b, U32s p) { return reduce_once(a + b, p); }

INLINE U32s sub_mod(U32s a, U32s b, U32s p) {
#if defined(ISA_PORTABLE)
    return reduce_once(a - b + p, p);
#else
    return minimum(a - b, a - b + p);
#endif
}

// x / R mod p, in [0, 2p), for x < p R: a sum of up to two products of residues.
INLINE U32s montgomery_reduce_lazy(Products x, U32s p, U32s negative_inverse) {
#if defined(ISA_NEON)
    const U32s low_words = vuzp1q_u32((U32s)x.first, (U32s)x.second);
    return high_words(x + multiply_wide(low_words * negative_inverse, p));
#else
    const U64s first = multiply_low_halves(x.first, (U64s)negative_inverse);
    const U64s second = multiply_low_halves(x.second, (U64s)negative_inverse >> 32);
    return high_words(x + Products{multiply_low_halves(first, (U64s)p),
                                   multiply_low_halves(second, (U64s)p >> 32)});
#endif
}

INLINE U32s montgomery_reduce(Products x, U32s p, U32s negative_inverse) {
    return reduce_once(montgomery_reduce_lazy(x, p, negative_inverse), p);
}

// a b / R mod p, in [0, p), for any word a and b < p.
INLINE U32s montgomery_mul(U32s a, U32s b, U32s p, U32s negative_inverse) {
    return montgomery_reduce(multiply_wide(a, b), p, negative_inverse);
}

// a factor mod p, in [0, 2p), for any word a; `quotient` is floor(factor R / p).
INLINE U32s shoup_mul_lazy(U32s a, U32s factor, U32s quotient, U32s p) {
    return a * factor - high_words(multiply_wide(a, quotient)) * p;
}

INLINE U32s shoup_mul(U32s a, U32s factor, U32s quotient, U32s p) {
    return reduce_once(shoup_mul_lazy(a, factor, quotient, p), p);
}

}  // namespace
}  // namespace modulon
