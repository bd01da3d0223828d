// What the eigenvalues of a step say about its walk. The reference is
// cmf/walks/limits/spectrum.py. Here they are floats, so each answer keeps a margin.
#pragma once

#include "cmf/classifier/kernels/characteristic.hpp"
#include "cmf/classifier/kernels/polynomials.hpp"

namespace modulon {
namespace {

struct Complex {
    double real, imaginary;
    INLINE double modulus() const { return sqrt(real * real + imaginary * imaginary); }
    INLINE Complex operator-(Complex x) const { return {real - x.real, imaginary - x.imaginary}; }
    INLINE Complex operator*(Complex x) const {
        return {real * x.real - imaginary * x.imaginary, real * x.imaginary + imaginary * x.real};
    }
    INLINE Complex operator/(Complex x) const {
        const double norm = x.real * x.real + x.imaginary * x.imaginary;
        return *this * Complex{x.real / norm, -x.imaginary / norm};
    }
};

// The eigenvalues at n = 2^44, which stands for infinity, up to a factor.
class Spectrum {
  public:
    explicit Spectrum(Step step) : step_(step), size_(step.size) {
        const ScratchScope scope;
        Ball entries[MAX_SIZE * MAX_SIZE], terms[MAX_SIZE + 1];
        for (int entry = 0; entry < size_ * size_; ++entry) entries[entry] = far_value(step, entry);
        characteristic<Ball>(terms, entries, size_, ball_of);
        double unit = NOTHING, coefficients[MAX_SIZE + 1], log_factorial = 0, logs[MAX_SIZE + 1];
        for (int k = 1; k <= size_; ++k) {
            logs[k] = terms[k].log_middle() - (log_factorial += log2(k));
            unit = max(unit, logs[k] / k);
        }
        for (int k = 1; k <= size_; ++k) {
            coefficients[k] = (terms[k].is_negative() ? -1 : 1) * exp2(logs[k] - k * unit);
        }
        is_known_ = unit != NOTHING && find_roots(coefficients);
    }

    // The share of the largest modulus by which the one after so many falls short of it.
    double gap_after(int count) const {
        if (!is_known_) return 0;
        return count < size_ ? 1 - roots_[count].modulus() / roots_[0].modulus() : 1;
    }

    // A root of multiplicity k is found only to about 2^(-44 / k). So floats cannot tell it from a
    // complex pair at a small angle, and an exact count must show that close roots are one.
    bool is_no_complex_pair() const {
        if (!is_known_) return false;
        const double close = 0.01 * roots_[0].modulus();
        int n_apart = 0;
        bool may_be_a_pair = false;
        for (int k = 0; k < size_; ++k) {
            const bool is_large = gap_after(k) < 0.01;
            if (is_large && fabs(roots_[k].imaginary) > close / 10) return false;
            bool is_apart = true;
            for (int i = 0; i < k; ++i) is_apart &= (roots_[i] - roots_[k]).modulus() > close;
            n_apart += is_apart, may_be_a_pair |= is_large && !is_apart;
        }
        return !may_be_a_pair || n_distinct_eigenvalues(step_) == n_apart;
    }

  private:
    static Ball far_value(Step step, int entry) {
        const i64 count = 2 * step.n_terms() + 3 * step.fields[N_LIMBS] + 1;
        double* sums = zeros(count);
        for (i64 k = 0; k < step.n_terms(); ++k) {
            const ScratchScope scope;
            const Ball x = ball_of(step.coefficient(entry, k));
            for (i64 i = 0; i < x.length; ++i) sums[2 * k + i] += x.digits[i];
        }
        return carried(count, 0, NOTHING, [=](i64 k) { return sums[k]; });
    }

    // By the method of Durand and Kerner. The largest come first.
    bool find_roots(const double* coefficients) {
        Complex start = {1, 0};
        for (int i = 0; i < size_; ++i) roots_[i] = start = start * Complex{0.4, 0.9};
        double change = 1;
        for (int turn = 0; turn < 200 && change > 1e-6; ++turn) {
            change = 0;
            for (int i = 0; i < size_; ++i) {
                Complex value = {1, 0}, divisor = {1, 0};
                for (int k = 0; k < size_; ++k) {
                    value = value * roots_[i] - Complex{-coefficients[k + 1], 0};
                    if (k != i) divisor = divisor * (roots_[i] - roots_[k]);
                }
                roots_[i] = roots_[i] - value / divisor, change += (value / divisor).modulus();
            }
        }
        for (int i = 1; i < size_; ++i) {
            for (int k = i; k && roots_[k].modulus() > roots_[k - 1].modulus(); --k) {
                std::swap(roots_[k], roots_[k - 1]);
            }
        }
        return change < 1e-4;
    }

    const Step step_;
    const int size_;
    bool is_known_;
    Complex roots_[MAX_SIZE];
};

// Whether the reference's `scale` for the dominant eigenvalues is at most this much.
bool has_small_scale(Step step, double scale) {
    const ScratchScope scope;
    const int size = step.size;
    if (step.n_terms() > MAX_TERMS || scale < 1) return false;
    if (step.fields[ROOT_BOUND] * sqrt(sqrt(size * step.n_terms())) > scale) return false;
    Polynomial entries[MAX_SIZE * MAX_SIZE], trace = Polynomial::zero(0, 0);
    polynomials_of(entries, step, scale);
    for (int k = 0; k < size * size; ++k) {
        trace = trace + entries[k] * entries[k % size * size + k / size];
    }
    return has_small_roots(trace);
}

// Guesses, which serve only to choose a precision.
struct Forecast {
    double settled_bits;  // of p/q, at the depth
    double lost_bits;     // by which the radius of a row outgrows the row over so many steps

    Forecast(Step step, i64 depth) : settled_bits(0), lost_bits(0) {
        constexpr int N_SAMPLES = 4;
        const ScratchScope scope;
        const int size = step.size;
        const i64 stride = max<i64>(depth / N_SAMPLES, 1);
        for (int sample = 0; sample < N_SAMPLES; ++sample) {
            Ball entries[MAX_SIZE * MAX_SIZE], trace;
            evaluate(entries, step, stride * sample + stride / 2);
            double absolute = NOTHING;
            for (int k = 0; k < size * size; ++k) {
                const Ball mirrored = entries[k % size * size + k / size];
                absolute = log_sum(absolute, entries[k].log_middle() + mirrored.log_middle());
                if (k % (size + 1) == 0) trace = trace + entries[k];
            }
            const Ball squares = trace_of_product(entries, entries, size);
            const double pairs = (trace * trace - squares).log_middle() - 1;
            const double largest = max(squares.log_middle(), pairs);
            if (pairs == NOTHING) continue;
            settled_bits += (largest - pairs) * depth / N_SAMPLES;
            lost_bits += max(absolute - largest, 0.0) / 2 * depth / N_SAMPLES;
        }
    }
};

}  // namespace
}  // namespace modulon
