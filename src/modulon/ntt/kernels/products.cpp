// The steps of a polynomial product on a CPU that take one coefficient at a time: padding and
// reducing the factors, Chinese remaindering (see crt.py), and the schoolbook product.
#include "field/kernels/prime_fields.hpp"

namespace modulon {
namespace {

#include "ntt/kernels/crt.h"

// Calls run(line, first, last) for the part of [begin, end) in each line of `length` items.
template <class Run>
INLINE void by_lines(u64 begin, u64 end, u64 length, Run run) {
    for (u64 line = begin / length, start = line * length; start < end; ++line, start += length) {
        run(line, max(begin, start) - start, min(end - start, length));
    }
}

// Copies the first `length` words of each source line through `convert`, and fills up with zeros.
template <class From, class To, class Convert>
INLINE void copy_lines(u64 begin, u64 end, const void* source, void* target, u64 source_pitch,
                       u64 target_pitch, u64 length, Convert convert) {
    by_lines(begin, end, target_pitch, [=](u64 line, u64 first, u64 last) {
        const From* from = static_cast<const From*>(source) + line * source_pitch;
        To* to = static_cast<To*>(target) + line * target_pitch;
        for (u64 i = first; i < min(last, length); ++i) to[i] = convert(from[i]);
        for (u64 i = max(first, length); i < last; ++i) to[i] = 0;
    });
}

// Unless p is 0, the target is of u32 and takes the residues.
void resize(u64 begin, u64 end, const void* source, u32 source_bytes, void* target,
            u32 target_bytes, u64 source_pitch, u64 target_pitch, u64 length, u32 p,
            u32 negative_inverse, u32 one, u32 r_squared) {
    const Modulus modulus = {p, negative_inverse, one, r_squared};
    const auto from_words = [=](auto word) {
        using From = decltype(word);
        const auto copy = [=](auto to, auto convert) {
            copy_lines<From, decltype(to)>(begin, end, source, target, source_pitch, target_pitch,
                                           length, convert);
        };
        if (p) {
            copy(u32{}, [field = SmallPrime(&modulus)](u64 x) {
                const u32 sum = field.product(x, field.modulus.one) + field.encode(x >> 32);
                return min(sum, sum - field.modulus.p);
            });
        } else if (target_bytes == 4) {
            copy(u32{}, [](From x) { return x; });
        } else {
            copy(u64{}, [](From x) { return x; });
        }
    };
    source_bytes == 4 ? from_words(u32{}) : from_words(u64{});
}

// The residue of the number whose digits are digits[0], digits[spacing], ...
INLINE u64 residue(const Weights& weights, const u32* digits, u64 spacing) {
    u128 fraction = 0;
    for (u32 k = 0; k < weights.n_digits; ++k) {
        fraction += load<u128>(weights.fractions[k]) * digits[k * spacing];
    }
    const u128 below = u128(u64(fraction)) * weights.modulus >> 64;
    return ((fraction >> 64) * weights.modulus + below) >> 64;
}

// Adds to target[0, count) the integers with these residues, modulo the weights' modulus.
template <class Word>
INLINE void add_combined(const Crt& crt, const u32* residues, u64 prime_pitch, Word* target,
                         u64 count) {
    constexpr u64 RUN = 256;
    for (u64 start = 0; start < count; start += RUN) {
        const u64 size = min(RUN, count - start);
        u32 digits[MAX_DIGITS][RUN];
        for (u32 k = 0; k < crt.weights.n_digits; ++k) {
            const SmallPrime field(crt.primes + k);
            memcpy(digits[k], residues + k * prime_pitch + start, size * sizeof(u32));
            for (u32 j = 0; j < k; ++j) {
                const u32 inverse = crt.inverses[k][j], p = field.modulus.p;
                for (u64 i = 0; i < size; ++i) {
                    const u32 earlier = min(digits[j][i], digits[j][i] - p);
                    digits[k][i] = field.product(digits[k][i] + p - earlier, inverse);
                }
            }
        }
        const u64 modulus = crt.weights.modulus;
        for (u64 i = 0; i < size; ++i) {
            const u64 value = residue(crt.weights, &digits[0][i], RUN);
            const u64 room = modulus - target[start + i];
            target[start + i] = value - room + (modulus & -u64(value < room));
        }
    }
}

// Items are the first `length` words of each line. The primes' residues are `prime_pitch` apart.
void combine(u64 begin, u64 end, const u32* residues, void* target, u32 target_bytes,
             u64 prime_pitch, u64 source_pitch, u64 target_pitch, u64 length, const Crt* crt) {
    by_lines(begin, end, length, [=](u64 line, u64 first, u64 last) {
        const u32* from = residues + line * source_pitch + first;
        const u64 to = line * target_pitch + first;
        if (target_bytes == 4) {
            add_combined(*crt, from, prime_pitch, static_cast<u32*>(target) + to, last - first);
        } else {
            add_combined(*crt, from, prime_pitch, static_cast<u64*>(target) + to, last - first);
        }
    });
}

// Items are the words of the product. All three arrays have the shape (batch, rows, width).
template <class Word>
INLINE void sum_products(u64 begin, u64 end, const Word* f, const Word* g, Word* target, u64 f_rows,
                         u64 g_rows, u64 width, const Weights weights) {
    const u64 pitch = (f_rows + g_rows - 1) * width;
    by_lines(begin, end, pitch, [=](u64 batch, u64 first, u64 last) {
        u64 row = first / width, column = first % width;
        for (u64 i = first; i < last; ++i) {
            const u64 least = max(row + 1, g_rows) - g_rows, terms = min(row + 1, f_rows) - least;
            const Word* rising = f + (batch * f_rows + least) * width + column;
            const Word* falling = g + (batch * g_rows + row - least) * width + column;
            u128 sum = 0;
            u32 carries = 0;
            for (u64 step = 0; step < terms * width; step += width) {
                const u128 term = u128(rising[step]) * *(falling - step);
                sum += term;
                if (sizeof(Word) == 8) carries += sum < term;
            }
            const u32 digits[] = {u32(sum), u32(sum >> 32), u32(sum >> 64), u32(sum >> 96),
                                  carries};
            target[batch * pitch + i] = residue(weights, digits, 1);
            if (++column == width) column = 0, ++row;
        }
    });
}

void schoolbook(u64 begin, u64 end, const void* f, const void* g, void* target, u32 word_bytes,
                u64 f_rows, u64 g_rows, u64 width, const Weights* weights) {
    const auto in_words = [=](auto word) {
        using Word = decltype(word);
        sum_products(begin, end, static_cast<const Word*>(f), static_cast<const Word*>(g),
                     static_cast<Word*>(target), f_rows, g_rows, width, *weights);
    };
    word_bytes == 4 ? in_words(u32{}) : in_words(u64{});
}

}  // namespace

EXPORT_KERNELS(KERNEL(resize), KERNEL(combine), KERNEL(schoolbook));

}  // namespace modulon
