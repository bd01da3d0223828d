// Shows that many real numbers x_i have no integer relation r of length at most H.
//
// The kernel is given integers X_i within 4 of 2^K x_i. In the lattice of the vectors
// (r, 2^(s - K) r.X), for s <= K - GUARD_BITS, such a relation has a length below 1.01 H. So if the
// last vector of a basis is further than that from the span of the others, every such relation is
// a combination of the others, and the last can be dropped (van Hoeij and Novocin's gradual
// sub-lattice reduction). s rises in stages, and there is no relation once no vector is left.
//
// The rows r and their r.X are exact. LLL runs in doubles, and its rounding can only delay the
// answer, because the distances that count are worked out afresh, with a bound on their error.
// Rounding differs with the width of a vector, and so may whether a lattice is ruled out. No name
// does: the caller searches a lattice that is not ruled out, and keeps only relations up to H.
#pragma once

#include "cmf/naming/kernels/wide.hpp"

#define MAX_NUMBERS 72
// With X_i below 2^SHORT_NUMBER_BITS and rows below 2^52, r.X fits in NUMBER_BYTES.
#define SHORT_NUMBER_BITS 448

namespace modulon {
namespace {

class ShortRelations {
    static constexpr int GUARD_BITS = 8;
    // With stages of 30 bits, the rows of a lattice of 38 mostly outgrow a double on the way.
    static constexpr int BITS_PER_STAGE = 20;
    static constexpr double LOVASZ = 0.85;
    // A row is reduced by its neighbour alone until its mu is longer than this.
    static constexpr double LARGE_MU = 200;
    static constexpr int MAX_STEPS = 100'000;
    static constexpr double MARGIN = 1.05;  // over 1.01 / 0.98; see `has_accurate_distances`
    static constexpr double MAX_CANCELLATION = 0x1p27;

    // Vectors cover whole arrays, whose unused entries are 0.
    struct alignas(VECTOR_BYTES) Row {
        double integers[MAX_NUMBERS];
        double mu[MAX_NUMBERS];  // its coefficients on the earlier Gram-Schmidt vectors
    };

    Row storage[MAX_NUMBERS];
    Row* rows[MAX_NUMBERS];
    double residuals[MAX_NUMBERS];  // r.X for each row r
    double squares[MAX_NUMBERS];    // the squared lengths of the Gram-Schmidt vectors
    F64s seen = {};                 // the sum of the squares of all entries that a row has had
    const u8* numbers;
    int size, rank;
    double longest_square;

    static INLINE void subtract(double* target, double factor, const double* source, int count) {
        for (int i = 0; i < count; i += LANES)
            store(target + i, load<F64s>(target + i) - factor * load<F64s>(source + i));
    }

    static INLINE double total(F64s lanes) {
        double sum = 0;
        UNROLL
        for (int lane = 0; lane < LANES; ++lane) sum += lanes[lane];
        return sum;
    }

    static INLINE double inner(const double* a, const double* b, int count) {
        F64s sum = {};
        for (int i = 0; i < count; i += LANES) sum += load<F64s>(a + i) * load<F64s>(b + i);
        return total(sum);
    }

    void find_residuals() {
        for (int j = 0; j < rank; ++j) {
            Wide sum = {};
            for (int i = 0; i < size; ++i)
                sum.add_multiple(load<Wide>(numbers + i * NUMBER_BYTES), i64(rows[j]->integers[i]));
            residuals[j] = sum.rounded();
        }
    }

    // Modified Gram-Schmidt.
    void orthogonalize(double scale) {
        alignas(VECTOR_BYTES) double vectors[MAX_NUMBERS][MAX_NUMBERS];
        double last[MAX_NUMBERS];
        for (int j = 0; j < rank; ++j) {
            memcpy(vectors[j], rows[j]->integers, sizeof vectors[j]);
            memset(rows[j]->mu, 0, sizeof rows[j]->mu);
            last[j] = residuals[j] * scale;
        }
        for (int j = 0; j < rank; ++j) {
            squares[j] = inner(vectors[j], vectors[j], size) + last[j] * last[j];
            const double inverse = 1 / squares[j];
            rows[j]->mu[j] = 1;
            for (int k = j + 1; k < rank; ++k)
                rows[k]->mu[j] =
                    (inner(vectors[k], vectors[j], size) + last[k] * last[j]) * inverse;
            for (int k = j + 1; k < rank; ++k) {
                subtract(vectors[k], rows[k]->mu[j], vectors[j], size);
                last[k] -= rows[k]->mu[j] * last[j];
            }
        }
    }

