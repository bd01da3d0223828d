// The product of two arrays of field elements, element by element, on a CPU.
#include "field/kernels/prime_fields.hpp"

namespace modulon {
namespace {

template <class Field, class Word>
INLINE void pointwise(const Field field, u64 begin, u64 end, Word* target, const Word* factors) {
    const auto radix = field.factor(field.encode(field.encode(1)));
    u64 i = begin;
    for (; i + Field::WIDTH <= end; i += Field::WIDTH) {
        auto product = field.multiply(field.unpack(target + i), field.unpack(factors + i));
        if constexpr (std::is_same_v<Field, SmallPrime>) product = field.multiply(product, radix);
        field.pack(target + i, product);
    }
    for (; i < end; ++i) target[i] = field.product(target[i], field.encode(factors[i]));
}

void goldilocks_pointwise(u64 begin, u64 end, u64* target, const u64* factors,
                          [[maybe_unused]] const Modulus* modulus) {
    pointwise(Goldilocks{}, begin, end, target, factors);
}

void small_prime_pointwise(u64 begin, u64 end, u32* target, const u32* factors,
                           const Modulus* modulus) {
    pointwise(SmallPrime{*modulus}, begin, end, target, factors);
}

}  // namespace

EXPORT_KERNELS(KERNEL(goldilocks_pointwise), KERNEL(small_prime_pointwise));

}  // namespace modulon
