// Multiplies matrices modulo each prime. Small ones run with a matrix in each SIMD lane, and others
// with a column in each.
#include "rns/kernels/lanes.hpp"
#include "rns/kernels/transpose.hpp"

namespace modulon {
namespace {

constexpr int LARGEST_SMALL = 20;
constexpr int ROWS_AT_ONCE = 4;
constexpr double ROUNDER = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.

// Reduces sums of up to LARGEST_SMALL products modulo a prime in each 64-bit lane. A sum is kept
// modulo 2^64, which gives the remainder, and without its low bits, which gives the quotient.
class Divider {
  public:
    // A sum is below 32 p^2, so without 0, 7 or 17 bits it is below 2^50. What is dropped is below
    // p / 100, and rounding the reciprocal to a multiple of 2^-52 moves a quotient by under 1/7.
    // That rounding makes the offset exact.
    INLINE explicit Divider(U64s p) : p_(p) {
        dropped_bits_ = (U64s)((I64s)p >= 1 << 22) & 7;
        dropped_bits_ += (U64s)((I64s)p >= 1 << 26) & 10;
        const F64s exact = exactly(splat<U64s>((u64)1) << dropped_bits_) / exactly(p);
        reciprocal_ = (exact + 1) - 1;
        offset_ = ROUNDER - 0x1p52 * reciprocal_;
    }

    INLINE U64s leading(U64s sum) const { return sum >> dropped_bits_; }

    // In the low word of each lane, as a signed number below p in magnitude.
    INLINE U64s remainder(U64s wrapped, U64s leading) const {
#if defined(ISA_PORTABLE)
        const F64s quotient = exactly(leading) * reciprocal_ + ROUNDER;
#else
        const F64s quotient = fused(plus_2_52(leading), reciprocal_, offset_);
#endif
        return wrapped - multiply_low_halves((U64s)quotient, p_);
    }

  private:
    // Both for x below 2^52.
    static INLINE F64s plus_2_52(U64s x) { return (F64s)(x | bit_cast<u64>(0x1p52)); }
    static INLINE F64s exactly(U64s x) { return plus_2_52(x) - 0x1p52; }

    U64s p_, dropped_bits_;
    F64s reciprocal_, offset_;
};

// Even and odd lanes of a vector of primes.
struct Dividers {
    U32s p;
    Divider even, odd;

    INLINE explicit Dividers(U32s p) : p(p), even((U64s)p & 0xffffffff), odd((U64s)p >> 32) {}

    INLINE U32s residues(U64s even_remainders, U64s odd_remainders) const {
#if defined(ISA_AVX512)
        const U32s r = (U32s)_mm512_mask_shuffle_epi32((__m512i)even_remainders, 0xaaaa,
                                                       (__m512i)odd_remainders, _MM_PERM_CCAA);
#elif defined(ISA_AVX2)
        const U32s r = (U32s)_mm256_blend_epi32((__m256i)even_remainders,
                                                (__m256i)(odd_remainders << 32), 0xaa);
#else
        const U32s r = (U32s)((even_remainders & 0xffffffff) | odd_remainders << 32);
#endif
        return sub_mod(r, U32s{}, p);
    }
};

template <int INNER, class Vector>
INLINE U64s dot(const Divider& divider, const U64s* row, const Vector* column) {
    U64s wrapped{}, leading{};
    UNROLL
    for (int first = 0; first < INNER; first += 4) {
        U64s sum{};  // Four products fit 64 bits.
        UNROLL
        for (int k = first; k < first + 4; ++k) {
            if (k < INNER) sum += multiply_low_halves(row[k], (U64s)column[k]);
        }
        wrapped += sum;
        leading += divider.leading(sum);
    }
    return divider.remainder(wrapped, leading);
}

// The memory that comes next. Fetching it a little with each entry hides it behind the products.
struct Prefetcher {
    const u32 *left, *right, *product;

