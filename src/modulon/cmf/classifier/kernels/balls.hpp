// Real numbers of any length, each with a proven bound on its error. Sums and products are not
// rounded, except for digits that lie far below the error.
//
// Sizes and errors are logarithms to base 2, in doubles, since the numbers leave their range.
#pragma once

#include "cmf/classifier/kernels/digits.hpp"
#include "cmf/classifier/kernels/step.hpp"

namespace modulon {
namespace {

constexpr double NOTHING = -__builtin_inf();  // the logarithm of 0
// This covers the rounding of a logarithm below 2^26, and of the leading digits that it is taken
// of.
constexpr double LOG_ROUNDING = 0x1p-24;

// An upper bound on log2(2^a + 2^b).
INLINE double log_sum(double a, double b) {
    const double larger = max(a, b), smaller = min(a, b);
    if (smaller == NOTHING) return larger;
    return larger + LOG_ROUNDING + (larger - smaller > 30 ? 0 : log2(1 + exp2(smaller - larger)));
}

struct Ball {
    // The middle is these digits times BASE^exponent. Each is in [-BASE / 2, BASE / 2), and the
    // last is not 0.
    const double* digits = nullptr;
    i64 length = 0, exponent = 0;
    double error = NOTHING;

    INLINE i64 top() const { return exponent + length; }
    INLINE double at(i64 place) const {
        return place >= exponent && place < top() ? digits[place - exponent] : 0;
    }
    // The middle over BASE^(top - 1), to 2^-52.
    INLINE double leading() const {
        const i64 k = top();
        return at(k - 1) + (at(k - 2) + (at(k - 3) + at(k - 4) / BASE) / BASE) / BASE;
    }
    double log_middle() const { return log2(fabs(leading())) + DIGIT_BITS * (top() - 1); }
    // Bounds on the logarithm of the magnitude.
    double most() const { return log_sum(log_middle() + LOG_ROUNDING, error); }
    double least() const {
        const double middle = log_middle() - LOG_ROUNDING;
        return middle > error + 1 ? middle + log2(1 - exp2(error - middle)) : NOTHING;
    }
    INLINE bool is_zero() const { return !length && error == NOTHING; }
    INLINE bool is_negative() const { return length && digits[length - 1] < 0; }
    // Whether it is not 0, and is known to so many bits.
    bool is_accurate(double bits) const { return length && error < log_middle() - bits; }
    INLINE Ball middle() const { return {digits, length, exponent, NOTHING}; }
    INLINE Ball times_base(i64 power) const {
        return {digits, length, exponent + power, error + DIGIT_BITS * power};
    }

