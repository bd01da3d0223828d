// Filling host memory on all cores: one core cannot fill a pinned buffer as fast as a GPU drains
// it.
#include <fcntl.h>
#include <unistd.h>

#include "device/native/kernel.hpp"

namespace modulon {
namespace {

void copy(u64 begin, u64 end, u8* target, const u8* source) {
    memcpy(target + begin, source + begin, end - begin);
}

// Items are the target's bytes. The source has rows of `length` bytes, which begin `stride` apart.
void copy_rows(u64 begin, u64 end, u8* target, const u8* source, u64 length, u64 stride) {
    for (u64 row = begin / length; begin < end; ++row) {
        const u64 count = min(end, (row + 1) * length) - begin;
        memcpy(target + begin, source + row * stride + (begin - row * length), count);
        begin += count;
    }
}

// Makes the system supply the pages of new memory, by overwriting a byte of each.
void touch(u64 begin, u64 end, u8* target) {
    for (; begin < end; begin += 4096) target[begin] = 0;
}

// Reports a fault for any short read. Python then reads again, and finds out why.
bool read_file(u64 begin, u64 end, u8* target, int descriptor, u64 offset) {
    return u64(pread(descriptor, target + begin, end - begin, offset + begin)) != end - begin;
}

// The same for a write. The advice starts the disk now and not at the final flush, which halves the
// time for a long file.
bool write_file(u64 begin, u64 end, const u8* source, int descriptor, u64 offset) {
    if (u64(pwrite(descriptor, source + begin, end - begin, offset + begin)) != end - begin)
        return true;
#ifdef POSIX_FADV_DONTNEED
    posix_fadvise(descriptor, offset + begin, end - begin, POSIX_FADV_DONTNEED);
#endif
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL(copy), KERNEL(copy_rows), KERNEL(touch), KERNEL(read_file),
               KERNEL(write_file));

}  // namespace modulon
