// Compares the steps of a batch, and copies them for a GPU.
#include "cmf/classifier/kernels/step.hpp"

namespace modulon {
namespace {

// Hashes the matrices of the chosen steps, so that two that differ only in sign get one hash.
void hash_steps(u64 begin, u64 end, const i64* chosen, const i64* table, const u64* words, i32 size,
                u64* hashes) {
    for (u64 k = begin; k < end; ++k) {
        const Step step = {table + N_FIELDS * chosen[k], words, size};
        u64 sum = 0;
        for (i64 i = 0; i < size * size * step.n_terms(); ++i) {
            sum = sum * 0x9e3779b97f4a7c15 + load<u64>(step.coefficient(0, i).bytes);
        }
        hashes[k] = min(sum, -sum);
    }
}

INLINE bool are_equal(Step a, Step b, bool is_negated) {
    const i64 n_limbs = max(a.fields[N_LIMBS], b.fields[N_LIMBS]) + 1;
    for (i64 i = 0; i < a.size * a.size * a.n_terms(); ++i) {
        i64 carry = 0;
        for (i64 bit = 0; bit < 64 * n_limbs; bit += 32) {
            const i64 x = static_cast<u32>(a.coefficient(0, i).bits_from(bit));
            const i64 y = static_cast<u32>(b.coefficient(0, i).bits_from(bit));
            carry += is_negated ? x + y : x - y;
            if (static_cast<u32>(carry)) return false;
            carry >>= 32;
        }
    }
    return true;
}

// `pairs` has the numbers of two steps for each item.
void compare_steps(u64 begin, u64 end, const i64* pairs, const i64* table, const u64* words,
                   i32 size, u8* are_alike) {
    for (u64 k = begin; k < end; ++k) {
        const Step a = {table + N_FIELDS * pairs[2 * k], words, size};
        const Step b = {table + N_FIELDS * pairs[2 * k + 1], words, size};
        are_alike[k] =
            a.n_terms() == b.n_terms() && (are_equal(a, b, false) || are_equal(a, b, true));
    }
}

// Copies the chosen steps for a GPU, as [walk][row][column][power][word]. `target` must be zeros.
void copy_steps(u64 begin, u64 end, const i64* chosen, const i64* table, const u64* words, i32 size,
                i64 n_terms, i64 n_words, u32* target) {
    for (u64 k = begin; k < end; ++k) {
        const Step step = {table + N_FIELDS * chosen[k], words, size};
        for (int entry = 0; entry < size * size; ++entry) {
            u32* word = target + (k * size * size + entry) * n_terms * n_words;
            for (i64 power = 0; power < step.n_terms(); ++power) {
                const Bytes coefficient = step.coefficient(entry, power);
                for (i64 i = 0; i < n_words; ++i)
                    *word++ = static_cast<u32>(coefficient.bits_from(32 * i));
            }
        }
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(hash_steps), KERNEL(compare_steps), KERNEL(copy_steps));

}  // namespace modulon
