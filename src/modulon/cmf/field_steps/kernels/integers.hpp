// Integers of `width` limbs in two's complement, least limb first.
//
// Sums and products are taken modulo 2^(64 width), so a caller first bounds what they can reach.
// An integer "has b bits" if it lies in [-2^b, 2^b).
#pragma once

#include "cmf/field_steps/kernels/workspace.hpp"

namespace modulon {
namespace {

INLINE u32 bit_length(u64 x) { return x ? 64 - __builtin_clzll(x) : 0; }
INLINE u64 sign_of(u64 limb) { return i64(limb) >> 63; }
INLINE u64 magnitude(i64 x) { return x < 0 ? -u64(x) : x; }
INLINE u32 width_for(u64 bits) { return bits / 64 + 1; }

// Calls `run` with a width that the compiler knows, if it is a small one.
template <u32 known = 1, class Run>
INLINE auto with_width(u32 width, Run run) {
    if constexpr (known <= 6) {
        if (width == known) return run(std::integral_constant<u32, known>());
        return with_width<known + 1>(width, run);
    } else {
        return run(width);
    }
}

INLINE u32 bits_of(const u64* x, u32 width) {
    const u64 sign = sign_of(x[width - 1]);
    while (width > 1 && x[width - 1] == sign) --width;
    return 64 * (width - 1) + bit_length(x[width - 1] ^ sign);
}

INLINE bool is_zero(const u64* x, u32 width) {
    u64 any = 0;
    for (u32 i = 0; i < width; ++i) any |= x[i];
    return !any;
}

// x must not be 0.
INLINE u32 trailing_zeros(const u64* x) {
    u32 i = 0;
    while (!x[i]) ++i;
    return 64 * i + __builtin_ctzll(x[i]);
}

INLINE void assign(u64* target, u32 width, const u64* x, u32 x_width) {
    const u64 sign = sign_of(x[x_width - 1]);
    for (u32 i = 0; i < width; ++i) target[i] = i < x_width ? x[i] : sign;
}

INLINE void add_word(u64* x, u32 width, i64 word) {
    i128 carry = word;
    for (u32 i = 0; i < width; ++i, carry >>= 64) x[i] = carry += x[i];
}

INLINE void make_positive(u64* x, u32 width) {
    if (!sign_of(x[width - 1])) return;
    for (u32 i = 0; i < width; ++i) x[i] = ~x[i];
    add_word(x, width, 1);
}

INLINE void shift_right(u64* target, const u64* x, u32 width, u32 shift) {
    const u64 sign = sign_of(x[width - 1]);
    for (u32 i = 0, from = shift / 64; i < width; ++i, ++from) {
        const u64 low = from < width ? x[from] : sign, high = from + 1 < width ? x[from + 1] : sign;
        target[i] = (u128(high) << 64 | low) >> shift % 64;
    }
}

INLINE void shift_left(u64* x, u32 width, u32 shift) {
    for (u32 i = width, limbs = shift / 64; i--;) {
        const u64 high = i >= limbs ? x[i - limbs] : 0, low = i > limbs ? x[i - limbs - 1] : 0;
        x[i] = (u128(high) << 64 | low) << shift % 64 >> 64;
    }
}

// Adds or subtracts factor * x, and returns what is carried or borrowed.
template <bool subtracts>
INLINE u64 add_multiple(u64* __restrict target, const u64* __restrict x, u32 width, u64 factor) {
    u64 carry = 0;
    for (u32 i = 0; i < width; ++i) {
        const u128 product = u128(x[i]) * factor;
        u64 low = product, high = product >> 64;
        high += __builtin_add_overflow(low, carry, &low);
        high += subtracts ? __builtin_sub_overflow(target[i], low, &low)
                          : __builtin_add_overflow(target[i], low, &low);
        target[i] = low;
        carry = high;
    }
    return carry;
}

// The inverse of an odd word modulo 2^64. Each of Newton's steps doubles the 5 bits of the first.
INLINE constexpr u64 inverse_of(u64 odd) {
    u64 inverse = 3 * odd ^ 2;
    for (int i = 0; i < 4; ++i) inverse *= 2 - odd * inverse;
    return inverse;
}

// Makes target * odd congruent to x. The two may be the same.
INLINE void divide_by_word(u64* target, const u64* x, u32 width, u64 odd, u64 inverse) {
    u64 borrow = 0;
    for (u32 i = 0; i < width; ++i) {
        u64 rest;
        borrow = __builtin_sub_overflow(x[i], borrow, &rest);
        target[i] = rest *= inverse;
        borrow += u128(rest) * odd >> 64;
    }
}

// A positive integer, made ready for exact division from the least limb up (Hensel's).
struct Divisor {
    u64* odd;
    u32 shift, bits;  // it is odd * 2^shift, and `odd` has this many bits
    u64 inverse;

    // `room` takes `width` limbs.
    Divisor(u64* room, const u64* x, u32 width) : odd(room), shift(trailing_zeros(x)) {
        shift_right(odd, x, width, shift);
        bits = bits_of(odd, width);
        inverse = inverse_of(odd[0]);
    }

