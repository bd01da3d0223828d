// Multiplies matrices of any shape modulo each prime. A thread computes TILE x TILE entries, and
// reads its operands through the cache.
#include "rns/kernels/gemm.cuh"
#include "rns/kernels/prime_rows.cuh"

KERNEL(THREADS, 1)
void multiply(u64 count, PrimeRows rows, GLOBAL const Modulus* RESTRICT moduli,
              GLOBAL const u32* RESTRICT left, GLOBAL const u32* RESTRICT right,
              GLOBAL u32* RESTRICT product, u64 n_rows, u64 inner, u64 n_columns,
              GLOBAL u32* fault) {
    const u64 down = (n_rows + TILE - 1) / TILE, across = (n_columns + TILE - 1) / TILE;
    const u64 matrix = global_index() / (down * across), tile = global_index() % (down * across);
    if (matrix >= count) return;
    const Modulus modulus = moduli[prime_of(matrix, rows)];
    right += matrix * inner * n_columns;

    // A tile's columns are `across` apart, so that neighbours read neighbouring words. Tiles that
    // overhang the matrix repeat its last row or column.
    u64 row[TILE], column[TILE], sums[TILE][TILE] = {{0}};
    UNROLL
    for (u32 i = 0; i < TILE; ++i) {
        row[i] = matrix * n_rows + min_u64(tile / across * TILE + i, n_rows - 1);
        column[i] = min_u64(tile % across + i * across, n_columns - 1);
    }
    u32 largest = 0;
    for (u64 k = 0; k < inner; ++k) {
        UNROLL
        for (u32 r = 0; r < TILE; ++r) {
            const u32 a = left[row[r] * inner + k];
            UNROLL
            for (u32 c = 0; c < TILE; ++c) {
                const u32 b = right[k * n_columns + column[c]];
                largest = maximum(largest, maximum(a, b));
                sums[r][c] = fold(sums[r][c], modulus.p) + (u64)a * b;
            }
        }
    }
    if (largest >= modulus.p) *fault = 1;
    UNROLL
    for (u32 r = 0; r < TILE; ++r) {
        UNROLL
        for (u32 c = 0; c < TILE; ++c) {
            product[row[r] * n_columns + column[c]] = residue_of(sums[r][c], modulus);
        }
    }
}
