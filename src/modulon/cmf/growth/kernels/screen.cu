// Runs curvature.h on a GPU, with a formula to a thread.
typedef float Lanes;

#include "cmf/growth/kernels/curvature.h"
#include "cmf/growth/kernels/leading_terms.h"

FN bool passes(GLOBAL const i64* a, GLOBAL const i64* b, LeadingTerms f, GLOBAL const i32* primes) {
    float a_residues[MAX_TERMS / 2 + 1], b_residues[MAX_TERMS];
    u32 n_failures = 0;
    ROLLED
    for (u32 i = 0; i < N_PRIMES && n_failures < FAILURES_TO_REJECT; ++i) {
        const i32 prime = primes[2 * i];
        for (u32 k = 0; k < f.a_terms; ++k) a_residues[k] = residue(a[k], prime);
        for (u32 k = 0; k < f.b_terms; ++k) b_residues[k] = residue(b[k], prime);
        const Residues residues = {a_residues,
                                   b_residues,
                                   f.a_terms,
                                   f.b_terms,
                                   residue(f.a_lead, prime),
                                   residue(f.b_lead, prime),
                                   f.has_double_root ? 1.0f : 0.0f};
        n_failures += misfit(residues, modulus_of(primes + 2 * i)) != 0.0f;
    }
    return n_failures < FAILURES_TO_REJECT;
}

// `primes` has a row for each of N_PRIMES: the prime and its non-square.
KERNEL(THREADS, 1)
void screen(GLOBAL u8* passed, u64 count, GLOBAL const i64* a, u32 a_width, GLOBAL const i64* b,
            u32 b_width, GLOBAL const i32* primes) {
    const u64 row = global_index();
    if (row >= count) return;
    a += row * a_width;
    b += row * b_width;
    const LeadingTerms f = leading_terms(a, a_width, b, b_width);
    passed[row] = f.may_apply && (f.b_terms > MAX_TERMS || passes(a, b, f, primes));
}
