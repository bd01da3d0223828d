// One Stockham pass of an NTT (see plan.py) on a CPU. Each SIMD lane transforms a column of its
// own, so the butterflies need no shuffles and their twiddles are the same in every lane.
#include <stdlib.h>

#include "ntt/kernels/butterflies.hpp"
#include "ntt/kernels/tile.hpp"

namespace modulon {
namespace {

// A Pass of plan.py, as backends/cpu.py packs it.
struct Pass {
    u64 log_length, log_blocks, root, twist;
    u64 has_twiddles, first, per_block, per_row, cross_ratio;
};

template <class Field>
INLINE auto power(const Field& field, typename Field::Word base, u64 exponent) {
    auto result = field.encode(1);
    for (; exponent; exponent >>= 1, base = field.product(base, base)) {
        if (exponent & 1) result = field.product(result, base);
    }
    return result;
}

// Evaluates polynomials by dividing them down a tree. Node 1 holds the remainder modulo
// x^length - twist^length. A node's modulus x^2h - t^2 has the factors x^h - t and x^h + t, which
// go to nodes 2i and 2i + 1. The leaves are the values, in bit-reversed order.
template <class Field>
class RemainderTree {
    using Word = typename Field::Word;
    using Lanes = typename Field::Lanes;
    using Factor = typename Field::Factor;

  public:
    u16 reversed[MAX_LENGTH<Field>];

    RemainderTree(const Field& field, const Pass& pass)
        : field_(field),
          untwisted_(pass.twist == 1),
          fourth_root_(field, power(field, field.encode(pass.root), (1 << pass.log_length) / 4)) {
        const u32 length = 1 << pass.log_length;
        const Word root = field.encode(pass.root), twist = field.encode(pass.twist);
        Word roots[MAX_LENGTH<Field> / 2] = {field.encode(1)};  // powers, in bit-reversed order
        reversed[0] = 0;
        for (u32 nodes = 1, half = length / 2; half; nodes *= 2, half /= 2) {
            const Word shift = power(field, twist, half), step = power(field, root, half / 2);
            for (u32 i = 0; i < nodes; ++i) {
                const Word t = field.product(roots[i], shift);
                factors_[nodes + i] = field.factor(t);
                if (i % 2 == 0 && __builtin_ctz(half) % 2 == 0) {
                    cubes_[(nodes + i) / 2] = field.factor(field.product(t, field.product(t, t)));
                }
                reversed[nodes + i] = reversed[i] + half;
                if (half > 1) roots[nodes + i] = field.product(roots[i], step);
            }
        }
    }

    // Takes the remainder at `node` to its `size` leaves, in place.
    void descend(Lanes* x, u32 size, u32 node) const {
        if (__builtin_ctz(size) % 2) {
            halve(x, size / 2, node);
            descend(x, size / 2, 2 * node);
            descend(x + size / 2, size / 2, 2 * node + 1);
        } else if (size * sizeof(Lanes) > CACHED_BYTES) {
            quarter_level(x, size / 4, node, 1);
            for (u32 i = 0; i < 4; ++i) descend(x + i * (size / 4), size / 4, 4 * node + i);
        } else {
            for (u32 nodes = 1; nodes < size; nodes *= 4) {
                quarter_level(x, size / nodes / 4, node * nodes, nodes);
            }
        }
    }

  private:
    static constexpr u32 CACHED_BYTES = 16 << 10;

    // Without a twist, t is 1 along the tree's left edge, which is a fifth of all the products.
    INLINE bool is_one(u32 node) const { return untwisted_ && (node & (node - 1)) == 0; }

    template <bool IS_ONE>
    static INLINE void butterfly(const Field& field, Lanes& low, Lanes& high, const Factor& t) {
        const Lanes term = IS_ONE ? high : field.multiply(high, t);
        high = field.subtract(low, term);
        low = field.add(low, term);
    }

    INLINE void halve(Lanes* x, u32 half, u32 node) const {
        const Field field = field_;
        const Factor t = factors_[node];
        if (is_one(node)) {
            for (u32 i = 0; i < half; ++i) butterfly<true>(field, x[i], x[i + half], t);
        } else {
            for (u32 i = 0; i < half; ++i) butterfly<false>(field, x[i], x[i + half], t);
        }
    }

    // Two levels of butterflies in registers: with s the left child's t, the values of
    // a + b x + c x^2 + d x^3 at s, -s, i s and -i s.
    template <bool IS_ONE>
    INLINE void quarter(const Field& field, Lanes* x, u64 part, u64 node) const {
        const Factor s = factors_[2 * node], square = factors_[node], cube = cubes_[node];
        const auto fourth_root = fourth_root_;
        for (Lanes* const end = x + part; x != end; ++x) {
            Lanes a = x[0], b = x[part], c = x[2 * part], d = x[3 * part];
            if (!IS_ONE) b = field.multiply(b, s);
            butterfly<IS_ONE>(field, b, d, cube);
            butterfly<IS_ONE>(field, a, c, square);
            d = fourth_root.times(field, d);
            x[0] = field.add(a, b), x[part] = field.subtract(a, b);
            x[2 * part] = field.add(c, d), x[3 * part] = field.subtract(c, d);
        }
    }

    NOINLINE void quarter_level(Lanes* x, u32 part, u32 first_node, u32 nodes) const {
        const Field field = field_;
        u32 i = 0;
        if (is_one(first_node)) quarter<true>(field, x, part, first_node + i++);
        if (part == 1) {
            for (; i < nodes; ++i) quarter<false>(field, x + 4 * i, 1, first_node + i);
        } else {
            for (; i < nodes; ++i) quarter<false>(field, x + 4 * part * i, part, first_node + i);
        }
    }

