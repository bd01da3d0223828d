// Finds and removes what integer polynomials have in common: their content, and their gcd.
#pragma once

#include "cmf/field_steps/kernels/polynomials.hpp"
#include "cmf/field_steps/kernels/residues.hpp"

namespace modulon {
namespace {

// In one quotient or gcd of polynomials, whose time here is quadratic. FLINT's is not.
constexpr u64 MAX_LIMB_PRODUCTS = 1 << 27;

// Divides every coefficient. Returns null, or the first one that leaves a remainder.
NOINLINE const u64* divide_coefficients(Polynomials& quotients, const Polynomials& x,
                                        const Divisor by) {
    return with_width(x.width, [&](auto width) -> const u64* {
        for (u32 i = 0; i < x.count; ++i) {
            const u64 length = quotients.lengths[i] = x.lengths[i];
            const u64* const terms = x.at(i);
            u64* const target = quotients.at(i);
            for (u64 k = 0; k < length * width; k += width)
                if (!by.divide(target + k, terms + k, width)) return terms + k;
        }
        return nullptr;
    });
}

// Divides x, which is not 0, by the gcd of its coefficients. Returns that gcd as a polynomial.
NOINLINE Polynomials remove_content(Workspace& space, Operand& x) {
    if (x.width < width_for(x.bits + 2)) x.set_width(space, width_for(x.measure() + 2));
    Polynomials content;
    content.shape(space, 1, 1, x.width);
    content.lengths[0] = 1;
    u64 *const common = content.words, *const room = space.take(x.width);
    memset(common, 0, 8 * x.width);
    x.spare.shape(space, x.count, x.stride, x.width);
    // The coefficients at the two ends nearly always decide, so the division seldom starts again.
    for (u32 i = 0; i < x.count; ++i) {
        if (!x.lengths[i]) continue;
        for (u32 end = 0; end < 2; ++end) {
            const u64* const term = x.at(i, end ? 0 : x.lengths[i] - 1);
            if (is_zero(common, x.width) ||
                !Divisor(room, common, x.width).divide(x.spare.words, term, x.width))
                take_gcd(space, common, term, x.width);
        }
        if (bits_of(common, x.width) == 1) break;
    }
    while ((content.bits = bits_of(common, x.width)) > 1) {
        const u64* const left = divide_coefficients(x.spare, x, Divisor(room, common, x.width));
        if (!left) {
            x.accept();
            break;
        }
        take_gcd(space, common, left, x.width);
    }
    x.measure();
    return content;
}

// Writes the value of polynomial i at n = 2^(64 width), as an integer of `length` such digits.
void pack(u64* value, u32 length, u32 width, const Polynomials& x, u32 i) {
    const u64 zero = 0;
    i64 borrow = 0;
    for (u32 k = 0; k < length; ++k, value += width) {
        const bool is_term = k < x.lengths[i];
        assign(value, width, is_term ? x.at(i, k) : &zero, is_term ? x.width : 1);
        add_word(value, width, borrow);
        borrow = sign_of(value[width - 1]);
    }
}

// Turns a value that lies in the place of polynomial i into its signed digits.
void unpack(Polynomials& x, u32 i) {
    u64 carry = 0;
    for (u32 k = 0; k < x.stride; ++k) {
        const u64 next = x.at(i, k)[x.width - 1] >> 63;
        add_word(x.at(i, k), x.width, carry);
        carry = next;
    }
    x.lengths[i] = x.stride;
    x.trim(i);
}

// A polynomial modulo the prime, up to a constant factor.
struct ResiduePolynomial {
    u64* terms;
    u32 length = 0;

    void read(const Polynomials& x, u32 i) {
        length = x.lengths[i];
        for (u32 k = 0; k < length; ++k) terms[k] = scaled_residue(x.at(i, k), x.width);
        trim();
    }

