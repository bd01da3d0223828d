// This kernel multiplies short runs of a walk's steps exactly, into the leaves of a product tree.
#include "device/native/kernel.hpp"

namespace modulon {
namespace {

// An integer is a row of limbs, least first: all in [0, 2^56) but the last, which has the sign
// and lies in [-2^55, 2^55). So 2^15 products of limbs can be summed in 128 bits with no carry.
constexpr int LIMB_BYTES = 7;
constexpr int LIMB_BITS = 8 * LIMB_BYTES;
constexpr i64 LIMB_MASK = (i64{1} << LIMB_BITS) - 1;

using Sum = __int128;

INLINE i64 as_last_limb(i64 limb) { return static_cast<i64>(static_cast<u64>(limb) << 8) >> 8; }

// Drops the limbs that only repeat the sign, and returns the length that is left: 0 for 0.
INLINE i64 trim(i64* limbs, i64 length) {
    i64 last = as_last_limb(limbs[length - 1]);
    while (length > 1 && as_last_limb(limbs[length - 2]) >> 63 == last) {
        last = as_last_limb(limbs[--length - 1]);
    }
    limbs[length - 1] = last;
    return length == 1 && last == 0 ? 0 : length;
}

// An integer in memory is its length, followed by room for the limbs.
struct Integer {
    i64* words;
    INLINE i64& length() const { return words[0]; }
    INLINE i64* limbs() const { return words + 1; }
};

struct Integers {
    i64* words;
    i64 n_limbs;
    INLINE Integer operator[](i64 index) const { return {words + index * (n_limbs + 1)}; }
};

// The forward differences of a polynomial at n, n + stride, ...: term k holds the k-th, modulo
// 2^(56 n_limbs). Moving on takes only additions, which the compiler vectorises.
struct Differences {
    u64* words;  // by limb, then by term; each limb's row ends with a zero
    i64 n_terms, n_limbs;

    INLINE u64* row(i64 limb) const { return words + limb * (n_terms + 1); }
    INLINE u64* end() const { return row(n_limbs); }

    // Horner's rule: difference k of n f(n) is (n + k stride) f_k + k stride f_(k-1). Those beyond
    // the number of steps would never reach the value, and are left out.
    INLINE void start(const u8* coefficients, u64 n, u64 stride, i64 n_steps) const {
        for (u64* word = words; word < end(); ++word) *word = 0;
        for (i64 term = n_terms - 1; term >= 0; --term) {
            for (i64 k = min(n_terms - 1 - term, n_steps); k >= 0; --k) {
                unsigned __int128 total = 0;
                for (i64 i = 0; i < n_limbs; ++i) {
                    total += static_cast<unsigned __int128>(row(i)[k]) * (n + k * stride);
                    if (k) {
                        total += static_cast<unsigned __int128>(row(i)[k - 1]) * (k * stride);
                    } else {
                        total +=
                            load<u64>(coefficients + (term * n_limbs + i) * LIMB_BYTES) & LIMB_MASK;
                    }
                    row(i)[k] = static_cast<u64>(total) & LIMB_MASK;
                    total >>= LIMB_BITS;
                }
            }
        }
    }

    // Carries move up one limb a step, which keeps every word below 2^56 + 3.
    INLINE void advance() const {
        for (i64 i = n_limbs - 1; i >= 0; --i) {
            u64* __restrict here = row(i);
            const u64* __restrict below = i ? row(i - 1) : nullptr;
            for (i64 k = 0; k < n_terms; ++k) {
                const u64 carry = i ? (below[k] + below[k + 1]) >> LIMB_BITS : 0;
                here[k] = ((here[k] + here[k + 1]) & LIMB_MASK) + carry;
            }
        }
    }