    // Drops the digits below a place.
    Ball from_place(i64 place) const {
        if (place <= exponent || !length) return *this;
        const i64 kept = max<i64>(top() - place, 0);
        return {digits + length - kept, kept, place, log_sum(error, DIGIT_BITS * place)};
    }
    INLINE Ball rounded(i64 n_digits) const { return from_place(top() - n_digits); }
};

// The least place that matters beside an error.
INLINE i64 place_of(double error) {
    return error == NOTHING ? INT32_MIN : static_cast<i64>(floor(error / DIGIT_BITS)) - 1;
}

// The ball whose middle is the sum of `term(k)` BASE^(exponent + k). Terms are below 2^60.
template <class Term>
INLINE Ball carried(i64 count, i64 exponent, double error, Term term) {
    double* digits = allocate(count + 3);
    i64 carry = 0, length = 0;
    for (; length < count || carry; ++length) {
        if (length < count) carry += static_cast<i64>(term(length));
        const i64 digit = balanced<DIGIT_BITS>(carry);
        digits[length] = static_cast<double>(digit);
        carry = (carry - digit) >> DIGIT_BITS;
    }
    while (length && digits[length - 1] == 0) --length;
    return Ball{digits, length, exponent, error}.from_place(place_of(error));
}

Ball ball_of(i64 x) {
    return carried(1, 0, NOTHING, [=](i64) { return x; });
}

// x 2^power, with an error of its own.
Ball ball_of(double x, i64 power, double error) {
    int shift;
    const i64 mantissa = static_cast<i64>(ldexp(frexp(x, &shift), 53));
    power += shift - 53;
    const i64 exponent = (power - (power < 0 ? DIGIT_BITS - 1 : 0)) / DIGIT_BITS;
    const i64 factor = i64{1} << (power - exponent * DIGIT_BITS);
    const i64 low = balanced<DIGIT_BITS>(mantissa), high = (mantissa - low) >> DIGIT_BITS;
    return carried(2, exponent, error, [=](i64 k) { return (k ? high : low) * factor; });
}

// An integer's leading digits.
Ball ball_of(Bytes x, i64 n_digits = INT32_MAX) {
    const i64 top = x.n_bits() / DIGIT_BITS + 1, first = max<i64>(top - n_digits, 0);
    return carried(top - first, first, first ? DIGIT_BITS * first : NOTHING, [=](i64 k) {
        const i64 digit = x.bits_from(DIGIT_BITS * (first + k)) & DIGIT_MASK;
        return first + k + 1 == top && x.is_negative() ? digit - (1 << DIGIT_BITS) : digit;
    });
}

Ball signed_sum(Ball a, Ball b, double sign) {
    double error = log_sum(a.error, b.error);
    const i64 least = place_of(error);
    a = a.from_place(least), b = b.from_place(least), error = log_sum(a.error, b.error);
    if (!a.length) a.exponent = b.exponent;
    if (!b.length) b.exponent = a.exponent;
    const i64 first = min(a.exponent, b.exponent), count = max(a.top(), b.top()) - first;
    double* sums = zeros(count);
    for (i64 k = 0; k < a.length; ++k) sums[a.exponent - first + k] = a.digits[k];
    for (i64 k = 0; k < b.length; ++k) sums[b.exponent - first + k] += sign * b.digits[k];
    return carried(count, first, error, [=](i64 k) { return sums[k]; });
}

INLINE Ball operator+(Ball a, Ball b) { return b.is_zero() ? a : signed_sum(a, b, 1); }
INLINE Ball operator-(Ball a, Ball b) { return b.is_zero() ? a : signed_sum(a, b, -1); }

Ball operator*(Ball a, Ball b) {
    if (a.is_zero() || b.is_zero()) return {};
    if (a.length < b.length) return b * a;
    double error = NOTHING;
    if (a.error != NOTHING) error = a.error + b.most();
    if (b.error != NOTHING) error = log_sum(error, b.error + a.most());
    if (!b.length) return {nullptr, 0, 0, error};

    const i64 count = a.length + b.length + 1;
    const i64 first = min(max<i64>(place_of(error) - 2 - a.exponent - b.exponent, 0), count - 1);
    double* sums = zeros(count - first);
    {
        const ScratchScope scope;
        const Numbers row = {zeros(a.length + 2 * PADDING) + PADDING, 0, a.length};
        const Numbers part = {allocate(a.length + MAX_PRODUCTS + 2 * PADDING), 0, 0};
        memcpy(row.digits, a.digits, 8 * a.length);
        for (i64 k = 0; k < b.length; k += MAX_PRODUCTS) {
            const Numbers factor = {const_cast<double*>(b.digits + k), 0,
                                    min<i64>(MAX_PRODUCTS, b.length - k)};
            const i64 skipped = min(max<i64>(first - k, 0), a.length + factor.length + 1);
            const i64 length = multiply(part, row, factor, 1, skipped);
            for (i64 i = 0; i < length; ++i) sums[k + skipped - first + i] += part.digits[i];
            if (skipped)
                error = log_sum(error, DIGIT_BITS * (a.exponent + b.exponent + first) + 32);
        }
    }
    const i64 exponent = a.exponent + b.exponent + first;
    return carried(count - first, exponent, error, [=](i64 k) { return sums[k]; });
}

template <class T>
T dot(const T* a, const T* b, int count, int b_stride = 1) {
    T sum;
    for (int k = 0; k < count; ++k) sum = sum + a[k] * b[k * b_stride];
    return sum;
}

// A quotient that is never divided out. Only its size and its sign are wanted.
struct Ratio {
    Ball top, bottom;

    bool is_accurate(double bits) const {
        return top.is_accurate(bits) && bottom.is_accurate(bits);
    }
    double most() const { return top.most() - bottom.least(); }
    double least() const { return top.least() - bottom.most(); }
    bool is_negative() const { return top.is_negative() != bottom.is_negative(); }
    // (other - this) / this
    Ratio change_to(Ratio other) const {
        const Ball own = top * other.bottom;
        return {other.top * bottom - own, own};
    }
};

// An exact number that is 1 over the middle of x, to about so many digits, by Newton's method.
Ball reciprocal(Ball x, i64 n_digits) {
    if (n_digits <= 2) return ball_of(1 / x.leading(), DIGIT_BITS * (1 - x.top()), NOTHING);
    const Ball rough = reciprocal(x, min(n_digits / 2 + 1, n_digits - 1));
    const Ball miss = ball_of(i64{1}) - x.rounded(n_digits + 2).middle() * rough;
    return (rough + rough * miss).rounded(n_digits + 2).middle();
}

}  // namespace
}  // namespace modulon