    // Makes mu[k][j] at most a half, and returns it.
    INLINE double size_reduce(int k, int j) {
        const double mu = rows[k]->mu[j], nearest = (mu + 0x1.8p52) - 0x1.8p52;
        subtract(rows[k]->mu, nearest, rows[j]->mu, j + 1);
        double* const target = rows[k]->integers;
        const double* const source = rows[j]->integers;
        F64s sum = {};
        for (int i = 0; i < size; i += LANES) {
            const F64s entries = load<F64s>(target + i) - nearest * load<F64s>(source + i);
            store(target + i, entries);
            sum += entries * entries;
        }
        seen += sum;
        return mu - nearest;
    }

    INLINE void size_reduce(int k) {
        for (int j = k - 1; j >= 0; --j) size_reduce(k, j);
    }

    // Exchanges rows k - 1 and k, after which squares[k - 1] is `first`.
    INLINE void exchange(int k, double mu, double first) {
        const double ratio = squares[k - 1] / first, now = mu * ratio;
        squares[k] *= ratio;
        squares[k - 1] = first;
        Row* const lower = rows[k];
        Row* const upper = rows[k] = rows[k - 1];
        rows[k - 1] = lower;
        lower->mu[k - 1] = upper->mu[k] = 1;
        lower->mu[k] = 0;
        upper->mu[k - 1] = now;
        for (int j = k + 1; j < rank; ++j) {
            double* const pair = rows[j]->mu + k - 1;
            const double rest = pair[0] - mu * pair[1];
            pair[0] = pair[1] + now * rest;
            pair[1] = rest;
        }
    }

    // LLL. Returns whether the rows are still exact, which is false for a NaN.
    bool reduce() {
        for (int k = 1, step = 0; k < rank && step < MAX_STEPS; ++step) {
            const double mu = size_reduce(k, k - 1), first = squares[k] + mu * mu * squares[k - 1];
            if (inner(rows[k]->mu, rows[k]->mu, k) > LARGE_MU * LARGE_MU) size_reduce(k);
            if (first < LOVASZ * squares[k - 1]) {
                exchange(k, mu, first);
                k = max(k - 1, 1);
            } else {
                ++k;
            }
        }
        for (int k = 1; k < rank; ++k) size_reduce(k);
        return total(seen) < 0x1p100;
    }

    // Modified Gram-Schmidt is exact for rows that are each out by 2^-36 of their length at most
    // (Bjorck and Paige). Vector j is a combination of the rows, so that moves it by 2^-36 of the
    // summed lengths of the terms, which is to be below 2^-9 of its own length. With up to 72 rows,
    // a lattice vector whose last row is j is then at least 0.98 times as long as vector j.
    bool has_accurate_distances(double scale) const {
        double lengths[MAX_NUMBERS];
        for (int j = 0; j < rank; ++j) {
            const double* const row = rows[j]->integers;
            const double last = residuals[j] * scale;
            lengths[j] = __builtin_sqrt(inner(row, row, size) + last * last);
            alignas(VECTOR_BYTES) double combination[MAX_NUMBERS] = {};
            combination[j] = 1;
            double terms = 0;
            for (int i = j; i >= 0; --i) {
                terms += __builtin_fabs(combination[i]) * lengths[i];
                subtract(combination, combination[i], rows[i]->mu, i);
            }
            if (!(terms < MAX_CANCELLATION * __builtin_sqrt(squares[j]))) return false;
        }
        return true;
    }

    void drop_long_rows(double scale) {
        if (squares[rank - 1] <= longest_square) return;
        orthogonalize(scale);
        if (!has_accurate_distances(scale)) return;
        while (rank && squares[rank - 1] > longest_square) --rank;
    }

  public:
    ShortRelations(const u8* numbers, int size, i64 height_bits)
        : numbers(numbers),
          size(size),
          rank(size),
          longest_square(MARGIN * MARGIN * power_of_two(2 * height_bits)) {
        for (int j = 0; j < size; ++j) {
            rows[j] = &(storage[j] = {});
            rows[j]->integers[j] = 1;
        }
    }

    bool rule_out() {
        find_residuals();
        double largest = 1;
        for (int j = 0; j < size; ++j) largest = max(largest, __builtin_fabs(residuals[j]));
        const double last_scale = power_of_two(-GUARD_BITS);
        for (double scale = 1 / largest; rank && scale < last_scale;) {
            scale = min(scale * power_of_two(BITS_PER_STAGE), last_scale);
            orthogonalize(scale);
            if (!reduce()) return false;
            find_residuals();
            drop_long_rows(scale);
        }
        return !rank;
    }
};

}  // namespace
}  // namespace modulon
