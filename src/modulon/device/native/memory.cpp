// Filling host memory on all cores: one core cannot fill a pinned buffer as fast as a GPU drains
// it.
#include <unistd.h>

#include "device/native/kernel.hpp"

namespace modulon {
namespace {

void copy(u64 begin, u64 end, u8* target, const u8* source) {
    memcpy(target + begin, source + begin, end - begin);
}

// Reports a fault for any short read. Python then reads again, and finds out why.
bool read_file(u64 begin, u64 end, u8* target, int descriptor, u64 offset) {
    return u64(pread(descriptor, target + begin, end - begin, offset + begin)) != end - begin;
}

}  // namespace

EXPORT_KERNELS(KERNEL(copy), KERNEL(read_file));

}  // namespace modulon
