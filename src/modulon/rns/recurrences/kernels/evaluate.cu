// Evaluates matrices of polynomials of any size, as balanced words. It serves steps that are not
// gathered into block products, and a walk's rows and columns, which are constant polynomials.
#include "bigint/kernels/limbs.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define PASS 8  // coefficients for each pass over an entry in memory

// A thread takes each entry of each matrix.
//   polynomials  [walk][n_rows][n_columns][n_coefficients][coefficient_words]
//   matrices     [walk][n_matrices], each of `matrix_stride` words, in which rows are `row_stride`
//                words apart and columns `column_stride`
// Matrix k is the value at n = start + last - k. Both start and last are below 2^31, so n fits a
// word. Horner's rule works in place and modulo 2^(32 n_words), so an entry is exact if it fits
// `n_words` balanced words. That number and the strides are multiples of 4.
KERNEL(THREADS, 1)
void evaluate(u64 n_walks, GLOBAL const u32* RESTRICT polynomials, u32 n_rows, u32 n_columns,
              u32 n_coefficients, u32 coefficient_words, GLOBAL const u32* RESTRICT starts,
              u32 last, u32 n_matrices, GLOBAL Quad* RESTRICT matrices, u32 n_words,
              u64 matrix_stride, u64 row_stride, u64 column_stride) {
    const u32 n_entries = n_rows * n_columns, entry = global_index() % n_entries;
    const u64 matrix = global_index() / n_entries, walk = matrix / n_matrices;
    if (walk >= n_walks) return;
    const u32 n = starts[walk] + last - (u32)(matrix % n_matrices);
    polynomials += (walk * n_entries + entry) * n_coefficients * coefficient_words;
    matrices += (matrix * matrix_stride + entry / n_columns * row_stride +
                 entry % n_columns * column_stride) /
                4;
    const u32 n_passes = (n_coefficients + PASS - 1) / PASS;
    // A pass is up to PASS steps of Horner's rule, each with its own carry, run together from the
    // lowest word up. The last pass also balances the result.
    for (u32 pass = n_passes; pass-- > 0;) {
        const u32 n_terms = (u32)min_u64(n_coefficients - pass * PASS, PASS);
        const u32 bias = pass == 0 ? BALANCE : 0;
        GLOBAL const u32* const terms = polynomials + (u64)pass * PASS * coefficient_words;
        u32 carries[PASS] = {0}, signs[PASS], bias_carry = 0;
        UNROLL
        for (u32 k = 0; k < PASS; ++k) {
            signs[k] = k < n_terms ? sign_word(terms[(k + 1) * coefficient_words - 1]) : 0;
        }
        for (u32 first = 0; first < n_words; first += 4) {
            Quad value = {{0, 0, 0, 0}};
            if (pass + 1 < n_passes) value = matrices[first / 4];
            UNROLL
            for (u32 k = PASS; k-- > 0;) {
                if (k >= n_terms) continue;
                UNROLL
                for (u32 w = 0; w < 4; ++w) {
                    const u32 place = first + w;
                    const u32 word =
                        place < coefficient_words ? terms[k * coefficient_words + place] : signs[k];
                    value.word[w] = horner_word(value.word[w], n, word, carries + k);
                }
            }
            UNROLL
            for (u32 w = 0; w < 4; ++w) {
                value.word[w] = horner_word(value.word[w], 1, bias, &bias_carry) ^ bias;
            }
            matrices[first / 4] = value;
        }
    }
}
