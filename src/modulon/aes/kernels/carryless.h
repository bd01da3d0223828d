// Carry-less products from integer products, in the common subset of C++, CUDA and OpenCL C.

typedef struct {
    u64 low, high;
} Wide;

// With three zero bits after each bit, a column sums at most 8 ones and cannot carry into the next.
FN u64 carryless_32(u32 a, u32 b) {
    u64 product = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        u64 columns = 0;
        UNROLL
        for (int j = 0; j < 4; j++) {
            columns ^= (u64)(a & 0x11111111u << j) * (b & 0x11111111u << ((i - j) & 3));
        }
        product |= columns & ((u64)0x11111111u << 32 | 0x11111111u) << i;
    }
    return product;
}

// Karatsuba.
FN Wide carryless_64(u64 a, u64 b) {
    const u64 low = carryless_32((u32)a, (u32)b), high = carryless_32(a >> 32, b >> 32);
    const u64 middle = carryless_32((u32)(a ^ a >> 32), (u32)(b ^ b >> 32)) ^ low ^ high;
    const Wide product = {low ^ middle << 32, high ^ middle >> 32};
    return product;
}
