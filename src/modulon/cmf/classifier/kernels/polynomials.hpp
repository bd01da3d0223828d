// Polynomials in doubles, with a bound on each coefficient's error, and the tests of their roots
// that cmf/walks/limits/roots.py makes exactly. A test that the errors leave open fails.
#pragma once

#include "cmf/classifier/kernels/walk.hpp"

namespace modulon {
namespace {

// With at most this many terms in an entry, no coefficient goes through 2^15 roundings.
constexpr i64 MAX_TERMS = 128;
constexpr double RELATIVE_ERROR = 0x1p-36;

struct Polynomial {
    // The coefficients over 2^exponent, and the same sums with every term made positive. A bound is
    // 0 only if the coefficient is, and otherwise it is large enough to cover any underflow.
    double *values, *bounds;
    i64 length, exponent;

    static Polynomial zero(i64 length, i64 exponent) {
        return {zeros(length), zeros(length), length, exponent};
    }

    Polynomial& normalised() {
        while (length && bounds[length - 1] == 0) --length;
        double largest = 0;
        for (i64 k = 0; k < length; ++k) largest = max(largest, bounds[k]);
        const int power = length ? ilogb(largest) : 0;
        const double factor = ldexp(1, -power);
        for (i64 k = 0; k < length; ++k) {
            values[k] = fabs(values[k] * factor) < 0x1p-520 ? 0 : values[k] * factor;
            bounds[k] = bounds[k] ? max(bounds[k] * factor, 0x1p-480) : 0;
        }
        exponent += power;
        return *this;
    }

    INLINE double error(i64 k) const { return RELATIVE_ERROR * bounds[k]; }
    // It is 0 where the sign is not certain.
    INLINE int sign(i64 k) const { return (values[k] > error(k)) - (values[k] < -error(k)); }
    INLINE int leading_sign() const { return length ? sign(length - 1) : 0; }

    bool is_positive() const {
        for (i64 k = 0; k < length; ++k) {
            if (sign(k) <= 0) return false;
        }
        return length;
    }

    Ball constant() const {
        return length ? ball_of(values[0], exponent, log2(error(0)) + exponent) : Ball();
    }

    // The polynomial at x + offset, for an offset of at most 1 in magnitude.
    Polynomial shifted(double offset) const {
        Polynomial result = zero(length + 1, exponent);
        const auto shift = [&](double* target, const double* source, double by) {
            // By Horner's rule. The sum so far begins at k + 1, so times x it begins at k.
            for (i64 k = length; k--;) {
                target[k] = source[k];
                for (i64 i = k; i + 1 < length; ++i) target[i] += by * target[i + 1];
            }
        };
        shift(result.values, values, offset), shift(result.bounds, bounds, fabs(offset));
        return result.normalised();
    }
};

Polynomial operator*(Polynomial a, Polynomial b) {
    Polynomial product = Polynomial::zero(a.length + b.length, a.exponent + b.exponent);
    for (i64 i = 0; i < a.length; ++i) {
        double* __restrict values = product.values + i, * __restrict bounds = product.bounds + i;
        const double value = a.values[i], bound = a.bounds[i];
        for (i64 j = 0; j < b.length; ++j) {
            values[j] += value * b.values[j], bounds[j] += bound * b.bounds[j];
        }
    }
    return product.normalised();
}

Polynomial signed_sum(Polynomial a, Polynomial b, double sign) {
    const i64 exponent = !a.length   ? b.exponent
                         : !b.length ? a.exponent
                                     : max(a.exponent, b.exponent);
    Polynomial sum = Polynomial::zero(max(a.length, b.length), exponent);
    const auto add = [&](Polynomial x, double own_sign) {
        const i64 power = min<i64>(x.exponent - exponent, 0);
        const double bound_factor = ldexp(1, max<i64>(power, -480));
        const double factor = power < -520 ? 0 : ldexp(own_sign, power);
        for (i64 k = 0; k < x.length; ++k) {
            sum.values[k] += factor * x.values[k], sum.bounds[k] += bound_factor * x.bounds[k];
        }
    };
    add(a, 1), add(b, sign);
    return sum.normalised();
}

INLINE Polynomial operator+(Polynomial a, Polynomial b) { return signed_sum(a, b, 1); }
INLINE Polynomial operator-(Polynomial a, Polynomial b) { return signed_sum(a, b, -1); }

// The polynomial in x whose coefficient k in n = scale * x is the ball `coefficient(k)`.
template <class Coefficient>
INLINE Polynomial polynomial_from(i64 n_terms, double scale, Coefficient coefficient) {
    Polynomial result = Polynomial::zero(n_terms, INT32_MIN);
    i64* exponents = allocate<i64>(n_terms);
    double factor = 1;
    for (i64 k = 0, power = 0; k < n_terms; ++k) {
        const ScratchScope scope;
        const Ball x = coefficient(k);
        int own, carry;
        result.values[k] = frexp(x.leading() * factor, &own);
        exponents[k] = own + power + DIGIT_BITS * (x.top() - 1);
        if (x.length) result.exponent = max(result.exponent, exponents[k]);
        factor = frexp(factor * scale, &carry), power += carry;
    }
    for (i64 k = 0; k < n_terms; ++k) {
        const double value = result.values[k];
        result.values[k] = value ? ldexp(value, max<i64>(exponents[k] - result.exponent, -600)) : 0;
        result.bounds[k] = fabs(result.values[k]);
    }
    return result.normalised();
}

Polynomial polynomial_of(Bytes coefficients, i64 n_terms, double scale) {
    return polynomial_from(n_terms, scale, [=](i64 k) { return ball_of(coefficients[k], 5); });
}

// Whether `largest_size` of roots.py is at most 1.
bool has_small_roots(Polynomial x) {
    for (int turn = 0; turn < 2; ++turn) {  // Graeffe's step squares the roots
        // Errors of e in values v move their products by 2 |v| e + e^2, and rounding by under |v|
        // e.
        Polynomial mirrored = Polynomial::zero(x.length, x.exponent);
        for (i64 k = 0; k < x.length; ++k) {
            mirrored.values[k] = k % 2 ? -x.values[k] : x.values[k];
            mirrored.bounds[k] = 3 * fabs(x.values[k]) + x.error(k);
        }
        const Polynomial even = x * mirrored;
        x = Polynomial::zero(x.length, 0);
        for (i64 k = 0; k < x.length; ++k) {
            x.values[k] = even.values[2 * k], x.bounds[k] = even.bounds[2 * k];
        }
    }
    for (i64 k = 0, last = x.length - 1; k <= last; ++k) {
        const double other = k < last ? fabs(x.values[k]) + x.error(k) : 0;
        if (!(other < fabs(x.values[last]) - x.error(last))) return false;
    }
    return true;
}

// The entries of a step at n = scale * x.
void polynomials_of(Polynomial* entries, Step step, double scale) {
    for (int k = 0; k < step.size * step.size; ++k) {
        entries[k] = polynomial_of(step.coefficient(k, 0), step.n_terms(), scale);
    }
}

}  // namespace
}  // namespace modulon