    // True proves the quotient: its product is congruent to x, and too small to have wrapped.
    // False proves that there is none, if x has at most 64 width - 3 bits.
    INLINE bool divide(u64* quotient, const u64* x, u32 width) const {
        shift_right(quotient, x, width, shift);
        if (is_zero(x, width)) return true;
        if (trailing_zeros(x) < shift) return false;
        if (bits <= 64) {
            divide_by_word(quotient, quotient, width, odd[0], inverse);
        } else {
            subtract_multiples(quotient, width);
        }
        return bits_of(quotient, width) + bits < 64 * width;
    }

  private:
    NOINLINE void subtract_multiples(u64* x, u32 width) const {
        for (u32 i = 0; i < width; ++i) {
            const u64 digit = x[i] * inverse;
            const u32 count = min((bits + 63) / 64, width - i);
            u64 borrow = add_multiple<true>(x + i, odd, count, digit);
            for (u32 j = i + count; borrow && j < width; ++j)
                borrow = __builtin_sub_overflow(x[j], borrow, &x[j]);
            x[i] = digit;
        }
    }
};

INLINE u64 gcd(u64 a, u64 b) {
    if (!a || !b) return a | b;
    const int shift = __builtin_ctzll(a | b);
    for (a >>= __builtin_ctzll(a), b >>= __builtin_ctzll(b); a != b;) {
        const int zeros = __builtin_ctzll(a - b);
        const u64 least = min(a, b);
        a = (max(a, b) - least) >> zeros;
        b = least;
    }
    return a << shift;
}

// Does 62 of Bernstein and Yang's division steps, which keep the gcd of an odd f and any g.
// Neither grows beyond the larger of the two.
INLINE void division_steps(u64* f, u64* g, u32 width, i64& delta) {
    u64 f_low = f[0], g_low = g[0], u = 1, v = 0, q = 0, r = 1;
    for (int left = 62;;) {
        const int zeros = __builtin_ctzll(g_low | u64(1) << left);
        g_low >>= zeros, u <<= zeros, v <<= zeros, delta += zeros;
        if (!(left -= zeros)) break;
        const u64 swaps = -u64(delta > 0);
        const auto combine = [swaps](u64& first, u64& second) {
            const u64 sum = second + ((first ^ swaps) - swaps);
            first ^= (first ^ second) & swaps;
            second = sum;
        };
        combine(f_low, g_low), combine(u, q), combine(v, r);
        delta = (delta ^ swaps) - swaps;
    }
    // |u| + |v| and |q| + |r| are at most 2^62, so the sums fit.
    i128 f_sum = 0, g_sum = 0;
    for (u32 i = 0; i < width; ++i) {
        const i128 x = i + 1 < width ? i128(f[i]) : i64(f[i]);
        const i128 y = i + 1 < width ? i128(g[i]) : i64(g[i]);
        f_sum += i64(u) * x + i64(v) * y, g_sum += i64(q) * x + i64(r) * y;
        if (i) f[i - 1] |= u64(f_sum) << 2, g[i - 1] |= u64(g_sum) << 2;
        f[i] = u64(f_sum) >> 62, g[i] = u64(g_sum) >> 62;
        f_sum >>= 64, g_sum >>= 64;
    }
    f[width - 1] |= u64(f_sum) << 2, g[width - 1] |= u64(g_sum) << 2;
}

// Replaces `common`, which is not negative, by its gcd with x. Both have a bit to spare.
NOINLINE void take_gcd(Workspace& space, u64* common, const u64* x, u32 width) {
    if (width == 1) {
        common[0] = gcd(common[0], magnitude(x[0]));
        return;
    }
    if (is_zero(x, width)) return;
    if (is_zero(common, width)) {
        assign(common, width, x, width);
        return make_positive(common, width);
    }
    const u64 mark = space.used;
    u64 *f = space.take(width), *g = space.take(width);
    const u32 f_zeros = trailing_zeros(common), g_zeros = trailing_zeros(x);
    shift_right(f, common, width, f_zeros);
    shift_right(g, x, width, g_zeros);
    u32 used = width;
    for (i64 delta = 1; !is_zero(g, used); division_steps(f, g, used, delta)) {
        const u32 f_bits = bits_of(f, used), g_bits = bits_of(g, used);
        used = width_for(max(f_bits, g_bits) + 1);
        if (min(f_bits, g_bits) > 62) continue;
        if (f_bits > g_bits) exchange(f, g);
        const u64 word = magnitude(f[0]);
        u64 remainder = 0;
        make_positive(g, used);
        while (used--) remainder = (u128(remainder) << 64 | g[used]) % word;
        f[0] = gcd(word, remainder);
        used = 1;
        break;
    }
    make_positive(f, used);
    assign(common, width, f, used);
    shift_left(common, width, min(f_zeros, g_zeros));
    space.used = mark;
}

}  // namespace
}  // namespace modulon
