// Converts integers to residues and back, with a number in each SIMD lane. crt.cu explains the
// methods.
#include "device/kernels/host_prelude.hpp"
#include "rns/kernels/lanes.hpp"

namespace modulon {
namespace {

#include "rns/kernels/crt.h"

constexpr int WIDE_LANES = VECTOR_BYTES / 8;
// Past this the table of cofactors, 4 K^2 bytes for K primes, is far out of cache.
constexpr u32 MAX_DECODED_PRIMES = 2048;

// The same word in the low half of each lane; multiply_low_halves ignores the other.
INLINE U64s splat_low(u32 word) { return (U64s)splat<U32s>(word); }

// Limbs pass through the stack a chunk at a time. Between chunks, `residues` holds the state.
void encode(u64 begin, u64 end, const u32* limbs, u32 n_limbs, u32 is_signed, const Modulus* moduli,
            const u32* scales, u32 n_primes, u32* residues, u64 stride) {
    constexpr int VECTORS = 4, TILE = VECTORS * WIDE_LANES, CHUNK = 64;
    typedef u32 Halves __attribute__((vector_size(VECTOR_BYTES / 2)));
    alignas(VECTOR_BYTES) u64 columns[CHUNK][TILE];
    alignas(VECTOR_BYTES) u32 words[TILE] = {}, negative[TILE] = {};
    for (; begin < end; begin += TILE) {
        const u64 count = min<u64>(TILE, end - begin);
        for (u32 first = 0; first < n_limbs; first += CHUNK) {
            const u32 length = min<u32>(CHUNK, n_limbs - first);
            for (u64 n = 0; n < TILE; ++n) {
                const u32* number = limbs + (begin + min(n, count - 1)) * n_limbs;
                for (u32 j = 0; j < length; ++j) columns[j][n] = number[first + j];
                negative[n] = is_signed & number[n_limbs - 1] >> 31;
            }
            for (u32 k = 0; k < n_primes; ++k) {
                u32* const row = residues + k * stride + begin;
                const ModulusLanes modulus(moduli[k]);
                U64s values[VECTORS] = {};
                if (first > 0) {
                    memcpy(words, row, 4 * count);
                    UNROLL
                    for (int v = 0; v < VECTORS; ++v) {
                        values[v] =
                            __builtin_convertvector(load<Halves>(words + v * WIDE_LANES), U64s);
                    }
                }
                for (u32 j = 0; j < length; ++j) {
                    UNROLL
                    for (int v = 0; v < VECTORS; ++v) {
                        const U64s x = values[v] + load<U64s>(columns[j] + v * WIDE_LANES);
                        const U64s multiple =
                            multiply_low_halves(x, (U64s)modulus.negative_inverse);
                        values[v] = (x + multiply_low_halves(multiple, (U64s)modulus.p)) >> 32;
                    }
                }
                UNROLL
                for (int v = 0; v < VECTORS; ++v) {
                    store(words + v * WIDE_LANES, __builtin_convertvector(values[v], Halves));
                }
                for (u64 n = 0; n < count; n += WORD_LANES) {
                    U32s value = load<U32s>(words + n);
                    if (first + length == n_limbs) {
                        value += modulus.p - load<U32s>(negative + n);
                        value = modulus.multiply(value, splat<U32s>(scales[k]));
                    }
                    store_words(row + n, value, count - n);
                }
                if (moduli[k].p == 2) {
                    for (u64 n = 0; n < count; ++n) row[n] = limbs[(begin + n) * n_limbs] & 1;
                }
            }
        }
    }
}

// Items are primes. The table is [limb][prime], with `width` primes in a row.
void cofactors(u64 begin, u64 end, const Modulus* moduli, const u64* reciprocals,
               const u32* modulus, u32 n_limbs, u32* table, u64 width) {
    for (u64 k = begin; k < end; ++k) {
        divide_modulus(modulus, n_limbs, moduli[k].p, reciprocals[k], table + k, width);
    }
}

// The table's width is even, and n_limbs a multiple of 4. True if a residue is not reduced.
bool decode(u64 begin, u64 end, const u32* residues, u64 stride, const Modulus* moduli,
            const u32* weights, const u64* reciprocals, u32 n_primes, const u32* table, u64 width,
            u32 is_signed, const u32* largest, const u32* negated, u32 n_limbs, u32* limbs) {
    U32s weighted[MAX_DECODED_PRIMES + 1];
    U32s unreduced{};
    for (; begin < end; begin += WORD_LANES) {
        const u64 count = min<u64>(WORD_LANES, end - begin);
        for (u32 k = 0; k < n_primes; ++k) {
            const ModulusLanes modulus(moduli[k]);
            const U32s words = load_words(residues + k * stride + begin, count);
            unreduced |= (U32s)(words >= modulus.p);
            weighted[k] = modulus.multiply(words, splat<U32s>(weights[k]));
        }
        weighted[n_primes] = U32s{};

        for (u32 odd = 0; odd < min<u64>(2, count); ++odd) {  // Even lanes, then odd ones.
            const auto y = [&](u32 k) { return (U64s)weighted[k] >> 32 * odd; };
            U64s quotient = splat<U64s>((u64)is_signed << 31);
            for (u32 k = 0; k < n_primes; ++k) {
                quotient += multiply_low_halves(y(k), splat_low(reciprocals[k] >> 32));
                quotient += multiply_low_halves(y(k), splat_low(reciprocals[k])) >> 32;
            }
            quotient >>= 32;

            U64s carry{};
            for (u32 first = 0; first < n_limbs; first += 4) {
                // Sums of two products fit 64 bits. `low` wraps, but `high` tells by how much.
                U64s low[4] = {}, high[4] = {};
                for (u32 k = 0; k < n_primes; k += 2) {
                    UNROLL
                    for (int j = 0; j < 4; ++j) {
                        const u32* row = table + (first + j) * width + k;
                        const U64s pair = multiply_low_halves(y(k), splat_low(row[0])) +
                                          multiply_low_halves(y(k + 1), splat_low(row[1]));
                        low[j] += pair;
                        high[j] += pair >> 32;
                    }
                }
                UNROLL
                for (int j = 0; j < 4; ++j) {
                    carry += low[j] - (high[j] << 32);
                    carry += multiply_low_halves(quotient, splat_low(negated[first + j]));
                    for (u64 n = odd; n < count; n += 2) {
                        limbs[(begin + n) * n_limbs + first + j] = carry[n / 2];
                    }
                    carry = (carry >> 32) + high[j];
                }
            }
        }
        for (u64 n = begin; n < begin + count; ++n) {
            bring_into_range(limbs + n * n_limbs, n_limbs, largest, negated);
        }
    }
    return any_at_least(unreduced, 1);
}

}  // namespace

EXPORT_KERNELS(KERNEL(encode), KERNEL(cofactors), KERNEL(decode));

}  // namespace modulon
