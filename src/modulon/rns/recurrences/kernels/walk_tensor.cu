// Multiplies the columns of walks by a sequence of matrices on NVIDIA's tensor cores.
//
// The matrices are block products (block_products.cu) or single steps (evaluate.cu), and at last
// the walk's rows. All is modulo 2^(32 capacity). A column may wrap on the way, and the result is
// still exact, because the launcher has proved that it fits.
#include "rns/recurrences/kernels/toeplitz.cuh"

// A group is one warp, and takes one column through `n_matrices`.
//   matrices  [walk][matrix][n_rows][size][n_segments], in the order in which they meet the column
//   columns   [walk][n_columns][height][capacity], in balanced words; the capacity is whole tiles
//   lengths   [walk][n_columns], in words: whole segments, and at most the capacity
// `height` is at least `n_rows` and `size`, which may differ only for a single matrix.
KERNEL(32, RESIDENT_WARPS)
void multiply(GLOBAL const u32* RESTRICT matrices, u32 n_matrices, u32 n_rows, u32 size,
              u32 n_segments, GLOBAL u32* columns, u32 n_columns, u32 height, u32 capacity,
              GLOBAL u32* RESTRICT lengths) {
    LARGE_SHARED(u32, shared, 0);
    const SharedMatrix matrix = lay_out(shared, n_rows, size, n_segments);
    const u32 matrix_words = n_rows * size * matrix.entry_words;
    matrices += group_index() / n_columns * n_matrices * matrix_words;
    columns += group_index() * height * capacity;
    u32 length = lengths[group_index()];
    for (u32 n = 0; n < n_matrices; ++n, matrices += matrix_words) {
        load_matrix(matrix, matrices, matrix.entry_words);
        const uint2 both = multiply_column(matrix, columns, capacity, length, 0);
        length = max(both.x, both.y);
    }
    if (thread_index() == 0) lengths[group_index()] = length;
}

// Writes the columns in two's complement, as [walk][n_rows][n_columns][n_words]. A warp takes each
// of the `count` numbers. A word borrows one if those below it sum to less than zero, which the
// nearest of them that is not zero decides.
KERNEL(THREADS, 1)
void to_twos_complement(u64 count, GLOBAL const u32* RESTRICT columns, u32 n_rows, u32 n_columns,
                        u32 height, u32 capacity, GLOBAL const u32* RESTRICT lengths, u32 n_words,
                        GLOBAL u32* RESTRICT results) {
    const u64 number = global_index() / 32;
    if (number >= count) return;
    const u64 column = number / n_columns / n_rows * n_columns + number % n_columns;
    const u32 lane = thread_index() % 32, length = lengths[column];
    columns += (column * height + number / n_columns % n_rows) * capacity;
    results += number * n_words;
    bool warp_borrow = false;
    // The bound gives every lane the same number of passes, as the warp's votes need.
    for (u32 place = lane; place < n_words + lane; place += 32) {
        const u32 biased = (place < length ? columns[place] : 0) ^ BALANCE;
        const bool is_negative = biased < BALANCE;
        const bool is_positive = biased > BALANCE;
        const bool borrow = carry_lookahead(is_negative, is_positive, &warp_borrow);
        if (place < n_words) results[place] = biased - BALANCE - borrow;
    }
}
