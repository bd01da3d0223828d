// Links of many steps each: a thread multiplies out one column of one link, in its registers.
//
// Compiled for one shape of step. Entry e fits ENTRY_LIMBS(e) limbs with its sign, or is always
// zero if that is 0, and a link's entries fit LINK_WORDS balanced words. An entry's coefficients
// take ENTRY_WORDS words in memory, unless that is 0: then any number will do.
#include "bigint/kernels/limbs.cuh"
#include "generated.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define WORDS_FOR(n_limbs) ((LIMB_BITS * (n_limbs) + 31) / 32)
#define LINK_LIMBS ((32 * LINK_WORDS + LIMB_BITS - 1) / LIMB_BITS)

// The step at n, by Horner's rule on words. What overflows an entry's words is of no account.
FN void evaluate(i32 step[SIZE * SIZE][MOST_LIMBS], GLOBAL const u32* polynomials,
                 u32 n_coefficients, u32 degree, u32 coefficient_words, u32 n) {
    u32 words[SIZE * SIZE][WORDS_FOR(MOST_LIMBS) + 1] = {{0}};
    const u32 entry_words = ENTRY_WORDS ? ENTRY_WORDS : n_coefficients * coefficient_words;
    ROLLED
    for (u32 k = degree + 1; k-- > 0;) {
        GLOBAL const u32* source = polynomials + k * coefficient_words;
        UNROLL
        for (u32 e = 0; e < SIZE * SIZE; ++e, source += entry_words) {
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

// column = step * column, if that fits `n_limbs` with its sign: LINK_LIMBS or a multiple of 4.
// A limb's sum has at most SIZE MOST_LIMBS terms below 2^56, and that count is below 128.
FN void advance(i32 column[SIZE][LINK_LIMBS], const i32 step[SIZE * SIZE][MOST_LIMBS],
                u32 n_limbs) {
    i64 sums[SIZE] = {0};
    i32 recent[SIZE][MOST_LIMBS] = {{0}};
    UNROLL
    for (u32 l = 0; l < LINK_LIMBS; ++l) {
        const bool is_top = l + 1 == LINK_LIMBS || (l % 4 == 3 && l + 1 == n_limbs);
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

FN void store(const i32 limbs[LINK_LIMBS], GLOBAL Quad* target) {
    i64 carry = 0;
    Quad quad;
    UNROLL
    for (u32 w = 0; w < LINK_WORDS; ++w) {
        const u32 l = first_limb_in(w), shift = LIMB_BITS * l - 32 * w;
        quad.word[w % 4] = balance_limbs(&carry, limbs[l], shift ? 0 : limbs[l + 1], shift);
        if (w % 4 == 3) target[w / 4] = quad;
    }
}

// `links` is [walk][link][SIZE][SIZE]. The links cover `n_steps` steps down from n = start + last,
// `link_steps` each but for the last. After t + 1 steps a column fits growth[t] limbs.
KERNEL(THREADS, GROUPS)
void merge(u64 n_walks, GLOBAL const u32* RESTRICT polynomials, u32 n_coefficients, u32 degree,
           u32 coefficient_words, GLOBAL const u32* RESTRICT starts, u32 last, u32 n_steps,
           u32 link_steps, GLOBAL const u32* RESTRICT growth, GLOBAL Quad* RESTRICT links) {
    const u32 n_links = (n_steps + link_steps - 1) / link_steps, j = global_index() % SIZE;
    const u64 link = global_index() / SIZE, walk = link / n_links;
    if (walk >= n_walks) return;
    polynomials += walk * SIZE * SIZE * n_coefficients * coefficient_words;
    const u32 skipped = (u32)(link % n_links) * link_steps, top = starts[walk] + last - skipped;

    i32 column[SIZE][LINK_LIMBS] = {{0}};
    UNROLL
    for (u32 i = 0; i < SIZE; ++i) column[i][0] = i == j;
    ROLLED
    for (u32 t = 0; t < link_steps && t < n_steps - skipped; ++t) {
        i32 step[SIZE * SIZE][MOST_LIMBS];
        evaluate(step, polynomials, n_coefficients, degree, coefficient_words, top - t);
        advance(column, step, growth[t]);
    }
    UNROLL
    for (u32 i = 0; i < SIZE; ++i) {
        store(column[i], links + ((link * SIZE + i) * SIZE + j) * (LINK_WORDS / 4));
    }
}
