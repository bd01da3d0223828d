// The characteristic polynomial of a step, and how many distinct eigenvalues it has as n grows.
#pragma once

#include "cmf/classifier/kernels/balls.hpp"

namespace modulon {
namespace {

template <class T>
T trace_of_product(const T* a, const T* b, int size) {
    T sum;
    for (int i = 0; i < size; ++i) sum = sum + dot(a + i * size, b + i, size, size);
    return sum;
}

// Gives term k of the characteristic polynomial, times k!, by Newton's identities.
template <class T>
void characteristic(T* terms, const T* entries, int size, T (*number)(i64)) {
    T powers[MAX_SIZE / 2][MAX_SIZE * MAX_SIZE], traces[MAX_SIZE + 1];
    for (int entry = 0; entry < size * size; ++entry) {
        powers[0][entry] = entries[entry];
        if (entry % (size + 1) == 0) traces[1] = traces[1] + entries[entry];
    }
    for (int k = 1; 2 * k < size; ++k) {
        for (int entry = 0; entry < size * size; ++entry) {
            const T* row = powers[k - 1] + entry / size * size;
            powers[k][entry] = dot(row, entries + entry % size, size, size);
        }
    }
    terms[0] = number(1);
    for (int k = 1; k <= size; ++k) {
        if (k > 1) traces[k] = trace_of_product(powers[k / 2 - 1], powers[(k - 1) / 2], size);
        for (i64 i = 1, factor = 1; i <= k; factor *= k - i, ++i) {
            terms[k] = terms[k] + number(-factor) * terms[k - i] * traces[i];
        }
    }
}

// A polynomial modulo a prime, least term first. Its last term is not 0.
struct Residues {
    static constexpr i64 PRIME = 2147483629;
    i64* terms = nullptr;
    i64 length = 0;

    template <class Term>
    static Residues from(i64 length, Term term) {
        i64* terms = allocate<i64>(length);
        for (i64 k = 0; k < length; ++k) terms[k] = term(k) % PRIME;
        while (length && !terms[length - 1]) --length;
        return {terms, length};
    }

    static Residues number(i64 x) {
        return from(1, [=](i64) { return x; });
    }

    INLINE i64 at(i64 k) const { return k >= 0 && k < length ? terms[k] : 0; }

    Residues operator+(Residues x) const {
        return from(max(length, x.length), [&](i64 k) { return at(k) + x.at(k); });
    }

    Residues operator*(Residues x) const {
        return from(length + x.length, [&](i64 k) {
            i64 sum = 0;
            for (i64 i = max<i64>(k + 1 - x.length, 0); i < min(k + 1, length); ++i) {
                sum += terms[i] * x.terms[k - i] % PRIME;
            }
            return sum;
        });
    }
};

// Counts the distinct roots of the reference's `leading_polynomial`. Modulo the prime, two are
// taken for one about once in 2^31 times.
int n_distinct_eigenvalues(Step step) {
    const ScratchScope scope;
    const int size = step.size;
    Residues entries[MAX_SIZE * MAX_SIZE], terms[MAX_SIZE + 1];
    for (int entry = 0; entry < size * size; ++entry) {
        entries[entry] = Residues::from(step.n_terms(), [&](i64 power) {
            const ScratchScope digits;
            const Ball x = ball_of(step.coefficient(entry, power));
            i64 sum = 0;
            for (i64 k = x.top(); k--;) {
                sum = (sum * (1 << DIGIT_BITS) + static_cast<i64>(x.at(k))) % Residues::PRIME;
            }
            return sum;
        });
    }
    characteristic(terms, entries, size, Residues::number);

    i64 steepest = 1;  // the term with the greatest degree for its place
    const auto degree = [&](i64 k) { return terms[k].length - 1; };
    for (i64 k = 2; k <= size; ++k) {
        if (degree(k) >= 0 && degree(k) * steepest > degree(steepest) * k) steepest = k;
    }
    i64 factor = 1;  // size! / k!
    Residues a = Residues::from(size + 1, [&](i64 power) {
        const i64 k = size - power;
        if (power) factor *= k + 1;
        return degree(k) * steepest == degree(steepest) * k ? factor * terms[k].at(degree(k)) : 0;
    });
    Residues b = Residues::from(size, [&](i64 k) { return (k + 1) * a.at(k + 1); });
    while (b.length) {  // Euclid's algorithm finds their gcd, which has the repeated roots
        a = Residues::from(a.length, [&](i64 k) {
            return a.at(k) * b.at(b.length - 1) -
                   b.at(k - a.length + b.length) * a.at(a.length - 1);
        });
        if (a.length < b.length) std::swap(a, b);
    }
    return size - static_cast<int>(a.length - 1);
}

}  // namespace
}  // namespace modulon
