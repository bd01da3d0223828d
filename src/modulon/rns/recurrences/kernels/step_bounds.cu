// Bounds each coefficient of the steps over a whole batch of walks.
#include "bigint/kernels/limbs.cuh"

enum { ANY_NEGATIVE = 1, ANY_BUT_ONE = 2 };

// For each of a walk's `n_items` integers, it finds the OR over all walks of x, or of -x - 1 where
// x is negative, followed by a word of the flags above. `found` starts as zeros. `n_shares` threads
// share out the walks for each word.
KERNEL(THREADS, 1)
void bound_coefficients(u64 n_walks, GLOBAL const u32* RESTRICT integers, u32 n_items, u32 n_words,
                        u32 n_shares, GLOBAL u32* found) {
    const u64 per_walk = (u64)n_items * n_words, place = global_index() % per_walk;
    const u64 share = global_index() / per_walk, item = place / n_words, word = place % n_words;
    if (share >= n_shares) return;
    u32 bits = 0, flags = 0;
    for (u64 walk = share; walk < n_walks; walk += n_shares) {
        GLOBAL const u32* const x = integers + walk * per_walk + item * n_words;
        const u32 sign = sign_word(x[n_words - 1]);
        bits |= x[word] ^ sign;
        flags |= (sign ? ANY_NEGATIVE : 0) | (x[word] != (word == 0 ? 1u : 0u) ? ANY_BUT_ONE : 0);
    }
    found += item * (n_words + 1);
    if (bits) atomic_or_u32(found + word, bits);
    if (flags) atomic_or_u32(found + n_words, flags);
}
