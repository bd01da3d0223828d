// How many bits a walk's results can have, from the walk of its inputs' absolute values.
//
// That walk runs in wide floats. Nothing in it cancels or underflows, so an operation errs by a
// relative 2^-53 at most, and one more bit covers 2^50 of them in a row.
#include "rns/exact/limbs.cuh"
#include "rns/wide.cuh"

#if SIZE <= 4
#define OVER_ENTRIES UNROLL
#else
#define OVER_ENTRIES ROLLED
#endif

FN Wide magnitude(GLOBAL const u32* words, u32 n_words) {
    const u32 sign = sign_word(words[n_words - 1]);
    Wide value = wide((double)(words[0] ^ sign) + (sign & 1), 0);
    ROLLED
    for (u32 j = 1; j < n_words; ++j) value = wide_add(value, wide(words[j] ^ sign, 32.0 * j));
    return value;
}

// The sum of the magnitudes of `count` integers, `stride` integers apart.
FN Wide total(GLOBAL const u32* words, u32 n_words, u32 count, u32 stride) {
    Wide sum = wide(0, 0);
    ROLLED
    for (u64 k = 0; k < count; ++k) {
        sum = wide_add(sum, magnitude(words + k * stride * n_words, n_words));
    }
    return sum;
}

KERNEL(THREADS, 1)
void bound(u64 n_walks, GLOBAL const u32* RESTRICT steps, u32 n_coefficients, u32 step_words,
           GLOBAL const u32* RESTRICT starts, u32 depth, GLOBAL const u32* RESTRICT rows,
           u32 n_rows, u32 row_words, GLOBAL const u32* RESTRICT columns, u32 n_columns,
           u32 column_words, GLOBAL u32* RESTRICT bits) {
    const u64 walk = global_index();
    if (walk >= n_walks) return;
    steps += walk * SIZE * SIZE * n_coefficients * step_words;
    Wide column[SIZE], step[SIZE * SIZE];
    OVER_ENTRIES
    for (u32 j = 0; j < SIZE; ++j) {
        const u64 first = (walk * SIZE + j) * n_columns * column_words;
        column[j] = total(columns + first, column_words, n_columns, 1);
    }

    // The step at n also stands for the n / 16 before it, which costs under 1% in bits.
    for (u32 left = depth; left > 0;) {
        const u32 n = starts[walk] + left - 1, repeats = (u32)min_u64(left, 1 + n / 16);
        OVER_ENTRIES
        for (u32 e = 0; e < SIZE * SIZE; ++e) step[e] = wide(0, 0);
        for (u32 k = n_coefficients; k-- > 0;) {
            OVER_ENTRIES
            for (u32 e = 0; e < SIZE * SIZE; ++e) {
                const u64 first = ((u64)e * n_coefficients + k) * step_words;
                step[e] =
                    wide_add(wide_mul(step[e], wide(n, 0)), magnitude(steps + first, step_words));
            }
        }
        for (u32 t = 0; t < repeats; ++t) {
            Wide next[SIZE];
            OVER_ENTRIES
            for (u32 i = 0; i < SIZE; ++i) {
                next[i] = wide_mul(step[i * SIZE], column[0]);
                OVER_ENTRIES
                for (u32 j = 1; j < SIZE; ++j) {
                    next[i] = wide_add(next[i], wide_mul(step[i * SIZE + j], column[j]));
                }
            }
            OVER_ENTRIES
            for (u32 i = 0; i < SIZE; ++i) column[i] = next[i];
        }
        left -= repeats;
    }

    Wide sum = wide(0, 0);
    OVER_ENTRIES
    for (u32 j = 0; j < SIZE; ++j) {
        const u64 first = (walk * n_rows * SIZE + j) * row_words;
        sum = wide_add(sum, wide_mul(total(rows + first, row_words, n_rows, SIZE), column[j]));
    }
    bits[walk] = sum.mantissa == 0 ? 0 : sum.exponent < 4e9 ? (u32)sum.exponent + 2 : 0xffffffffu;
}
