// Converts integers to balanced base 256, the form in which tensor cores multiply them.
//
// Each byte is a digit from -128 to 127, and a word holds four. So a sign needs no care, and even a
// negative number is zeros beyond its length. n words hold the numbers from -0.502 2^(32 n) to
// 0.498 2^(32 n), which include every one of at most 2^(32 n - 2) in magnitude.
//
// Adding BALANCE to every word of a number, with carries, gives its digits plus 128 each. This is
// its biased form, and an exclusive or with BALANCE turns that into the digits, or back.
#include "bigint/kernels/limbs.cuh"

#define BALANCE 0x80808080u
// The words in a segment. Its 32 digits are the inner dimension of one matrix instruction.
#define SEGMENT 8

// Rounds a number of words up to whole segments.
FN u32 whole_segments(u32 n_words) { return (n_words + SEGMENT - 1) / SEGMENT * SEGMENT; }

// Returns the first 28-bit limb that begins in a word. Every word has one. If it begins at the
// word's first bit, a second begins at its last four.
FN u32 first_limb_in(u32 word) { return (32 * word + LIMB_BITS - 1) / LIMB_BITS; }

// Returns the next balanced word of a number in limbs. `limb` begins at bit `shift` of that word,
// and `second` is the other limb that begins there, or 0. The sum is below 2^57 in magnitude.
FN u32 balance_limbs(i64* carry, i32 limb, i32 second, u32 shift) {
    const i64 sum = *carry + BALANCE + (i64)limb * (1 << shift) + (i64)second * (1 << LIMB_BITS);
    *carry = sum >> 32;
    return (u32)sum ^ BALANCE;
}
