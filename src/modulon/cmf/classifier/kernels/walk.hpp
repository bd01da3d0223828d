// Takes rows of balls through the steps of a walk.
#pragma once

#include "cmf/classifier/kernels/balls.hpp"

namespace modulon {
namespace {

// A step is evaluated in limbs of two digits, and at no larger n, so that their product has 62
// bits.
constexpr int LIMB_BITS = 2 * DIGIT_BITS;
constexpr i64 LIMB_MASK = (i64{1} << LIMB_BITS) - 1, MAX_N = 1 << 18;

constexpr i64 LEAST_POWER = -300;

// 2^power, or a larger bound that three such factors cannot take out of the range of doubles.
INLINE double power_of_two(i64 power) {
    return bit_cast<double>(static_cast<u64>(1023 + max(power, LEAST_POWER)) << 52);
}

// Whether `Steps` can give the steps up to n = `last`.
bool fits(Step step, i64 last) {
    return last < MAX_N && step.size * (step.bound_bits(last) / DIGIT_BITS + 3) <= MAX_PRODUCTS;
}

// A square matrix of integers, with bounds on the magnitudes of its entries over BASE^length.
struct Matrix {
    Numbers entries;
    double magnitudes[MAX_SIZE * MAX_SIZE];

    INLINE void measure(int n_entries) {
        for (int k = 0; k < n_entries; ++k) {
            const double* digits = entries[k];
            i64 length = entries.length;
            while (length && digits[length - 1] == 0) --length;
            const double second = length > 1 ? digits[length - 2] : 0;
            const double leading = length ? fabs(digits[length - 1] * BASE + second) + 2 : 0;
            magnitudes[k] = leading * power_of_two(DIGIT_BITS * (length - 2 - entries.length));
        }
    }
};

// Gives the steps at n = first, first + stride, ..., for a stride of 1 or -1. It keeps the
// differences of every order, so that a step takes only additions. Orders beyond the number of
// steps would never reach a value. Every long loop takes steps, so it is here that Ctrl-C is
// heeded.
class Steps {
  public:
    // Going down, the matrices are transposed: a row that meets them is a column of the product.
    Steps(Step step, i64 first, i64 stride, i64 last)
        : size_(step.size),
          n_entries_(size_ * size_),
          count_(min(step.n_terms(), stride > 0 ? last - first + 1 : first + 1) * n_entries_),
          pitch_((count_ + n_entries_ + 15) / 8 * 8),
          n_limbs_((step.bound_bits(last) + 1) / LIMB_BITS + 1),
          limbs_(zeros<i64>(n_limbs_ * pitch_)),
          carries_(allocate<i64>(pitch_)),
          is_transposed_(stride < 0) {
        matrix_.entries = {allocate(2 * n_limbs_ * n_entries_), 2 * n_limbs_, 0};
        i64 *own = allocate<i64>(count_), *lower = allocate<i64>(count_);
        for (i64 k = 0; k < count_; ++k) {
            lower[k] = k / n_entries_ * stride, own[k] = first + lower[k];
        }
        // Horner's rule: difference k of n f(n) is (n + k stride) f_k + k stride f_(k-1).
        for (i64 power = step.n_terms() - 1, used = n_entries_; power >= 0; --power) {
            for (i64 i = 0; i < n_limbs_; ++i) {
                i64* __restrict limb = limbs_ + i * pitch_;
                i64* __restrict sums = carries_;
                if (!i) memset(sums, 0, 8 * used);
                for (i64 k = 0; k < n_entries_; ++k) {
                    const u64 bits = step.coefficient(k, power).bits_from(LIMB_BITS * i);
                    sums[k] += limb[k] * own[k] + (bits & LIMB_MASK);
                }
                for (i64 k = n_entries_; k < used; ++k) {
                    sums[k] += limb[k] * own[k] + limb[k - n_entries_] * lower[k];
                }
                split(limb, sums, used);
            }
            used = min(used + n_entries_, count_);
        }
    }

    const Matrix& next() {
        read();
        for (i64 i = 0; i < n_limbs_; ++i) {
            i64* limb = limbs_ + i * pitch_;
            for (i64 k = 0; k < count_ - n_entries_; k += LANES) {
                store(limb + k, load<I64s>(limb + k) + load<I64s>(limb + k + n_entries_));
            }
        }
        if (++n_uncarried_ == MAX_UNCARRIED) {
            memset(carries_, 0, 8 * count_);
            for (i64 i = 0; i < n_limbs_; ++i) {
                for (i64 k = 0; k < count_; ++k) carries_[k] += limbs_[i * pitch_ + k];
                split(limbs_ + i * pitch_, carries_, count_);
            }
            n_uncarried_ = 0;
            if (abandoned()) throw GivenUp();
        }
        return matrix_;
    }

