// Products of bytes on NVIDIA's tensor cores.
//
// Lane 4 g + t holds words t and 4 + t of rows g and g + 8 of `a` (16 x 32 bytes) and of column g
// of `b` (32 x 8), and columns 2 t and 2 t + 1 of rows g and g + 8 of the sums.

#define MULTIPLY(types)                                                   \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." types                    \
        ".s32 "                                                           \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])      \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

FN void multiply_bytes(u32* sums, const u32* a, u32 b0, u32 b1) { MULTIPLY("u8.u8"); }
FN void multiply_signed_bytes(i32* sums, const u32* a, u32 b0, u32 b1) { MULTIPLY("s8.s8"); }

// The four bytes that end at byte `byte` of the word `at`, highest first.
FN u32 window(u32 below, u32 at, u32 byte) {
    return __byte_perm(below, at, 0x1234 + 0x1111 * byte);
}
