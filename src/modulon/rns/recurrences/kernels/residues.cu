// Prepares the inputs of walks in residues, and multiplies by their rows at the end. The steps
// between are taken by rns/kernels/residue_walk.cu.
#include "bigint/kernels/limbs.cuh"
#include "field/kernels/modular.cuh"

// Copies each walk's `n_items` integers to rows `stride` words apart, widened to `target_words`.
KERNEL(THREADS, 1)
void sign_extend(u64 n_walks, GLOBAL const u32* RESTRICT source, u32 n_items, u32 n_words,
                 GLOBAL u32* RESTRICT target, u32 target_words, u64 stride) {
    const u64 per_walk = (u64)n_items * target_words;
    const u64 walk = global_index() / per_walk, place = global_index() % per_walk;
    if (walk >= n_walks) return;
    source += (walk * n_items + place / target_words) * n_words;
    target[walk * stride + place] = word_at(source, n_words, (u32)(place % target_words));
}

// Sets results = rows * columns. All three are [prime][walk][row][column], with residues in [0, p).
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
