// Arithmetic modulo p < 2^31 with R = 2^32: the GPU's twin of modular.hpp.

// A row of montgomery_constants().
typedef struct __attribute__((aligned(16))) {
    u32 p, negative_inverse, one, r_squared;
} Modulus;

FN u32 minimum(u32 a, u32 b) {
#if BACKEND_CUDA
    // As plain C, long chains of these stall NVRTC for minutes.
    asm("min.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
#else
    return a < b ? a : b;
#endif
}

FN u32 maximum(u32 a, u32 b) { return a < b ? b : a; }

// [0, 2p) in, [0, p) out. Below p the difference wraps, and so is the larger.
FN u32 reduce_once(u32 x, u32 p) { return minimum(x - p, x); }

// [0, p) in and out.
FN u32 add_mod(u32 a, u32 b, u32 p) { return reduce_once(a + b, p); }
FN u32 sub_mod(u32 a, u32 b, u32 p) { return minimum(a - b + p, a - b); }

// x / R mod p, in [0, 2p), for x < p R: a sum of up to two products of residues.
FN u32 montgomery_reduce_lazy(u64 x, u32 p, u32 negative_inverse) {
    return (u32)((x + (u64)((u32)x * negative_inverse) * p) >> 32);
}

FN u32 montgomery_reduce(u64 x, u32 p, u32 negative_inverse) {
    return reduce_once(montgomery_reduce_lazy(x, p, negative_inverse), p);
}

// a b / R mod p, in [0, p), for any word a and b < p.
FN u32 montgomery_mul(u32 a, u32 b, u32 p, u32 negative_inverse) {
    return montgomery_reduce((u64)a * b, p, negative_inverse);
}

// a factor mod p, in [0, 2p), for any word a; `quotient` is from shoup_quotients().
FN u32 shoup_mul_lazy(u32 a, u32 factor, u32 quotient, u32 p) {
    return a * factor - mul_high_u32(a, quotient) * p;
}

FN u32 shoup_mul(u32 a, u32 factor, u32 quotient, u32 p) {
    return reduce_once(shoup_mul_lazy(a, factor, quotient, p), p);
}
