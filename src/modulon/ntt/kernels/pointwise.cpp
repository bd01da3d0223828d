// The product of two arrays of field elements, element by element, on a CPU.
#include "field/kernels/prime_fields.hpp"

namespace modulon {
namespace {

template <class Field, class Word = typename Field::Word>
void pointwise(u64 begin, u64 end, Word* target, const Word* factors, const Modulus* modulus) {
    const Field field(modulus);
    // Montgomery's product of two plain elements is short of a factor R, which this restores.
    const auto radix = field.factor(field.encode(field.encode(1)));
    u64 i = begin;
    for (; i + Field::WIDTH <= end; i += Field::WIDTH) {
        auto product = field.multiply(field.unpack(target + i), field.unpack(factors + i));
        if constexpr (std::is_same_v<Field, SmallPrime>) product = field.multiply(product, radix);
        field.pack(target + i, product);
    }
    for (; i < end; ++i) target[i] = field.product(target[i], field.encode(factors[i]));
}

}  // namespace

EXPORT_KERNELS(KERNEL_INSTANCE(goldilocks_pointwise, pointwise, Goldilocks),
               KERNEL_INSTANCE(small_prime_pointwise, pointwise, SmallPrime));

}  // namespace modulon
