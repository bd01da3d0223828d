// Advancing the counters of a batch, and comparing its GCM tags, without a trip to the host.

#include "aes/kernels/blocks.cuh"

// Fills up each IV with zeros to a counter block, and adds `amount` to it.
KERNEL(THREADS, 1)
void advance_counters(GLOBAL Block* counters, GLOBAL const u8* ivs, u64 rows, u32 iv_bytes,
                      u64 amount, u32 inc32) {
    const u64 row = global_index();
    if (row >= rows) return;
    counters[row] = add_to_counter(load_block(ivs + row * iv_bytes, iv_bytes, 0), amount, inc32);
}

// Sets `wrong` if any given tag is not the start of its computed one. Every byte is compared.
KERNEL(THREADS, 1)
void compare_tags(GLOBAL u32* wrong, GLOBAL const u8* computed, GLOBAL const u8* given, u64 rows,
                  u32 tag_bytes) {
    const u64 row = global_index();
    if (row >= rows) return;
    const Block difference = xor_blocks(load_block(computed + 16 * row, tag_bytes, 0),
                                        load_block(given + tag_bytes * row, tag_bytes, 0));
    if (half_of(difference, 0) | half_of(difference, 1)) atomic_or_u32(wrong, 1);
}
