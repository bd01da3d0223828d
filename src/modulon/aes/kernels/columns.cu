// Copying columns of bytes between matrices, a block to a thread, for tags and for padding.

#include "aes/kernels/blocks.cuh"

// The first `length` bytes of each target row become the first `kept` bytes of a source row, then
// bytes of value `fill`.
KERNEL(THREADS, 1)
void copy_columns(GLOBAL u8* target, GLOBAL const u8* source, u64 rows, u64 length,
                  u64 target_stride, u64 source_stride, u64 kept, u32 fill) {
    const u64 blocks = (length + 15) / 16, row = global_index() / blocks;
    const i64 start = global_index() % blocks * 16;
    if (row >= rows) return;
    GLOBAL u8* message = target + row * target_stride;
    store_block(message, length, start, load_block(source + row * source_stride, kept, start));
    for (u64 i = start < kept ? kept : start; i < min_u64(start + 16, length); i++)
        message[i] = fill;
}
