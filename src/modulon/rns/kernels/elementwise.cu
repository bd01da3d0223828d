// Applies an operation to each residue, modulo its prime. The target may be an operand, or null to
// check the operands only.
#include "rns/kernels/elementwise.h"
#include "rns/kernels/power.cuh"
#include "rns/kernels/prime_rows.cuh"

#define TIMES(a, b) montgomery_mul(a, b, modulus.p, modulus.negative_inverse)

FN u32 apply(u32 operation, u32 a, u32 b, Modulus modulus, GLOBAL const u32* exponents, u32 prime) {
    switch (operation) {
        case ADD:
            return add_mod(a, b, modulus.p);
        case SUBTRACT:
            return sub_mod(a, b, modulus.p);
        case MULTIPLY:
            return TIMES(TIMES(a, b), modulus.r_squared);
        case MONTGOMERY_MULTIPLY:
            return TIMES(a, b);
        case NEGATE:
            return sub_mod(0, a, modulus.p);
        case TO_MONTGOMERY:
            return TIMES(a, modulus.r_squared);
        case FROM_MONTGOMERY:
            return TIMES(a, 1);
        default:
            return TIMES(montgomery_power(TIMES(a, modulus.r_squared), exponents[prime], modulus),
                         1);
    }
}

KERNEL(THREADS, 1)
void map_residues(u32 operation, u64 count, PrimeRows rows, GLOBAL const Modulus* RESTRICT moduli,
                  GLOBAL const u32* RESTRICT exponents, GLOBAL const u32* left,
                  GLOBAL const u32* right, GLOBAL u32* target, GLOBAL u32* fault) {
    const u64 first = group_index() * (THREADS * ITEMS) + thread_index();
    u32 a[ITEMS], b[ITEMS];
    UNROLL
    for (u32 i = 0; i < ITEMS; ++i) {
        const u64 item = first + i * THREADS;
        a[i] = item < count ? left[item] : 0;
        b[i] = item < count && operation < NEGATE ? right[item] : 0;
    }
    UNROLL
    for (u32 i = 0; i < ITEMS; ++i) {
        const u64 item = first + i * THREADS;
        if (item >= count) continue;
        const u32 prime = prime_of(item, rows);
        const Modulus modulus = moduli[prime];
        if (maximum(a[i], b[i]) >= modulus.p || (operation == NEGATIVE_POWER && a[i] == 0))
            *fault = 1;
        if (target) target[item] = apply(operation, a[i], b[i], modulus, exponents, prime);
    }
}

KERNEL(THREADS, 1)
void reduce_words(u32 operation, u64 count, PrimeRows rows, GLOBAL const Modulus* RESTRICT moduli,
                  GLOBAL const u64* RESTRICT reciprocals, GLOBAL const u64* RESTRICT words,
                  GLOBAL u32* RESTRICT target) {
    UNROLL
    for (u32 i = 0; i < ITEMS; ++i) {
        const u64 item = (group_index() * ITEMS + i) * THREADS + thread_index();
        if (item >= count) continue;
        const u32 prime = prime_of(item, rows);
        const Modulus modulus = moduli[prime];
        const u64 x = words[item];
        if (operation == REDUCE) {  // Barrett's quotient is at most one short.
            const u32 quotient = (u32)mul_high_u64(x, reciprocals[prime]);
            target[item] = reduce_once((u32)x - quotient * modulus.p, modulus.p);
        } else {
            const u64 high = TIMES((u32)(x >> 32), modulus.one);
            target[item] =
                montgomery_reduce(high << 32 | (u32)x, modulus.p, modulus.negative_inverse);
        }
    }
}
