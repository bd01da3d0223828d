// The last step of a walk in residues: its rows times the columns that it has come to.
#include "field/kernels/modular.cuh"

// All three arrays are [prime][walk][row][column], with residues in [0, p).
KERNEL(THREADS, 1)
void apply_rows(GLOBAL const Modulus* RESTRICT moduli, u32 n_primes, u64 n_walks, u32 n_rows,
                u32 size, u32 n_columns, GLOBAL const u32* RESTRICT rows,
                GLOBAL const u32* RESTRICT columns, GLOBAL u32* RESTRICT results) {
    const u64 row = global_index() / n_columns, lane = row / n_rows, prime = lane / n_walks;
    if (prime >= n_primes) return;
    const Modulus modulus = moduli[prime];
    rows += row * size;
    columns += lane * size * n_columns + global_index() % n_columns;
    u32 sum = 0;
    for (u32 j = 0; j < size; ++j) {
        const u32 term =
            montgomery_mul(rows[j], columns[j * n_columns], modulus.p, modulus.negative_inverse);
        sum = add_mod(sum, term, modulus.p);
    }
    results[global_index()] =
        montgomery_mul(sum, modulus.r_squared, modulus.p, modulus.negative_inverse);
}
