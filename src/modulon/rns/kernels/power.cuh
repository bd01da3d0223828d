// Raises a residue to a power, by squaring and multiplying.
#include "field/kernels/modular.cuh"

// In Montgomery form, in and out.
FN u32 montgomery_power(u32 base, u32 exponent, Modulus modulus) {
    u32 result = modulus.one;
    for (; exponent != 0; exponent >>= 1) {
        if (exponent & 1)
            result = montgomery_mul(result, base, modulus.p, modulus.negative_inverse);
        base = montgomery_mul(base, base, modulus.p, modulus.negative_inverse);
    }
    return result;
}
