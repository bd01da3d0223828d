// Balanced words: four digits from -128 to 127, as the tensor cores take them.
// Adding BALANCE to every word of a number, with carries, gives its digits plus 128 each.
// n words hold every number below 2^(32 n - 2) in magnitude.
#include "bigint/kernels/limbs.cuh"

#define BALANCE 0x80808080u
#define SEGMENT 8  // words

FN u32 whole_segments(u32 n_words) { return (n_words + SEGMENT - 1) / SEGMENT * SEGMENT; }

// A limb begins in each word. If that is at the word's first bit, a second begins at its last four.
FN u32 first_limb_in(u32 word) { return (32 * word + LIMB_BITS - 1) / LIMB_BITS; }

// The next balanced word of a number in limbs. `limb` begins at bit `shift` of that word, and
// `second` is the other limb that begins there, or 0.
FN u32 balance_limbs(i64* carry, i32 limb, i32 second, u32 shift) {
    const i64 sum = *carry + BALANCE + (i64)limb * (1 << shift) + (i64)second * (1 << LIMB_BITS);
    *carry = sum >> 32;
    return (u32)sum ^ BALANCE;
}
