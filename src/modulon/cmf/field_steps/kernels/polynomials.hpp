// Arrays of integer polynomials in n: their products, and their exact division by a linear factor.
#pragma once

#include "cmf/field_steps/kernels/integers.hpp"

namespace modulon {
namespace {

constexpr u32 LINEAR_BITS = 60;  // a linear factor with larger coefficients counts as any other

// Each polynomial has room for `stride` coefficients, of which the first `lengths[i]` count.
struct Polynomials {
    u64* words = nullptr;
    u32* lengths = nullptr;
    u32 count = 0, stride = 0, width = 0;
    u32 bits = 0;  // no coefficient has more
    u64 capacity = 0;

    u64* at(u64 i, u64 power = 0) const { return words + (i * stride + power) * width; }

    // Makes room, and leaves the contents undefined.
    INLINE void shape(Workspace& space, u32 new_count, u32 new_stride, u32 new_width) {
        count = new_count, stride = new_stride, width = new_width;
        const u64 n_words = u64(count) * stride * width, needed = n_words + (count + 1) / 2;
        if (needed > capacity) words = space.take(capacity = max(needed, 2 * capacity));
        lengths = reinterpret_cast<u32*>(words + n_words);
    }

    Polynomials part(u32 first, u32 n) const {
        return {at(first), lengths + first, n, stride, width, bits, 0};
    }

    INLINE void trim(u32 i) {
        while (lengths[i] && is_zero(at(i, lengths[i] - 1), width)) --lengths[i];
    }

    // The greatest length, which is 0 if all the polynomials are.
    u32 longest() const {
        u32 length = 0;
        for (u32 i = 0; i < count; ++i) length = max(length, lengths[i]);
        return length;
    }

    // Makes `bits` exact.
    u32 measure() {
        for (u32 limb = width; limb--;) {
            u64 any = 0;
            for (u32 i = 0; i < count; ++i) {
                for (const u64 *x = at(i), *end = at(i, lengths[i]); x != end; x += width)
                    any |= x[limb] ^ sign_of(x[width - 1]);
            }
            if (any) return bits = 64 * limb + bit_length(any);
        }
        return bits = 0;
    }

    NOINLINE void copy(Workspace& space, const Polynomials& source, u32 new_width) {
        shape(space, source.count, source.longest(), new_width);
        bits = source.bits;
        with_width(width, [&](auto width) {
            for (u32 i = 0; i < count; ++i) {
                const u32 length = lengths[i] = source.lengths[i];
                for (u32 k = 0; k < length; ++k)
                    assign(at(i, k), width, source.at(i, k), source.width);
            }
        });
    }
};

// Polynomials that are changed by writing the result into `spare`, and exchanging the two.
struct Operand : Polynomials {
    Polynomials spare;

    void accept() { exchange<Polynomials>(*this, spare); }

    void set_width(Workspace& space, u32 new_width) {
        if (new_width == width) return;
        spare.copy(space, *this, new_width);
        accept();
    }
};

// The width at which `divide_linear` finds every quotient that there is.
INLINE u32 dividing_width(u32 bits, u32 length) { return width_for(bits + bit_length(length) + 4); }

// Adds word * x to each of `length` coefficients, in `limbs` of their `width` limbs.
INLINE void add_multiples(u64* __restrict target, const u64* __restrict x, u64 length, u64 width,
                          u32 limbs, i64 word) {
    if (width == 1) {
        for (u64 k = 0; k < length; ++k) target[k] += x[k] * word;
    } else if (word > 0) {
        for (u64 k = 0; k < length * width; k += width)
            add_multiple<false>(target + k, x + k, limbs, word);
    } else if (word < 0) {
        for (u64 k = 0; k < length * width; k += width)
            add_multiple<true>(target + k, x + k, limbs, -u64(word));
    }
}

// Does the rest of `add_product` for one coefficient of y, which is taken in signed digits.
NOINLINE void add_high_multiples(u64* target, const u64* x, u32 length, u32 width, const u64* y,
                                 u32 y_limbs) {
    u64 carry = y[0] >> 63;
    for (u32 i = 1; i < y_limbs; ++i) {
        const u64 digit = y[i] + carry;
        carry = digit < carry || digit >> 63;
        add_multiples(target + i, x, length, width, width - i, digit);
    }
}

// Adds x * y. The coefficients of y lie `y_width` apart, and fit `y_limbs` with a bit to spare.
INLINE void add_product(u64* target, const u64* x, u32 length, u32 width, const u64* y,
                        u32 y_length, u32 y_width, u32 y_limbs) {
    for (u32 k = 0; k < y_length; ++k, target += width, y += y_width) {
        add_multiples(target, x, length, width, width, y[0]);
        if (width > 1 && y_limbs > 1) add_high_multiples(target, x, length, width, y, y_limbs);
    }
}

// A primitive a n + b. One of its coefficients is odd, and division begins at that end.
struct LinearDivisor {
    u64 odd, inverse;
    i64 other;
    bool from_top;
    i64 sign;   // the division is by sign * (a n + b)
    u64 limit;  // while a quotient's top limbs are below this, its product has not wrapped