    const Field field_;
    const bool untwisted_;
    const FourthRoot<Field> fourth_root_;  // i
    Factor factors_[MAX_LENGTH<Field>], cubes_[MAX_LENGTH<Field> / 2];
};

// Writes row k as values[reversed[k]] first ratio^k. A twiddle is the product of entries of two
// short tables: a running product would be one long chain of dependent multiplications.
template <class Field, class Word, class Lanes>
NOINLINE void pack_twiddled(const Field field, Word* rows, const Lanes* values, const u16* reversed,
                            u32 log_length, const Word* firsts, const Word* ratios) {
    const u32 n_fine = 1 << (log_length + 1) / 2, n_coarse = 1 << log_length / 2;
    Lanes ratio = field.reduced(field.unpack(ratios));
    const auto extend_by_doubling = [&](Lanes* table, u32 count) {
        for (u32 known = 1; known < count; known *= 2) {
            for (u32 i = 0; i < known; ++i) {
                table[known + i] = field.reduced(field.multiply(table[i], ratio));
            }
            ratio = field.reduced(field.multiply(ratio, ratio));
        }
    };
    static_assert(MAX_LENGTH<Field> <= 64 * 32);
    Lanes fine[64], coarse[32];
    Word ones[Field::WIDTH];
    for (Word& one : ones) one = field.encode(1);
    fine[0] = field.reduced(field.unpack(firsts));
    coarse[0] = field.unpack(ones);
    extend_by_doubling(fine, n_fine);
    extend_by_doubling(coarse, n_coarse);
    // Three short loops: the processor cannot overlap iterations as long as their sum.
    for (u32 high = 0; high < n_coarse; ++high, reversed += n_fine) {
        Lanes run[64];
        for (u32 i = 0; i < n_fine; ++i) run[i] = field.multiply(fine[i], coarse[high]);
        for (u32 i = 0; i < n_fine; ++i) run[i] = field.multiply(values[reversed[i]], run[i]);
        for (u32 i = 0; i < n_fine; ++i, rows += Field::WIDTH) field.pack(rows, run[i]);
    }
}

// Transforms columns [begin, end), numbered by (batch, block, place in the row). A row of a block
// has `width` words. Only the first `n_rows` rows are in the source; the rest are zeros.
// Returns true if there is no memory to work in.
template <class Field, class Word = typename Field::Word>
bool run_pass(u64 begin, u64 end, const Word* source, Word* target, u64 width, u32 n_rows,
              const Pass* step, const Modulus* modulus) {
    const Field field(modulus);
    const Pass& pass = *step;
    using Buffer = Tile<Word, Field::WIDTH, MAX_LENGTH<Field>>;
    constexpr u32 COLUMNS = Buffer::COLUMNS;
    const u32 length = 1 << pass.log_length;
    const u64 blocks = u64(1) << pass.log_blocks, source_pitch = blocks * width;
    const RemainderTree<Field> tree(field, pass);
    // Hundreds of kilobytes: more than some systems give a thread's stack.
    struct Workspace {
        Buffer tile;
        typename Field::Lanes values[MAX_LENGTH<Field>];
    };
    void* const memory = malloc(sizeof(Workspace) + alignof(Workspace));
    if (!memory) return true;
    const uintptr_t aligned = (uintptr_t(memory) | (alignof(Workspace) - 1)) + 1;
    auto& [tile, values] = *reinterpret_cast<Workspace*>(aligned);

    const Word per_block = field.encode(pass.per_block), cross = field.encode(pass.cross_ratio);
    const Word origin = field.encode(pass.first), per_row = field.encode(pass.per_row);
    u64 batch = begin / source_pitch, block = begin / width % blocks, place = begin % width;
    Word first = field.product(origin, power(field, per_block, block));
    Word ratio = field.product(per_row, power(field, cross, block));

    for (u64 column = begin; column < end; column += COLUMNS) {
        const u32 n_columns = min<u64>(COLUMNS, end - column);
        u64 from[COLUMNS], to[COLUMNS];
        Word firsts[COLUMNS], ratios[COLUMNS];
        for (u32 c = 0; c < COLUMNS; ++c) {
            from[c] = batch * n_rows * source_pitch + block * width + place;
            to[c] = (batch * blocks + block) * length * width + place;
            firsts[c] = first, ratios[c] = ratio;
            if (column + c + 1 >= end || ++place < width) continue;
            place = 0;
            first = field.product(first, per_block), ratio = field.product(ratio, cross);
            if (++block == blocks) block = 0, ++batch, first = origin, ratio = per_row;
        }

        tile.transfer(source, from, n_columns, source_pitch, n_rows);
        for (u32 c = 0; c < n_columns; c += Field::WIDTH) {
            auto& strip = tile.strips[c / Field::WIDTH];
            // A polynomial of `n_rows` terms is its own remainder at every node of that size.
            for (u32 start = 0; start < length; start += n_rows) {
                for (u32 j = 0; j < n_rows; ++j) values[start + j] = field.unpack(strip[j]);
                tree.descend(values + start, n_rows, (length + start) / n_rows);
            }
            if (pass.has_twiddles) {
                pack_twiddled(field, strip[0], values, tree.reversed, pass.log_length, firsts + c,
                              ratios + c);
            } else {
                for (u32 k = 0; k < length; ++k) field.pack(strip[k], values[tree.reversed[k]]);
            }
        }
        tile.transfer(target, to, n_columns, width, length);
    }
    free(memory);
    return false;
}

}  // namespace

EXPORT_KERNELS(KERNEL_INSTANCE(goldilocks_pass, run_pass, Goldilocks),
               KERNEL_INSTANCE(small_prime_pass, run_pass, SmallPrime));

}  // namespace modulon
