// The status of an endless walk that reads one column, and an upper bound on its delta. The
// reference is cmf/walks/status.py. This decides only where that has no choice to make, and leaves
// the rest UNDECIDED. docs/developers/direction-search.md lists the cases.
#pragma once

#include "cmf/classifier/kernels/denominator.hpp"
#include "cmf/classifier/kernels/heads.hpp"
#include "cmf/classifier/kernels/recurrence.hpp"
#include "cmf/classifier/kernels/spectrum.hpp"
#include "cmf/classifier/kernels/trial_walk.hpp"

namespace modulon {
namespace {

constexpr double LOG_GAP_FACTOR = 6, SLOWEST = 0.68;  // GAP_FACTOR and SLOWEST of the reference
constexpr double MAX_ROW_BITS = 14000;                // as in cmf/fields/carrying.py
constexpr double GAP_BITS = 34;                       // the gap is computed to so many
// A limit is confirmed this far below the gap, and this far below p/q and 1. That is within the
// `negligible_error` of cmf/walks/values.py, by which the reference widens its enclosure.
constexpr double AGREED_BITS = 41.5, AMPLE_BITS = 542;
constexpr double FAST_BITS = 24;            // a fast walk's next sample is this far below its gap
constexpr double WIDE_SPECTRAL_GAP = 0.26;  // a quarter, with a margin for floats

struct Verdict {
    State state;
    // If the state is OK, no less than delta. If it is NEEDS_DIGITS, the bits that the limit needs.
    double bound = 0;
    bool is_tight = false;  // more precision would not lower the bound
};

// Its methods answer ENDLESS where they need more precision. A sample is a later value of the walk,
// as its distance from p/q times q.
class Classification {
  public:
    Classification(const Job& job, const Reading& reading)
        : job_(job),
          reading_(reading),
          size_(job.size()),
          depth_(job.settings.depth),
          forecast_(job.step, depth_),
          needed_bits_(job.step.bound_bits(1) + job.step.n_terms() + reading.bits() + 68) {}

    Verdict run() {
        if (size_ > 2) {
            trend_ = higher_order_trend();
            if (trend_ != UNKNOWN) return with_enough_digits();
            return {job_.eigenvalues ? UNDECIDED : NEEDS_SPECTRUM};
        }
        // Once a walk is steady, the bounds of its tail hold every later value. So a fast one need
        // go only a few steps past the depth.
        const double limit_bits = job_.limit.length ? ample_bits(0) - forecast_.settled_bits : 0;
        const double bits = 2 * GAP_BITS + max(limit_bits, 0.0);
        const double n_steps = 2 + 1.25 * bits * depth_ / max(forecast_.settled_bits, 1.0);
        if (n_steps < depth_ / 2) {
            const ScratchScope scope;
            trend_ = second_order_trend(depth_ + static_cast<i64>(n_steps));
            const Verdict verdict = trend_ == UNKNOWN ? Verdict{UNDECIDED} : with_enough_digits();
            if (verdict.state != UNDECIDED) return verdict;
        }
        trend_ = second_order_trend(2 * depth_);
        return with_enough_digits();
    }

