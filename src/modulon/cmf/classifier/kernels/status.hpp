// The status of an endless walk that reads one column, and an upper bound on its delta. The
// reference is cmf/walks/status.py. This decides only where that has no choice to make, and leaves
// the rest UNDECIDED. docs/developers/direction-search.md lists the cases.
#pragma once

#include "cmf/classifier/kernels/denominator.hpp"
#include "cmf/classifier/kernels/job.hpp"
#include "cmf/classifier/kernels/recurrence.hpp"
#include "cmf/classifier/kernels/spectrum.hpp"

namespace modulon {
namespace {

constexpr double LOG_GAP_FACTOR = 6;
constexpr double GAP_BITS = 50;     // the gap is computed to so many
constexpr double AGREED_BITS = 44;  // a limit is confirmed this far below the gap
constexpr double AMPLE_BITS = 520;  // and this far below 1
constexpr double LEAST_SPECTRAL_GAP = 0.26;

struct Verdict {
    State state;
    // If the state is OK, no less than delta. If it is NEEDS_DIGITS, the bits that the limit needs.
    double bound = 0;
    bool is_tight = false;  // more precision would not lower the bound
};

// A later value of the walk, which is `moved` / (q `later_q`) from p/q.
struct Sample {
    Ball moved, later_q;

    bool is_accurate(double bits) const {
        return moved.is_accurate(bits) && later_q.is_accurate(bits);
    }
    // The other sample's distance minus this one's, over this one's, is the first over the second.
    Sample to(Sample other) const {
        return {other.moved * later_q - moved * other.later_q, moved * other.later_q};
    }
    double most() const { return moved.most() - later_q.least(); }
    double least() const { return moved.least() - later_q.most(); }
    bool is_negative() const { return moved.is_negative() != later_q.is_negative(); }
};

class Classification {
  public:
    explicit Classification(const Job& job)
        : job_(job), size_(job.size()), depth_(job.settings.depth), forecast_(job.step, depth_) {
        job.read_column(column_, 0);
        double reading_bits = 0;
        for (int k = 0; k < 2; ++k) job.read_row(rows_[k], k);
        for (int k = 0; k < size_; ++k) {
            for (Ball x : {rows_[0][k], rows_[1][k], column_[k]}) {
                reading_bits = max(reading_bits, x.most());
            }
        }
        needed_bits_ = job.step.bound_bits(1) + job.step.n_terms() + reading_bits + 68;
    }

    Verdict run() {
        const Trend trend = size_ == 2 ? second_order_trend() : higher_order_trend();
        if (trend == UNKNOWN && size_ > 2) return {UNDECIDED};
        const i64 most = exact_digits(job_.step, 2 * depth_);
        const double gap_bits = trend == STEADY ? forecast_.settled_bits : 0;
        const double first_bits = max(2 * min(enough(gap_bits), 1.5 * gap_bits), gap_bits);
        const double lost_bits = job_.product.length ? 0 : 1.1 * forecast_.lost_bits;
        precision_ = digits_for(1.02 * first_bits + lost_bits + 400, most);
        for (; precision_; precision_ = doubled(precision_, most)) {
            const ScratchScope scope;
            walk_to_the_depth();
            if (q_.is_zero()) return {SMALL_DENOMINATOR};
            if (!q_.is_accurate(64)) continue;
            if (trend == CONSTANT) return {RATIONAL};
            if (const Verdict verdict = attempt(trend); verdict.state != ENDLESS) return verdict;
        }
        return {UNDECIDED};
    }

  private:
    enum Trend { UNKNOWN, CONSTANT, OSCILLATING, STEADY };

    // The logarithm of the least q that keeps delta under the threshold, for an error of 2^-bits.
    double enough(double bits) const {
        const double exponent = 1 + job_.settings.threshold;
        return max(1.0, bits <= 0 ? 0 : exponent > 0 ? bits / exponent + 1 : -NOTHING);
    }

