// Applies an operation to each residue, modulo its prime. The target may be an operand, or null to
// check the operands only.
#include "rns/kernels/lanes.hpp"

namespace modulon {
namespace {

#include "rns/kernels/elementwise.h"

// True if a word is not below p.
template <class Function>
INLINE bool map_words(u64 count, const u32* left, const u32* right, u32* target, u32 p,
                      Function function) {
    U32s largest{};
    for (u64 i = 0; i < count; i += WORD_LANES) {
        const U32s a = load_words(left + i, count - i), b = load_words(right + i, count - i);
        largest = maximum(largest, maximum(a, b));
        if (target) store_words(target + i, function(a, b), count - i);
    }
    return any_at_least(largest, p);
}

// True if an operand is not reduced, or is a zero that has to be inverted.
bool map_residues(u64 begin, u64 end, u32 operation, u64 first, u64 per_prime,
                  const Modulus* moduli, const u32* exponents, const u32* left, const u32* right,
                  u32* target) {
    return for_each_prime(begin, end, first, per_prime, [&](u64 prime, u64 from, u64 to) {
        const ModulusLanes modulus(moduli[prime]);
        const auto map = [&](auto function) {
            return map_words(to - from, left + from, (operation < NEGATE ? right : left) + from,
                             target ? target + from : nullptr, moduli[prime].p, function);
        };
        switch (operation) {
            case ADD:
                return map([&](U32s a, U32s b) { return add_mod(a, b, modulus.p); });
            case SUBTRACT:
                return map([&](U32s a, U32s b) { return sub_mod(a, b, modulus.p); });
            case MULTIPLY:
                return map(
                    [&](U32s a, U32s b) { return modulus.to_montgomery(modulus.multiply(a, b)); });
            case MONTGOMERY_MULTIPLY:
                return map([&](U32s a, U32s b) { return modulus.multiply(a, b); });
            case NEGATE:
                return map([&](U32s a, U32s) { return sub_mod(U32s{}, a, modulus.p); });
            case TO_MONTGOMERY:
                return map([&](U32s a, U32s) { return modulus.to_montgomery(a); });
            case FROM_MONTGOMERY:
                return map([&](U32s a, U32s) { return modulus.from_montgomery(a); });
        }
        u32 zeros = 0;
        if (operation == NEGATIVE_POWER) {
            for (u64 i = from; i < to; ++i) zeros |= left[i] == 0;
        }
        const U32s exponent = splat<U32s>(exponents[prime]);
        const int bits = 32 - __builtin_clz(exponents[prime] | 1);
        return map([&](U32s a, U32s) {
                   return modulus.from_montgomery(
                       modulus.power(modulus.to_montgomery(a), exponent, bits));
               }) ||
               zeros;
    });
}

void reduce_words(u64 begin, u64 end, u32 operation, u64 first, u64 per_prime,
                  const Modulus* moduli, const u64* reciprocals, const u64* words, u32* target) {
    for_each_prime(begin, end, first, per_prime, [&](u64 prime, u64 from, u64 to) {
        const Modulus modulus = moduli[prime];
        const u64 reciprocal = reciprocals[prime];
        const auto reduced = [&](u32 x) { return min(x, x - modulus.p); };
        const auto over_radix = [&](u64 x) {
            return reduced((x + (u64)((u32)x * modulus.negative_inverse) * modulus.p) >> 32);
        };
        if (operation == REDUCE) {  // Barrett's quotient is at most one short.
            for (u64 i = from; i < to; ++i) {
                target[i] =
                    reduced(words[i] - (u64)((u128)words[i] * reciprocal >> 64) * modulus.p);
            }
        } else {
            for (u64 i = from; i < to; ++i) {
                const u64 high = over_radix((words[i] >> 32) * modulus.one);
                target[i] = over_radix(high << 32 | (u32)words[i]);
            }
        }
        return false;
    });
}

}  // namespace

EXPORT_KERNELS(KERNEL(map_residues), KERNEL(reduce_words));

}  // namespace modulon
