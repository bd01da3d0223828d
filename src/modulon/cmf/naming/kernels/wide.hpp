// The exact integers in which the screens keep r.X, for rows r and numbers X in fixed point.
#pragma once

#include "device/native/simd.hpp"

#define NUMBER_BYTES 64

namespace modulon {
namespace {

constexpr int LANES = VECTOR_BYTES / 8, WORDS = NUMBER_BYTES / 8;

INLINE double power_of_two(i64 exponent) { return bit_cast<double>(u64(exponent + 1023) << 52); }

// An integer in two's complement.
struct Wide {
    u64 words[WORDS];

    INLINE void add_multiple(const Wide& other, i64 factor) {
        i128 carry = 0;
        UNROLL
        for (int k = 0; k < WORDS; ++k) {
            carry += i128(other.words[k]) * factor + words[k];
            words[k] = u64(carry);
            carry >>= 64;
        }
    }

    // Its relative error is below 2^-50.
    INLINE double rounded() const {
        int top = WORDS - 1;
        while (top > 1 && i64(words[top]) == i64(words[top - 1]) >> 63) --top;
        return two_words(i128(u128(words[top]) << 64 | words[top - 1])) *
               power_of_two(64 * (top - 1));
    }

    static INLINE double two_words(i128 x) {
        return double(i64(x >> 64) + i64(u64(x) >> 63)) * 0x1p64 + double(i64(x));
    }
};

}  // namespace
}  // namespace modulon