    Trend second_order_trend() {
        const Recurrence recurrence(job_.step, job_.column(0), 2 * depth_, 1);
        if (recurrence.never_moves() || job_.has_dependent_rows()) return CONSTANT;
        if (!recurrence.moves()) return is_moving_ = false, UNKNOWN;
        if (recurrence.oscillates()) return OSCILLATING;
        if (!recurrence.is_steady()) return UNKNOWN;
        recurrence.far_column(far_, column_);
        return STEADY;
    }

    // The reference's trial walk begins at a power of two, and may go to 8 times the depth.
    i64 last_trial_depth() const { return i64{1} << (63 - __builtin_clzll(4 * depth_)); }

    Trend higher_order_trend() {
        const Spectrum spectrum(job_.step);
        const bool is_pair = spectrum.is_complex_pair();
        const double gap = spectrum.gap_after(1 + is_pair), last = last_trial_depth();
        spectral_bits_ = -log2(max(1 - gap, 0.25));
        if (gap < LEAST_SPECTRAL_GAP || last < (is_pair ? 512 : 64)) return UNKNOWN;
        const double scale = is_pair ? gap * last / 8 / 2.4 : min(gap * last / 4, depth_ / 2.0);
        if (!has_small_scale(job_.step, 0.99 * scale)) return UNKNOWN;
        return !is_pair ? STEADY : is_circling() ? OSCILLATING : UNKNOWN;
    }

    // Whether q, in a row that went so many steps beside one of no special form, follows the
    // dominant eigenvalues. `growth` is how many bits the row gained on that other one.
    bool is_dominant(const Ball* row, Ball q, double growth, i64 n_steps) const {
        return size_of(row) - q.least() - growth + 16 < n_steps * spectral_bits_ / 1.5;
    }

    double size_of(const Ball* row) const {
        double size = NOTHING;
        for (int k = 0; k < size_; ++k) size = max(size, row[k].most());
        return size;
    }

    Row general_row(i64 precision) const {
        Ball entries[MAX_SIZE];
        for (int k = 0; k < size_; ++k) entries[k] = ball_of(1 / (k + M_SQRT2), 0, NOTHING);
        return Row(entries, size_, precision);
    }

    // Whether the reference's last doubling but one finds that p/q has not slowed down.
    bool is_circling() const {
        const i64 last = last_trial_depth(), stops[3] = {last / 2, last, last + 2};
        const i64 most = exact_digits(job_.step, last);
        i64 precision = digits_for(1.2 * forecast_.lost_bits * last / depth_ + 200, most);
        for (; precision; precision = doubled(precision, most)) {
            const ScratchScope scope;
            Row rows[3] = {Row(rows_[0], size_, precision), Row(rows_[1], size_, precision),
                           general_row(precision)};
            Steps steps(job_.step, 0, 1, stops[2]);
            Sample values[3];
            Ball entries[3][MAX_SIZE];
            for (i64 k = 0; k < 3; ++k) {
                advance(rows, 3, steps, stops[k] - (k ? stops[k - 1] : 0));
                for (int i = 0; i < 3; ++i) rows[i].read(entries[i]);
                values[k] = {dot(entries[0], column_, size_), dot(entries[1], column_, size_)};
            }
            const Sample far = values[1].to(values[0]), near = values[1].to(values[2]);
            if (!far.is_accurate(8) || !near.is_accurate(8)) continue;
            const double growth = size_of(entries[1]) - size_of(rows_[1]) - size_of(entries[2]);
            return near.least() > -16 && log2(last / 2) + near.least() > 2.1 + far.most() &&
                   is_dominant(entries[1], values[2].later_q, growth, last / 2);
        }
        return false;
    }