  private:
    // The differences are kept modulo a power of two that holds the entries, as
    // [limb][order][entry].
    static constexpr int MAX_UNCARRIED = 18;  // each step may double a limb

    // Moves the low bits of the sums to the limbs, and leaves the carries.
    static INLINE void split(i64* __restrict limb, i64* __restrict sums, i64 count) {
        for (i64 k = 0; k < count; ++k) {
            limb[k] = balanced<LIMB_BITS>(sums[k]);
            sums[k] = (sums[k] - limb[k]) >> LIMB_BITS;
        }
    }

    void read() {
        i64 longest = 0;
        for (int i = 0; i < size_; ++i) {
            for (int j = 0; j < size_; ++j) {
                const i64* limb = limbs_ + (is_transposed_ ? j * size_ + i : i * size_ + j);
                double* digits = matrix_.entries[i * size_ + j];
                i64 sum = 0, length = 2 * n_limbs_;
                for (i64 k = 0; k < n_limbs_; ++k) {
                    sum += limb[k * pitch_];
                    const i64 both = balanced<LIMB_BITS>(sum), low = balanced<DIGIT_BITS>(sum);
                    digits[2 * k] = static_cast<double>(low);
                    digits[2 * k + 1] = static_cast<double>((both - low) >> DIGIT_BITS);
                    sum = (sum - both) >> LIMB_BITS;
                }
                while (length && digits[length - 1] == 0) --length;
                longest = max(longest, length);
            }
        }
        matrix_.entries.length = longest;
        matrix_.measure(n_entries_);
    }

    const int size_, n_entries_;
    const i64 count_, pitch_, n_limbs_;
    i64 *const limbs_, *const carries_;
    const bool is_transposed_;
    int n_uncarried_ = 0;
    Matrix matrix_;
};

// Gives the exact products of runs of steps. A long row meets those at less cost than short steps,
// since it is read and carried once for each.
class Blocks {
  public:
    static constexpr i64 DIGITS = 32;

    // There are `n_steps` steps of at most `step_bits`, for rows of so many digits in all.
    Blocks(Steps& steps, int size, i64 n_steps, i64 step_bits, i64 row_digits)
        : steps_(steps), size_(size), n_left_(n_steps) {
        repays_ = 2 * (step_bits / DIGIT_BITS + 2) <= DIGITS && row_digits >= 64 * size;
        for (double*& digits : buffers_) {
            digits = repays_ ? zeros(size * size * PITCH + PADDING) + PADDING : nullptr;
        }
    }

    // Returns null after the last.
    const Matrix* next() {
        if (!n_left_) return nullptr;
        const Matrix* step = &steps_.next();
        if (!--n_left_ || !repays_) return step;
        Numbers& block = block_.entries = {buffers_[0], PITCH, step->entries.length};
        for (int k = 0; k < size_ * size_; ++k) {
            memset(block[k], 0, 8 * (DIGITS + PADDING));
            memcpy(block[k], step->entries[k], 8 * block.length);
        }
        for (; n_left_ && block.length + step->entries.length <= DIGITS; --n_left_) {
            step = &steps_.next();
            Numbers product = {buffers_[block.digits == buffers_[0]], PITCH, 0};
            for (int i = 0; i < size_ * size_; i += size_) {
                const Numbers row = {block[i], PITCH, block.length};
                const i64 length = multiply({product[i], PITCH, 0}, row, step->entries, size_, 0);
                product.length = max(product.length, length);
            }
            block = product;
        }
        block_.measure(size_ * size_);
        return &block_;
    }

  private:
    // A block ends with a step that may be longer than the one before it, up to half of DIGITS.
    static constexpr i64 PITCH = 2 * DIGITS + 3 * PADDING;

    Steps& steps_;
    const int size_;
    i64 n_left_;
    bool repays_;
    double* buffers_[2];
    Matrix block_;
};

// A row of balls with one exponent, which keeps about `precision` digits.
class Row {
  public:
    Row() = default;

    Row(const Ball* entries, int size, i64 precision) : size_(size), precision_(precision) {
        i64 top = INT32_MIN, bottom = INT32_MAX;
        for (const Ball* x = entries; x < entries + size; ++x) {
            if (x->length) top = max(top, x->top()), bottom = min(bottom, x->exponent);
        }
        if (top < bottom) top = bottom = 0;
        exponent_ = max(bottom, top - precision);
        const i64 pitch = (precision + 4 + 3 * PADDING + 7) / 8 * 8;
        digits_ = {zeros(size * pitch + PADDING) + PADDING, pitch, top - exponent_};
        spare_ = zeros(size * pitch + PADDING) + PADDING;
        double errors[MAX_SIZE], worst = NOTHING;
        for (int j = 0; j < size; ++j) {
            const Ball x = entries[j].from_place(exponent_);
            for (i64 k = 0; k < x.length; ++k) digits_[j][x.exponent - exponent_ + k] = x.digits[k];
            errors[j] = x.error, worst = max(worst, x.error), is_zero_[j] = x.is_zero();
        }
        is_exact_ = worst == NOTHING;
        scale_ = is_exact_ ? 0 : static_cast<i64>(worst);
        for (int j = 0; j < size; ++j) {
            const i64 power = static_cast<i64>(max(errors[j] - scale_, -1e4)) + 1;
            radii_[j] = errors[j] == NOTHING ? 0 : power_of_two(power);
        }
    }

