// Converts integers to residues, and back by the Chinese remainder theorem. Integers are
// little-endian 32-bit limbs, and residues have a row for each prime, `stride` words apart.
//
// Reconstruction is x = sum of y_k (M / p_k) - q M, where y_k = r_k (M / p_k)^-1 mod p_k. The sum
// is a matrix product. Both its operands are stored in tiles of 16 primes: the y as
// [tile][padded_count][16], and the cofactors' limbs as [tile][1 + padded_limbs][16], after a row
// of zeros that stands for limb -1. The kernels run in the order apply_weights, multiply,
// propagate_carries. M is the product of the primes, M / p_k is a cofactor, and R is 2^32.
#include "field/kernels/modular.cuh"
#include "rns/kernels/crt.h"

#define TILE 16

// Dividing by R at each limb costs two products, against five for Horner's rule from the top.
// `scales` holds R^(n_limbs + 1) mod p, which undoes it.
KERNEL(THREADS, 1)
void encode(u64 count, GLOBAL const u32* RESTRICT limbs, u32 n_limbs, u32 is_signed,
            GLOBAL const Modulus* RESTRICT moduli, GLOBAL const u32* RESTRICT scales, u32 n_primes,
            GLOBAL u32* RESTRICT residues, u64 stride) {
    const u64 n = global_index() % count, first = global_index() / count * ENCODE_PRIMES;
    if (first >= n_primes) return;
    limbs += n * n_limbs;
    Modulus modulus[ENCODE_PRIMES];
    u32 value[ENCODE_PRIMES];
    UNROLL
    for (u32 i = 0; i < ENCODE_PRIMES; ++i) {
        modulus[i] = moduli[first + i < n_primes ? first + i : first];
        value[i] = 0;
    }
    for (u32 j = 0; j < n_limbs; ++j) {
        const u64 limb = limbs[j];
        UNROLL
        for (u32 i = 0; i < ENCODE_PRIMES; ++i) {  // Values stay at most p + 1.
            value[i] =
                montgomery_reduce_lazy(limb + value[i], modulus[i].p, modulus[i].negative_inverse);
        }
    }
    const u32 negative = is_signed & limbs[n_limbs - 1] >> 31;
    UNROLL
    for (u32 i = 0; i < ENCODE_PRIMES; ++i) {
        if (first + i >= n_primes) break;
        const u32 p = modulus[i].p;
        const u32 residue = montgomery_mul(value[i] + p - negative, scales[first + i], p,
                                           modulus[i].negative_inverse);
        residues[(first + i) * stride + n] = p == 2 ? limbs[0] & 1 : residue;
    }
}

// Fills the table of cofactors, which starts out as zeros.
KERNEL(THREADS, 1)
void cofactors(u32 n_primes, GLOBAL const Modulus* RESTRICT moduli,
               GLOBAL const u64* RESTRICT reciprocals, GLOBAL const u32* RESTRICT modulus,
               u32 n_limbs, u32 padded_limbs, GLOBAL u32* RESTRICT table) {
    const u64 k = global_index();
    if (k >= n_primes) return;
    GLOBAL u32* const target = table + (k / TILE * (1 + padded_limbs) + 1) * TILE + k % TILE;
    divide_modulus(modulus, n_limbs, moduli[k].p, reciprocals[k], target, TILE);
}

// Writes the y, and adds y / p to each number's quotient in units of 2^-16, rounding down. The
// padding gets zeros, since the tensor cores read it.
KERNEL(THREADS, 1)
void apply_weights(u64 count, u64 padded_count, GLOBAL const u32* RESTRICT residues, u64 stride,
                   GLOBAL const Modulus* RESTRICT moduli, GLOBAL const u32* RESTRICT weights,
                   GLOBAL const u64* RESTRICT reciprocals, u32 n_primes,
                   GLOBAL Quad* RESTRICT weighted, GLOBAL u32* quotients, GLOBAL u32* fault) {
    const u64 n = global_index() % padded_count, tile = global_index() / padded_count;
    if (tile * TILE >= n_primes) return;
    u32 words[TILE];
    UNROLL
    for (u32 i = 0; i < TILE; ++i) {
        words[i] =
            n < count && tile * TILE + i < n_primes ? residues[(tile * TILE + i) * stride + n] : 0;
    }
    u64 fraction = 0;
    bool unreduced = false;
    UNROLL
    for (u32 i = 0; i < TILE; i += 4) {
        Quad y;
        UNROLL
        for (u32 w = 0; w < 4; ++w) {
            const u32 k = minimum((u32)tile * TILE + i + w, n_primes - 1);
            const Modulus modulus = moduli[k];
            unreduced |= words[i + w] >= modulus.p;
            y.word[w] =
                montgomery_mul(words[i + w], weights[k], modulus.p, modulus.negative_inverse);
            fraction += y.word[w] * reciprocals[k] >> 32;
        }
        weighted[(tile * padded_count + n) * (TILE / 4) + i / 4] = y;
    }
    if (n < count) atomic_add_u32(quotients + n, (u32)(fraction >> 16));
    if (unreduced) *fault = 1;
}

