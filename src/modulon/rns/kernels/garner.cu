// Computes mixed-radix digits by Garner's algorithm. A launch does THREADS primes from number
// `first` on, with a group for each number and a thread for each prime.
//
// Digit k is (r_k - sum of d_i p_0 ... p_(i-1) over i < k) / (p_0 ... p_(k-1)) modulo p_k. A thread
// keeps that difference and the running product, and each digit divides both by R; `weights`
// holds what undoes that and makes the last division.
#include "field/kernels/modular.cuh"

KERNEL(THREADS, 1)
void mixed_radix(GLOBAL const u32* RESTRICT residues, u64 residue_stride,
                 GLOBAL const Modulus* RESTRICT moduli, GLOBAL const u32* RESTRICT weights,
                 u32 first, u32 n_primes, GLOBAL u32* digits, u64 stride, GLOBAL u32* fault) {
    SHARED u32 new_digits[THREADS];
    const u32 k = minimum(first + thread_index(), n_primes - 1);
    const u32 p = moduli[k].p, negative_inverse = moduli[k].negative_inverse;
    const u32 n_new = minimum(THREADS, n_primes - first);
    digits += group_index();

    u32 difference = residues[k * residue_stride + group_index()], place = p - 1;
    if (difference >= p) *fault = 1;
    for (u32 i = 0; i < first; ++i) {
        difference =
            montgomery_reduce((u64)digits[i * stride] * place + difference, p, negative_inverse);
        place = montgomery_mul(moduli[i].p, place, p, negative_inverse);
    }
    for (u32 i = 0; i < n_new; ++i) {
        if (i == thread_index())
            new_digits[i] = montgomery_mul(difference, weights[k], p, negative_inverse);
        sync_group();
        difference =
            montgomery_reduce((u64)new_digits[i] * place + difference, p, negative_inverse);
        place = montgomery_mul(moduli[first + i].p, place, p, negative_inverse);
    }
    if (thread_index() < n_new) digits[k * stride] = new_digits[thread_index()];
}
