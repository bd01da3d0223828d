// Vectors of AES blocks, and the few primitives that differ between instruction sets.
#pragma once

#include "device/native/kernel.hpp"

#if ISA_AESNI || ISA_VAES256 || ISA_VAES512
#include <immintrin.h>
#define X86_AES
#elif ISA_ARMAES
#include <arm_neon.h>
#define ARM_AES
#endif

#define FN INLINE  // as the headers shared with GPU kernels spell it
#define INLINED __attribute__((always_inline))

namespace modulon {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

#include "aes/kernels/carryless.h"
#include "aes/kernels/constants.h"

// LANES blocks fill a vector. IN_FLIGHT vectors hide the latency of an AES instruction, or fill the
// bitsliced state.
#if ISA_VAES512
constexpr int LANES = 4, IN_FLIGHT = 8;
#elif ISA_VAES256
constexpr int LANES = 2, IN_FLIGHT = 8;
#elif defined(X86_AES) || defined(ARM_AES)
constexpr int LANES = 1, IN_FLIGHT = 8;
#else
constexpr int LANES = 1, IN_FLIGHT = 32;
#endif
constexpr int STEP_BLOCKS = LANES * IN_FLIGHT, STEP_BYTES = 16 * STEP_BLOCKS;

typedef u64 Block __attribute__((vector_size(16)));
typedef u64 Lanes __attribute__((vector_size(16 * LANES)));
typedef u32 LaneWords __attribute__((vector_size(16 * LANES)));

// Picks an x86 intrinsic by the width of V.
#define BY_WIDTH(V, xmm, ymm, zmm, ...) \
    if constexpr (sizeof(V) == 16)      \
        return (V)xmm(__VA_ARGS__);     \
    else if constexpr (sizeof(V) == 32) \
        return (V)ymm(__VA_ARGS__);     \
    else                                \
        return (V)zmm(__VA_ARGS__)

template <class V>
INLINE auto raw(V v) {
    typedef long long Intrinsic __attribute__((vector_size(sizeof(V))));
    return (Intrinsic)v;
}

// Up to 16 bytes, padded with zeros.
INLINE Block load_part(const u8* from, u64 n_bytes) {
    Block block = {};
    memcpy(&block, from, n_bytes);
    return block;
}

// The empty statement keeps the compiler from dropping a store that nothing reads.
template <class T>
INLINE void wipe(T& secret) {
    memset((void*)&secret, 0, sizeof secret);
    asm volatile("" : : "r"(&secret) : "memory");
}

template <class V = Lanes>
INLINE V broadcast(Block block) {
#if ISA_VAES512
    if constexpr (sizeof(V) == 64) return (V)_mm512_maskz_broadcast_i32x4(-1, raw(block));
#elif ISA_VAES256
    if constexpr (sizeof(V) == 32) return (V)_mm256_broadcastsi128_si256(raw(block));
#endif
    if constexpr (sizeof(V) == 16) return block;
}

INLINE Block get_lane(Lanes v, int lane) { return Block{v[2 * lane], v[2 * lane + 1]}; }

INLINE Lanes join_lanes(const Block (&b)[LANES]) {
#if ISA_VAES512
    return Lanes{b[0][0], b[0][1], b[1][0], b[1][1], b[2][0], b[2][1], b[3][0], b[3][1]};
#elif ISA_VAES256
    return Lanes{b[0][0], b[0][1], b[1][0], b[1][1]};
#else
    return b[0];
#endif
}

INLINE Lanes in_first_lane(Block block) { return Lanes{block[0], block[1]}; }

INLINE Block xor_lanes(Lanes v) {
    Block sum = get_lane(v, 0);
    UNROLL
    for (int lane = 1; lane < LANES; lane++) sum ^= get_lane(v, lane);
    return sum;
}

// The last block of `before`, then all but the last block of `v`.
INLINE Lanes shift_in_lane(Lanes before, [[maybe_unused]] Lanes v) {
#if ISA_VAES512
    return (Lanes)_mm512_maskz_alignr_epi64(-1, raw(v), raw(before), 6);
#elif ISA_VAES256
    return (Lanes)_mm256_permute2x128_si256(raw(before), raw(v), 0x21);
#else
    return before;
#endif
}

// Writes past the cache, which spares reading lines only to overwrite them. `to` is aligned.
INLINE void store_streaming(u8* to, Lanes v) {
#if ISA_VAES512
    _mm512_stream_si512((__m512i*)to, raw(v));
#elif ISA_VAES256
    _mm256_stream_si256((__m256i*)to, raw(v));
    asm volatile("" : : : "memory");  // GCC would part a line's halves, which costs a third
#elif ISA_AESNI
    _mm_stream_si128((__m128i*)to, raw(v));
#else
    store(to, v);
#endif
}

INLINE void finish_streaming() {
#ifdef X86_AES
    _mm_sfence();
#endif
}

// The rest work on each block of a vector by itself.

template <class V>
INLINE V reverse_bytes(V v) {
#if defined(X86_AES)
    const V order = broadcast<V>(Block{0x08090A0B0C0D0E0F, 0x0001020304050607});
    BY_WIDTH(V, _mm_shuffle_epi8, _mm256_shuffle_epi8, _mm512_shuffle_epi8, raw(v), raw(order));
#elif defined(ARM_AES)
    const uint8x16_t halves = vrev64q_u8((uint8x16_t)v);
    return (V)vextq_u8(halves, halves, 8);
#else
    return V{__builtin_bswap64(v[1]), __builtin_bswap64(v[0])};
#endif
}

// Rotates a little-endian block up by BYTES bytes, 1 to 8.
template <int BYTES, class V>
INLINE V rotate_bytes(V v) {
#if defined(X86_AES)
    BY_WIDTH(V, _mm_alignr_epi8, _mm256_alignr_epi8, _mm512_alignr_epi8, raw(v), raw(v),
             16 - BYTES);
#elif defined(ARM_AES)
    return (V)vextq_u8((uint8x16_t)v, (uint8x16_t)v, 16 - BYTES);
#else
    const V swapped = {v[1], v[0]};
    if constexpr (BYTES == 8)
        return swapped;
    else
        return v << 8 * BYTES | swapped >> (64 - 8 * BYTES);
#endif
}

// The carry-less product of half A of `a` and half B of `b`.
template <int A, int B, class V>
INLINE V carryless(V a, V b) {
#if defined(X86_AES)
    BY_WIDTH(V, _mm_clmulepi64_si128, _mm256_clmulepi64_epi128, _mm512_clmulepi64_epi128, raw(a),
             raw(b), A | B << 4);
#elif defined(ARM_AES)
    if constexpr (A && B)
        return (V)vmull_high_p64((poly64x2_t)a, (poly64x2_t)b);
    else
        return (V)vmull_p64(a[A], b[B]);
#else
    const Wide product = carryless_64(a[A], b[B]);
    return V{product.low, product.high};
#endif
}

#ifdef X86_AES
// Defines `name(v, key)` as the AES instruction of that name, for vectors of any width.
#define AES_INSTRUCTION(name)                                                                   \
    template <class V>                                                                          \
    INLINE V name(V v, V key) {                                                                 \
        BY_WIDTH(V, _mm_##name##_si128, _mm256_##name##_epi128, _mm512_##name##_epi128, raw(v), \
                 raw(key));                                                                     \
    }
AES_INSTRUCTION(aesenc)
AES_INSTRUCTION(aesdec)
AES_INSTRUCTION(aesenclast)
AES_INSTRUCTION(aesdeclast)
#endif

}  // namespace
}  // namespace modulon
