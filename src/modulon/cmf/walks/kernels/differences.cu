// Finds the leading words of p/q's distance to a later value p'/q', whose numerator is
// q p' - p q'. The host needs only those, and they are a hundredth of p' and q'.
//
// Integers are 32-bit words in two's complement. A fraction is the first and the last of the
// integers in an item of `stride` words.
#include "bigint/kernels/limbs.cuh"

#define LEADING_WORDS 22

// The sums of the low and of the high halves of the products in one column of a product.
typedef struct {
    i64 low, high;
} Column;

// Returns column k of a b, modulo 2^(32 (a_words + b_words)). Read without its sign, a negative a
// is too large by 2^(32 a_words), so that much of b is taken off; and likewise for b.
FN Column column_of(GLOBAL const u32* a, u32 a_words, GLOBAL const u32* b, u32 b_words, u32 k) {
    u64 low = 0, high = 0;
    const u32 end = k < a_words ? k + 1 : a_words;
    for (u32 i = k < b_words ? 0 : k - b_words + 1; i < end; ++i) {
        const u64 product = (u64)a[i] * b[k - i];
        low += product;  // modulo 2^64
        high += product >> 32;
    }
    Column sum = {(i64)(low - (high << 32)), (i64)high};
    if (k >= a_words) sum.low -= sign_word(a[a_words - 1]) & b[k - a_words];
    if (k >= b_words) sum.low -= sign_word(b[b_words - 1]) & a[k - b_words];
    return sum;
}

// A thread sums one column of q p' - p q'. Later fraction i goes with fraction owners[i], whose p
// and q fit in the first `used_words` of their `n_words`.
KERNEL(THREADS, 1)
void cross_columns(u64 count, GLOBAL const u32* RESTRICT fractions, u64 stride, u32 n_words,
                   u32 used_words, GLOBAL const u32* RESTRICT owners,
                   GLOBAL const u32* RESTRICT later, u64 later_stride, u32 later_words,
                   GLOBAL Column* RESTRICT columns) {
    const u32 length = used_words + later_words, k = (u32)(global_index() % length);
    const u64 item = global_index() / length;
    if (item >= count) return;
    GLOBAL const u32* p = fractions + owners[item] * stride;
    GLOBAL const u32* later_p = later + item * later_stride;
    GLOBAL const u32* later_q = later_p + later_stride - later_words;
    const Column plus = column_of(p + stride - n_words, used_words, later_p, later_words, k);
    const Column minus = column_of(p, used_words, later_q, later_words, k);
    const Column sum = {plus.low - minus.low, plus.high - minus.high};
    columns[global_index()] = sum;
}

// A thread turns one number's columns into its words.
KERNEL(THREADS, 1)
void carry_columns(u64 count, GLOBAL const Column* RESTRICT columns, u32 n_words,
                   GLOBAL u32* RESTRICT integers) {
    if (global_index() >= count) return;
    const u64 first = global_index() * n_words;
    i64 carry = 0;
    for (u32 k = 0; k < n_words; ++k) {
        const Column column = columns[first + k];
        carry += column.low;
        integers[first + k] = (u32)carry;
        carry = (carry >> 32) + column.high;
    }
}

// A thread reads the last integer x of an item. It writes the fewest words k that must be dropped,
// and then the LEADING_WORDS of floor(x / 2^(32 k)).
KERNEL(THREADS, 1)
void leading_words(u64 count, GLOBAL const u32* RESTRICT integers, u64 stride, u32 n_words,
                   GLOBAL u32* RESTRICT found) {
    if (global_index() >= count) return;
    integers += (global_index() + 1) * stride - n_words;
    found += global_index() * (LEADING_WORDS + 1);
    u32 length = n_words;
    while (length > LEADING_WORDS && integers[length - 1] == sign_word(integers[length - 2])) {
        --length;
    }
    const u32 dropped = length > LEADING_WORDS ? length - LEADING_WORDS : 0;
    found[0] = dropped;
    for (u32 k = 0; k < LEADING_WORDS; ++k) found[k + 1] = word_at(integers, n_words, dropped + k);
}
