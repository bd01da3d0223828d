// Multiplies long numbers whose digits are doubles.
//
// A digit has 22 bits and a sign, so that hundreds of products add up exactly, and a SIMD unit
// takes one in each lane of each fused multiply-add. Least digits come first.
#pragma once

#include <math.h>

#include <initializer_list>

#include "device/native/simd.hpp"

namespace modulon {
namespace {

constexpr int DIGIT_BITS = 22;
constexpr double BASE = 1 << DIGIT_BITS;
constexpr i64 DIGIT_MASK = (1 << DIGIT_BITS) - 1;
constexpr int LANES = VECTOR_BYTES / 8;
constexpr int MAX_SIZE = 8;
// A digit is at most 2^22 + 2^9 in magnitude, so this many products sum to under 2^53.
constexpr int MAX_PRODUCTS = 510;
// `multiply` reads this many zeros on each side of a number.
constexpr int PADDING = 4 * LANES;
constexpr i64 SCRATCH_DOUBLES = 2097152;

// Thrown to leave a walk undecided, when its memory has run out or the launch was interrupted.
struct GivenUp {};

// A thread's working memory, which is taken and given back as a stack.
struct Scratch {
    double* memory;
    i64 used;
};

thread_local Scratch scratch;

template <class T = double>
INLINE T* allocate(i64 count) {
    static_assert(sizeof(T) == 8);
    count = (count + 7) / 8 * 8;
    if (scratch.used + count > SCRATCH_DOUBLES) throw GivenUp();
    scratch.used += count;
    return reinterpret_cast<T*>(scratch.memory + scratch.used - count);
}

template <class T = double>
INLINE T* zeros(i64 count) {
    return static_cast<T*>(memset(allocate<T>(count), 0, 8 * count));
}

// Gives back what was allocated during its lifetime.
struct ScratchScope {
    const i64 used = scratch.used;
    ~ScratchScope() { scratch.used = used; }
};

#if defined(ISA_PORTABLE)
// Every product here is exact, so it need not be fused.
INLINE F64s fused(F64s a, double b, F64s c) { return a * b + c; }
#endif

// The last `count` lanes of `before`, and then the first ones of `x`.
template <int count, size_t... lane>
INLINE F64s shifted_up(F64s before, F64s x, std::index_sequence<lane...>) {
#if defined(__clang__)
    return __builtin_shufflevector(before, x, (LANES - count + lane)...);
#else
    return __builtin_shuffle(before, x, I64s{(LANES - count + lane)...});
#endif
}

// Turns consecutive sums below 2^53 into digits. Each sum is cut in three parts, and a digit is the
// sum of three parts, so no carry travels further.
struct Carries {
    F64s middles = {}, highs = {};

