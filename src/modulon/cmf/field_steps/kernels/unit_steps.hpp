// Runs the code of a field's unit steps, which recording.py lays out, at points of a line.
//
// The line's coordinates are X = point + slope n + side e. They are `unit` times the field's own.
// A value is a power series in e, cut off after `n_layers` terms. One layer is the line itself.
#pragma once

#include "cmf/field_steps/kernels/polynomials.hpp"
#include "cmf/field_steps/kernels/residues.hpp"

namespace modulon {
namespace {

// The first slots. After the coordinates come a unit step's constants, and then its lines.
enum { ZERO_SLOT, ONE_SLOT, UNIT_SLOT, FIRST_COORDINATE };

// A line's value is c + a b, or c - a b.
struct CodeLine {
    u64 a, b, c, subtracts;
};

// A factor has exponents in the unit step's scalar and in the determinant of its matrix M. The
// product of a primitive matrix and M is divisible by at most its power `most_cancelled`.
struct CodeFactor {
    i64 slot, scalar, determinant, most_cancelled;
};

// Its constants, lines, factors and entries follow this header. The factors' lines come first.
// Each entry or factor is homogeneous in X and `unit`, of at most this degree, and the magnitudes
// of its coefficients add up to less than 2^norm_bits.
struct UnitStep {
    u64 n_constants, constant_width, n_lines, n_factor_lines, n_factors, degree, norm_bits;
    u64 factor_degree;  // the highest

    const u64* constant(u64 i) const {
        return reinterpret_cast<const u64*>(this + 1) + i * constant_width;
    }
    const CodeLine* lines() const {
        return reinterpret_cast<const CodeLine*>(constant(n_constants));
    }
    const CodeFactor* begin() const {
        return reinterpret_cast<const CodeFactor*>(lines() + n_lines);
    }
    const CodeFactor* end() const { return begin() + n_factors; }
    const u64* entries() const { return reinterpret_cast<const u64*>(end()); }
};

// The offset of each unit step follows this header: up and then down, for each axis in turn.
struct Field {
    u64 size, n_axes, n_slots;

    const UnitStep& unit_step(u32 move) const {
        const u64* const words = reinterpret_cast<const u64*>(this);
        return *reinterpret_cast<const UnitStep*>(words + words[sizeof(Field) / 8 + move]);
    }
};

struct Line {
    i64 unit;
    i64 *point, *slope;
    u32 bits;  // of `unit`, and of |point| + |slope| anywhere on the path
};

// The side from which exact limits are taken. Any would do that leaves the poles, so it is small.
INLINE i64 side_of(u64 axis) { return 37 + (22 + axis) * axis; }

// Evaluates in integer polynomials.
class ExactValues {
  public:
    // The most words of one value. Products here take quadratic time, so FLINT wins on longer ones.
    static constexpr u64 MAX_WORDS = 512;

    ExactValues(Workspace& space, const Field& field, const Line& line)
        : space_(space), field_(field), line_(line), point_(space.take<i64>(field.n_axes)) {
        for (u32 axis = 0; axis < field.n_axes; ++axis) point_[axis] = line.point[axis];
    }

    void advance(u32 move) { point_[move / 2] += move % 2 ? -line_.unit : line_.unit; }

    void evaluate(const UnitStep& step, u64 n_lines, u32 n_layers) {
        u64 bits = step.norm_bits + step.degree * line_.bits;
        if (n_layers > 1) bits += step.degree + (n_layers - 1) * bit_length(side_of(field_.n_axes));
        space_.require((step.degree + 1) * width_for(bits + 1) <= MAX_WORDS);
        n_slots_ = FIRST_COORDINATE + field_.n_axes + step.n_constants + n_lines;
        slots_.shape(space_, n_layers * n_slots_, max<u32>(step.degree, 1) + 1,
                     width_for(bits + 1));
        const std::integral_constant<u32, 1> one;
        if (slots_.width == 1 && n_layers == 1) return run(step, n_lines, one, one);
        if (slots_.width == 1) return run(step, n_lines, one, n_layers);
        if (slots_.width == 2)
            return run(step, n_lines, std::integral_constant<u32, 2>(), n_layers);
        run(step, n_lines, slots_.width, n_layers);
    }

