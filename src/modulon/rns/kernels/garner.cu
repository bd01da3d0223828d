// Garner's digits, THREADS primes at a time: a group for each number, a thread for each prime.
//
// Digit k is (r_k - sum of d_i p_0 ... p_(i-1) over i < k) / (p_0 ... p_(k-1)) modulo p_k. A thread
// keeps that difference and the running product, and each digit divides both by R; `weights`
// holds what undoes that and makes the last division.
#include "field/kernels/modular.cuh"

KERNEL(THREADS, 1)
void digits(GLOBAL const u32* RESTRICT residues, u64 residue_stride,
            GLOBAL const Modulus* RESTRICT moduli, GLOBAL const u32* RESTRICT weights, u32 first,
            u32 n_primes, GLOBAL u32* found, u64 stride, GLOBAL u32* fault) {
    SHARED u32 fresh[THREADS];
    const u32 k = minimum(first + thread_index(), n_primes - 1);
    const u32 p = moduli[k].p, negative_inverse = moduli[k].negative_inverse;
    const u32 n_fresh = minimum(THREADS, n_primes - first);
    found += group_index();

    u32 difference = residues[k * residue_stride + group_index()], place = p - 1;
    if (difference >= p) *fault = 1;
    for (u32 i = 0; i < first; ++i) {
        difference =
            montgomery_reduce((u64)found[i * stride] * place + difference, p, negative_inverse);
        place = montgomery_mul(moduli[i].p, place, p, negative_inverse);
    }
    for (u32 i = 0; i < n_fresh; ++i) {
        if (i == thread_index())
            fresh[i] = montgomery_mul(difference, weights[k], p, negative_inverse);
        sync_group();
        difference = montgomery_reduce((u64)fresh[i] * place + difference, p, negative_inverse);
        place = montgomery_mul(moduli[first + i].p, place, p, negative_inverse);
    }
    if (thread_index() < n_fresh) found[k * stride] = fresh[thread_index()];
}
