// A block is a product of consecutive unit steps whose coefficients are single words.
//
// Most of what cancels does so between neighbouring unit steps, and so within a block, where it is
// cheap. The long integers of the whole product then meet one matrix for many unit steps.
#pragma once

#include "cmf/field_steps/kernels/factors.hpp"
#include "cmf/field_steps/kernels/unit_steps.hpp"

namespace modulon {
namespace {

class Block {
  public:
    i64* terms;  // as [power of n][row][column]
    u32 length;  // of the longest entry; 0 if the matrix is 0
    u32 bits;
    u32 n_steps;
    bool may_have_content = false;  // whether a failed division has ever proved nothing
    Factors factors;                // only the linear ones; constants go to the whole product's

    Block(Workspace& space, u32 size, Factors& whole)
        : terms(space.take<i64>(MAX_LENGTH * size * size)),
          factors{space, false},
          whole_(whole),
          size_(size),
          spare_(space.take<i64>(MAX_LENGTH * size * size)),
          unit_(space.take<i64>(WordValues::MAX_TERMS * size * size)) {
        clear();
    }

    void clear() {
        for (u32 row = 0; row < size_; ++row)
            for (u32 column = 0; column < size_; ++column)
                terms[row * size_ + column] = row == column;
        length = bits = 1, n_steps = factors.linear.count = 0, has_wall_ = false;
    }

    // Multiplies by the unit step that has just been evaluated. Returns false if there is no room.
    bool append(const WordValues& values, const UnitStep& step, bool has_wall) {
        has_wall_ |= has_wall;
        if (size_ == 2) return try_append(values, step, std::integral_constant<u32, 2>());
        if (size_ == 3) return try_append(values, step, std::integral_constant<u32, 3>());
        return try_append(values, step, size_);
    }

  private:
    static constexpr u32 MAX_LENGTH = 63;

    template <class Size>
    NOINLINE bool try_append(const WordValues& values, const UnitStep& step, Size size) {
        const u32 n_entries = size * size;
        u32 unit_length = 1;
        u64 norm = 0;  // the sum of all magnitudes, which is below 2^WordValues::BITS * n_entries
        for (u32 k = 0; k <= step.degree; ++k) {
            const u64 before = norm;
            for (u32 i = 0; i < n_entries; ++i)
                norm += magnitude(unit_[k * n_entries + i] = values.value(step.entries()[i])[k]);
            unit_length = norm != before ? k + 1 : unit_length;
        }
        const u32 new_length = length + unit_length - 1;
        const auto fits = [&] { return dividing_width(bits + bit_length(norm), new_length) == 1; };
        if (new_length > MAX_LENGTH) return false;
        if (!fits()) cancel_content(n_entries);
        if (!fits()) return false;
        multiply(size, unit_length);
        ++n_steps;
        if (length)
            for (const CodeFactor& factor : step)
                take_factor(values.value(factor.slot), factor, size);
        return true;
    }

    template <class Size>
    INLINE void multiply(Size size, u32 unit_length) {
        const u32 n_entries = size * size, n_terms = (length + unit_length - 1) * n_entries;
        i64* __restrict const product = spare_;
        const i64* __restrict const left = terms;
        memset(product, 0, 8 * n_terms);
        for (u32 k = 0; k < unit_length; ++k) {
            const i64* __restrict const right = unit_ + k * n_entries;
            i64* const target = product + k * n_entries;
            for (u64 row = 0; row < length * n_entries; row += size) {
                for (u32 column = 0; column < size; ++column) {
                    i64 sum = target[row + column];
                    for (u32 i = 0; i < size; ++i) sum += left[row + i] * right[i * size + column];
                    target[row + column] = sum;
                }
            }
        }
        u64 any = 0;
        for (u32 i = 0; i < n_terms; ++i) any |= product[i] ^ sign_of(product[i]);
        bits = bit_length(any), length += unit_length - 1;
        exchange(terms, spare_);
        while (length &&
               is_zero(reinterpret_cast<u64*>(terms) + (length - 1) * n_entries, n_entries))
            --length;
    }

    template <class Size>
    INLINE void take_factor(const i64* value, const CodeFactor& factor, Size size) {
        i64 a = value[1], b = value[0];
        if (!a) {
            if (b) whole_.add_constant(magnitude(b), factor.scalar);
            return;
        }
        const i64 content = gcd(magnitude(a), magnitude(b));
        a /= content, b /= content;
        whole_.add_constant(content, factor.scalar);
        // A factor that divides the matrix occurs `size` times in a determinant that is not 0.
        Exponents& exponents = factors.exponents_of(a, b);
        exponents += {factor.scalar, factor.determinant};
        for (i64 left = factor.most_cancelled;
             has_wall_ ? left-- : exponents.determinant >= size;) {
            if (!cancel_linear(a, b, size * size)) break;
            exponents += {1, -i64(size)};
        }
    }

    // This is `divide_linear` of polynomials.hpp, for all entries at once.
    INLINE bool cancel_linear(i64 a, i64 b, u32 n_entries) {
        if (length == 1) return false;
        const LinearDivisor by(a, b, bit_length(magnitude(a) | magnitude(b)));
        const i64 step = by.from_top ? -i64(n_entries) : n_entries;
        const i64* __restrict term = terms + (by.from_top ? (length - 1) * n_entries : 0);
        i64* digit = spare_ + (by.from_top ? (length - 2) * n_entries : 0);
        const i64* previous = spare_ + (length - 1) * n_entries;
        memset(spare_ + (length - 1) * n_entries, 0, 8 * n_entries);
        u64 any = 0, remainder = 0;
        for (u32 k = 0;; previous = digit, digit += step) {
            for (u32 i = 0; i < n_entries; ++i) {
                const u64 quotient = digit[i] = (term[i] - by.other * previous[i]) * by.inverse;
                any |= quotient ^ sign_of(quotient);
            }
            if (any >= by.limit) return failed();
            term += step;
            if (++k == length - 1) break;
        }
        for (u32 i = 0; i < n_entries; ++i) remainder |= term[i] - by.other * digit[i];
        if (remainder) return false;
        exchange(terms, spare_);
        bits = bit_length(any), --length;
        return true;
    }

    // A quotient may have more bits than its dividend, and then leave too few for the next one.
    bool failed() {
        may_have_content |= dividing_width(bits, length) > 1;
        return false;
    }

    void cancel_content(u32 n_entries) {
        const u32 n_terms = length * n_entries;
        u64 common = 0;
        for (u32 i = 0; i < n_entries; ++i) common = gcd(common, magnitude(terms[n_terms - 1 - i]));
        for (u32 i = 0; i < n_terms && common > 1; ++i)
            if (const u64 rest = magnitude(terms[i]) % common) common = gcd(common, rest);
        if (common == 1) return;
        const u32 shift = __builtin_ctzll(common);
        const u64 inverse = inverse_of(common >> shift);
        u64 any = 0;
        for (u32 i = 0; i < n_terms; ++i) {
            terms[i] = (terms[i] >> shift) * inverse;
            any |= terms[i] ^ sign_of(terms[i]);
        }
        bits = bit_length(any);
        whole_.add_constant(common, 1);
    }

    Factors& whole_;
    const u32 size_;
    i64 *spare_, *unit_;
    bool has_wall_;
};

}  // namespace
}  // namespace modulon