    INLINE F64s digits(F64s sums) {
        const F64s rounder = splat<F64s>(0x1.8p52);
        const F64s above = fused(sums, 1 / BASE, rounder) - rounder;
        const F64s high = fused(above, 1 / BASE, rounder) - rounder;
        const F64s middle = fused(high, -BASE, above);
        constexpr auto lanes = std::make_index_sequence<LANES>();
        const F64s carried =
            shifted_up<1>(middles, middle, lanes) + shifted_up<2>(highs, high, lanes);
        middles = middle, highs = high;
        return fused(above, -BASE, sums) + carried;
    }
};

// Numbers of one length, which lie `pitch` digits apart.
struct Numbers {
    double* digits;
    i64 pitch, length;
    INLINE double* operator[](i64 index) const { return digits + index * pitch; }
};

// Most of these loads cross a cache line, and GCC would repeat one in each instruction that uses
// it.
INLINE F64s loaded_once(const double* address) {
    F64s x = load<F64s>(address);
#if defined(ISA_AVX2) || defined(ISA_AVX512)
    asm("" : "+v"(x));
#endif
    return x;
}

// Computes VECTORS vectors of digits from place `first` on, for COLUMNS entries of row * matrix.
template <int COLUMNS, int VECTORS>
INLINE void multiply_block(double* target, i64 pitch, Carries* carries, Numbers row, Numbers matrix,
                           int size, i64 first) {
    F64s sums[COLUMNS][VECTORS] = {};
    const i64 least = max<i64>(0, first - row.length + 1);
    const i64 stop = min<i64>(matrix.length, first + VECTORS * LANES);
    for (int i = 0; i < size; ++i) {
        const double *x = row[i] + first, *y = matrix[i * size];
        // The digits t and t + LANES of the matrix meet the same vectors of the row, but for one.
        for (i64 offset = least; offset < min(stop, least + LANES); ++offset) {
            F64s window[VECTORS];
            UNROLL
            for (int v = 1; v < VECTORS; ++v) window[v] = loaded_once(x - offset + v * LANES);
            for (i64 t = offset; t < stop; t += LANES) {
                window[0] = loaded_once(x - t);
                UNROLL
                for (int j = 0; j < COLUMNS; ++j) {
                    const double factor = y[j * matrix.pitch + t];
                    UNROLL
                    for (int v = 0; v < VECTORS; ++v)
                        sums[j][v] = fused(window[v], factor, sums[j][v]);
                }
                UNROLL
                for (int v = VECTORS - 1; v > 0; --v) window[v] = window[v - 1];
            }
        }
    }
    UNROLL
    for (int j = 0; j < COLUMNS; ++j) {
        UNROLL
        for (int v = 0; v < VECTORS; ++v) {
            store(target + j * pitch + v * LANES, carries[j].digits(sums[j][v]));
        }
    }
}

template <int COLUMNS>
INLINE void multiply_columns(Numbers target, Numbers row, Numbers matrix, int size, i64 first) {
    constexpr int WIDE = COLUMNS == 3 && LANES == 4 ? 3 : 4;  // AVX2 has only 16 registers
    Carries carries[COLUMNS];
    i64 k = 0;
    const auto advance = [&](auto vectors) __attribute__((always_inline)) {
        multiply_block<COLUMNS, vectors>(target.digits + k, target.pitch, carries, row, matrix,
                                         size, first + k);
        k += vectors * LANES;
    };
    while (k + (WIDE - 1) * LANES < target.length) advance(std::integral_constant<int, WIDE>());
    if (k + LANES < target.length) advance(std::integral_constant<int, 2>());
    if (k < target.length) advance(std::integral_constant<int, 1>());
    for (int j = 0; j < COLUMNS; ++j) {
        UNROLL
        for (int v = 0; v < PADDING; v += LANES) store(target[j] + k + v, F64s{});
    }
}

// Writes the digits of row * matrix from place `first` on, with zeros after them, and returns how
// many there are. The places left out sum to under 2^32 of the first one's unit. The square matrix
// lies row by row, and size * matrix.length is at most MAX_PRODUCTS. Each target needs room for
// row.length + matrix.length - first + 2 PADDING digits.
NOINLINE i64 multiply(Numbers target, Numbers row, Numbers matrix, int size, i64 first) {
    target.length = row.length + matrix.length + 1 - first;
    for (int j = 0; j < size;) {
        const Numbers part = {target[j], target.pitch, target.length};
        const Numbers columns = {matrix[j], matrix.pitch, matrix.length};
        const int left = size - j;
        if (left == 1) {
            multiply_columns<1>(part, row, columns, size, first), j += 1;
        } else if (left == 2 || left == 4) {
            multiply_columns<2>(part, row, columns, size, first), j += 2;
        } else {
            multiply_columns<3>(part, row, columns, size, first), j += 3;
        }
    }
    for (; target.length; --target.length) {
        for (int j = 0; j < size; ++j) {
            if (target[j][target.length - 1] != 0) return target.length;
        }
    }
    return 0;
}

// The bits of the magnitude. It is 1 for 0.
INLINE int n_bits(i128 x) {
    const u128 a = x < 0 ? -x : x;
    return a >> 64 ? 128 - __builtin_clzll(a >> 64) : 64 - __builtin_clzll(a | 1);
}

// The remainder in [-2^(bits - 1), 2^(bits - 1)).
template <int bits>
INLINE i64 balanced(i64 x) {
    return static_cast<i64>(static_cast<u64>(x) << (64 - bits)) >> (64 - bits);
}

}  // namespace
}  // namespace modulon
