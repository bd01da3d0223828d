// The three-term recurrence of a 2 x 2 walk that reads one column. The reference, which explains
// these names, is cmf/walks/limits/recurrence.py.
#pragma once

#include "cmf/classifier/kernels/polynomials.hpp"

namespace modulon {
namespace {

// Its polynomials are in x, for n = scale * (x + offset).
class Recurrence {
  public:
    Recurrence(Step step, Bytes column, double scale, double offset)
        : x_(polynomial_of(column[0], 1, 1)), y_(polynomial_of(column[1], 1, 1)) {
        Polynomial t[4];
        polynomials_of(t, step, scale);
        if (x_.length) {
            const Polynomial upper = t[0] * x_ + t[1] * y_, lower = t[2] * x_ + t[3] * y_;
            const Polynomial top_left = t[3] * x_ - t[1] * y_;
            t[2] = t[1], t[0] = top_left, t[1] = lower * x_ - upper * y_, t[3] = upper;
        }
        for (Polynomial& entry : t) entry = offset ? entry.shifted(offset) : entry;
        const auto earlier = [=](Polynomial p) { return p.shifted(-1 / scale); };
        const Polynomial before = earlier(t[1]);
        corner_ = t[1], corners_ = t[1] * before, crossed_ = t[1] * earlier(t[0]);
        a_ = t[3] * before + crossed_;
        bottom_ = a_ * earlier(a_);
        drop_ = t[1] * earlier(before * (t[0] * t[3] - t[1] * t[2]));
        drop_.exponent += 2;
        top_ = bottom_ - drop_;
    }

    INLINE bool never_moves() const { return !corner_.length; }
    INLINE bool moves() const { return corner_.leading_sign(); }

    bool oscillates() const {
        if (!a_.length) return true;
        const i64 growth = top_.length - bottom_.length;
        return a_.leading_sign() && top_.leading_sign() && growth > 2 * top_.leading_sign();
    }

    // Whether the `least_tail` at x = 0 is 1/2.
    bool is_steady() const { return bottom_.is_positive() && top_.is_positive(); }

    // Whether the reference's `scale` is at most this much. The determinant may cancel in floats,
    // so the roots of top - bottom are bounded by those of its factors.
    static bool has_small_scale(Step step, Bytes column, double scale) {
        const ScratchScope scope;
        const Recurrence own(step, column, scale, 0);
        const double radius = scale / sqrt(sqrt(own.drop_.length + 1)) - 2;
        if (step.fields[ROOT_BOUND] > radius || radius < 1) return false;
        Polynomial corner = own.corner_;
        double factor = 1;  // no root is 2^(1/4) times the `largest_size`, by Fujiwara's bound
        for (i64 k = 0; k < corner.length; ++k, factor *= radius / 1.19 / scale) {
            corner.values[k] *= factor, corner.bounds[k] *= factor;
        }
        const bool has_its_degree = corner.normalised().length == own.corner_.length;
        return has_its_degree && has_small_roots(corner) && has_small_roots(own.top_) &&
               has_small_roots(own.bottom_);
    }

    // The `far_columns` at x = 0, for a walk that is steady there and reads `own`.
    void far_column(Ball* column, const Ball* own) const {
        const Ball sign = ball_of(i64{a_.sign(0)});
        const Ball upper = sign * (corners_ + corners_).constant();
        const Ball lower = sign * (a_ - crossed_ - crossed_).constant();
        column[0] = x_.length ? own[0] * lower : own[1] * upper;
        column[1] = x_.length ? upper + own[1] * lower : own[1] * lower;
    }

  private:
    Polynomial x_, y_, corner_, corners_, crossed_, a_, top_, bottom_, drop_;
};

}  // namespace
}  // namespace modulon