    void walk_to_the_depth() {
        if (job_.product.length) {
            Ball product[MAX_SIZE * MAX_SIZE];
            for (int k = 0; k < size_ * size_; ++k)
                product[k] = ball_of(job_.product[k], precision_);
            for (int k = 0; k < 2 * size_; ++k) {
                heads_[k / size_][k % size_] =
                    dot(rows_[k / size_], product + k % size_, size_, size_);
            }
        } else {
            Row rows[2] = {Row(rows_[0], size_, precision_), Row(rows_[1], size_, precision_)};
            Steps steps(job_.step, 0, 1, depth_);
            advance(rows, 2, steps, depth_);
            for (int k = 0; k < 2; ++k) rows[k].read(heads_[k]);
        }
        p_ = dot(heads_[0], column_, size_), q_ = dot(heads_[1], column_, size_);
    }

    // Gives the state ENDLESS if the precision is too low.
    Verdict attempt(Trend trend) {
        Verdict verdict = {trend == OSCILLATING ? NOT_CONVERGING : UNDECIDED};
        if (trend == STEADY) verdict = after_the_depth();
        if (verdict.state == ENDLESS || verdict.state == NEEDS_DIGITS) return verdict;

        const double bits = verdict.state == OK ? -verdict.bound : 0, wanted = enough(bits);
        const Denominator q = Euclid(p_, q_).run(wanted);
        if (q.least < 0.5) {  // it may be 1
            if (p_.error != NOTHING || q_.error != NOTHING) return {ENDLESS};
            const bool is_constant = size_ > 2 || !is_moving_;  // perhaps, and that comes first
            return {q.is_found && !is_constant ? SMALL_DENOMINATOR : UNDECIDED};
        }
        if (verdict.state != OK) return verdict;
        if (q.least <= wanted && !q.is_found) return {ENDLESS};
        return {OK, -1 + max(bits, 0.0) / q.least + 1e-12, q.is_found || bits <= 0};
    }

    // Follows the walk to twice the depth. For the state OK, `bound` is the least logarithm that
    // the distance from p/q to the limit can have.
    Verdict after_the_depth() const {
        // The leading digits cancel here, once, so the later steps need few.
        Ball moved[MAX_SIZE];
        for (int k = 0; k < size_; ++k) moved[k] = q_ * heads_[0][k] - p_ * heads_[1][k];
        double limit_bits = 0;
        if (job_.limit.length) limit_bits = max(0.0, wanted_bits() - forecast_.settled_bits);
        i64 precision = digits_for(1.2 * forecast_.lost_bits + limit_bits + 100, precision_);
        for (; precision; precision = doubled(precision, precision_)) {
            const ScratchScope scope;
            const Verdict verdict = tail(moved, precision);
            if (verdict.state != ENDLESS) return verdict;
        }
        return {ENDLESS};
    }

    Verdict tail(const Ball* moved, i64 precision) const {
        Row rows[3] = {Row(moved, size_, precision), Row(heads_[1], size_, precision),
                       general_row(precision)};
        Ball entries[3][MAX_SIZE];
        Steps steps(job_.step, depth_, 1, 2 * depth_);
        const auto walk_on = [&](i64 n_steps) {
            const int n_rows = size_ == 2 ? 2 : 3;
            advance(rows, n_rows, steps, n_steps);
            for (int k = 0; k < n_rows; ++k) rows[k].read(entries[k]);
        };
        const auto sample = [&](const Ball* column) {
            return Sample{dot(entries[0], column, size_), dot(entries[1], column, size_)};
        };
        // `other` bounds the limit if the walk is 2 x 2, and is otherwise the value halfway.
        Sample other;
        const i64 n_first = size_ == 2 ? depth_ : (depth_ + 1) / 2;
        walk_on(n_first);
        other = sample(size_ == 2 ? far_ : column_);
        if (size_ > 2) walk_on(depth_ - n_first);
        const Sample gap = sample(column_);
        if (!gap.is_accurate(GAP_BITS)) return {ENDLESS};
        if (!other.is_accurate(16)) return {UNDECIDED};

        const double rest = gap.to(other).most();  // over the gap
        if (size_ == 2) {
            if (gap.later_q.is_negative() != other.later_q.is_negative()) {
                return {grows(gap, other) ? NOT_CONVERGING : UNDECIDED};
            }
        } else {
            const double growth = size_of(entries[1]) - size_of(heads_[1]) - size_of(entries[2]);
            if (rest > -24 || !is_dominant(entries[1], gap.later_q, growth, depth_)) {
                return {UNDECIDED};
            }
        }
        if (job_.limit.length) return with_the_limit(gap, rest);
        const double spread = max(other.most() - gap.least(), gap.most() - other.least());
        const bool has_settled =
            gap.is_negative() == other.is_negative() && spread < LOG_GAP_FACTOR - 0.01;
        return {has_settled ? OK : UNDECIDED, gap.least() - q_.most()};
    }