    INLINE void read(Integer value) const {
        u64 carry = 0;
        for (i64 i = 0; i < n_limbs; ++i) {
            carry += row(i)[0];
            value.limbs()[i] = static_cast<i64>(carry) & LIMB_MASK;
            carry >>= LIMB_BITS;
        }
        value.length() = trim(value.limbs(), n_limbs);
    }
};

// Adds x times WIDTH limbs to the sums. Holding a window of x in registers saves most of the
// loads and stores.
template <int WIDTH>
INLINE void add_product(Sum* sums, Integer x, const i64* factor) {
    i64 window[WIDTH] = {}, y[WIDTH];
    UNROLL
    for (int j = 0; j < WIDTH; ++j) y[j] = factor[j];
    const auto advance = [&](i64 limb, Sum& sum) {
        UNROLL
        for (int j = WIDTH - 1; j > 0; --j) window[j] = window[j - 1];
        window[0] = limb;
        Sum total = sum;
        UNROLL
        for (int j = 0; j < WIDTH; ++j) total += static_cast<Sum>(window[j]) * y[j];
        sum = total;
    };
    const i64 length = x.length();
    for (i64 i = 0; i < length; ++i) advance(x.limbs()[i], sums[i]);
    UNROLL
    for (int j = 1; j < WIDTH; ++j) advance(0, sums[length + j - 1]);
}

// result = row . (a column of a size x size matrix), which must fit its room.
INLINE void dot(Integer result, Integers row, Integers step, i64 column, i64 size, Sum* sums) {
    i64 length = 1;
    for (i64 k = 0; k < size; ++k) {
        length = max(length, row[k].length() + step[k * size + column].length() + 1);
    }
    for (i64 i = 0; i < length; ++i) sums[i] = 0;
    for (i64 k = 0; k < size; ++k) {
        const Integer x = row[k], y = step[k * size + column];
        if (x.length() == 0) continue;
        i64 j = 0;
        for (; j + 3 <= y.length(); j += 3) add_product<3>(sums + j, x, y.limbs() + j);
        if (y.length() - j == 2) add_product<2>(sums + j, x, y.limbs() + j);
        if (y.length() - j == 1) add_product<1>(sums + j, x, y.limbs() + j);
    }
    length = min(length, row.n_limbs);
    Sum carry = 0;
    for (i64 i = 0; i < length; ++i) {
        carry += sums[i];
        result.limbs()[i] = static_cast<i64>(carry) & LIMB_MASK;
        carry >>= LIMB_BITS;
    }
    result.length() = trim(result.limbs(), length);
}

INLINE void write_bytes(u8* bytes, Integer value, i64 n_limbs) {
    const bool negative = value.length() && value.limbs()[value.length() - 1] < 0;
    memset(bytes, negative ? 0xff : 0, n_limbs * LIMB_BYTES);
    for (i64 i = 0; i < value.length(); ++i) {
        memcpy(bytes + i * LIMB_BYTES, &value.limbs()[i], LIMB_BYTES);
    }
}

// Leaf i is the product of T(n) for n = cuts[i], cuts[i] + stride, ... below cuts[i + 1], written
// as size^2 integers of product_limbs limbs. `shapes` gives the number of terms and of limbs of
// each entry of T, and `coefficients` ends with a spare byte. backends/cpu.py sizes every buffer.
void leaves(u64 begin, u64 end, u8* products, const u8* coefficients, const i64* shapes,
            const i64* cuts, i64 stride, i64 size, i64 step_limbs, i64 product_limbs, i64* scratch,
            u64* differences) {
    const i64 n_entries = size * size;
    const i64 n_sums = product_limbs + step_limbs + 1;
    Sum* sums = reinterpret_cast<Sum*>(scratch + (reinterpret_cast<size_t>(scratch) >> 3 & 1));
    const Integers step = {scratch + 2 * n_sums + 1, step_limbs};
    Integers product = {step[n_entries].words, product_limbs};
    Integers next = {product[n_entries].words, product_limbs};

    const auto each_entry = [&](auto action) {
        u64* words = differences;
        for (i64 k = 0; k < n_entries; ++k) {
            const Differences entry = {words, shapes[2 * k], shapes[2 * k + 1]};
            action(k, entry);
            words = entry.end();
        }
    };
    each_entry([&](i64, Differences entry) {
        entry.start(coefficients, cuts[begin], stride, (cuts[end] - cuts[begin]) / stride);
        coefficients += entry.n_terms * entry.n_limbs * LIMB_BYTES;
    });

    for (u64 leaf = begin; leaf < end; ++leaf) {
        for (i64 k = 0; k < n_entries; ++k) {
            product[k].length() = k % (size + 1) == 0;
            product[k].limbs()[0] = 1;
        }
        for (i64 n = cuts[leaf]; n < cuts[leaf + 1]; n += stride) {
            each_entry([&](i64 k, Differences entry) {
                entry.read(step[k]);
                entry.advance();
            });
            for (i64 i = 0; i < size; ++i) {
                const Integers row = {product[i * size].words, product_limbs};
                for (i64 j = 0; j < size; ++j) dot(next[i * size + j], row, step, j, size, sums);
            }
            const Integers spare = product;
            product = next;
            next = spare;
        }
        for (i64 k = 0; k < n_entries; ++k) {
            u8* bytes = products + (leaf * n_entries + k) * product_limbs * LIMB_BYTES;
            write_bytes(bytes, product[k], product_limbs);
        }
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(leaves));

}  // namespace modulon