  private:
    // The first precisions are guesses. One that is too low costs only another attempt.
    Verdict with_enough_digits() {
        const i64 most = exact_digits(job_.step, 2 * depth_);
        const double gap_bits = trend_ == STEADY ? forecast_.settled_bits : 0;
        const double likely_q_bits =
            max(1.5 * gap_bits, 0.05 * size_ * depth_ * job_.step.bound_bits(depth_));
        const double q_bits = min(enough(gap_bits), likely_q_bits);
        const double spare_bits = 400 + (job_.product.length ? 0 : 1.1 * forecast_.lost_bits);
        i64 precision = digits_for(1.02 * max(2 * q_bits, gap_bits) + spare_bits, most);
        i64 n_settled = digits_for(1.05 * gap_bits + 2 * spare_bits + 2 * AMPLE_BITS, most);
        bool by_column = size_ == 2 && gap_bits > 1.1 * ample_bits(0);
        Verdict course = {ENDLESS};  // as far as it does not depend on the denominator
        for (; precision; precision = doubled(precision, most), n_settled *= 2) {
            if (precision == most) n_settled = most;
            const ScratchScope scope;
            if (job_.product.length) {
                head_ = head_by_product(job_, reading_, precision, n_settled);
            } else if (course.state != ENDLESS) {
                refine_fraction(head_, job_, reading_, precision);
            } else if (by_column) {
                head_ = head_by_column(job_, reading_, precision, low_precision(2, 0));
                by_column = false;
            } else {
                head_ = head_by_rows(job_, reading_, precision, min(precision, n_settled));
            }
            if (head_.q.is_zero()) return {SMALL_DENOMINATOR};
            if (!head_.q.is_accurate(64)) continue;
            if (trend_ == CONSTANT) return {RATIONAL};
            if (course.state == ENDLESS) course = find_course();
            const Verdict verdict = course.state >= ENDLESS ? course : with_the_denominator(course);
            if (verdict.state != ENDLESS) return verdict;
        }
        return {UNDECIDED};
    }

    // The logarithm of the least q that keeps delta under the threshold, for an error of 2^-bits.
    double enough(double bits) const {
        const double exponent = 1 + job_.settings.threshold;
        return max(1.0, bits <= 0 ? 0 : exponent > 0 ? bits / exponent + 1 : -NOTHING);
    }

    // Enough to keep so many bits, beside those of the gap, over a multiple of the depth.
    i64 low_precision(double multiple, double bits) const {
        return digits_for(1.2 * multiple * forecast_.lost_bits + bits + 64, MAX_DIGITS);
    }

    Trend second_order_trend(i64 stop) {
        const Bytes column = job_.column(0);
        stop_ = stop;
        const Trend trend = trend_of(Recurrence::in_floats(job_.step, column, stop, stop));
        if (trend != UNKNOWN || !Recurrence::exact_width(job_.step, column, stop)) return trend;
        return trend_of(Recurrence::exactly(job_.step, column, stop, stop));
    }

    Trend trend_of(const Recurrence& recurrence) {
        if (recurrence.never_moves() || reading_.determinant().is_zero()) return CONSTANT;
        if (!(is_moving_ = recurrence.moves())) return UNKNOWN;
        if (recurrence.oscillates()) return OSCILLATING;
        if (!recurrence.is_steady()) return UNKNOWN;
        recurrence.far_column(far_, reading_.column);
        return STEADY;
    }

    // With one eigenvalue far above the others from early on, the reference's trial walk finds any
    // dominant q steady. It begins at a power of two, and may go to 8 times the depth.
    Trend higher_order_trend() {
        if (job_.eigenvalues) {
            const double reach = job_.eigenvalues->n_dominant == 1 ? 128 : 1024;
            const double bits = 1.2 * forecast_.lost_bits * reach / depth_;
            return trial_walk(job_, reading_, bits + 128 * forecast_.settled_bits / depth_ + 200);
        }
        const double gap = Spectrum(job_.step).gap_after(1);
        const double latest = i64{1} << (63 - __builtin_clzll(4 * depth_));
        spectral_bits_ = -log2(max(1 - gap, 0.25));
        if (gap < WIDE_SPECTRAL_GAP || latest < FIRST_TRIAL_DEPTH) return UNKNOWN;
        const double scale = 0.99 * min(gap * latest / 4, depth_ / 2.0);
        return has_small_scale(job_.step, scale) ? STEADY : UNKNOWN;
    }

    Verdict find_course() const {
        if (trend_ == STEADY || trend_ == UNSETTLING) return after_the_depth();
        return {trend_ == OSCILLATING ? NOT_CONVERGING : UNDECIDED};
    }

