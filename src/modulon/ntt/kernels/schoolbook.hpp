// The term-by-term product on a CPU. Each coefficient is summed exactly, and reduced once.
//
// SIMD lanes multiply 32-bit words. So above a modulus of 2^32, coefficients are cut into three
// limbs, and Karatsuba's method needs six products of polynomials: those of the limbs, and those of
// the sums of two limbs.
#pragma once

#include "ntt/kernels/products.hpp"

// The most terms that the shorter factor may have in SIMD lanes. It bounds the stack's use.
#define MAX_VECTOR_TERMS 2048

namespace modulon {
namespace {

// A sum of two limbs has 23 bits, so a 64-bit word holds the sum of 2^18 products of them.
constexpr int LIMB_BITS = 22;
// A block of coefficients is summed in registers, and a chunk from one copy of the factors' words.
constexpr u64 BLOCK_VECTORS = 2, BLOCK = BLOCK_VECTORS * WORD_LANES, CHUNK = 512;

// Polynomials in the columns of matrices.
template <class Word>
struct Factor {
    const Word* words;
    u64 rows, width;

    INLINE Factor column(u64 matrix, u64 index) const {
        return {words + matrix * rows * width + index, rows, width};
    }
};

INLINE u64 reduce_sum(const Weights& weights, u128 sum, u32 carries) {
    const u32 digits[] = {u32(sum), u32(sum >> 32), u32(sum >> 64), u32(sum >> 96), carries};
    return residue(weights, digits, 1);
}

// Items are the product's words, in the order of memory.
template <class Word>
INLINE void sum_in_scalars(u64 begin, u64 end, Factor<Word> f, Factor<Word> g, Word* target,
                           const Weights weights) {
    const u64 width = f.width, pitch = (f.rows + g.rows - 1) * width;
    by_lines(begin, end, pitch, [=](u64 matrix, u64 first, u64 last) {
        u64 row = first / width, column = first % width;
        for (u64 i = first; i < last; ++i) {
            const u64 least = max(row + 1, g.rows) - g.rows, terms = min(row + 1, f.rows) - least;
            const Word* rising = f.column(matrix, column).words + least * width;
            const Word* falling = g.column(matrix, column).words + (row - least) * width;
            u128 sum = 0;
            u32 carries = 0;
            for (u64 step = 0; step < terms * width; step += width) {
                const u128 term = u128(rising[step]) * *(falling - step);
                sum += term;
                if (sizeof(Word) == 8) carries += sum < term;
            }
            target[matrix * pitch + i] = reduce_sum(weights, sum, carries);
            if (++column == width) column = 0, ++row;
        }
    });
}

// The sums of a chunk. Of every WORD_LANES coefficients, the even ones come first.
struct Sums {
    alignas(VECTOR_BYTES) u64 words[CHUNK];

