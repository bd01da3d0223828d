// Small kernels around the cipher: counters, tags, XTS's tweaks and ciphertext stealing, padding,
// and uniform integers.

#include "aes/kernels/blocks.cuh"

// Each IV, filled up with zeros to a counter block, and `amount` blocks later.
KERNEL(THREADS, 1)
void advance_counters(GLOBAL Block* counters, GLOBAL const u8* ivs, u64 rows, u32 iv_bytes,
                      u64 amount, u32 narrow) {
    const u64 row = global_index();
    if (row >= rows) return;
    counters[row] = add_to_counter(load_block(ivs + row * iv_bytes, iv_bytes, 0), amount, narrow);
}

// Sets `wrong` if any given tag is not the start of its computed one. No byte ends the look early.
KERNEL(THREADS, 1)
void compare_tags(GLOBAL u32* wrong, GLOBAL const u8* computed, GLOBAL const u8* given, u64 rows,
                  u32 tag_bytes) {
    const u64 row = global_index();
    if (row >= rows) return;
    const Block difference = xor_blocks(load_block(computed + 16 * row, tag_bytes, 0),
                                        load_block(given + tag_bytes * row, tag_bytes, 0));
    if (half_of(difference, 0) | half_of(difference, 1)) atomic_or_u32(wrong, 1);
}

// Consecutive 128-bit little-endian sector numbers.
KERNEL(THREADS, 1)
void number_sectors(GLOBAL Block* tweaks, u64 rows, u64 first_low, u64 first_high) {
    const u64 row = global_index(), low = first_low + row;
    if (row < rows) tweaks[row] = from_halves(low, first_high + (low < row));
}

// x^128 = x^7 + x^2 + x + 1.
FN Block skip_128_blocks(Block tweak) {
    const Block low_terms = xor_blocks(tweak, shift_tweak(tweak, 1));
    return xor_blocks(low_terms, xor_blocks(shift_tweak(tweak, 2), shift_tweak(tweak, 7)));
}

// From each unit's first tweak, that of every TWEAK_SPACING-th block. A thread writes `run` of
// them.
KERNEL(THREADS, 1)
void spread_tweaks(GLOBAL Block* spread, GLOBAL const Block* tweaks, u64 rows, u32 per_row,
                   u32 run) {
    const u32 runs = (per_row + run - 1) / run;
    const u64 row = global_index() / runs;
    const u32 first = global_index() % runs * run;
    if (row >= rows) return;
    Block tweak = tweaks[row];
    for (u32 i = 0; i < first + run && i < per_row; i++) {
        if (i >= first) spread[row * per_row + i] = tweak;
        for (int j = 0; j < TWEAK_SPACING / 128; j++) tweak = skip_128_blocks(tweak);
    }
}

// Each unit's tail takes the head of the target's last full block, and gives it the source's tail.
KERNEL(THREADS, 1)
void steal(GLOBAL u8* target, GLOBAL const u8* source, u64 rows, u64 length) {
    const u64 row = global_index();
    if (row >= rows) return;
    for (u64 i = row * length + length / 16 * 16; i < (row + 1) * length; i++) {
        const u8 stolen = target[i - 16];
        target[i - 16] = source[i];
        target[i] = stolen;
    }
}

// The first `length` bytes of each target row become the first `kept` bytes of a source row, then
// bytes of value `fill`.
KERNEL(THREADS, 1)
void copy_rows(GLOBAL u8* target, GLOBAL const u8* source, u64 rows, u64 length, u64 target_stride,
               u64 source_stride, u64 kept, u32 fill) {
    const u64 blocks = (length + 15) / 16, row = global_index() / blocks;
    const i64 start = global_index() % blocks * 16;
    if (row >= rows) return;
    GLOBAL u8* message = target + row * target_stride;
    store_block(message, length, start, load_block(source + row * source_stride, kept, start));
    for (u64 i = start < kept ? kept : start; i < min_u64(start + 16, length); i++)
        message[i] = fill;
}

// floor(block * (largest + 1) / 2^128), with the block read as a little-endian integer.
KERNEL(THREADS, 1)
void scale(GLOBAL u64* integers, GLOBAL const Block* blocks, u64 count, u64 largest) {
    const u64 i = global_index(), modulus = largest + 1;
    if (i >= count) return;
    const u64 low = half_of(blocks[i], 0), high = half_of(blocks[i], 1);
    const u64 middle = high * modulus, carry = middle + mul_high_u64(low, modulus) < middle;
    integers[i] = modulus ? mul_high_u64(high, modulus) + carry : high;
}
