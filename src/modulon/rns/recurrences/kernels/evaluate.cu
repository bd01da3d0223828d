// Links of a single step each, for steps of any size. Rows and columns pass as constant steps.
#include "bigint/kernels/limbs.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define PASS 8  // coefficients for each pass over an entry in memory

// A thread for each entry of each link. `polynomials` is [walk][n_rows][n_columns][coefficient].
// Link k is the step at n = start + last - k; it has `link_stride` words, and its entries lie
// `row_stride` and `column_stride` words apart. They must fit `n_words` balanced words, a multiple
// of 4. Horner's rule works modulo 2^(32 n_words), in place.
KERNEL(THREADS, 1)
void evaluate(u64 n_walks, GLOBAL const u32* RESTRICT polynomials, u32 n_rows, u32 n_columns,
              u32 n_coefficients, u32 coefficient_words, GLOBAL const u32* RESTRICT starts,
              u32 last, u32 n_links, GLOBAL Quad* RESTRICT links, u32 n_words, u64 link_stride,
              u64 row_stride, u64 column_stride) {
    const u32 n_entries = n_rows * n_columns, entry = global_index() % n_entries;
    const u64 link = global_index() / n_entries, walk = link / n_links;
    if (walk >= n_walks) return;
    const u32 n = starts[walk] + last - (u32)(link % n_links);
    polynomials += (walk * n_entries + entry) * n_coefficients * coefficient_words;
    links +=
        (link * link_stride + entry / n_columns * row_stride + entry % n_columns * column_stride) /
        4;
    const u32 n_passes = (n_coefficients + PASS - 1) / PASS;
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
            if (pass + 1 < n_passes) value = links[first / 4];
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
            links[first / 4] = value;
        }
    }
}
