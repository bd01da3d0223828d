// The range check of field elements on a CPU: whether any word is above the largest allowed.
#include "device/native/kernel.hpp"

namespace modulon {
namespace {

template <class Word>
INLINE bool any_above(u64 begin, u64 end, const Word* words, Word largest) {
    Word above = 0;
    for (u64 i = begin; i < end; ++i) above |= words[i] > largest;
    return above;
}

bool any_above_u32(u64 begin, u64 end, const u32* words, u32 largest) {
    return any_above(begin, end, words, largest);
}

bool any_above_u64(u64 begin, u64 end, const u64* words, u64 largest) {
    return any_above(begin, end, words, largest);
}

}  // namespace

EXPORT_KERNELS(KERNEL(any_above_u32), KERNEL(any_above_u64));

}  // namespace modulon
