// Multiplies the unit steps of a path, and cancels as it goes.
//
// If P is primitive and M N is a scalar, the content of P M divides that scalar. So while the
// factors of the unit steps are linear and none is a wall, they are the only ones to try.
#pragma once

#include "cmf/field_steps/kernels/block.hpp"
#include "cmf/field_steps/kernels/common_factors.hpp"
#include "cmf/field_steps/kernels/path.hpp"

namespace modulon {
namespace {

class Product {
  public:
    Operand matrix;  // as [layer][row][column]; it has no layer once the step is known to be 0
    Factors factors;

    // Begins as the identity.
    Product(Workspace& space, const Field& field, u32 n_layers, bool keeps_constants)
        : factors{space, keeps_constants},
          space_(space),
          field_(field),
          size_(field.size),
          n_entries_(size_ * size_),
          n_layers_(n_layers) {
        matrix.shape(space, n_layers * n_entries_, 1, 1);
        matrix.bits = 1;
        for (u32 i = 0; i < matrix.count; ++i)
            matrix.words[i] = matrix.lengths[i] = i < n_entries_ && i % (size_ + 1) == 0;
    }

    bool is_zero_matrix() const { return !n_layers_; }

    // Leaves the matrix primitive, unless it is 0. The step must be defined.
    void multiply_along(const Line& line, const Path& path) {
        ExactValues values(space_, field_, line);
        may_have_content_ = path.walls.count;
        WordValues words(space_, field_, line);
        Block block(space_, size_, factors);
        for (const auto [move, n_walls] : path) {
            const UnitStep& step = field_.unit_step(move);
            const bool needs_slopes = n_walls && path.walls.poles;
            const bool suits_block = n_layers_ == 1 && !needs_slopes && words.serves(step);
            if (suits_block) words.evaluate(step);
            bool is_in_block = suits_block && block.append(words, step, n_walls);
            if (!is_in_block && block.n_steps) {
                take_block(block);
                is_in_block = suits_block && block.append(words, step, n_walls);
            }
            if (!is_in_block && n_layers_) {
                values.evaluate(step, step.n_lines, max<u32>(n_layers_, 1 + needs_slopes));
                take_unit_step(values, step, needs_slopes);
            }
            if (!block.length) n_layers_ = 0;
            if (!n_layers_) return;
            values.advance(move), words.advance(move);
            has_met_wall_ |= n_walls;
            stop_if_interrupted();
        }
        if (block.n_steps) take_block(block);
        if (!n_layers_) return;
        space_.require(n_layers_ == 1);
        cancel_content();
        if (may_have_content_) cancel_gcd();
    }

  private:
    Exponents cancelled(i64 count) const { return {count, -count * size_}; }

    void stop_if_interrupted() {
        if (matrix.capacity > 1 << 12) space_.require(!abandoned());
    }

    void drop_layer() {
        matrix.spare.copy(space_, matrix.part(n_entries_, --n_layers_ * n_entries_), matrix.width);
        matrix.accept();
    }

    NOINLINE void take_unit_step(ExactValues& values, const UnitStep& step, bool has_slopes) {
        unit_.count = 0;
        u32 unit_bits = 0, unit_width = 1;
        for (u32 layer = 0; layer < n_layers_; ++layer) {
            for (u32 i = 0; i < n_entries_; ++i) {
                Polynomials entry = values.value(step.entries()[i], layer);
                unit_.append(space_, {entry.words, entry.lengths[0]});
                unit_bits = max(unit_bits, entry.measure());
                unit_width = entry.width;
            }
        }
        multiply(unit_bits, unit_width);
        if (n_layers_)
            for (const CodeFactor& factor : step) take_factor(values, factor, has_slopes);
    }

    // What cancels from a product of two primitive matrices divides both their determinants.
    NOINLINE void take_block(Block& block) {
        const bool is_first = is_identity_;
        unit_.count = 0;
        for (u32 i = 0; i < n_entries_; ++i) {
            const u64* const entry = reinterpret_cast<u64*>(block.terms) + i;
            u32 length = block.length;
            while (length && !entry[(length - 1) * n_entries_]) --length;
            unit_.append(space_, {entry, length});
        }
        multiply(block.bits, n_entries_);
        if (!n_layers_) return;
        may_have_content_ |= block.may_have_content;
        for (const auto& [a, b, own] : block.factors.linear) {
            if (!(own.scalar | own.determinant)) continue;
            if (is_first) {
                factors.linear.append(space_, {a, b, own});
                continue;
            }
            Exponents& exponents = factors.exponents_of(a, b);
            const i64 most = has_met_wall_ ? NEVER : min(own.determinant, exponents.determinant);
            i64 count = 0;
            while (count < most && cancel_linear(space_, matrix, a, b)) ++count;
            exponents += own, exponents += cancelled(count);
        }
        block.clear();
    }

