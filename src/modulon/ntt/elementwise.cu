// Copies between lines of 32- and 64-bit words: the GPU's twin of elementwise.cpp.
#include "field/modular.cuh"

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

// Copies the first `count` words of each line and fills up with zeros. Reduces them unless p is 0.
KERNEL(THREADS, 1)
void resize(GLOBAL const u8* source, u32 source_bytes, GLOBAL u8* target, u32 target_bytes,
            u64 n_lines, u64 source_pitch, u64 target_pitch, u64 count, u32 p, u32 negative_inverse,
            u32 one, u32 r_squared) {
    const u64 line = global_index() / target_pitch, i = global_index() - line * target_pitch;
    if (line >= n_lines) return;
    u64 x = i < count ? read_word(source, source_bytes, line * source_pitch + i) : 0;
    if (p) {
        const u32 low = montgomery_mul(x, one, p, negative_inverse);
        x = add_mod(low, montgomery_mul(x >> 32, r_squared, p, negative_inverse), p);
    }
    write_word(target, target_bytes, global_index(), x);
}

#define MAX_PRIMES 5

// What crt.py prepares.
typedef struct {
    Modulus primes[MAX_PRIMES];
    u32 inverses[MAX_PRIMES][MAX_PRIMES + 1];
    u64 fractions[MAX_PRIMES][2];
    u64 n_primes, modulus;
} Crt;

// Adds to the first `count` words of each line the integers whose residues are in each `plane`.
KERNEL(THREADS, 1)
void combine(GLOBAL const u32* RESTRICT residues, GLOBAL u8* target, u32 target_bytes, u64 plane,
             u64 n_lines, u64 source_pitch, u64 target_pitch, u64 count,
             GLOBAL const Crt* RESTRICT crt) {
    const u64 line = global_index() / count, i = global_index() - line * count;
    if (line >= n_lines) return;
    u32 digits[MAX_PRIMES];
    u64 low = 0, high = 0;
    UNROLL
    for (u32 k = 0; k < MAX_PRIMES; ++k) {
        if (k >= crt->n_primes) break;
        const u32 p = crt->primes[k].p, negative_inverse = crt->primes[k].negative_inverse;
        u32 digit = residues[k * plane + line * source_pitch + i];
        UNROLL
        for (u32 j = 0; j < k; ++j) {
            const u32 difference = digit + p - reduce_once(digits[j], p);
            digit = montgomery_mul(difference, crt->inverses[k][j], p, negative_inverse);
        }
        digits[k] = digit;
        const u64 term = crt->fractions[k][0] * digit;
        low += term;
        high += crt->fractions[k][1] * digit + mul_high_u64(crt->fractions[k][0], digit);
        high += low < term;
    }
    const u64 modulus = crt->modulus, below = mul_high_u64(low, modulus);
    const u64 value = mul_high_u64(high, modulus) + (high * modulus + below < below);
    const u64 place = line * target_pitch + i;
    const u64 room = modulus - read_word(target, target_bytes, place);
    write_word(target, target_bytes, place, value - room + (value < room ? modulus : 0));
}

KERNEL(THREADS, 1)
void take_rows(GLOBAL const u64* RESTRICT source, GLOBAL const i64* RESTRICT indices,
               GLOBAL u64* RESTRICT target, u64 n_rows, u64 width) {
    const u64 row = global_index() / width, column = global_index() - row * width;
    if (row < n_rows) target[global_index()] = source[indices[row] * width + column];
}
