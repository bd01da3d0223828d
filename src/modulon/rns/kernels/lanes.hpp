// Gives the CPU's residue kernels arithmetic with a modulus in each SIMD lane, and loads and stores
// for the ends of rows that fill no vector.
#pragma once

#include "field/kernels/modular.hpp"

namespace modulon {
namespace {

// The vector of word(0), word(1) and so on.
template <class Word>
INLINE U32s gather(Word word) {
    u32 words[WORD_LANES];
    for (int lane = 0; lane < WORD_LANES; ++lane) words[lane] = word(lane);
    return load<U32s>(words);
}

struct ModulusLanes {
    U32s p, negative_inverse, one, r_squared;

    ModulusLanes() = default;
    INLINE explicit ModulusLanes(const Modulus& modulus)
        : p(splat<U32s>(modulus.p)),
          negative_inverse(splat<U32s>(modulus.negative_inverse)),
          one(splat<U32s>(modulus.one)),
          r_squared(splat<U32s>(modulus.r_squared)) {}
    INLINE ModulusLanes(const Modulus* table, const u64* rows)
        : p(gather([&](int lane) { return table[rows[lane]].p; })),
          negative_inverse(gather([&](int lane) { return table[rows[lane]].negative_inverse; })),
          one(gather([&](int lane) { return table[rows[lane]].one; })),
          r_squared(gather([&](int lane) { return table[rows[lane]].r_squared; })) {}

    INLINE U32s reduce(Products x) const { return montgomery_reduce(x, p, negative_inverse); }
    INLINE U32s multiply(U32s a, U32s b) const { return reduce(multiply_wide(a, b)); }
    INLINE U32s to_montgomery(U32s a) const { return multiply(a, r_squared); }
    INLINE U32s from_montgomery(U32s a) const { return multiply(a, splat<U32s>(1u)); }

    // In Montgomery form, in and out. Exponents are below 2^31.
    INLINE U32s power(U32s base, U32s exponent, int exponent_bits = 31) const {
        U32s result = one;
        for (int bit = 0; bit < exponent_bits; ++bit) {
            result = (exponent >> bit & 1) != 0 ? multiply(result, base) : result;
            base = multiply(base, base);
        }
        return result;
    }
};

#if defined(ISA_AVX2)
INLINE __m256i first_lanes(int count) { return (__m256i)(I32s{0, 1, 2, 3, 4, 5, 6, 7} < count); }
#endif

// The first `count` words, or a vector's worth if that is fewer. Other lanes are 0.
INLINE U32s load_words(const u32* source, u64 count) {
    if (count >= WORD_LANES) return load<U32s>(source);
#if defined(ISA_AVX512)
    return (U32s)_mm512_maskz_loadu_epi32((1u << count) - 1, source);
#elif defined(ISA_AVX2)
    return (U32s)_mm256_maskload_epi32((const int*)source, first_lanes(count));
#else
    U32s words{};
    for (u64 i = 0; i < count; ++i) words[i] = source[i];
    return words;
#endif
}

INLINE void store_words(u32* target, U32s words, u64 count) {
    if (count >= WORD_LANES) return store(target, words);
#if defined(ISA_AVX512)
    _mm512_mask_storeu_epi32(target, (1u << count) - 1, (__m512i)words);
#elif defined(ISA_AVX2)
    _mm256_maskstore_epi32((int*)target, first_lanes(count), (__m256i)words);
#else
    for (u64 i = 0; i < count; ++i) target[i] = words[i];
#endif
}

INLINE bool any_at_least(U32s words, u32 p) {
    u32 largest = 0;
    for (int i = 0; i < WORD_LANES; ++i) largest = max(largest, words[i]);
    return largest >= p;
}

// Calls work(prime, from, to) for each run of items in [begin, end) that share a prime. Item 0 is
// number `first` of an array that has `per_prime` items for each. True if any call was.
template <class Work>
INLINE bool for_each_prime(u64 begin, u64 end, u64 first, u64 per_prime, Work work) {
    bool fault = false;
    for (u64 prime = (first + begin) / per_prime; begin < end; ++prime) {
        const u64 stop = min(end, (prime + 1) * per_prime - first);
        fault |= work(prime, begin, stop);
        begin = stop;
    }
    return fault;
}

}  // namespace
}  // namespace modulon
