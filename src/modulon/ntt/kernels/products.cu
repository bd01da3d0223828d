// The steps of a polynomial product on a GPU that take one coefficient in each thread: padding and
// reducing the factors, Chinese remaindering (see crt.py), and the schoolbook product. Each takes
// the arguments of its twin in products.cpp, and the `count` of its items.
#include "field/kernels/modular.cuh"
#include "ntt/kernels/crt.h"

FN u64 read_word(GLOBAL const u8* words, u32 bytes, u64 i) {
    return bytes == 4 ? ((GLOBAL const u32*)words)[i] : ((GLOBAL const u64*)words)[i];
}

FN void write_word(GLOBAL u8* words, u32 bytes, u64 i, u64 value) {
    if (bytes == 4) {
        ((GLOBAL u32*)words)[i] = value;
    } else {
        ((GLOBAL u64*)words)[i] = value;
    }
}

// Copies the first `length` words of each line and fills up with zeros. Reduces them unless p is 0.
KERNEL(THREADS, 1)
void resize(GLOBAL const u8* source, u32 source_bytes, GLOBAL u8* target, u32 target_bytes,
            u64 count, u64 source_pitch, u64 target_pitch, u64 length, u32 p, u32 negative_inverse,
            u32 one, u32 r_squared) {
    const u64 line = global_index() / target_pitch, i = global_index() - line * target_pitch;
    if (global_index() >= count) return;
    u64 x = i < length ? read_word(source, source_bytes, line * source_pitch + i) : 0;
    if (p) {
        const u32 low = montgomery_mul(x, one, p, negative_inverse);
        x = add_mod(low, montgomery_mul(x >> 32, r_squared, p, negative_inverse), p);
    }
    write_word(target, target_bytes, global_index(), x);
}

// The residue of the number with these digits.
FN u64 residue(GLOBAL const Weights* weights, const u32* digits) {
    u64 low = 0, high = 0;
    UNROLL
    for (u32 k = 0; k < MAX_DIGITS; ++k) {
        if (k >= weights->n_digits) break;
        const u64 term = weights->fractions[k][0] * digits[k];
        low += term;
        high += mul_high_u64(weights->fractions[k][0], digits[k]) + (low < term);
        high += weights->fractions[k][1] * digits[k];
    }
    const u64 modulus = weights->modulus, below = mul_high_u64(low, modulus);
    return mul_high_u64(high, modulus) + (high * modulus + below < below);
}

// Adds to the first `length` words of each line the integers with these residues. The primes'
// residues are `prime_pitch` apart.
KERNEL(THREADS, 1)
void combine(GLOBAL const u32* RESTRICT residues, GLOBAL u8* target, u32 target_bytes,
             u64 prime_pitch, u64 count, u64 source_pitch, u64 target_pitch, u64 length,
             GLOBAL const Crt* RESTRICT crt) {
    const u64 line = global_index() / length, i = global_index() - line * length;
    if (global_index() >= count) return;
    u32 digits[MAX_DIGITS] = {0};
    UNROLL
    for (u32 k = 0; k < MAX_DIGITS; ++k) {
        if (k >= crt->weights.n_digits) break;
        const u32 p = crt->primes[k].p, negative_inverse = crt->primes[k].negative_inverse;
        u32 digit = residues[k * prime_pitch + line * source_pitch + i];
        UNROLL
        for (u32 j = 0; j < k; ++j) {
            const u32 difference = digit + p - reduce_once(digits[j], p);
            digit = montgomery_mul(difference, crt->inverses[k][j], p, negative_inverse);
        }
        digits[k] = digit;
    }
    const u64 modulus = crt->weights.modulus, value = residue(&crt->weights, digits);
    const u64 place = line * target_pitch + i;
    const u64 room = modulus - read_word(target, target_bytes, place);
    write_word(target, target_bytes, place, value - room + (value < room ? modulus : 0));
}

// All three arrays have the shape (batch, rows, width), and the target has `count` words.
KERNEL(THREADS, 1)
void schoolbook(GLOBAL const u8* f, GLOBAL const u8* g, GLOBAL u8* target, u32 word_bytes,
                u64 count, u64 f_rows, u64 g_rows, u64 width,
                GLOBAL const Weights* RESTRICT weights) {
    const u64 i = global_index(), rows = f_rows + g_rows - 1;
    if (i >= count) return;
    const u64 column = i % width, row = i / width % rows, batch = i / width / rows;
    u64 low = 0, high = 0;
    u32 carries = 0;
    for (u64 j = row < g_rows ? 0 : row + 1 - g_rows; j < min_u64(row + 1, f_rows); ++j) {
        const u64 a = read_word(f, word_bytes, (batch * f_rows + j) * width + column);
        const u64 b = read_word(g, word_bytes, (batch * g_rows + row - j) * width + column);
        low += a * b;
        const u64 upper = mul_high_u64(a, b) + (low < a * b);  // a high word is below 2^64 - 1
        high += upper;
        carries += high < upper;
    }
    const u32 digits[MAX_DIGITS] = {(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32),
                                    carries};
    write_word(target, word_bytes, i, residue(weights, digits));
}
