// Computes block products: exact products of runs of a walk's steps, in balanced words. A thread
// multiplies out one column of one block product, in 28-bit limbs that stay in its registers.
//
// backends/block_products.py compiles this for one shape of step, and proves these of every walk:
//   ENTRY_LIMBS(e)     limbs hold entry e of a step with its sign; 0 if the entry is always zero
//   MOST_LIMBS         is the largest of those
//   BLOCK_WORDS        balanced words hold an entry of a block product
//   WIDE_COEFFICIENTS  is 0 only if every coefficient fits one word with its sign
//   POLYNOMIAL_WORDS   are an entry's coefficients in memory; if it is 0, the arguments say
#include "bigint/kernels/limbs.cuh"
#include "generated.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define WORDS_FOR(n_limbs) ((LIMB_BITS * (n_limbs) + 31) / 32)
#define BLOCK_LIMBS ((32 * BLOCK_WORDS + LIMB_BITS - 1) / LIMB_BITS)

// Evaluates the step at n by Horner's rule. An entry is computed modulo a power of two that holds
// its value, so what overflows on the way does no harm. Its top limb is signed.
FN void evaluate_step(i32 step[SIZE * SIZE][MOST_LIMBS], GLOBAL const u32* polynomials,
                      u32 n_coefficients, u32 degree, u32 coefficient_words, u32 n) {
    u32 words[SIZE * SIZE][WORDS_FOR(MOST_LIMBS) + 1] = {{0}};
    const u32 polynomial_words =
        POLYNOMIAL_WORDS ? POLYNOMIAL_WORDS : n_coefficients * coefficient_words;
    ROLLED
    for (u32 k = degree + 1; k-- > 0;) {
        GLOBAL const u32* source = polynomials + k * coefficient_words;
        UNROLL
        for (u32 e = 0; e < SIZE * SIZE; ++e, source += polynomial_words) {
            u32 word = 0, carry = 0;
            UNROLL
            for (u32 w = 0; w < WORDS_FOR(MOST_LIMBS); ++w) {
                if (w >= WORDS_FOR(ENTRY_LIMBS(e))) continue;
                word = w == 0 || (WIDE_COEFFICIENTS && w < coefficient_words) ? source[w]
                                                                              : sign_word(word);
                words[e][w] = horner_word(words[e][w], n, word, &carry);
            }
        }
    }
    UNROLL
    for (u32 e = 0; e < SIZE * SIZE; ++e) {
        UNROLL
        for (u32 k = 0; k < MOST_LIMBS; ++k) {
            const i32 limb = limb_of(words[e], k);
            step[e][k] = k + 1 == ENTRY_LIMBS(e) ? signed_limb(limb) : limb;
        }
    }
}

// Sets column = step * column, which must fit `n_limbs` with its sign. That is a multiple of 4, or
// at least BLOCK_LIMBS, and never less than in the call before, so the limbs above it are zeros.
//
// Limbs are made from the low end and in place, so `recent` keeps the old ones that are still
// needed: recent[j][k] is limb l - k of number j. A limb's sum has a carry and at most SIZE
// MOST_LIMBS terms below 2^56. The launcher keeps that count within 32, so the sum is below 2^62.
FN void multiply_by_step(i32 column[SIZE][BLOCK_LIMBS], const i32 step[SIZE * SIZE][MOST_LIMBS],
                         u32 n_limbs) {
    i64 sums[SIZE] = {0};
    i32 recent[SIZE][MOST_LIMBS] = {{0}};
    UNROLL
    for (u32 l = 0; l < BLOCK_LIMBS; ++l) {
        const bool is_top = l + 1 == BLOCK_LIMBS || (l % 4 == 3 && l + 1 == n_limbs);
        UNROLL
        for (u32 j = 0; j < SIZE; ++j) {
            UNROLL
            for (u32 k = MOST_LIMBS; k-- > 0;) recent[j][k] = k ? recent[j][k - 1] : column[j][l];
        }
        UNROLL
        for (u32 i = 0; i < SIZE; ++i) {
            UNROLL
            for (u32 term = SIZE * MOST_LIMBS; term-- > 0;) {
                const u32 j = term % SIZE, k = term / SIZE;
                if (k < ENTRY_LIMBS(i * SIZE + j) && k <= l) {
                    sums[i] = add_product(sums[i], step[i * SIZE + j][k], recent[j][k]);
                }
            }
            const i32 limb = take_limb(sums + i);
            column[i][l] = is_top ? signed_limb(limb) : limb;
        }
        if (is_top) break;
    }
}

// Writes a number as balanced words. A limb begins in every word, so none is read past the last.
FN void store_balanced(const i32 limbs[BLOCK_LIMBS], GLOBAL Quad* target) {
    i64 carry = 0;
    Quad quad;
    UNROLL
    for (u32 w = 0; w < BLOCK_WORDS; ++w) {
        const u32 l = first_limb_in(w), shift = LIMB_BITS * l - 32 * w;
        quad.word[w % 4] = balance_limbs(&carry, limbs[l], shift ? 0 : limbs[l + 1], shift);
        if (w % 4 == 3) target[w / 4] = quad;
    }
}

//   polynomials  [walk][SIZE][SIZE][n_coefficients][coefficient_words], of at most this `degree`
//   blocks       [walk][block][SIZE][SIZE][BLOCK_WORDS]
// The blocks cover `n_steps` steps down from n = start + last, `block_steps` each but for the last.
// Both start and last are below 2^31, so n fits a word. After t + 1 steps a column fits
// limbs_after[t] limbs.
KERNEL(THREADS, GROUPS)
void multiply_steps(u64 n_walks, GLOBAL const u32* RESTRICT polynomials, u32 n_coefficients,
                    u32 degree, u32 coefficient_words, GLOBAL const u32* RESTRICT starts, u32 last,
                    u32 n_steps, u32 block_steps, GLOBAL const u32* RESTRICT limbs_after,
                    GLOBAL Quad* RESTRICT blocks) {
    const u32 n_blocks = (n_steps + block_steps - 1) / block_steps, j = global_index() % SIZE;
    const u64 block = global_index() / SIZE, walk = block / n_blocks;
    if (walk >= n_walks) return;
    polynomials += walk * SIZE * SIZE * n_coefficients * coefficient_words;
    const u32 skipped = (u32)(block % n_blocks) * block_steps, top = starts[walk] + last - skipped;

    i32 column[SIZE][BLOCK_LIMBS] = {{0}};
    UNROLL
    for (u32 i = 0; i < SIZE; ++i) column[i][0] = i == j;
    ROLLED
    for (u32 t = 0; t < block_steps && t < n_steps - skipped; ++t) {
        i32 step[SIZE * SIZE][MOST_LIMBS];
        evaluate_step(step, polynomials, n_coefficients, degree, coefficient_words, top - t);
        multiply_by_step(column, step, limbs_after[t]);
    }
    UNROLL
    for (u32 i = 0; i < SIZE; ++i) {
        store_balanced(column[i], blocks + ((block * SIZE + i) * SIZE + j) * (BLOCK_WORDS / 4));
    }
}
