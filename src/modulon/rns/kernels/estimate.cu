// Signs, logarithms and ratios: a thread for each number.
#include "rns/kernels/estimate.cuh"

KERNEL(THREADS, 1)
void estimate(u64 count, u32 what, GLOBAL const u32* digits, GLOBAL const u32* divisors,
              GLOBAL const Place* places, u32 n_primes, GLOBAL u8* results) {
    if (global_index() < count) {
        estimate_number(global_index(), what, digits, divisors, count, places, n_primes, results);
    }
}
