// The steps of a polynomial product on a CPU that are not transforms: padding and
// reducing the factors, Chinese remaindering (see crt.py), and the schoolbook product.
#include "ntt/kernels/schoolbook.hpp"

namespace modulon {
namespace {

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
void schoolbook(u64 begin, u64 end, const void* f, const void* g, void* target, u32 word_bytes,
                u64 f_rows, u64 g_rows, u64 width, const Weights* weights) {
    const auto in_words = [=](auto word) {
        using Word = decltype(word);
        const Factor<Word> first = {static_cast<const Word*>(f), f_rows, width};
        const Factor<Word> second = {static_cast<const Word*>(g), g_rows, width};
        sum_products(begin, end, f_rows < g_rows ? first : second, f_rows < g_rows ? second : first,
                     static_cast<Word*>(target), *weights);
    };
    word_bytes == 4 ? in_words(u32{}) : in_words(u64{});
}

// What backends/cpu.py packs for a small call, since each argument of a launch costs Python time.
struct SmallProduct {
    u64 word_bytes, batch, f_rows, g_rows, width, largest;
    Weights weights;
};

template <class Word>
bool any_above(const void* array, u64 count, u64 largest) {
    Word above = 0;
    for (u64 i = 0; i < count; ++i) above |= static_cast<const Word*>(array)[i] > Word(largest);
    return above;
}

// `schoolbook` in one grain, unless a word of a factor is above the largest allowed.
bool checked_schoolbook(u64 begin, u64 end, const void* f, const void* g, void* target,
                        const u8* packed) {
    const auto [word_bytes, batch, f_rows, g_rows, width, largest, weights] =
        load<SmallProduct>(packed);
    const auto above = word_bytes == 4 ? any_above<u32> : any_above<u64>;
    if (above(f, batch * f_rows * width, largest) || above(g, batch * g_rows * width, largest))
        return true;
    schoolbook(begin, end, f, g, target, word_bytes, f_rows, g_rows, width, &weights);
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL(resize), KERNEL(combine), KERNEL(schoolbook), KERNEL(checked_schoolbook));

}  // namespace modulon