    // Its `bits` are not set.
    INLINE Polynomials value(u64 slot, u32 layer = 0) {
        slots_.trim(layer * n_slots_ + slot);
        return slots_.part(layer * n_slots_ + slot, 1);
    }

  private:
    // Values on the way may wrap. The entries and the factors are within the bound above.
    template <class Width, class Layers>
    NOINLINE void run(const UnitStep& step, u64 n_lines, Width width, Layers n_layers) {
        u64* const words = slots_.words;
        u32* const lengths = slots_.lengths;
        const u64 stride = u64(slots_.stride) * width, n_slots = n_slots_;
        u64 slot = 0;
        const auto input = [&](i64 constant, i64 slope, i64 side) {
            const u64 terms[] = {u64(constant), u64(slope), u64(side)};
            assign(words + slot * stride, width, terms, 1);
            assign(words + slot * stride + width, width, terms + 1, 1);
            lengths[slot] = slope ? 2 : constant != 0;
            for (u32 k = 1; k < n_layers; ++k) lengths[k * n_slots + slot] = k == 1 && side;
            if (n_layers > 1) assign(words + (n_slots + slot) * stride, width, terms + 2, 1);
            return words + slot++ * stride;
        };
        input(0, 0, 0), input(1, 0, 0), input(line_.unit, 0, 0);
        for (u32 axis = 0; axis < field_.n_axes; ++axis)
            input(point_[axis], line_.slope[axis], side_of(axis));
        for (u64 i = 0; i < step.n_constants; ++i)
            assign(input(1, 0, 0), width, step.constant(i), step.constant_width);

        for (const CodeLine *line = step.lines(), *end = line + n_lines; line != end; ++line) {
            for (u32 k = 0; k < n_layers; ++k) {
                const u64 c = k * n_slots + line->c;
                u32 length = lengths[c];
                u64* const target = words + (k * n_slots + slot) * stride;
                // c - a b is the complement of a b plus the complement of c.
                const u64 flip = -line->subtracts;
                for (u64 i = 0; i < stride; ++i)
                    target[i] = (i < length * width ? words[c * stride + i] : 0) ^ flip;
                for (u32 j = 0; j <= k; ++j) {
                    const u64 a = j * n_slots + line->a, b = (k - j) * n_slots + line->b;
                    if (!lengths[a] || !lengths[b]) continue;
                    length = max(length, lengths[a] + lengths[b] - 1);
                    add_product(target, words + a * stride, lengths[a], width, words + b * stride,
                                lengths[b], width, width);
                }
                for (u64 i = 0; i < length * width; ++i) target[i] ^= flip;
                lengths[k * n_slots + slot] = length;
            }
            ++slot;
        }
    }

    Workspace& space_;
    const Field& field_;
    const Line& line_;
    i64* point_;
    Polynomials slots_;
    u64 n_slots_ = 0;
};

// Evaluates on the line itself, for unit steps of low degree with small coefficients and linear
// factors. All values have the same number of terms, so no branch depends on them.
class WordValues {
  public:
    static constexpr u32 MAX_TERMS = 8, BITS = 44;

    WordValues(Workspace& space, const Field& field, const Line& line)
        : line_(line),
          first_(FIRST_COORDINATE + field.n_axes),
          slots_(space.take<Slot>(field.n_slots)) {
        slots_[ZERO_SLOT] = {}, slots_[ONE_SLOT] = {1}, slots_[UNIT_SLOT] = {u64(line.unit)};
        for (u32 axis = 0; axis < field.n_axes; ++axis)
            slots_[FIRST_COORDINATE + axis] = {u64(line.point[axis]), u64(line.slope[axis])};
    }

    bool serves(const UnitStep& step) const {
        return step.degree < MAX_TERMS && step.factor_degree <= 1 &&
               step.norm_bits + step.degree * line_.bits <= BITS;
    }

