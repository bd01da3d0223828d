// Bounds the bits of a walk's results, by the walk of its inputs' absolute values.
//
// That walk runs in extended floats. Nothing in it cancels or underflows, so an operation errs by a
// relative 2^-53 at most, and one more bit covers 2^50 of them in a row.
#include "bigint/kernels/extended_float.h"
#include "bigint/kernels/limbs.cuh"

// The step at n also stands for the n / SPACING before it, which costs under 1% in bits.
#define SPACING 16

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

// Counts the steps that the last of a walk's first `left` steps stands for.
FN u32 repeats_of(u32 start, u32 left) {
    return (u32)min_u64(left, 1 + (start + left - 1) / SPACING);
}

// Bounds the entries of the steps that stand for the others, from the last step down. A thread
// takes each of `samples`, which is [walk][size][size][n_samples]. A walk may need fewer than it
// has.
KERNEL(THREADS, 1)
void sample_steps(u64 n_walks, u32 size, GLOBAL const u32* RESTRICT polynomials, u32 n_coefficients,
                  u32 coefficient_words, GLOBAL const u32* RESTRICT starts, u32 depth,
                  GLOBAL ExtendedFloat* RESTRICT samples, u32 n_samples) {
    const u64 entry = global_index() / n_samples, walk = entry / (size * size);
    if (walk >= n_walks) return;
    const u32 start = starts[walk];
    u32 left = depth;
    for (u32 k = global_index() % n_samples; k > 0; --k) left -= repeats_of(start, left);
    if (left == 0) return;
    const ExtendedFloat n = extended(start + left - 1, 0);
    ExtendedFloat value = extended(0, 0);
    for (u32 k = n_coefficients; k-- > 0;) {
        const u64 first = (entry * n_coefficients + k) * coefficient_words;
        value =
            extended_add(extended_mul(value, n), magnitude(polynomials + first, coefficient_words));
    }
    samples[global_index()] = value;
}

// A thread takes each walk, whose arrays are those of `Walks` and of `sample_steps`. It writes
// 2^32 - 1 where the bound is over 4 billion bits. If SIZE is 0, `scratch` has size (size + 2)
// floats for each walk.
KERNEL(THREADS, 1)
void bound_bits(u64 n_walks, u32 size, GLOBAL const ExtendedFloat* RESTRICT samples, u32 n_samples,
                GLOBAL const u32* RESTRICT starts, u32 depth, GLOBAL const u32* RESTRICT rows,
                u32 n_rows, u32 row_words, GLOBAL const u32* RESTRICT columns, u32 n_columns,
                u32 column_words, GLOBAL u32* RESTRICT bits,
                GLOBAL ExtendedFloat* RESTRICT scratch) {
    const u64 walk = global_index();
    if (walk >= n_walks) return;
#if SIZE
    ExtendedFloat values[SIZE * (SIZE + 2)];
    size = SIZE;
#endif
    samples += walk * size * size * n_samples;
    OVER_ENTRIES
    for (u32 j = 0; j < size; ++j) {
        const u64 first = (walk * size + j) * n_columns * column_words;
        COLUMN(j) = total(columns + first, column_words, n_columns, 1);
    }

    for (u32 left = depth; left > 0; ++samples) {
        const u32 repeats = repeats_of(starts[walk], left);
        OVER_ENTRIES
        for (u32 e = 0; e < size * size; ++e) STEP(e) = samples[(u64)e * n_samples];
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
