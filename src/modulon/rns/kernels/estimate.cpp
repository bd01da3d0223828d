// Computes signs, logarithms and ratios from mixed-radix digits, one number at a time.
#include "device/kernels/host_prelude.hpp"

namespace modulon {
namespace {

#include "rns/kernels/estimate.h"

void estimate(u64 begin, u64 end, u64 count, u32 quantity, const u32* digits, const u32* divisors,
              const Place* places, u32 n_primes, u8* results) {
    for (u64 n = begin; n < end; ++n) {
        estimate_number(n, quantity, digits, divisors, count, places, n_primes, results);
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(estimate));

}  // namespace modulon
