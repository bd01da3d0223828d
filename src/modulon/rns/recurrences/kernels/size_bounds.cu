// Bounds the bits of a walk's results, by the walk of its inputs' absolute values.
//
// That walk runs in extended floats. Nothing in it cancels or underflows, so an operation errs by a
// relative 2^-53 at most, and one more bit covers 2^50 of them in a row.
#include "bigint/kernels/extended_float.h"
#include "bigint/kernels/limbs.cuh"

// A small matrix has its SIZE compiled in, and stays in registers. For the others SIZE is 0.
#if SIZE
#define VALUE(index) values[index]
#define OVER_ENTRIES UNROLL
#else
#define VALUE(index) scratch[(index) * n_walks + walk]
#define OVER_ENTRIES ROLLED
#endif
#define COLUMN(i) VALUE(i)
#define NEXT(i) VALUE(size + (i))
#define STEP(e) VALUE(2 * size + (e))

FN ExtendedFloat magnitude(GLOBAL const u32* words, u32 n_words) {
    const u32 sign = sign_word(words[n_words - 1]);
    ExtendedFloat value = extended((double)(words[0] ^ sign) + (sign & 1), 0);
    ROLLED
    for (u32 j = 1; j < n_words; ++j)
        value = extended_add(value, extended(words[j] ^ sign, 32.0 * j));
    return value;
}

// Returns the sum of the magnitudes of `count` integers, `stride` integers apart.
FN ExtendedFloat total(GLOBAL const u32* words, u32 n_words, u32 count, u32 stride) {
    ExtendedFloat sum = extended(0, 0);
    ROLLED
    for (u64 k = 0; k < count; ++k) {
        sum = extended_add(sum, magnitude(words + k * stride * n_words, n_words));
    }
    return sum;
}

// A thread takes each walk, whose arrays are those of `Walks`; `polynomials` are its steps. It
// writes 2^32 - 1 where the bound is over 4 billion bits. If SIZE is 0, `scratch` has
// size (size + 2) floats for each walk.
KERNEL(THREADS, 1)
void bound_bits(u64 n_walks, u32 size, GLOBAL const u32* RESTRICT polynomials, u32 n_coefficients,
                u32 coefficient_words, GLOBAL const u32* RESTRICT starts, u32 depth,
                GLOBAL const u32* RESTRICT rows, u32 n_rows, u32 row_words,
                GLOBAL const u32* RESTRICT columns, u32 n_columns, u32 column_words,
                GLOBAL u32* RESTRICT bits, GLOBAL ExtendedFloat* RESTRICT scratch) {
    const u64 walk = global_index();
    if (walk >= n_walks) return;
#if SIZE
    ExtendedFloat values[SIZE * (SIZE + 2)];
    size = SIZE;
#endif
    polynomials += walk * size * size * n_coefficients * coefficient_words;
    OVER_ENTRIES
    for (u32 j = 0; j < size; ++j) {
        const u64 first = (walk * size + j) * n_columns * column_words;
        COLUMN(j) = total(columns + first, column_words, n_columns, 1);
    }

    // The step at n also stands for the n / 16 before it, which costs under 1% in bits.
    for (u32 left = depth; left > 0;) {
        const u32 n = starts[walk] + left - 1, repeats = (u32)min_u64(left, 1 + n / 16);
        OVER_ENTRIES
        for (u32 e = 0; e < size * size; ++e) STEP(e) = extended(0, 0);
        for (u32 k = n_coefficients; k-- > 0;) {
            OVER_ENTRIES
            for (u32 e = 0; e < size * size; ++e) {
                const u64 first = ((u64)e * n_coefficients + k) * coefficient_words;
                STEP(e) = extended_add(extended_mul(STEP(e), extended(n, 0)),
                                       magnitude(polynomials + first, coefficient_words));
            }
        }
        for (u32 t = 0; t < repeats; ++t) {
            OVER_ENTRIES
            for (u32 i = 0; i < size; ++i) {
                NEXT(i) = extended_mul(STEP(i * size), COLUMN(0));
                OVER_ENTRIES
                for (u32 j = 1; j < size; ++j) {
                    NEXT(i) = extended_add(NEXT(i), extended_mul(STEP(i * size + j), COLUMN(j)));
                }
            }
            OVER_ENTRIES
            for (u32 i = 0; i < size; ++i) COLUMN(i) = NEXT(i);
        }
        left -= repeats;
    }

    ExtendedFloat sum = extended(0, 0);
    OVER_ENTRIES
    for (u32 j = 0; j < size; ++j) {
        const u64 first = (walk * n_rows * size + j) * row_words;
        sum = extended_add(sum,
                           extended_mul(total(rows + first, row_words, n_rows, size), COLUMN(j)));
    }
    bits[walk] = sum.mantissa == 0 ? 0 : sum.exponent < 4e9 ? (u32)sum.exponent + 2 : 0xffffffffu;
}