    // Multiplies by `unit_`, whose coefficients lie `unit_width` words apart.
    void multiply(u32 unit_bits, u32 unit_width) {
        u32 unit_length = 1;
        for (const Entry& entry : unit_) unit_length = max(unit_length, entry.length);
        const u32 length = matrix.longest() + unit_length - 1;
        make_room(unit_bits + bit_length(n_layers_ * size_ * unit_length), length);
        const u32 unit_limbs = width_for(unit_bits + 1);
        with_width(matrix.width, [&](auto width) { add_products(width, unit_width, unit_limbs); });
        matrix.accept();
        is_identity_ = false;
        while (n_layers_ && !matrix.part(0, n_entries_).longest()) drop_layer();
    }

    // Shapes the spare for a product that has `growth` more bits. Integer content is left in the
    // matrix until it may cost a limb, and until enough has gathered to pay for the gcd.
    void make_room(u32 growth, u32 length) {
        const auto needed = [&] { return dividing_width(matrix.bits + growth, length); };
        if (needed() > matrix.width) matrix.measure();
        if (needed() > matrix.width) {
            if (matrix.bits > primitive_bits_ + primitive_bits_ / 4 + 24) cancel_content();
            matrix.set_width(space_, needed());
        }
        matrix.spare.shape(space_, matrix.count, length, matrix.width);
        matrix.spare.bits = matrix.bits + growth;
    }

    template <class Width>
    NOINLINE void add_products(Width width, u32 unit_width, u32 unit_limbs) {
        const Polynomials left = matrix;
        Polynomials target = matrix.spare;
        const u32 size = size_, n_entries = n_entries_;
        memset(target.words, 0, 8 * u64(target.count) * target.stride * width);
        for (u32 layer = 0, entry = 0; layer < n_layers_; ++layer) {
            for (u32 row = 0; row < size; ++row) {
                for (u32 column = 0; column < size; ++column, ++entry) {
                    stop_if_interrupted();
                    u32 length = 0;
                    for (u32 j = 0; j <= layer; ++j) {
                        for (u32 i = 0; i < size; ++i) {
                            const u32 x = j * n_entries + row * size + i;
                            const Entry y =
                                unit_.items[(layer - j) * n_entries + i * size + column];
                            if (!left.lengths[x] || !y.length) continue;
                            length = max(length, left.lengths[x] + y.length - 1);
                            add_product(target.at(entry), left.at(x), left.lengths[x], width,
                                        y.words, y.length, unit_width, unit_limbs);
                        }
                    }
                    while (length && is_zero(target.at(entry, length - 1), width)) --length;
                    target.lengths[entry] = length;
                }
            }
        }
    }

    // Records a factor of the last unit step, and cancels it as often as it divides the matrix.
    INLINE void take_factor(ExactValues& values, const CodeFactor& factor, bool has_slopes) {
        Polynomials value = values.value(factor.slot);
        i64 most = factor.most_cancelled, count = 0;
        if (!value.lengths[0]) {
            if (!has_slopes) return;  // the determinant is 0, and the scalar has no such factor
            value = values.value(factor.slot, 1), most = 0;
        }
        if (value.measure() >= LINEAR_BITS || value.lengths[0] > 2)
            return take_other_factor(value, factor, most);
        if (value.lengths[0] == 1) return factors.add(value, {factor.scalar, 0});

        i64 a = value.at(0, 1)[0], b = value.at(0, 0)[0];
        const i64 content = gcd(magnitude(a), magnitude(b));
        if (content > 1) a /= content, b /= content;
        factors.add_constant(content, factor.scalar);
        if (n_layers_ == 1) {
            while (count < most && cancel_linear(space_, matrix, a, b)) ++count;
        } else if (most) {
            Polynomials slope = values.value(factor.slot, 1);
            if (slope.lengths[0] > 1 || slope.measure() >= LINEAR_BITS) most = 0;
            const i64 c = slope.lengths[0] ? slope.words[0] : 0;
            const i64 common = gcd(content, magnitude(c));
            while (count < most && cancel_in_series(a, b, content / common, c / common)) ++count;
            factors.add_constant(content / common, count);
        }
        factors.add_linear(a, b, {factor.scalar + count, factor.determinant - count * size_});
    }

