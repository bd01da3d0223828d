// Computes mixed-radix digits by Garner's algorithm, with a number in each SIMD lane. garner.cu
// explains the method.
#include "device/kernels/host_prelude.hpp"
#include "rns/kernels/lanes.hpp"

namespace modulon {
namespace {

// True if a residue is not reduced. Four primes go at once, to hide the products' latency.
bool mixed_radix(u64 begin, u64 end, const u32* residues, u64 residue_stride, const Modulus* moduli,
                 const u32* weights, u32 n_primes, u32* digits, u64 stride) {
    constexpr u32 ROWS = 4;
    U32s unreduced{};
    for (; begin < end; begin += WORD_LANES) {
        const u64 count = end - begin;
        for (u32 first = 0; first < n_primes && !INTERRUPTED_AT(first); first += ROWS) {
            ModulusLanes modulus[ROWS];
            U32s difference[ROWS], place[ROWS];
            UNROLL
            for (u32 r = 0; r < ROWS; ++r) {
                const u32 k = min(first + r, n_primes - 1);
                modulus[r] = ModulusLanes(moduli[k]);
                difference[r] = load_words(residues + k * residue_stride + begin, count);
                unreduced |= (U32s)(difference[r] >= modulus[r].p);
                place[r] = modulus[r].p - 1;
            }
            for (u32 i = 0; i < min(first + ROWS, n_primes); ++i) {
                u32* const row = digits + i * stride + begin;
                if (i >= first) {
                    const u32 r = i - first;
                    store_words(row, modulus[r].multiply(difference[r], splat<U32s>(weights[i])),
                                count);
                }
                const U32s digit = load_words(row, count);
                UNROLL
                for (u32 r = 0; r < ROWS; ++r) {
                    difference[r] =
                        modulus[r].reduce(multiply_wide(digit, place[r]) +
                                          multiply_wide(difference[r], splat<U32s>(1u)));
                    place[r] = modulus[r].multiply(splat<U32s>(moduli[i].p), place[r]);
                }
            }
        }
    }
    return any_at_least(unreduced, 1);
}

}  // namespace

EXPORT_KERNELS(KERNEL(mixed_radix));

}  // namespace modulon