    Verdict with_the_denominator(Verdict verdict) const {
        const double bits = verdict.state == OK ? -verdict.bound : 0, wanted = enough(bits);
        const bool may_be_constant = size_ > 2 || !is_moving_;  // which would come before q = 1
        const Verdict if_whole = {may_be_constant ? UNDECIDED : SMALL_DENOMINATOR};
        if (head_.p.is_zero()) return if_whole;
        // Euclid's algorithm holds every digit between the two.
        if (fabs(head_.p.most() - head_.q.most()) > MAX_BITS) return {UNDECIDED};
        const Denominator q = Euclid(head_.p, head_.q).run(wanted);
        if (q.least < 0.5) {  // it may be 1
            if (head_.p.error != NOTHING || head_.q.error != NOTHING) return {ENDLESS};
            return q.is_found ? if_whole : Verdict{UNDECIDED};
        }
        if (verdict.state != OK) return verdict;
        if (q.least <= wanted && !q.is_found) return {ENDLESS};
        return {OK, -1 + max(bits, 0.0) / q.least + 1e-12, q.is_found || bits <= 0};
    }

    // For the state OK, `bound` is the least logarithm of the distance from p/q to the limit.
    Verdict after_the_depth() const {
        const i64 most = head_.n_digits;
        const double limit_bits = job_.limit.length ? checked_bits() - forecast_.settled_bits : 0;
        i64 precision = min(low_precision(1, max(limit_bits, 0.0)), most);
        for (; precision; precision = doubled(precision, most)) {
            const ScratchScope scope;
            if (const Verdict verdict = tail(precision); verdict.state != ENDLESS) return verdict;
        }
        return {ENDLESS};
    }

    Verdict tail(i64 precision) const {
        Row rows[3] = {Row(head_.moved, size_, precision), Row(head_.q_row, size_, precision),
                       general_row(size_, precision)};
        Ball entries[3][MAX_SIZE];
        Steps steps(job_.step, depth_, 1, stop_);
        const auto walk_on = [&](i64 n_steps) {
            const int n_rows = size_ == 2 ? 2 : 3;
            advance(rows, n_rows, steps, n_steps);
            for (int k = 0; k < n_rows; ++k) rows[k].read(entries[k]);
        };
        const auto sample = [&](const Ball* column) {
            return Ratio{head_.factor * dot(entries[0], column, size_),
                         dot(entries[1], column, size_)};
        };
        // `other` bounds the limit if the walk is 2 x 2, and is otherwise the value halfway.
        const i64 n_first = size_ == 2 ? stop_ - depth_ : (depth_ + 1) / 2;
        walk_on(n_first);
        const Ratio other = sample(size_ == 2 ? far_ : reading_.column);
        if (size_ > 2) walk_on(depth_ - n_first);
        const Ratio gap = sample(reading_.column);
        if (!gap.is_accurate(GAP_BITS)) return {ENDLESS};
        if (trend_ == UNSETTLING) return {UNSETTLED};
        if (!other.is_accurate(16)) return {UNDECIDED};

        const double rest = gap.change_to(other).most();
        bool has_settled;
        if (size_ == 2) {
            if (gap.bottom.is_negative() != other.bottom.is_negative()) {
                return {stop_ == 2 * depth_ && grows(gap, other) ? NOT_CONVERGING : UNDECIDED};
            }
            if (stop_ < 2 * depth_ && rest > 6 - GAP_BITS) return {UNDECIDED};
            const double spread = max(other.most() - gap.least(), gap.most() - other.least());
            has_settled =
                gap.is_negative() == other.is_negative() && spread < LOG_GAP_FACTOR - 0.01;
        } else if (job_.eigenvalues) {
            has_settled = other.change_to(gap).most() < log2(SLOWEST) - 0.001;
        } else {
            // A subdominant q falls behind the general row by the spectral gap at every step.
            const double lag =
                size_of(entries[2], size_) + size_of(head_.q_row, size_) - gap.bottom.least();
            has_settled = rest < -FAST_BITS && lag + 16 < depth_ * spectral_bits_ / 1.5;
            if (!has_settled) return {NEEDS_SPECTRUM};
        }
        if (job_.limit.length && (size_ == 2 || has_settled)) return with_the_limit(gap, rest);
        return {has_settled ? OK : UNDECIDED, gap.least() - head_.q.most()};
    }