    NOINLINE void take_other_factor(const Polynomials& value, const CodeFactor& factor, i64 most) {
        Operand primitive;
        primitive.copy(space_, value, value.width);
        i64 count = 0;
        if (value.lengths[0] > 1) {
            factors.add(remove_content(space_, primitive), {factor.scalar, 0});
            while (n_layers_ == 1 && count < most && cancel(space_, matrix, primitive)) ++count;
            may_have_content_ = true;  // a part of it may divide
        }
        if (count) matrix.set_width(space_, dividing_width(matrix.bits, matrix.stride));
        factors.add(primitive, {factor.scalar + count, factor.determinant - count * size_});
    }

    // Tries to divide by scale (a n + b) + c e, one layer after another.
    NOINLINE bool cancel_in_series(i64 a, i64 b, u64 scale, i64 c) {
        const u32 width = matrix.width;
        const LinearDivisor by(a, b, bit_length(magnitude(a) | magnitude(b) | magnitude(c)));
        if (width < dividing_width(matrix.bits, matrix.stride) &&
            width < dividing_width(matrix.measure(), matrix.stride))
            return false;
        u64 room;
        const Divisor by_scale(&room, &scale, 1);
        matrix.spare.shape(space_, matrix.count, matrix.stride, width);
        rest_.shape(space_, n_entries_, matrix.stride, width);
        u32 bits = 0;
        for (u32 layer = 0; layer < n_layers_; ++layer) {
            Polynomials quotients = matrix.spare.part(layer * n_entries_, n_entries_);
            if (layer) subtract_layer(layer, by.sign * c);
            if (!divide_linear(quotients, layer ? rest_ : matrix.part(0, n_entries_), by))
                return false;
            if (scale > 1) {
                if (divide_coefficients(rest_, quotients, by_scale)) return false;
                memcpy(quotients.words, rest_.words, 8 * u64(n_entries_) * matrix.stride * width);
            }
            bits = max(bits, quotients.bits);
        }
        matrix.spare.bits = bits;
        matrix.accept();
        return true;
    }

    // Makes `rest_` this layer of the matrix, less c times the spare's layer below it.
    void subtract_layer(u32 layer, i64 c) {
        const u32 width = matrix.width;
        memset(rest_.words, 0, 8 * u64(n_entries_) * matrix.stride * width);
        for (u32 i = 0, x = layer * n_entries_, below = x - n_entries_; i < n_entries_; ++i) {
            const u32 length = matrix.lengths[x + i],
                      below_length = matrix.spare.lengths[below + i];
            memcpy(rest_.at(i), matrix.at(x + i), 8 * u64(length) * width);
            add_multiples(rest_.at(i), matrix.spare.at(below + i), below_length, width, width, -c);
            rest_.lengths[i] = max(length, below_length);
            rest_.trim(i);
        }
    }

    void cancel_content() {
        factors.add(remove_content(space_, matrix), cancelled(1));
        primitive_bits_ = matrix.bits;
    }

    void cancel_gcd() {
        for (u32 attempt = 0; !are_coprime(space_, matrix); ++attempt) {
            space_.require(attempt < 4);
            const u32 width = width_for(matrix.measure() + 8) << attempt;
            const Polynomials common = likely_gcd(space_, matrix, width);
            if (common.lengths[0] > 1 && cancel(space_, matrix, common))
                factors.add(common, cancelled(1));
        }
    }

    struct Entry {
        const u64* words;
        u32 length;
    };

    Workspace& space_;
    const Field& field_;
    const u32 size_, n_entries_;
    u32 n_layers_;
    u32 primitive_bits_ = 0;  // of the matrix, when its integer content was last removed
    bool is_identity_ = true, has_met_wall_ = false, may_have_content_ = false;
    List<Entry> unit_;
    Polynomials rest_;
};

}  // namespace
}  // namespace modulon
