// The three-term recurrence of a 2 x 2 walk that reads one column. The reference, which explains
// these names, is cmf/walks/limits/recurrence.py.
#pragma once

#include "cmf/classifier/kernels/polynomials.hpp"

namespace modulon {
namespace {

template <class T>
struct RecurrenceTerms {
    T corner, corners, crossed, a, bottom, top;

    // `steps` has T(n), T(n - 1) and T(n - 2), and the column is (x, y).
    static RecurrenceTerms of(T (*steps)[4], T x, T y) {
        for (T(*t)[4] = steps; t < steps + 3 && x.length; ++t) {
            const T upper = (*t)[0] * x + (*t)[1] * y, lower = (*t)[2] * x + (*t)[3] * y;
            const T turned[4] = {(*t)[3] * x - (*t)[1] * y, lower * x - upper * y, (*t)[1], upper};
            for (int k = 0; k < 4; ++k) (*t)[k] = turned[k];
        }
        const T *now = steps[0], *last = steps[1], *earlier = steps[2];
        RecurrenceTerms own;
        own.corner = now[1], own.corners = now[1] * last[1], own.crossed = now[1] * last[0];
        own.a = now[3] * last[1] + own.crossed;
        own.bottom = own.a * (last[3] * earlier[1] + last[1] * earlier[0]);
        const T drop = now[1] * earlier[1] * (last[0] * last[3] - last[1] * last[2]);
        own.top = own.bottom - (drop + drop) - (drop + drop);
        return own;
    }
};

// Its polynomials are in x, for n = first + scale * x, where `first` is 0 or the scale.
class Recurrence {
  public:
    static Recurrence in_floats(Step step, Bytes column, i64 first, i64 scale) {
        Polynomial steps[3][4];
        polynomials_of(steps[0], step, scale);
        for (int k = 0; k < 4; ++k) {
            if (first) steps[0][k] = steps[0][k].shifted(1);
            for (int i = 1; i < 3; ++i) steps[i][k] = steps[0][k].shifted(-1.0 * i / scale);
        }
        const Polynomial x = polynomial_of(column[0], 1, 1), y = polynomial_of(column[1], 1, 1);
        return Recurrence(RecurrenceTerms<Polynomial>::of(steps, x, y), x.length);
    }

    // The digits that a coefficient takes in `exactly`, or 0 if that would cost too much.
    static i64 exact_width(Step step, Bytes column, i64 first) {
        const i64 column_bits = max(column[0].n_bits(), column[1].n_bits());
        const i64 width = (4 * step.bound_bits(first + 3) + 8 * column_bits + 16) / DIGIT_BITS + 1;
        return width * step.n_terms() <= 2000 ? width : 0;
    }

    // The leading terms of a slow walk's discriminant cancel. Here each polynomial is one integer:
    // its value at a power of the base that keeps the coefficients apart.
    static Recurrence exactly(Step step, Bytes column, i64 first, i64 scale) {
        const i64 width = exact_width(step, column, first);
        Ball steps[3][4];
        for (int i = 0; i < 12; ++i) {
            const Ball offset = ball_of(first - i / 4);
            Ball& value = steps[i / 4][i % 4];
            for (i64 k = step.n_terms(); k--;) {
                value =
                    value.times_base(width) + value * offset + ball_of(step.coefficient(i % 4, k));
            }
        }
        const auto unpacked = [=](Ball packed) {
            return polynomial_from(
                (packed.top() + width - 1) / width * (packed.length > 0), scale, [=](i64 k) {
                    return carried(width, 0, NOTHING,
                                   [=](i64 i) { return packed.at(k * width + i); });
                });
        };
        const Ball x = ball_of(column[0]);
        const auto own = RecurrenceTerms<Ball>::of(steps, x, ball_of(column[1]));
        return Recurrence({unpacked(own.corner), unpacked(own.corners), unpacked(own.crossed),
                           unpacked(own.a), unpacked(own.bottom), unpacked(own.top)},
                          x.length);
    }

    // Whether the reference's `scale` is at most this much.
    static bool has_small_scale(Step step, Bytes column, i64 scale) {
        const ScratchScope scope;
        if (scale < 1) return false;
        return in_floats(step, column, 0, scale).has_roots_within(step, scale) ||
               (exact_width(step, column, 0) &&
                exactly(step, column, 0, scale).has_roots_within(step, scale));
    }

    INLINE bool never_moves() const { return !terms_.corner.length; }
    INLINE bool moves() const { return terms_.corner.leading_sign(); }

    bool oscillates() const {
        if (!terms_.a.length) return true;
        const i64 growth = terms_.top.length - terms_.bottom.length;
        const int sign = terms_.top.leading_sign();
        return terms_.a.leading_sign() && sign && growth > 2 * sign;
    }

    // Whether the `least_tail` at x = 0 is 1/2, for a walk that does not oscillate.
    bool is_steady() const {
        return terms_.bottom.is_positive() && (!terms_.top.length || terms_.top.is_positive());
    }

    // The `far_columns` at x = 0, for a walk that is steady there and reads `own`.
    void far_column(Ball* column, const Ball* own) const {
        const Ball sign = ball_of(i64{terms_.a.sign(0)});
        const Ball upper = sign * (terms_.corners + terms_.corners).constant();
        const Ball lower = sign * (terms_.a - terms_.crossed - terms_.crossed).constant();
        column[0] = is_turned_ ? own[0] * lower : own[1] * upper;
        column[1] = is_turned_ ? upper + own[1] * lower : own[1] * lower;
    }

  private:
    Recurrence(const RecurrenceTerms<Polynomial>& terms, bool is_turned)
        : terms_(terms), is_turned_(is_turned) {}

    bool has_roots_within(Step step, double scale) const {
        return has_small_roots(terms_.top) && has_small_roots(terms_.bottom) &&
               (has_factors_within(step, scale) || has_small_roots(terms_.top - terms_.bottom));
    }

    // The terms of top - bottom may cancel in floats, so this bounds its roots by those of its
    // factors. A `largest_size` is at most the fourth root of the degree times the largest root,
    // which by Fujiwara's bound is at most 2^(1/4) times the `largest_size`.
    bool has_factors_within(Step step, double scale) const {
        const double radius = scale / sqrt(sqrt(4.0 * step.n_terms())) - 2;
        if (step.fields[ROOT_BOUND] > radius || radius < 1) return false;
        Polynomial corner = terms_.corner;
        double factor = 1;
        for (i64 k = 0; k < corner.length; ++k, factor *= radius / 1.19 / scale) {
            corner.values[k] *= factor, corner.bounds[k] *= factor;
        }
        const bool has_its_degree = corner.normalised().length == terms_.corner.length;
        return has_its_degree && has_small_roots(corner);
    }

    RecurrenceTerms<Polynomial> terms_;
    bool is_turned_;  // whether the basis was changed, to end with the column
};

}  // namespace
}  // namespace modulon