    // Leaves the remainder by a divisor that is not 0.
    void reduce(const ResiduePolynomial& divisor) {
        const u64 scale = divisor.terms[divisor.length - 1];
        for (; length >= divisor.length; trim()) {
            const u32 shift = length - divisor.length;
            const u64 multiple = PRIME - terms[--length];
            for (u32 k = 0; k < shift; ++k) terms[k] = times(terms[k], scale);
            for (u32 k = shift; k < length; ++k)
                terms[k] =
                    reduced(u128(terms[k]) * scale + u128(divisor.terms[k - shift]) * multiple);
        }
    }

  private:
    void trim() {
        while (length && !terms[length - 1]) --length;
    }
};

// False proves that a primitive factor does not divide x, which is not 0.
bool may_divide(Workspace& space, const Polynomials& x, const Polynomials& factor) {
    const u64 mark = space.used;
    ResiduePolynomial rest = {space.take(x.stride)}, divisor = {space.take(factor.stride)};
    for (u32 i = 0; i < x.count && !rest.length; ++i) rest.read(x, i);
    divisor.read(factor, 0);
    rest.reduce(divisor);
    space.used = mark;
    return !rest.length;
}

// Tries to divide by any primitive polynomial, up to its sign, by dividing values at a power of
// two. Digits too small to have carried prove the quotient.
NOINLINE bool cancel(Workspace& space, Operand& x, const Polynomials& factor) {
    const u32 length = x.longest(), factor_length = factor.lengths[0];
    if (factor_length > length || !may_divide(space, x, factor)) return false;
    const u32 width = width_for(max(x.measure(), factor.bits) + length + 24);  // Mignotte's bound
    const u32 limbs = length * width;
    space.require(u128(length) * factor_length * width * width <= MAX_LIMB_PRODUCTS);
    x.spare.shape(space, x.count, length, width);
    const u64 mark = space.used;
    u64* const value = space.take(limbs);
    pack(value, length, width, factor, 0);
    make_positive(value, limbs);
    const Divisor by(space.take(limbs), value, limbs);
    bool divides = true;
    for (u32 i = 0; divides && i < x.count; ++i) {
        pack(value, length, width, x, i);
        divides = by.divide(x.spare.at(i), value, limbs);
        unpack(x.spare, i);
    }
    space.used = mark;
    if (!divides || x.spare.measure() + factor.bits + bit_length(factor_length) >= 64 * width - 1)
        return false;
    x.accept();
    return true;
}

// True proves that polynomials, not all 0, have no common factor but an integer.
NOINLINE bool are_coprime(Workspace& space, const Polynomials& x) {
    const u64 mark = space.used;
    ResiduePolynomial common = {space.take(x.stride)}, rest = {space.take(x.stride)};
    bool keeps_degree = false;  // if one of them does, so does a common factor
    for (u32 i = 0; i < x.count && !(keeps_degree && common.length == 1); ++i) {
        rest.read(x, i);
        keeps_degree |= rest.length && rest.length == x.lengths[i];
        for (; rest.length && common.length != 1; exchange(common, rest)) common.reduce(rest);
    }
    space.used = mark;
    return keeps_degree && common.length == 1;
}

// Guesses the gcd from the gcd of the values at n = 2^(64 width), as Char, Geddes and Gonnet do.
NOINLINE Polynomials likely_gcd(Workspace& space, const Polynomials& x, u32 width) {
    const u32 length = x.longest(), limbs = length * width;
    space.require(u128(length) * length * width * width <= MAX_LIMB_PRODUCTS);
    Operand common;
    common.shape(space, 1, length, width);
    memset(common.words, 0, 8 * limbs);
    u64 *const value = space.take(limbs), *const room = space.take(2 * limbs);
    for (u32 i = 0; i < x.count; ++i) {
        pack(value, length, width, x, i);
        if (is_zero(common.words, limbs) ||
            !Divisor(room, common.words, limbs).divide(room + limbs, value, limbs))
            take_gcd(space, common.words, value, limbs);
    }
    unpack(common, 0);
    common.measure();
    remove_content(space, common);
    return common;
}

}  // namespace
}  // namespace modulon
