// The scalar of a step and the determinant of its matrix, as exponents of the same factors.
#pragma once

#include "cmf/field_steps/kernels/polynomials.hpp"
#include "cmf/field_steps/kernels/table.h"

namespace modulon {
namespace {

constexpr u32 MAX_ROOT_TRIALS = 1 << 16;  // for one factor

struct Exponents {
    i64 scalar, determinant;

    void operator+=(Exponents other) { scalar += other.scalar, determinant += other.determinant; }
};

struct Linear {
    i64 a, b;  // a n + b is primitive, and a is positive
    Exponents exponents;
};

struct Other {
    Polynomials polynomial;
    Exponents exponents;
};

// No complex root is larger than this power of two (Fujiwara's bound), unless it is NEVER.
i64 root_bound(const Polynomials& x) {
    const i64 degree = x.lengths[0] - 1, lead = bits_of(x.at(0, degree), x.width) - i64(1);
    i64 exponent = 0;
    for (i64 k = 0; k < degree; ++k) {
        const i64 excess = bits_of(x.at(0, k), x.width) - lead;
        exponent = max(exponent, (excess + degree - k - 1) / (degree - k));
    }
    return exponent < 62 ? i64(2) << exponent : NEVER;
}

struct Factors {
    Workspace& space;
    bool keeps_constants;  // only the scalar's size depends on them
    List<Linear> linear = {};
    List<Other> others = {};
    List<u64> constants[2] = {};  // words below 2^63, of the numerator and of the denominator

    void add_constant(u64 word, i64 exponent) {
        if (word == 1 || !keeps_constants) return;
        List<u64>& words = constants[exponent < 0];
        for (u64 left = magnitude(exponent); left--;) {
            if (words.count && !(u128(words.end()[-1]) * word >> 63)) {
                words.end()[-1] *= word;
            } else {
                words.append(space, word);
            }
        }
    }

    // Returns the exponents that a n + b has so far.
    INLINE Exponents& exponents_of(i64 a, i64 b) {
        if (a < 0) a = -a, b = -b;
        for (Linear* known = linear.end(); known != linear.begin();) {
            --known;
            if (!((known->a ^ a) | (known->b ^ b))) return known->exponents;
        }
        return linear.append(space, {a, b, {}}).exponents;
    }

    INLINE void add_linear(i64 a, i64 b, Exponents exponents) {
        if (exponents.scalar | exponents.determinant) exponents_of(a, b) += exponents;
    }

    // Adds a polynomial that is not 0, and that will not change. Its `bits` are exact.
    void add(const Polynomials& x, Exponents exponents) {
        if (x.lengths[0] == 1 && x.bits < 63) {
            add_constant(magnitude(x.words[0]), exponents.scalar);
        } else if (x.lengths[0] > 1 || keeps_constants) {
            others.append(space, {x, exponents});
        }
    }

    // Afterwards only linear factors vanish at any n = 0, 1, 2, ..., and each at its own.
    void split_off_roots() {
        for (Other& other : others) {
            const Polynomials& x = other.polynomial;
            const u32 length = x.lengths[0];
            if (length == 1 || !(other.exponents.scalar | other.exponents.determinant)) continue;
            bool has_sign[2] = {};
            u64* const low_limbs = space.take(length);
            for (u32 k = 0; k < length; ++k) {
                low_limbs[k] = x.at(0, k)[0];
                has_sign[x.at(0, k)[x.width - 1] >> 63] |= !is_zero(x.at(0, k), x.width);
            }
            const u64 last = has_sign[0] && has_sign[1] ? root_bound(x) : 0;
            space.require(bit_length(last) <= LINEAR_BITS);
            RootSearch search = {{x, {}}, other.exponents, low_limbs, length, last};
            find_roots(search, 0, 0);
            other.polynomial = search.rest;
        }
    }

    // The least n = 0, 1, 2, ... at which a factor vanishes whose exponents pass the test.
    template <class Test>
    i64 first_root(Test test) const {
        i64 first = NEVER;
        for (const auto& [a, b, exponents] : linear)
            if (a == 1 && b <= 0 && test(exponents)) first = min(first, -b);
        return first;
    }

    i64 determinant_root_bound() const {
        i64 bound = 0;
        for (const auto& [a, b, exponents] : linear) {
            if (exponents.determinant > 0 && magnitude(b) > u128(bound) * a)
                bound = (magnitude(b) + a - 1) / a;
        }
        for (const auto& [x, exponents] : others)
            if (exponents.determinant > 0 && x.lengths[0] > 1) bound = max(bound, root_bound(x));
        return bound;
    }

  private:
    struct RootSearch {
        Operand rest;
        Exponents exponents;
        const u64* low_limbs;
        u32 length;
        u64 last;
        u32 n_trials = 0;
    };

    // Finds the roots that are n modulo 2^bit. There are none unless 2^bit divides the value at n.
    void find_roots(RootSearch& search, u64 n, u32 bit) {
        space.require(++search.n_trials <= MAX_ROOT_TRIALS);
        u64 value = 0;
        for (u32 k = search.length; k--;) value = value * n + search.low_limbs[k];
        while (!value && cancel_linear(space, search.rest, 1, -i64(n)))
            add_linear(1, -i64(n), search.exponents);
        for (u64 power = u64(1) << bit; n + power <= search.last && value % power == 0; power *= 2)
            find_roots(search, n + power, ++bit);
    }
};

}  // namespace
}  // namespace modulon
