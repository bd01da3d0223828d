// The thin SIMD layer: vectors as wide as the instruction set being compiled.
//
// The compiler's vector operators serve for addition, logic, shifts and comparison. Only what it
// lacks, or compiles badly, is wrapped here.
#pragma once

#include "device/native/kernel.hpp"

#if defined(ISA_AVX2) || defined(ISA_AVX512)
#include <immintrin.h>
#elif defined(ISA_NEON)
#include <arm_neon.h>
#endif

namespace modulon {
namespace {

#if defined(ISA_AVX512)
constexpr int VECTOR_BYTES = 64;
#elif defined(ISA_AVX2)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

typedef u32 U32s __attribute__((vector_size(VECTOR_BYTES)));
typedef i32 I32s __attribute__((vector_size(VECTOR_BYTES)));
typedef u64 U64s __attribute__((vector_size(VECTOR_BYTES)));
typedef i64 I64s __attribute__((vector_size(VECTOR_BYTES)));
typedef double F64s __attribute__((vector_size(VECTOR_BYTES)));

// `value` in every lane.
template <class Vector, class Scalar>
INLINE Vector splat(Scalar value) {
    return value - Vector{};
}

// The 64-bit products of the lanes' low 32 bits. GCC spends three multiplies on the plain form.
INLINE U64s multiply_low_halves(U64s a, U64s b) {
#if defined(ISA_AVX512)
    return (U64s)_mm512_maskz_mul_epu32(0xff, (__m512i)a, (__m512i)b);
#elif defined(ISA_AVX2)
    return (U64s)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(ISA_NEON)
    return (U64s)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
#else
    return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

#if !defined(ISA_PORTABLE)
// a * b + c with one rounding. Portable code has no such instruction to count on.
INLINE F64s fused(F64s a, F64s b, F64s c) {
#if defined(ISA_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(ISA_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#else
    return vfmaq_f64(c, a, b);
#endif
}

INLINE F64s fused(F64s a, double b, F64s c) { return fused(a, splat<F64s>(b), c); }
#endif

}  // namespace
}  // namespace modulon