    INLINE void fetch(u64 entry) const {
        __builtin_prefetch(left + entry * WORD_LANES);
        __builtin_prefetch(right + entry * WORD_LANES);
        __builtin_prefetch(product + entry * WORD_LANES);
    }
};

// Both operands have a matrix in each lane, and `right` is stored column by column. The even and
// the odd lanes take turns, so that a row stays in registers. The product may overwrite it there.
template <int INNER>
void multiply_lanes(const U32s* left, const U32s* __restrict right, u32 n_rows, u32 n_columns,
                    const Dividers& shared, Prefetcher prefetcher, U32s* product) {
    const Dividers dividers = shared;
    U64s odd_right[LARGEST_SMALL * INNER], evens[LARGEST_SMALL], row[INNER];
    for (u32 w = 0; w < n_columns * INNER; ++w) odd_right[w] = (U64s)right[w] >> 32;
    for (u64 i = 0; i < n_rows; ++i, left += INNER) {
        UNROLL
        for (int k = 0; k < INNER; ++k) row[k] = (U64s)left[k];
        ROLLED
        for (u64 j = 0; j < n_columns; ++j) {
            evens[j] = dot<INNER>(dividers.even, row, right + j * INNER);
        }
        UNROLL
        for (int k = 0; k < INNER; ++k) row[k] >>= 32;
        ROLLED
        for (u64 j = 0; j < n_columns; ++j) {
            const U64s odd = dot<INNER>(dividers.odd, row, odd_right + j * INNER);
            product[i * n_columns + j] = dividers.residues(evens[j], odd);
            prefetcher.fetch(i * n_columns + j);
        }
    }
}

template <size_t... index>
INLINE auto specialised(u32 inner, std::index_sequence<index...>) {
    static constexpr decltype(&multiply_lanes<1>) kernels[] = {multiply_lanes<index + 1>...};
    return kernels[inner - 1];
}

// Word w of each record goes to lanes[places[w]]. Returns the largest word of each record.
INLINE U32s records_to_lanes(const u32* records, u32 size, const u16* places, U32s* lanes) {
    U32s largest{};
    for (u32 next = 0; next < size; next += 4) {
        const u32 first = min(next, size - 4);
        U32s columns[4];
        load_columns(records, size, first, columns);
        UNROLL
        for (int i = 0; i < 4; ++i) {
            largest = maximum(largest, columns[i]);
            lanes[places ? places[first + i] : first + i] = columns[i];
        }
    }
    return largest;
}

// Items are ROWS_AT_ONCE rows of a product. True if an operand is not reduced.
bool large(u64 begin, u64 end, u64 first, u64 per_prime, const Modulus* moduli, const u32* left,
           const u32* right, u32* product, u64 n_rows, u64 inner, u64 n_columns) {
    const u64 strips = (n_rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    U32s unreduced{};
    for (u64 item = begin; item < end; ++item) {
        const u64 matrix = item / strips;
        const ModulusLanes modulus(moduli[(first + matrix) / per_prime]);
        // Takes p from high words, and 0 from low ones, to keep a sum below p R.
        const auto fold = [&, high = (U32s)((U64s)modulus.p << 32)](U64s sum) {
            return (U64s)reduce_once((U32s)sum, high);
        };
        u64 rows[ROWS_AT_ONCE];  // A strip that overhangs the matrix repeats its last row.
        for (u64 r = 0; r < ROWS_AT_ONCE; ++r) {
            rows[r] = matrix * n_rows + min(item % strips * ROWS_AT_ONCE + r, n_rows - 1);
        }
        for (u64 j = 0; j < n_columns; j += WORD_LANES) {
            Products sums[ROWS_AT_ONCE] = {};
            U32s largest{};
            for (u64 k = 0; k < inner; ++k) {
                const U32s b =
                    load_words(right + (matrix * inner + k) * n_columns + j, n_columns - j);
                largest = maximum(largest, b);
                UNROLL
                for (int r = 0; r < ROWS_AT_ONCE; ++r) {
                    const U32s a = splat<U32s>(left[rows[r] * inner + k]);
                    largest = maximum(largest, a);
                    const Products sum = sums[r] + multiply_wide(a, b);
                    sums[r] = {fold(sum.first), fold(sum.second)};
                }
            }
            unreduced |= (U32s)(largest >= modulus.p);
            UNROLL
            for (int r = 0; r < ROWS_AT_ONCE; ++r) {
                const U32s residues = modulus.to_montgomery(modulus.reduce(sums[r]));
                store_words(product + rows[r] * n_columns + j, residues, n_columns - j);
            }
        }
    }
    return any_at_least(unreduced, 1);
}

// Items are products. No side is above LARGEST_SMALL, and every matrix has four entries or more.
// True if an operand is not reduced.
bool small(u64 begin, u64 end, u64 first, u64 per_prime, const Modulus* moduli, const u32* left,
           const u32* right, u32* product, u32 n_rows, u32 inner, u32 n_columns) {
    constexpr int ENTRIES = LARGEST_SMALL * LARGEST_SMALL;
    const u32 left_size = n_rows * inner, right_size = inner * n_columns, size = n_rows * n_columns;
    const auto multiply = specialised(inner, std::make_index_sequence<LARGEST_SMALL>{});
    u16 transposed[ENTRIES];
    for (u32 w = 0; w < right_size; ++w) transposed[w] = w % n_columns * inner + w / n_columns;
    // To fit the first cache, c shares a's room. Its rows never overtake those of a.
    U32s lanes[2 * ENTRIES], unreduced{};
    U32s *const c = lanes, *const b = c + max(size, left_size), *const a = b - left_size;

    while (end - begin >= WORD_LANES) {
        // The lanes keep their primes for as long as they all lie in one row of the arrays.
        const u64 in_row = per_prime - (first + begin) % per_prime;
        const u64 vectors = max<u64>(min(in_row, end - begin) / WORD_LANES, 1);
        const Dividers dividers(
            gather([&](int lane) { return moduli[(first + begin + lane) / per_prime].p; }));
        for (u64 v = 0; v < vectors; ++v, begin += WORD_LANES) {
            const U32s largest =
                maximum(records_to_lanes(left + begin * left_size, left_size, nullptr, a),
                        records_to_lanes(right + begin * right_size, right_size, transposed, b));
            unreduced |= (U32s)(largest >= dividers.p);
            const u64 later = begin + WORD_LANES;
            const Prefetcher prefetcher = {left + later * left_size, right + later * right_size,
                                           product + begin * size};
            multiply(a, b, n_rows, n_columns, dividers, prefetcher, c);
            for (u32 next = 0; next < size; next += 4) {
                const u32 word = min(next, size - 4);
                store_columns(product + begin * size, size, word, c + word);
            }
        }
    }
    const u64 strips = (n_rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    return large(begin * strips, end * strips, first, per_prime, moduli, left, right, product,
                 n_rows, inner, n_columns) ||
           any_at_least(unreduced, 1);
}

}  // namespace

EXPORT_KERNELS(KERNEL(small), KERNEL(large));

}  // namespace modulon
