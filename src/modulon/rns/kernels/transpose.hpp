// Converts between arrays of records and vectors that hold a record in each lane.
#pragma once

#include "field/kernels/modular.hpp"

namespace modulon {
namespace {

// A vector of the groups of four words at `source`, `source + stride` and so on.
INLINE U32s load_quads(const u32* source, u64 stride) {
#if defined(ISA_AVX512)
    __m512i quads = _mm512_maskz_broadcast_i32x4(0xffff, load<__m128i>(source));
    quads = _mm512_mask_broadcast_i32x4(quads, 0x00f0, load<__m128i>(source + stride));
    quads = _mm512_mask_broadcast_i32x4(quads, 0x0f00, load<__m128i>(source + 2 * stride));
    return (U32s)_mm512_mask_broadcast_i32x4(quads, 0xf000, load<__m128i>(source + 3 * stride));
#elif defined(ISA_AVX2)
    return (U32s)_mm256_set_m128i(load<__m128i>(source + stride), load<__m128i>(source));
#else
    (void)stride;
    return load<U32s>(source);
#endif
}

INLINE void store_quads(u32* target, u64 stride, U32s quads) {
#if defined(ISA_AVX512)
    store(target, _mm512_maskz_extracti32x4_epi32(0xf, (__m512i)quads, 0));
    store(target + stride, _mm512_maskz_extracti32x4_epi32(0xf, (__m512i)quads, 1));
    store(target + 2 * stride, _mm512_maskz_extracti32x4_epi32(0xf, (__m512i)quads, 2));
    store(target + 3 * stride, _mm512_maskz_extracti32x4_epi32(0xf, (__m512i)quads, 3));
#elif defined(ISA_AVX2)
    store(target, _mm256_castsi256_si128((__m256i)quads));
    store(target + stride, _mm256_extracti128_si256((__m256i)quads, 1));
#else
    (void)stride;
    store(target, quads);
#endif
}

// In each group of four words, `a` becomes a0 b0 a1 b1 and `b` becomes a2 b2 a3 b3.
INLINE void interleave(U32s& a, U32s& b) {
#if defined(ISA_AVX512)
    const U32s low = (U32s)_mm512_maskz_unpacklo_epi32(0xffff, (__m512i)a, (__m512i)b);
    b = (U32s)_mm512_maskz_unpackhi_epi32(0xffff, (__m512i)a, (__m512i)b);
#elif defined(ISA_AVX2)
    const U32s low = (U32s)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
    b = (U32s)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
#else
    const U32s low = {a[0], b[0], a[1], b[1]};
    b = U32s{a[2], b[2], a[3], b[3]};
#endif
    a = low;
}

INLINE void transpose_quads(U32s* v) {
    interleave(v[0], v[2]);
    interleave(v[1], v[3]);
    interleave(v[0], v[1]);
    interleave(v[2], v[3]);
}

// Words `first` to `first + 3` of WORD_LANES records that have `size` words each.
INLINE void load_columns(const u32* records, u64 size, u64 first, U32s* columns) {
    UNROLL
    for (int i = 0; i < 4; ++i) columns[i] = load_quads(records + i * size + first, 4 * size);
    transpose_quads(columns);
}

INLINE void store_columns(u32* records, u64 size, u64 first, const U32s* columns) {
    U32s quads[4] = {columns[0], columns[1], columns[2], columns[3]};
    transpose_quads(quads);
    UNROLL
    for (int i = 0; i < 4; ++i) store_quads(records + i * size + first, 4 * size, quads[i]);
}

}  // namespace
}  // namespace modulon
