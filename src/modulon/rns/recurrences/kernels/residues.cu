// Takes large steps in residues. Small ones are taken by rns/kernels/residue_walk.cu, whose inputs
// are prepared here. Either walk ends with a product of the rows and the columns.
#include "bigint/kernels/limbs.cuh"
#include "field/kernels/modular.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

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

// Returns (value + x) / R^4 modulo p, where x is the biased form of four balanced words. The value
// is at most p + 1, before and after.
FN u32 take_quad(u32 value, Quad quad, Modulus modulus) {
    UNROLL
    for (u32 w = 0; w < 4; ++w) {
        const u64 sum = (u64)(quad.word[w] ^ BALANCE) + value;
        value = montgomery_reduce_lazy(sum, modulus.p, modulus.negative_inverse);
    }
    return value;
}

// Multiplies each walk's rows by its matrices, in place. A thread takes two rows modulo one prime;
// an odd last row is computed twice. Neighbours have the same walk, and so read the same words.
//   matrices  [walk][n_matrices][size][size][entry_quads], last first, as evaluate.cu makes them
//   rows      [prime][walk][n_rows][size], in [0, p)
//   scratch   4 size words for each thread
// Only the first `n_quads` of an entry may be other than zero.
KERNEL(THREADS, 1)
void multiply_rows(GLOBAL const Modulus* RESTRICT moduli, u32 n_primes, u64 n_walks, u32 n_rows,
                   u32 size, GLOBAL const Quad* RESTRICT matrices, u32 n_matrices, u32 entry_quads,
                   u32 n_quads, GLOBAL u32* rows, GLOBAL u32* scratch) {
    const u32 n_pairs = (n_rows + 1) / 2, prime = global_index() % n_primes;
    const u64 pair = global_index() / n_primes, walk = pair / n_pairs;
    if (walk >= n_walks) return;
    const Modulus modulus = moduli[prime];
    const u32 p = modulus.p, inverse = modulus.negative_inverse, first = 2 * (pair % n_pairs);
    GLOBAL u32* const upper = rows + ((prime * n_walks + walk) * n_rows + first) * size;
    GLOBAL u32* const lower = upper + (first + 1 < n_rows ? size : 0);

    // An entry x is read as (x + bias) / R^(4 n_quads), and a product loses one more R. `scale`
    // restores those, and the R that its own product loses.
    const Quad zeros = {{0, 0, 0, 0}};
    u32 bias = 0, scale = modulus.r_squared;
    ROLLED
    for (u32 k = 0; k < n_quads; ++k) bias = reduce_once(take_quad(bias, zeros, modulus), p);
    ROLLED
    for (u32 k = 0; k < 4 * n_quads; ++k)
        scale = montgomery_mul(scale, modulus.r_squared, p, inverse);

    const u64 n_threads = n_walks * n_pairs * n_primes,
              matrix_quads = (u64)size * size * entry_quads;
    GLOBAL u32* now = scratch + global_index();
    GLOBAL u32* next = now + 2 * size * n_threads;
    ROLLED
    for (u32 i = 0; i < size; ++i) {
        now[2 * i * n_threads] = upper[i];
        now[(2 * i + 1) * n_threads] = lower[i];
    }
    ROLLED
    for (u32 n = n_matrices; n-- > 0;) {
        GLOBAL const Quad* const matrix = matrices + (walk * n_matrices + n) * matrix_quads;
        ROLLED
        for (u32 j = 0; j < size; ++j) {
            u32 sums[2] = {0, 0};
            ROLLED
            for (u32 i = 0; i < size; ++i) {
                GLOBAL const Quad* const words = matrix + (u64)(i * size + j) * entry_quads;
                u32 entry = 0;
                ROLLED
                for (u32 k = 0; k < n_quads; ++k) entry = take_quad(entry, words[k], modulus);
                entry = sub_mod(reduce_once(entry, p), bias, p);
                UNROLL
                for (u32 row = 0; row < 2; ++row) {
                    const u32 term =
                        montgomery_mul(now[(2 * i + row) * n_threads], entry, p, inverse);
                    sums[row] = add_mod(sums[row], term, p);
                }
            }
            UNROLL
            for (u32 row = 0; row < 2; ++row) {
                next[(2 * j + row) * n_threads] = montgomery_mul(sums[row], scale, p, inverse);
            }
        }
        GLOBAL u32* const spare = now;
        now = next;
        next = spare;
    }
    ROLLED
    for (u32 i = 0; i < size; ++i) {
        upper[i] = now[2 * i * n_threads];
        lower[i] = now[(2 * i + 1) * n_threads];
    }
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
