// Uniform integers from keystream blocks.

#include "aes/kernels/blocks.cuh"

// Computes floor(block * (largest + 1) / 2^128), with the block read as a little-endian integer.
KERNEL(THREADS, 1)
void scale_blocks(GLOBAL u64* integers, GLOBAL const Block* blocks, u64 count, u64 largest) {
    const u64 i = global_index(), modulus = largest + 1;
    if (i >= count) return;
    const u64 low = half_of(blocks[i], 0), high = half_of(blocks[i], 1);
    const u64 middle = high * modulus, carry = middle + mul_high_u64(low, modulus) < middle;
    integers[i] = modulus ? mul_high_u64(high, modulus) + carry : high;
}