    void advance(u32 move) {
        slots_[FIRST_COORDINATE + move / 2].terms[0] += move % 2 ? -line_.unit : line_.unit;
    }

    template <u32 n_terms = 3>
    INLINE void evaluate(const UnitStep& step) {
        if constexpr (n_terms < MAX_TERMS)
            if (step.degree >= n_terms) return evaluate<n_terms + 1>(step);
        run<n_terms>(step);
    }

    const i64* value(u64 slot) const { return reinterpret_cast<i64*>(slots_[slot].terms); }

  private:
    struct Slot {
        u64 terms[MAX_TERMS];
    };

    template <u32 n_terms>
    NOINLINE void run(const UnitStep& step) {
        const Slot* const slots = slots_;
        Slot* target = slots_ + first_;
        for (u64 i = 0; i < step.n_constants; ++i) *target++ = {step.constant(i)[0]};
        for (const CodeLine *line = step.lines(), *end = line + step.n_lines; line != end; ++line) {
            const u64 *a = slots[line->a].terms, *b = slots[line->b].terms;
            const u64 *c = slots[line->c].terms, flip = -line->subtracts;
            u64* __restrict const terms = target++->terms;
            UNROLL
            for (u32 k = 0; k < n_terms; ++k) {
                u64 sum = c[k] ^ flip;
                UNROLL
                for (u32 j = 0; j <= k; ++j) sum += a[j] * b[k - j];
                terms[k] = sum ^ flip;
            }
        }
    }

    const Line& line_;
    const u32 first_;
    Slot* const slots_;
};

// Evaluates modulo the prime, at one general n, and from the general side of this number.
class ResidueValues {
  public:
    ResidueValues(Workspace& space, const Field& field, const Line& line, u32 n_layers, u32 side)
        : field_(field), n_layers_(n_layers), slots_(space.take(field.n_slots * n_layers)) {
        memset(slots_, 0, 8 * (FIRST_COORDINATE + field.n_axes) * n_layers);
        value(ONE_SLOT)[0] = R_MOD_PRIME;
        value(UNIT_SLOT)[0] = residue_of(line.unit);
        for (u32 axis = 0; axis < field.n_axes; ++axis) {
            u64* const x = value(FIRST_COORDINATE + axis);
            const u64 along = times(residue_of(line.slope[axis]), general_residue(0));
            x[0] = plus(residue_of(line.point[axis]), along);
            if (n_layers > 1) x[1] = general_residue(1 + side + 2 * axis);
        }
    }

    u64* value(u64 slot) const { return slots_ + slot * n_layers_; }

    void advance(u32 move) {
        u64& x = value(FIRST_COORDINATE + move / 2)[0];
        x = (move % 2 ? minus : plus)(x, value(UNIT_SLOT)[0]);
    }

    INLINE void evaluate(const UnitStep& step, u64 n_lines) {
        const u32 n_layers = n_layers_;
        u64* target = value(FIRST_COORDINATE + field_.n_axes);
        for (u64 i = 0; i < step.n_constants; ++i, target += n_layers) {
            target[0] = residue_of(step.constant(i), step.constant_width);
            for (u32 k = 1; k < n_layers; ++k) target[k] = 0;
        }
        for (const CodeLine *line = step.lines(), *end = line + n_lines; line != end; ++line) {
            for (u32 k = 0; k < n_layers; ++k) {
                const u64 c = value(line->c)[k];
                const u64 product = layer_of_product(value(line->a), value(line->b), k);
                *target++ = line->subtracts ? minus(c, product) : plus(c, product);
            }
        }
    }

    static INLINE u64 layer_of_product(const u64* a, const u64* b, u32 layer) {
        u64 sum = times(a[0], b[layer]);
        for (u32 j = 1; j <= layer; ++j) sum = plus(sum, times(a[j], b[layer - j]));
        return sum;
    }

  private:
    const Field& field_;
    const u32 n_layers_;
    u64* const slots_;
};

}  // namespace
}  // namespace modulon
