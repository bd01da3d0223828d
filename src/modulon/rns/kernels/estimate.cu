// Computes signs, logarithms and ratios from mixed-radix digits, with a thread for each number.
#include "rns/kernels/estimate.h"

KERNEL(THREADS, 1)
void estimate(u64 count, u32 quantity, GLOBAL const u32* digits, GLOBAL const u32* divisors,
              GLOBAL const Place* places, u32 n_primes, GLOBAL u8* results) {
    if (global_index() < count) {
        estimate_number(global_index(), quantity, digits, divisors, count, places, n_primes,
                        results);
    }
}