// Writes sums[limb][number], four limbs to a thread. The top half of y multiplies the cofactor
// moved up by 16 bits, so a term is below 1.5 * 2^48 and 2^15 of them fit 64 bits.
KERNEL(THREADS, 1)
void multiply(u64 count, u64 padded_count, GLOBAL const Quad* RESTRICT weighted,
              GLOBAL const Quad* RESTRICT table, u32 n_tiles, u32 padded_limbs, u32 accumulate,
              GLOBAL u64* RESTRICT sums) {
    const u64 n = global_index() % count, limb = global_index() / count * 4;
    if (limb >= padded_limbs) return;
    weighted += n * (TILE / 4);
    table += limb * (TILE / 4);
    sums += limb * padded_count + n;
    u64 sum[4];
    UNROLL
    for (u32 j = 0; j < 4; ++j) sum[j] = accumulate ? sums[j * padded_count] : 0;
    for (u32 tile = 0; tile < n_tiles; ++tile) {
        UNROLL
        for (u32 i = 0; i < TILE / 4; ++i) {
            const Quad y = weighted[i];
            UNROLL
            for (u32 j = 0; j < 4; ++j) {
                const Quad below = table[j * (TILE / 4) + i], at = table[(j + 1) * (TILE / 4) + i];
                UNROLL
                for (u32 w = 0; w < 4; ++w) {
                    sum[j] += (u64)(y.word[w] & 0xffff) * at.word[w];
                    const u32 moved = (u32)(((u64)at.word[w] << 32 | below.word[w]) >> 16);
                    sum[j] += (u64)(y.word[w] >> 16) * moved;
                }
            }
        }
        weighted += padded_count * (TILE / 4);
        table += (1 + padded_limbs) * (TILE / 4);
    }
    UNROLL
    for (u32 j = 0; j < 4; ++j) sums[j * padded_count] = sum[j];
}

// Turns the sums into limbs, and subtracts q M. `negated` is -M.
// The quotient is short by less than 1/16, so the number is in range or one M above it.
KERNEL(CARRY_THREADS, 1)
void propagate_carries(u64 count, u64 padded_count, GLOBAL const u64* RESTRICT sums,
                       GLOBAL const u32* RESTRICT quotients, u32 is_signed,
                       GLOBAL const u32* RESTRICT largest, GLOBAL const u32* RESTRICT negated,
                       u32 n_limbs, GLOBAL u32* RESTRICT limbs) {
    const u64 n = global_index();
    if (n >= count) return;
    limbs += n * n_limbs;
    const u64 quotient = (quotients[n] + (is_signed << 15)) >> 16;
    u64 running = 0;
    for (u32 first = 0; first < n_limbs; first += CARRY_LIMBS) {
        u64 column[CARRY_LIMBS];  // All in flight at once: few threads must cover the latency.
        UNROLL
        for (u32 j = 0; j < CARRY_LIMBS; ++j) column[j] = sums[(first + j) * padded_count + n];
        UNROLL
        for (u32 j = 0; j < CARRY_LIMBS; j += 4) {
            const Quad subtrahend =
                *(GLOBAL const Quad*)(negated + minimum(first + j, n_limbs - 4));
            Quad done;
            UNROLL
            for (u32 w = 0; w < 4; ++w) {
                running += column[j + w] + quotient * subtrahend.word[w];
                done.word[w] = (u32)running;
                running >>= 32;
            }
            if (first + j < n_limbs) *(GLOBAL Quad*)(limbs + first + j) = done;
        }
    }
    bring_into_range(limbs, n_limbs, largest, negated);
}
