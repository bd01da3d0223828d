// Rescue's inverse S-box and RPX's cubic S-box on a GPU. The inverse S-box raises CHAINS elements
// side by side, each by a chain of products of its own.
#include "hashes/kernels/limbs.cuh"

#define EACH_CHAIN(i) \
    UNROLL            \
    for (int i = 0; i < CHAINS; i++)

// Several chains share one copy of a stage's code, which then fits the instruction cache. A lone
// chain waits on every instruction, so it does without loops.
#if CHAINS == 1
#define STAGE_LOOP UNROLL
#else
#define STAGE_LOOP ROLLED
#endif

// x^(1/7) in 63 squares and 8 products. The exponent is 16 A (2^32 + 3) + 7, where A is a run of
// ten ones spaced three bits apart. Each stage squares this many times, and then multiplies.
CONSTANT int SQUARINGS[6] = {30, 3, 6, 12, 6, 4};

FN void inverse_sbox(u64* x) {
    // `factor` multiplies at the end of this stage, and `waiting` is kept for stage 4, and then 5.
    u64 factor[CHAINS], waiting[CHAINS], seventh[CHAINS];
    EACH_CHAIN(i) {
        const u64 squared = montgomery_square(x[i]);
        waiting[i] = factor[i] = montgomery_multiply(squared, x[i]);
        x[i] = montgomery_square(squared);
        seventh[i] = montgomery_multiply(x[i], factor[i]);
    }
    STAGE_LOOP
    for (int stage = 0; stage < 6; stage++) {
        int left = SQUARINGS[stage];
        STAGE_LOOP
        for (; left >= 3; left -= 3) {
            UNROLL
            for (int n = 0; n < 3; n++) EACH_CHAIN(i) x[i] = montgomery_square(x[i]);
        }
        STAGE_LOOP
        for (; left > 0; left--) EACH_CHAIN(i) x[i] = montgomery_square(x[i]);
        // Stages 1 to 3 double the run of ones. Stage 4 takes stage 1's run, and stage 5 x^7.
        EACH_CHAIN(i) {
            x[i] = montgomery_multiply(x[i], factor[i]);
            factor[i] = stage < 3 ? x[i] : waiting[i];
        }
        if (stage == 1 || stage == 3) {
            EACH_CHAIN(i) waiting[i] = stage == 1 ? x[i] : seventh[i];
        }
    }
}

// Sets a to the quartic with these coefficients, reduced by x^3 = x + 1 and x^4 = x^2 + x.
FN void from_quartic(u64* a, const Limb* low, const Limb* high) {
    a[0] = join(low[0] + low[3], high[0] + high[3]);
    a[1] = join(low[1] + low[3] + low[4], high[1] + high[3] + high[4]);
    a[2] = join(low[2] + low[4], high[2] + high[4]);
}

// a = a b in F_p[x] / (x^3 - x - 1). A square takes each mixed product once, and doubles it.
FN void cubic_multiply(u64* a, const u64* b, bool is_square) {
    Limb low[5] = {0, 0, 0, 0, 0}, high[5] = {0, 0, 0, 0, 0};
    UNROLL
    for (int i = 0; i < 3; i++) {
        UNROLL
        for (int j = is_square ? i : 0; j < 3; j++) {
            const u64 product =
                is_square && i == j ? montgomery_square(a[i]) : montgomery_multiply(a[i], b[j]);
            const int times = is_square && i != j ? 2 : 1;
            low[i + j] = scale_add(low_limb(product), times, low[i + j]);
            high[i + j] = scale_add(high_limb(product), times, high[i + j]);
        }
    }
    from_quartic(a, low, high);
}

// x = x^7, as (x^2 x)^2 x.
FN void cubic_sbox(u64* x) {
    const u64 base[3] = {x[0], x[1], x[2]};
    ROLLED
    for (int twice = 0; twice < 2; twice++) {
        cubic_multiply(x, x, true);
        cubic_multiply(x, base, false);
    }
}