    INLINE u64 operator[](u64 k) const {
        return words[k - k % WORD_LANES + k % 2 * (WORD_LANES / 2) + k % WORD_LANES / 2];
    }
};

// GCC would repeat a plain load for each use, and these loads cross cache lines.
INLINE U64s load_once(const u32* words) {
    typedef u64 Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    return *reinterpret_cast<const volatile Unaligned*>(words);
}

// Copies `part` of `count` terms from term `first` on. Terms that the column lacks are zeros.
template <class Word, class Part>
INLINE void copy_terms(Factor<Word> column, i64 first, i64 count, u32* target, Part part) {
    const i64 start = max<i64>(-first, 0), stop = min<i64>(column.rows - first, count);
    memset(target, 0, count * sizeof(u32));
    if (column.width == 1) {
        for (i64 i = start; i < stop; ++i) target[i] = part(column.words[first + i]);
    } else {
        for (i64 i = start; i < stop; ++i)
            target[i] = part(column.words[(first + i) * column.width]);
    }
}

// Sums `count` coefficients, from `first` on, of the product of `part` of f and `part` of g.
// `low` takes them modulo 2^64. Any `run` products must fit a word. Unless it is null, `high` takes
// the total of the runs' top halves, from which the carries out of `low` follow.
template <class Word, class Part>
NOINLINE void sum_chunk(Factor<Word> f, Factor<Word> g, u64 first, u64 count, Part part, u64 run,
                        Sums* low, Sums* high) {
    // Coefficient first + k is the sum of left[i] * right[k + f.rows - 1 - i].
    u32 left[MAX_VECTOR_TERMS], right[MAX_VECTOR_TERMS + CHUNK + BLOCK];
    copy_terms(f, 0, f.rows, left, part);
    copy_terms(g, first - (f.rows - 1), f.rows + count + BLOCK, right, part);
    for (u64 k = 0; k < count; k += BLOCK) {
        const u64 stop = min(first + k + BLOCK, f.rows);
        u64 i = max(first + k + 1, g.rows) - g.rows;
        // A product reads the even words of a vector. What one term's even coefficients read, the
        // next term's odd coefficients read too.
        U64s odd_words[BLOCK_VECTORS], lows[2 * BLOCK_VECTORS] = {}, highs[2 * BLOCK_VECTORS] = {};
        UNROLL
        for (u64 v = 0; v < BLOCK_VECTORS; ++v)
            odd_words[v] = load<U64s>(right + k + f.rows - i + v * WORD_LANES);
        while (i < stop) {
            U64s sums[2 * BLOCK_VECTORS] = {};
            for (const u64 run_stop = min(i + run, stop); i < run_stop; ++i) {
                const U64s term = (U64s)splat<U32s>(left[i]);
                UNROLL
                for (u64 v = 0; v < BLOCK_VECTORS; ++v) {
                    const U64s even_words = load_once(right + k + f.rows - 1 - i + v * WORD_LANES);
                    sums[2 * v] += multiply_low_halves(term, even_words);
                    sums[2 * v + 1] += multiply_low_halves(term, odd_words[v]);
                    odd_words[v] = even_words;
                }
            }
            UNROLL
            for (u64 v = 0; v < 2 * BLOCK_VECTORS; ++v)
                lows[v] += sums[v], highs[v] += sums[v] >> 32;
        }
        UNROLL
        for (u64 v = 0; v < 2 * BLOCK_VECTORS; ++v) {
            store(low->words + k + v * WORD_LANES / 2, lows[v]);
            if (high) store(high->words + k + v * WORD_LANES / 2, highs[v]);
        }
    }
}

// The residues of the sums that `sum_chunk` gives, for a modulus up to 2^32. The totals of the top
// and the bottom halves, and the quotient, are below 2^43. So doubles find the quotient to within
// 0.51, and adding 2^52 converts between them and integers.
INLINE U64s reduce_lanes(U64s low, U64s high, u64 modulus) {
    const U64s offset = (U64s)splat<F64s>(0x1p52);
    const F64s top = (F64s)(high | offset) - 0x1p52;
    const F64s bottom = (F64s)((low - (high << 32)) | offset) - 0x1p52;
    const U64s quotient = (U64s)((top * 0x1p32 + bottom) * (1.0 / modulus) + 0x1p52) - offset;
    const U64s rest = low - quotient * modulus;
    return rest + ((U64s)((I64s)rest < 0) & modulus);
}

// Writes `count` coefficients of a column's product, from `first` on, for a modulus up to 2^32.
template <class Word>
void multiply_words(Factor<Word> f, Factor<Word> g, u64 first, u64 count, Word* target,
                    const Weights weights) {
    const u64 largest = weights.modulus - 1, run = min(~u64{0} / (largest * largest), f.rows);
    Sums low, high;
    sum_chunk(f, g, first, count, [](Word x) { return u32(x); }, run, &low, &high);
    const u64 padded = (count + WORD_LANES - 1) / WORD_LANES * WORD_LANES;
    for (u64 k = 0; k < padded; k += WORD_LANES / 2) {
        const U64s lows = load<U64s>(low.words + k), highs = load<U64s>(high.words + k);
        store(low.words + k, reduce_lanes(lows, highs, weights.modulus));
    }
    for (u64 k = 0; k < count; ++k) target[k * f.width] = low[k];
}

// The same for any modulus.
void multiply_limbs(Factor<u64> f, Factor<u64> g, u64 first, u64 count, u64* target,
                    const Weights& weights) {
    constexpr u32 MASK = (1 << LIMB_BITS) - 1;
    Sums single[3], paired[3];  // paired[j] is of limb j plus the next limb, going round
    for (int j = 0; j < 3; ++j) {
        const int shift = j * LIMB_BITS, next = (j + 1) % 3 * LIMB_BITS;
        const auto limb = [=](u64 x) { return u32(x >> shift) & MASK; };
        const auto pair = [=](u64 x) { return limb(x) + (u32(x >> next) & MASK); };
        sum_chunk(f, g, first, count, limb, f.rows, single + j, nullptr);
        sum_chunk(f, g, first, count, pair, f.rows, paired + j, nullptr);
    }
    for (u64 k = 0; k < count; ++k) {
        const u64 a = single[0][k], b = single[1][k], c = single[2][k];
        const u128 low = a + (u128(paired[0][k] - a - b) << LIMB_BITS) +
                         (u128(paired[2][k] - c - a + b) << 2 * LIMB_BITS);
        const u128 high = paired[1][k] - b - c + (u128(c) << LIMB_BITS);
        const u128 top = (low >> 64) + (high << (3 * LIMB_BITS - 64));
        target[k * f.width] = reduce_sum(weights, top << 64 | u64(low), top >> 64);
    }
}

// Items are the product's words, a column at a time.
template <class Word, class Multiply>
INLINE void sum_in_vectors(u64 begin, u64 end, Factor<Word> f, Factor<Word> g, Word* target,
                           const Weights weights, Multiply multiply) {
    const u64 width = f.width, rows = f.rows + g.rows - 1;
    by_lines(begin, end, rows, [=](u64 line, u64 first, u64 last) {
        const u64 matrix = line / width, column = line % width;
        for (; first < last; first += CHUNK) {
            multiply(f.column(matrix, column), g.column(matrix, column), first,
                     min(last - first, CHUNK), target + (matrix * rows + first) * width + column,
                     weights);
        }
    });
}

// f is the shorter factor. The method depends only on the shapes and the modulus, so all the grains
// of a launch number their items alike.
template <class Word>
INLINE void sum_products(u64 begin, u64 end, Factor<Word> f, Factor<Word> g, Word* target,
                         const Weights& weights) {
    // Scalars were faster below these sizes on an Ice Lake. Two lanes cannot gain much.
    if (VECTOR_BYTES >= 32 && f.rows <= MAX_VECTOR_TERMS) {
        if (weights.modulus <= u64{1} << 32) {
            if (f.rows >= 8 || (f.width == 1 && g.rows >= 16)) {
                return sum_in_vectors(begin, end, f, g, target, weights, multiply_words<Word>);
            }
        } else if constexpr (sizeof(Word) == 8) {
            if (f.rows >= 48)
                return sum_in_vectors(begin, end, f, g, target, weights, multiply_limbs);
        }
    }
    sum_in_scalars(begin, end, f, g, target, weights);
}

}  // namespace
}  // namespace modulon
