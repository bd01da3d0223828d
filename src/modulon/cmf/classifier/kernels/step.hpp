// Reads the steps that cmf/field_steps has built.
#pragma once

#include <math.h>

#include "cmf/field_steps/kernels/table.h"
#include "device/native/kernel.hpp"

namespace modulon {
namespace {

// An integer in two's complement, as Python passes it.
struct Bytes {
    const u8* bytes;
    i64 length;

    INLINE Bytes operator[](i64 index) const { return {bytes + index * length, length}; }
    INLINE bool is_negative() const { return bytes[length - 1] >> 7; }

    // The 56 bits from this one up, and perhaps more, however far beyond the end.
    INLINE u64 bits_from(i64 bit) const {
        const i64 first = bit / 8;
        if (first + 8 <= length) return load<u64>(bytes + first) >> bit % 8;
        u64 word = is_negative() ? ~u64{0} : 0;
        for (i64 k = length - 1; k >= first; --k) word = word << 8 | bytes[k];
        return word >> bit % 8;
    }

    // The magnitude is at most 2 to this power.
    INLINE i64 n_bits() const {
        const u64 sign = is_negative() ? ~u64{0} : 0;
        i64 k = length;
        while (k >= 8 && load<u64>(bytes + k - 8) == sign) k -= 8;
        while (k && bytes[k - 1] == static_cast<u8>(sign)) --k;
        return k ? 8 * k + 24 - __builtin_clz(static_cast<u8>(bytes[k - 1] ^ sign)) : 0;
    }
};

// The integer matrix T(n) of one walk.
struct Step {
    const i64* fields;
    const u64* words;
    int size;
    const double* heights = nullptr;  // the most bits of a coefficient of each power

    INLINE i64 n_terms() const { return fields[N_TERMS]; }
    INLINE Bytes coefficient(int entry, i64 power) const {
        const Bytes first = {reinterpret_cast<const u8*>(words + fields[OFFSET]),
                             8 * fields[N_LIMBS]};
        return first[entry * n_terms() + power];
    }

    // Finds the `heights`, in room that holds a zero for each term.
    INLINE void measure(double* room) {
        for (int entry = 0; entry < size * size; ++entry) {
            for (i64 k = 0; k < n_terms(); ++k) {
                room[k] = max<double>(room[k], coefficient(entry, k).n_bits());
            }
        }
        heights = room;
    }

    // A bound on the bits of the entries, from n = 0 to `last`.
    i64 bound_bits(i64 last) const {
        const double per_degree = log2(static_cast<double>(max<i64>(last, 1)));
        double bits = 0;
        for (i64 k = 0; k < n_terms(); ++k) bits = max(bits, heights[k] + k * per_degree);
        return static_cast<i64>(bits + log2(static_cast<double>(n_terms()))) + 1;
    }
};

}  // namespace
}  // namespace modulon
