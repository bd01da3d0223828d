// Computes with floats that carry a bound on their error, and with three-valued logic.
#include "bigint/kernels/extended_float.h"

typedef struct {
    ExtendedFloat middle;
    double error;  // relative to the middle; infinite or NaN if nothing is known
} Ball;

// The error at which a ball is still used. A walk that misses it goes to the host.
#define USABLE_ERROR 0x1p-20

// The opposite of a truth value is its negative.
#define NO (-1)
#define UNSURE 0
#define YES 1

FN i32 both(i32 a, i32 b) { return a < b ? a : b; }

FN i32 either(i32 a, i32 b) { return a > b ? a : b; }

FN ExtendedFloat magnitude(ExtendedFloat x) {
    x.mantissa = x.mantissa < 0 ? -x.mantissa : x.mantissa;
    return x;
}

FN ExtendedFloat times(ExtendedFloat x, double factor) {
    return extended(x.mantissa * factor, x.exponent);
}

// b must not be 0.
FN ExtendedFloat quotient(ExtendedFloat a, ExtendedFloat b) {
    return extended(a.mantissa / b.mantissa, a.exponent - b.exponent);
}

FN ExtendedFloat sum_of_sizes(ExtendedFloat a, ExtendedFloat b) {
    return extended_add(magnitude(a), magnitude(b));
}

// Neither a nor b may be negative.
FN bool is_below(ExtendedFloat a, ExtendedFloat b) {
    return a.exponent < b.exponent || (a.exponent == b.exponent && a.mantissa < b.mantissa);
}

// One step of reading an integer from its top limb down, into an ExtendedFloat that is not yet
// normalised. The sum is rounded twice at most before the limbs that are left fall below its last
// place.
FN void append_limb(ExtendedFloat* leading, double limb) {
    if (leading->mantissa > 0x1p110 || leading->mantissa < -0x1p110)
        leading->exponent += 32;
    else
        leading->mantissa = fused(leading->mantissa, 0x1p32, limb);
}
