// The arithmetic that the GPU's permutations share: limbs, round constants and the S-box. Linear
// layers work on the low and high 32-bit halves of the state apart, as limbs of 53 bits or more.
//
// S-boxes use Montgomery products on plain values. Each product brings a factor 2^-64, which is a
// cube root of one, and each S-box's exponent is 1 modulo 3, so the factors cancel.
#include "field/kernels/goldilocks.cuh"

#if LIMBS_IN_DOUBLES
// A word below 2^53, read as a double, is that many times 2^-1074. So the FP64 pipe, which the
// S-boxes leave idle, adds and scales such words exactly, and conversion costs nothing.
typedef double Limb;
FN Limb to_limb(u64 word) { return double_from_bits(word); }
FN u64 from_limb(Limb x) { return bits_of_double(x); }
FN Limb scale_add(Limb x, int factor, Limb y) { return fused(x, (double)factor, y); }
#else
typedef i64 Limb;
FN Limb to_limb(u64 word) { return (i64)word; }
FN u64 from_limb(Limb x) { return (u64)x; }
FN Limb scale_add(Limb x, int factor, Limb y) { return x * factor + y; }
#endif

FN Limb scale(Limb x, int factor) { return x * (Limb)factor; }

#include "hashes/kernels/batch.h"
#include "hashes/kernels/linear_layers.h"

// ROUND_CONSTANTS holds a pair of limbs for each constant. Each limb is above 63 phi, which
// lifts any negative limb that meets it above zero.
#include "generated.cuh"

FN Limb low_limb(u64 word) { return to_limb((u32)word); }
FN Limb high_limb(u64 word) { return to_limb(word >> 32); }

// low + high phi, for limbs that are not negative.
FN u64 join(Limb low, Limb high) { return fold(from_limb(low), from_limb(high)); }

FN void add_constant(Limb* low, Limb* high, u32 index) {
    *low += to_limb(ROUND_CONSTANTS[2 * index]);
    *high += to_limb(ROUND_CONSTANTS[2 * index + 1]);
}

FN u64 join_with_constant(Limb low, Limb high, u32 index) {
    add_constant(&low, &high, index);
    return join(low, high);
}

FN u64 add_words(u64 a, u64 b) { return fold((u64)(u32)a + (u32)b, (a >> 32) + (b >> 32)); }

FN u64 sbox(u64 x) {
    const u64 squared = montgomery_square(x);
    return montgomery_multiply(montgomery_square(squared), montgomery_multiply(squared, x));
}