    void times(const Matrix& matrix) {
        const i64 first = max<i64>(digits_.length + matrix.entries.length - 2 - precision_, 0);
        const Numbers target = {spare_, digits_.pitch, 0};
        spare_ = digits_.digits;
        digits_.length = multiply(target, digits_, matrix.entries, size_, first);
        digits_.digits = target.digits;
        exponent_ += first;
        widen(matrix, first > 0);
    }

    INLINE const Numbers& digits() const { return digits_; }
    INLINE bool is_zero() const { return is_exact_ && !digits_.length; }
    INLINE i64 exponent() const { return exponent_; }

    void read(Ball* entries) const {
        for (int j = 0; j < size_; ++j) {
            const double error = radii_[j] ? log2(radii_[j]) + scale_ + LOG_ROUNDING : NOTHING;
            const double* digits = digits_[j];
            entries[j] =
                carried(digits_.length, exponent_, error, [=](i64 k) { return digits[k]; });
        }
    }

  private:
    // Carries the radii through a matrix. An entry to which nothing contributes stays exactly 0.
    INLINE void widen(const Matrix& matrix, bool was_rounded) {
        double radii[MAX_SIZE], largest = 0;
        bool is_zero[MAX_SIZE];
        const i64 rounding = DIGIT_BITS * exponent_ + 32;
        scale_ = is_exact_ ? rounding : scale_ + DIGIT_BITS * matrix.entries.length;
        const i64 raised = was_rounded ? max(scale_, rounding) : scale_;
        const double kept = power_of_two(scale_ - raised) * (1 + 0x1p-40);
        const double added = was_rounded ? power_of_two(rounding - raised) : 0;
        for (int j = 0; j < size_; ++j) {
            double sum = 0;
            is_zero[j] = true;
            for (int i = 0; i < size_; ++i) {
                sum += radii_[i] * matrix.magnitudes[i * size_ + j];
                is_zero[j] &= is_zero_[i] | (matrix.magnitudes[i * size_ + j] == 0);
            }
            radii[j] = is_zero[j] ? 0 : sum * kept + added, largest = max(largest, radii[j]);
        }
        is_exact_ = largest == 0;
        const i64 power = is_exact_ ? 0 : static_cast<i64>(bit_cast<u64>(largest) >> 52) - 1023;
        const double factor = bit_cast<double>(static_cast<u64>(1023 - power) << 52);
        for (int j = 0; j < size_; ++j) {
            radii_[j] = radii[j] ? max(radii[j] * factor, power_of_two(LEAST_POWER)) : 0;
            is_zero_[j] = is_zero[j];
        }
        scale_ = raised + power;
    }

    int size_;
    i64 precision_, exponent_, scale_;
    Numbers digits_;
    double* spare_;
    double radii_[MAX_SIZE];  // in units of 2^scale_
    bool is_zero_[MAX_SIZE], is_exact_;
};

void advance(Row* rows, int n_rows, Steps& steps, i64 n_steps) {
    for (i64 n = 0; n < n_steps; ++n) {
        const Matrix& matrix = steps.next();
        for (int k = 0; k < n_rows; ++k) rows[k].times(matrix);
    }
}

// The exact entries of a step at an n below MAX_N.
void evaluate(Ball* entries, Step step, i64 n) {
    const i64 count = (step.bound_bits(n) + 1) / LIMB_BITS + 1;
    for (int entry = 0; entry < step.size * step.size; ++entry) {
        i64* limbs = zeros<i64>(count);
        for (i64 power = step.n_terms(); power--;) {
            const Bytes coefficient = step.coefficient(entry, power);
            for (i64 k = 0, sum = 0; k < count; ++k) {
                sum += limbs[k] * n + (coefficient.bits_from(LIMB_BITS * k) & LIMB_MASK);
                limbs[k] = sum & LIMB_MASK, sum >>= LIMB_BITS;
            }
        }
        limbs[count - 1] = balanced<LIMB_BITS>(limbs[count - 1]);
        entries[entry] =
            carried(2 * count, 0, NOTHING, [=](i64 k) { return k % 2 ? 0 : limbs[k / 2]; });
    }
}

}  // namespace
}  // namespace modulon
