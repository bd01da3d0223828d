// Floats that neither overflow nor underflow: 53 bits, and an exponent of their own.
// No result depends on whether a compiler fuses products and sums, so all devices agree.
#ifndef EXTENDED_FLOAT_H
#define EXTENDED_FLOAT_H

typedef struct {
    double mantissa;  // 0, or from 1 to 2 in magnitude
    double exponent;  // a whole number; ZERO_EXPONENT for 0
} ExtendedFloat;

#define ZERO_EXPONENT (-1e300)
#define INFINITE double_from_bits(U64(0x7ff0000000000000))
#define NOT_A_NUMBER double_from_bits(U64(0x7ff8000000000000))

// For -1022 <= exponent <= 1023.
FN double power_of_two(i32 exponent) { return double_from_bits((u64)(1023 + exponent) << 52); }

// value * 2^exponent, for a value that is finite and not subnormal.
FN ExtendedFloat extended(double value, double exponent) {
    const u64 bits = bits_of_double(value);
    const i32 biased = (i32)(bits >> 52) & 0x7ff;
    ExtendedFloat x;
    x.mantissa = biased ? double_from_bits((bits & ~(U64(0x7ff) << 52)) | U64(1023) << 52) : 0.0;
    x.exponent = biased ? exponent + (biased - 1023) : ZERO_EXPONENT;
    return x;
}

FN ExtendedFloat extended_mul(ExtendedFloat a, ExtendedFloat b) {
    return extended(a.mantissa * b.mantissa, a.exponent + b.exponent);
}

FN ExtendedFloat extended_add(ExtendedFloat a, ExtendedFloat b) {
    const ExtendedFloat large = a.exponent < b.exponent ? b : a,
                        small = a.exponent < b.exponent ? a : b;
    const double gap = large.exponent - small.exponent;
    const double scale = gap < 128 ? power_of_two(-(i32)gap) : 0.0;
    return extended(large.mantissa + small.mantissa * scale, large.exponent);
}

FN ExtendedFloat extended_sub(ExtendedFloat a, ExtendedFloat b) {
    b.mantissa = -b.mantissa;
    return extended_add(a, b);
}

// a / b as IEEE arithmetic would give it: infinite, zero or NaN where it is out of range.
FN double extended_ratio(ExtendedFloat a, ExtendedFloat b) {
    const double gap = a.exponent - b.exponent;
    const i32 exponent = gap > 2000 ? 2000 : gap > -2000 ? (i32)gap : -2000;
    return a.mantissa / b.mantissa * power_of_two(exponent / 2) *
           power_of_two(exponent - exponent / 2);
}

// log |x|, within 2^-51 (1 + log |x|). With s = (m - 1) / (m + 1), log m = 2 (s + s^3 / 3 + ...);
// s is below 1/3, so 18 terms are enough.
FN double extended_log(ExtendedFloat x) {
    if (x.mantissa == 0) return -INFINITE;
    const double m = x.mantissa < 0 ? -x.mantissa : x.mantissa, s = (m - 1) / (m + 1);
    double series = 0;
    for (i32 n = 35; n > 0; n -= 2) series = fused(series, s * s, 2.0 / n);
    return fused(x.exponent, 0.6931471805599453, series * s);
}

#endif
