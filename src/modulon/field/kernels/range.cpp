// The range check of field elements on a CPU: whether any word is above the largest allowed.
#include "device/native/kernel.hpp"

namespace modulon {
namespace {

template <class Word>
bool any_above(u64 begin, u64 end, const Word* words, Word largest) {
    Word above = 0;
    for (u64 i = begin; i < end; ++i) above |= words[i] > largest;
    return above;
}

}  // namespace

EXPORT_KERNELS(KERNEL_INSTANCE(any_above_u32, any_above, u32),
               KERNEL_INSTANCE(any_above_u64, any_above, u64));

}  // namespace modulon
