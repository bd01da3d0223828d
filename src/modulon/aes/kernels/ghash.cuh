// Products in GHASH's field, with no secret addresses.

#include "aes/kernels/blocks.cuh"
#include "aes/kernels/carryless.h"

FN Block as_block(Wide halves) { return from_halves(halves.low, halves.high); }

// The x^0 coefficient is the top bit of byte 0. As big-endian integers, elements are therefore
// mirrored: their product comes out one bit low, and the reduction shifts right.
FN Block multiply(Block first, Block second) {
    const Block a = reverse_block(first), b = reverse_block(second);
    const Wide low = carryless_64(half_of(a, 0), half_of(b, 0));
    const Wide high = carryless_64(half_of(a, 1), half_of(b, 1));
    const Wide sum = carryless_64(half_of(a, 0) ^ half_of(a, 1), half_of(b, 0) ^ half_of(b, 1));
    u64 z[4] = {low.low, low.high ^ sum.low ^ low.low ^ high.low,
                high.low ^ sum.high ^ low.high ^ high.high, high.high};
    UNROLL
    for (int i = 3; i >= 0; i--) z[i] = z[i] << 1 | (i ? z[i - 1] >> 63 : 0);
    UNROLL
    for (int i = 0; i < 2; i++) {
        z[i + 2] ^= z[i] ^ z[i] >> 1 ^ z[i] >> 2 ^ z[i] >> 7;
        z[i + 1] ^= z[i] << 63 ^ z[i] << 62 ^ z[i] << 57;
    }
    return reverse_block(from_halves(z[2], z[3]));
}