    // `bits` is at least the bit length of |a| and of |b|, and at most LINEAR_BITS.
    LinearDivisor(i64 a, i64 b, u32 bits) : from_top(b % 2 == 0), limit(u64(1) << (61 - bits)) {
        if (from_top) exchange(a, b);
        sign = b < 0 ? -1 : 1;
        odd = sign * b, other = sign * a, inverse = inverse_of(odd);
    }
};

// Divides all of x, and returns false at the first sign of a remainder. `quotients` has x's shape.
template <class Width>
NOINLINE bool divide_linear(Polynomials& quotients, const Polynomials& x, Width width,
                            const LinearDivisor by) {
    const i64 step = by.from_top ? -i64(width) : i64(width);
    u64 tops = 0;
    for (u32 i = 0; i < x.count; ++i) {
        const u32 length = x.lengths[i];
        quotients.lengths[i] = length ? length - 1 : 0;
        if (length == 1) return false;
        if (length == 0) continue;
        // The last digit is the remainder. It takes the place that the quotient leaves free.
        const u64* __restrict term = x.at(i, by.from_top ? length - 1 : 0);
        u64* const free = quotients.at(i, length - 1);
        u64* const first = quotients.at(i, by.from_top ? length - 2 : 0);
        u64* previous = free;
        for (u32 j = 0; j < width; ++j) previous[j] = 0;
        for (u32 k = 0; k < length; ++k) {
            u64* const digit = k + 1 < length ? first + k * step : free;
            const u64* const dividend = term + k * step;
            i128 carry = 0;
            for (u32 j = 0; j < width; ++j) {
                carry += dividend[j] - i128(by.other) * previous[j];
                const u64 limb = digit[j] = u64(carry) * by.inverse;
                carry = (carry >> 64) - i64(u128(limb) * by.odd >> 64);
            }
            tops |= digit[width - 1] ^ sign_of(digit[width - 1]);
            if (tops >= by.limit) return false;
            previous = digit;
        }
        if (!is_zero(free, width)) return false;
    }
    quotients.bits = 64 * (width - 1) + bit_length(tops);
    return true;
}

INLINE bool divide_linear(Polynomials& quotients, const Polynomials& x, const LinearDivisor& by) {
    return with_width(x.width, [&](auto width) { return divide_linear(quotients, x, width, by); });
}

// Divides by a primitive a n + b, up to its sign, if and only if that leaves no remainder.
INLINE bool cancel_linear(Workspace& space, Operand& x, i64 a, i64 b) {
    if (x.width < dividing_width(x.bits, x.stride))
        x.set_width(space, dividing_width(x.measure(), x.stride));
    x.spare.shape(space, x.count, x.stride, x.width);
    const LinearDivisor by(a, b, bit_length(magnitude(a) | magnitude(b)));
    if (!divide_linear(x.spare, x, by)) return false;
    x.accept();
    return true;
}

}  // namespace
}  // namespace modulon
