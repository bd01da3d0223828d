// Multiplies matrices of bytes on NVIDIA's tensor cores: sums (16 x 8) += a (16 x 32) b (32 x 8).
// It needs compute capability 8.0, and all 32 lanes of a warp must call it together.
//
// The layout is in the PTX ISA, under "Matrix Fragments for mma.m16n8k32". A word holds four steps
// of the inner dimension, the first in its low byte. Lane 4 g + t holds:
//
//   a[0], a[1]        word t of rows g and g + 8
//   a[2], a[3]        word 4 + t of rows g and g + 8
//   b0, b1            words t and 4 + t of column g
//   sums[0], sums[1]  columns 2 t and 2 t + 1 of row g
//   sums[2], sums[3]  the same columns of row g + 8
//
// The sums have 32 bits and do not saturate, so callers must bound them.

#define MULTIPLY(types)                                                   \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." types                    \
        ".s32 "                                                           \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])      \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

FN void multiply_bytes(u32* sums, const u32* a, u32 b0, u32 b1) { MULTIPLY("u8.u8"); }
FN void multiply_signed_bytes(i32* sums, const u32* a, u32 b0, u32 b1) { MULTIPLY("s8.s8"); }

// The four bytes that end at byte `byte` (0 to 3) of the word `at`, reversed: byte i of the result
// is byte `byte - i`, and negative positions are in `below`. The selector's hex digit i names the
// source of byte i, with 0 to 3 in `below` and 4 to 7 in `at`.
FN u32 window(u32 below, u32 at, u32 byte) {
    return __byte_perm(below, at, 0x1234 + 0x1111 * byte);
}