    // Whether q/p tends to 0, given that q changes sign between the two bounds of the tail.
    bool grows(Sample gap, Sample far) const {
        const auto value = [&](Sample x) {
            return Sample{x.moved + p_ * x.later_q, q_ * x.later_q};
        };
        const Sample first = value(gap), second = value(far);
        return min(first.least(), second.least()) > needed_bits_ + 2 &&
               first.is_negative() != second.is_negative() &&
               Recurrence::has_small_scale(job_.step, job_.column(0), 2 * depth_);
    }

    // The bits after the point to which a limit is checked, however large the gap is.
    double wanted_bits() const {
        const double size = min(0.0, p_.log_middle() - q_.log_middle());
        const double own = max(needed_bits_ - size, -job_.settings.limit_resolution);
        return min(max(AMPLE_BITS, own + 16), 1e6);
    }

    Verdict with_the_limit(Sample gap, double rest) const {
        const Settings& settings = job_.settings;
        const double gap_size = gap.least() - q_.most();
        const double wanted = max(wanted_bits(), AGREED_BITS - gap_size);
        Ball limit = ball_of(job_.limit).times_base(settings.limit_exponent);
        limit.error = settings.limit_error;
        limit = limit.from_place(place_of(-wanted - 16));
        // The limit minus the value at twice the depth.
        const Sample miss = {(limit * q_ - p_) * gap.later_q - gap.moved, q_ * gap.later_q};
        if (miss.least() > gap_size + max(rest + (size_ == 2 ? 2 : 12), -16.0)) {
            return {NOT_CONVERGING};
        }
        if (miss.most() > -wanted) {
            if (miss.least() > -wanted - 8) return {UNDECIDED};
            return limit.error > -wanted - 8 ? Verdict{NEEDS_DIGITS, wanted + 64}
                                             : Verdict{ENDLESS};
        }
        const bool is_conclusive =
            size_ > 2 || Recurrence::has_small_scale(job_.step, job_.column(0), 2 * depth_);
        return {is_conclusive && rest < -24 ? OK : UNDECIDED, gap_size - LOG_ROUNDING};
    }

    const Job& job_;
    const int size_;
    const i64 depth_;
    const Forecast forecast_;
    Ball rows_[2][MAX_SIZE], column_[MAX_SIZE], far_[2];
    double needed_bits_;    // as in `Convergence`, or more
    double spectral_bits_;  // which a step takes from the other solutions, or fewer
    bool is_moving_ = true;

    i64 precision_;
    Ball heads_[2][MAX_SIZE], p_, q_;  // the rows at the depth, and what they read
};

Verdict verdict_on(const Job& job) {
    const i64 last = (job.size() == 2 ? 2 : 4) * job.settings.depth + 2;
    if (!job.reads_one_column() || job.step.n_terms() > MAX_TERMS || !job.step.fits(last)) {
        return {UNDECIDED};
    }
    return Classification(job).run();
}

}  // namespace
}  // namespace modulon
