// Links of a single step each, for steps of any size. Rows and columns pass as constant steps.
#include "rns/exact/balanced.cuh"
#include "rns/exact/limbs.cuh"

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
    for (u32 k = n_coefficients; k-- > 0;) {
        GLOBAL const u32* const coefficient = polynomials + (u64)k * coefficient_words;
        const u32 bias = k == 0 ? BALANCE : 0;
        u64 carry = 0, bias_carry = 0;
        for (u32 q = 0; q < n_words / 4; ++q) {
            Quad value = {{0, 0, 0, 0}};
            if (k + 1 < n_coefficients) value = links[q];
            UNROLL
            for (u32 w = 0; w < 4; ++w) {
                carry +=
                    (u64)value.word[w] * n + word_at(coefficient, coefficient_words, 4 * q + w);
                bias_carry += (u64)(u32)carry + bias;
                value.word[w] = (u32)bias_carry ^ bias;
                carry >>= 32;
                bias_carry >>= 32;
            }
            links[q] = value;
        }
    }
}
