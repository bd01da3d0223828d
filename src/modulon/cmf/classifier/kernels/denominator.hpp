// Bounds the denominator of p/q in lowest terms from below, given only the leading digits of both.
//
// Let P and Q be the middles, and x/y the true fraction in lowest terms. Then (y, y P - x Q) is a
// vector of a lattice of determinant Q, and its second coordinate is at most y e, where
// e = error(P) + |p/q| error(Q). Euclid's algorithm gives bases (c, r), (c', r') of that lattice.
// By Cramer's rule the vector's coefficients are at most y (|r| + e |c|) / |Q| for one of the two,
// and they are integers that are not both 0. So y is at least |Q| over the larger |r| + e |c|.
//
// That needs twice as many digits as the bound is to have, however long the unreduced p and q are.
#pragma once

#include "cmf/classifier/kernels/walk.hpp"

namespace modulon {
namespace {

struct Denominator {
    double least;  // a proven bound on the logarithm
    // Whether a fraction of that denominator fits all the digits, with 64 bits to spare.
    bool is_found;
};

class Euclid {
  public:
    Euclid(Ball p, Ball q)
        : log_q_(q.log_middle()),
          error_(log_sum(p.error, q.error == NOTHING ? NOTHING : p.most() - q.least() + q.error)) {
        const Ball pair[2] = {q.middle(), p.middle()};
        begin(pair);
    }

    // Goes on until the bound is above `enough`, or can grow no more.
    Denominator run(double enough) {
        double best = 0;
        for (;;) {
            if (!leading_step()) {
                Ball pair[2];
                row_.read(pair);
                const int large = pair[0].log_middle() < pair[1].log_middle(), small = !large;
                const double size = pair[large].log_middle();
                const double noise = error_ + max(cofactors_[0], cofactors_[1]);
                best = max(best, log_q_ - log_sum(size, noise) - 2 * LOG_ROUNDING);
                if (best > enough || size < noise + 64) break;
                if (pair[small].log_middle() <= error_ + cofactors_[small] + 1) return {best, true};
                long_step(pair, large);
            }
            const double size = DIGIT_BITS * (row_.exponent() + row_.digits().length) + 1;
            const double noise = error_ + max(cofactors_[0], cofactors_[1]);
            best = max(best, log_q_ - max(size, noise) - 2);
            if (best > enough || size < noise) break;
        }
        return {best, false};
    }

  private:
    void begin(const Ball* pair) {
        const i64 top = max(pair[0].top(), pair[1].top());
        row_ = Row(pair, 2, top - min(pair[0].exponent, pair[1].exponent) + 8);
    }

    // Lehmer's step: it takes as many quotients as the leading digits give, in one matrix. Any
    // matrix of determinant 1 or -1 keeps a basis, so a wrong quotient does no harm.
    bool leading_step() {
        const Numbers& pair = row_.digits();
        i128 leading[2] = {};
        i64 k = pair.length;
        const auto magnitude = [&](int j) { return leading[j] < 0 ? -leading[j] : leading[j]; };
        for (; k && !((magnitude(0) | magnitude(1)) >> 98); --k) {
            for (int j = 0; j < 2; ++j) {
                leading[j] = leading[j] * (1 << DIGIT_BITS) + static_cast<i64>(pair[j][k - 1]);
            }
        }
        const int large = magnitude(0) < magnitude(1);
        u128 a = magnitude(large), b = magnitude(!large);
        const int bits = n_bits(a);
        const int shift = max(bits - 63, 0);
        const u128 least = !k && bits < 60 ? 1 : u128{4} << bits / 2;
        if (b < least) return false;

        i64 first[2] = {}, second[2] = {};  // a and b, as combinations of the pair
        first[large] = leading[large] < 0 ? -1 : 1, second[!large] = leading[!large] < 0 ? -1 : 1;
        while (b >= least) {
            const u64 divisor = static_cast<u64>(b >> shift) + (shift > 0);
            const i64 quotient = max<u64>(static_cast<u64>(a >> shift) / divisor, 1);
            a -= b * static_cast<u64>(quotient);
            for (int j = 0; j < 2; ++j) first[j] -= quotient * second[j];
            if (a < b) std::swap(a, b), std::swap(first, second);
        }
        apply(first, second);
        return true;
    }

    void apply(const i64* first, const i64* second) {
        double digits[4][3], cofactors[2];
        Matrix matrix;
        matrix.entries = {digits[0], 3, 3};
        const double larger = max(cofactors_[0], cofactors_[1]);
        const double shares[2] = {exp2(max(cofactors_[0] - larger, -200.0)),
                                  exp2(max(cofactors_[1] - larger, -200.0))};
        for (int j = 0; j < 2; ++j) {
            const i64* column = j ? second : first;
            double sum = 0;
            for (int i = 0; i < 2; ++i) {
                i64 rest = column[i];
                for (double& digit : digits[2 * i + j]) {
                    digit = static_cast<double>(balanced<DIGIT_BITS>(rest));
                    rest = (rest - balanced<DIGIT_BITS>(rest)) >> DIGIT_BITS;
                }
                matrix.magnitudes[2 * i + j] = 1;
                sum += shares[i] * fabs(static_cast<double>(column[i]));
            }
            cofactors[j] = larger + log2(sum) + LOG_ROUNDING;
        }
        row_.times(matrix);
        cofactors_[0] = cofactors[0], cofactors_[1] = cofactors[1];
    }

    // Takes one quotient that is too long for `leading_step`.
    void long_step(Ball* pair, int large) {
        const Ball a = pair[large], b = pair[!large];
        const i64 n_digits = a.top() - b.top() + 3;
        const Ball quotient =
            (a.rounded(n_digits) * reciprocal(b, n_digits)).from_place(0).middle();
        pair[large] = a - quotient * b;
        cofactors_[large] = log_sum(cofactors_[large], quotient.most() + cofactors_[!large]);
        begin(pair);
    }

    const double log_q_, error_;
    Row row_;
    double cofactors_[2] = {NOTHING, 0};  // upper bounds on the logarithms of |c| and |c'|
};

}  // namespace
}  // namespace modulon