    // Whether q/p tends to 0, given that q changes sign between the two bounds of the tail.
    bool grows(Ratio gap, Ratio far) const {
        const auto value = [&](Ratio x) {
            return Ratio{x.top + head_.p * x.bottom, head_.q * x.bottom};
        };
        const Ratio first = value(gap), second = value(far);
        return min(first.least(), second.least()) > needed_bits_ + 2 &&
               first.is_negative() != second.is_negative() && is_past_its_scale();
    }

    // Whether twice the depth is four times the scale of a 2 x 2 walk, as `is_conclusive` asks.
    // Before that, a limit may look like a number that is only very near to it.
    bool is_past_its_scale() const {
        return Recurrence::has_small_scale(job_.step, job_.column(0), depth_ / 2);
    }

    // The bits after the point to which a limit of this size is checked, however large the gap is.
    double ample_bits(double size) const {
        const double relative = max(AMPLE_BITS, needed_bits_ + 16) - min(size, 0.0);
        return min(max(relative, 16 - job_.settings.limit_resolution), 2.0 * MAX_BITS);
    }

    double checked_bits() const { return ample_bits(head_.p.log_middle() - head_.q.log_middle()); }

    Verdict with_the_limit(Ratio gap, double rest) const {
        const double gap_size = gap.least() - head_.q.most();
        const double wanted = max(checked_bits(), AGREED_BITS - gap_size);
        Ball limit = ball_of(job_.limit).times_base(job_.settings.limit_exponent);
        limit.error = job_.settings.limit_error;
        const double limit_size = max(limit.most(), 0.0);
        const i64 n_digits = digits_for(wanted + limit_size, INT32_MAX);
        const Ball p = head_.p.rounded(n_digits), q = head_.q.rounded(n_digits);
        // This is the limit minus the value at twice the depth.
        const Ratio miss = {(limit.rounded(n_digits) * q - p) * gap.bottom - gap.top,
                            q.rounded(8) * gap.bottom};
        if (miss.least() > gap_size + max(rest + (size_ == 2 ? 2 : 12), -16.0)) {
            return {NOT_CONVERGING};
        }
        if (miss.most() > -wanted) {
            if (miss.least() > -wanted - 8 || wanted > MAX_BITS) return {UNDECIDED};
            return {limit.error > -wanted - 8 ? NEEDS_DIGITS : ENDLESS, wanted + 64};
        }
        // A trial walk does not bound the scale, on which the reference's confirmation depends.
        const bool is_conclusive = size_ > 2 ? !job_.eigenvalues : is_past_its_scale();
        const bool is_narrow =
            rest < -FAST_BITS && (stop_ == 2 * depth_ || rest + gap_size < -checked_bits());
        return {is_conclusive && is_narrow ? OK : UNDECIDED, gap_size - LOG_ROUNDING};
    }

    const Job& job_;
    const Reading& reading_;
    const int size_;
    const i64 depth_;
    const Forecast forecast_;
    const double needed_bits_;  // as in `Convergence`, or more
    double spectral_bits_ = 0;  // which a step takes from the other solutions, or fewer
    Trend trend_ = UNKNOWN;
    bool is_moving_ = true;
    i64 stop_ = 2 * depth_;  // where the tail ends
    Ball far_[2];
    Head head_;
};

Verdict verdict_on(const Job& job) {
    const Reading reading(job);
    const bool is_small = job.step.n_terms() <= MAX_TERMS && fits(job.step, 2 * job.settings.depth);
    if (!is_small || !job.reads_one_column() || reading.bits() > MAX_ROW_BITS - 1)
        return {UNDECIDED};
    return Classification(job, reading).run();
}

}  // namespace
}  // namespace modulon
