// Computes the sign, the logarithm or a ratio of numbers from their mixed-radix digits.
#include "bigint/kernels/extended_float.h"

// Describes place k of the mixed-radix system. It is a row of `Moduli.places` in moduli.py.
typedef struct {
    ExtendedFloat value;  // p_0 ... p_(k-1)
    double p;             // p_k
    double middle;        // digit k of the largest signed value, (M - 1) / 2
} Place;

enum { ESTIMATE_SIGN, ESTIMATE_LOG_MAGNITUDE, ESTIMATE_RATIO };

// The signed value, within a relative 2^-50. The sign is exact.
FN ExtendedFloat from_digits(GLOBAL const u32* digits, u64 stride, GLOBAL const Place* places,
                             u32 n_primes) {
    u32 k = n_primes - 1;
    while (k > 0 && digits[k * stride] == places[k].middle) --k;
    const bool negative = digits[k * stride] > places[k].middle;

    // M - 1 - x has the digits p - 1 - d, so a magnitude is a sum of terms that never cancel.
    // `below` is what the digits so far add up to, in units of the next place.
    double below = negative, leading = below;
    u32 top = 0;
    for (k = 0; k < n_primes; ++k) {
        const double digit = negative ? places[k].p - 1 - digits[k * stride] : digits[k * stride];
        if (digit != 0) {
            leading = digit + below;
            top = k;
        }
        below = (digit + below) / places[k].p;
    }
    return extended_mul(extended(negative ? -leading : leading, 0), places[top].value);
}

// `results` holds bytes for signs and doubles otherwise. Only a ratio reads `divisors`.
FN void estimate_number(u64 n, u32 quantity, GLOBAL const u32* digits, GLOBAL const u32* divisors,
                        u64 stride, GLOBAL const Place* places, u32 n_primes, GLOBAL u8* results) {
    const ExtendedFloat x = from_digits(digits + n, stride, places, n_primes);
    if (quantity == ESTIMATE_SIGN) {
        results[n] = (u8)((x.mantissa > 0) - (x.mantissa < 0));
    } else if (quantity == ESTIMATE_LOG_MAGNITUDE) {
        ((GLOBAL double*)results)[n] = extended_log(x);
    } else {
        const ExtendedFloat divisor = from_digits(divisors + n, stride, places, n_primes);
        ((GLOBAL double*)results)[n] = extended_ratio(x, divisor);
    }
}
