// A copy on all cores: one core cannot fill a pinned buffer as fast as a GPU drains it.
#include "device/native/kernel.hpp"

namespace modulon {
namespace {

void copy(u64 begin, u64 end, u8* target, const u8* source) {
    memcpy(target + begin, source + begin, end - begin);
}

}  // namespace

EXPORT_KERNELS(KERNEL(copy));

}  // namespace modulon
