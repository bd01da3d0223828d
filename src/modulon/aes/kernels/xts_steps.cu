// The steps of XTS around the cipher: sector numbers, tweaks and ciphertext stealing.

#include "aes/kernels/blocks.cuh"

// Writes consecutive 128-bit little-endian sector numbers.
KERNEL(THREADS, 1)
void number_sectors(GLOBAL Block* tweaks, u64 rows, u64 first_low, u64 first_high) {
    const u64 row = global_index(), low = first_low + row;
    if (row < rows) tweaks[row] = from_halves(low, first_high + (low < row));
}

// Multiplies a tweak by x^128 = x^7 + x^2 + x + 1.
FN Block skip_128_blocks(Block tweak) {
    const Block low_terms = xor_blocks(tweak, shift_tweak(tweak, 1));
    return xor_blocks(low_terms, xor_blocks(shift_tweak(tweak, 2), shift_tweak(tweak, 7)));
}

// Computes the tweak of every TWEAK_SPACING-th block of each unit from the unit's first. A thread
// writes `run` of them.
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
void steal_ciphertext(GLOBAL u8* target, GLOBAL const u8* source, u64 rows, u64 length) {
    const u64 row = global_index();
    if (row >= rows) return;
    for (u64 i = row * length + length / 16 * 16; i < (row + 1) * length; i++) {
        const u8 stolen = target[i - 16];
        target[i - 16] = source[i];
        target[i] = stolen;
    }
}
