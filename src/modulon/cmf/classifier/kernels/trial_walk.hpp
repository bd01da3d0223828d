// The trial walk of cmf/walks/limits/trial_walk.py, for a walk whose eigenvalues leave its course
// open. It follows the reference while q is dominant and no test is close, and else gives up.
#pragma once

#include "cmf/classifier/kernels/job.hpp"

namespace modulon {
namespace {

// What is known of the course of a walk. UNSETTLING is the reference's "unknown", and COARSE says
// that more precision is needed to tell.
enum Trend { UNKNOWN, CONSTANT, OSCILLATING, STEADY, UNSETTLING, COARSE };

constexpr i64 FIRST_TRIAL_DEPTH = 64, LONG_TRIAL = 16, FADING_STEPS = 128, BASIS_BITS = 12;

// A row of no special form, which grows as the dominant eigenvalues do.
Row general_row(int size, i64 precision) {
    Ball entries[MAX_SIZE];
    for (int k = 0; k < size; ++k) entries[k] = ball_of(1 / (k + M_SQRT2), 0, NOTHING);
    return Row(entries, size, precision);
}

double size_of(const Ball* row, int size) {
    double most = NOTHING;
    for (int k = 0; k < size; ++k) most = max(most, row[k].most());
    return most;
}

class TrialWalk {
  public:
    TrialWalk(const Job& job, const Reading& reading, i64 precision)
        : job_(job),
          reading_(reading),
          rows_{Row(reading.rows[0], reading.size, precision),
                Row(reading.rows[1], reading.size, precision),
                general_row(reading.size, precision)},
          steps_(job.step, 0, 1, deepest(job)) {}

    static i64 deepest(const Job& job) { return job.eigenvalues->reach + MAX_SIZE + 1; }

    Trend run() {
        const Eigenvalues& known = *job_.eigenvalues;
        const i64 first = max(known.turning_depth, FIRST_TRIAL_DEPTH), reach = known.reach;
        const i64 last = first * (known.n_dominant == 1 ? 2 : LONG_TRIAL);
        if (last > reach) return UNKNOWN;
        Stop earlier = stop_at(first);
        double earlier_distance = -NOTHING;
        int n_rises = 0;  // doublings in a row that may have made |p/q| 1.3 times as large
        for (i64 depth = 2 * first, steady_from = first; depth <= reach; depth *= 2) {
            const Stop now = stop_at(depth);
            const double distance = distance_between(earlier.value, now.value);
            if (!is_accurate_) return COARSE;
            const double deficit = earlier.log_q_share - now.log_q_share;
            if (deficit + 5 > BASIS_BITS + log2(depth)) return UNKNOWN;
            // The reference asks whether each of these is negative.
            const double pace = log2(depth / 8) + now.second_distance - distance;
            const double slowing = now.variation - earlier.variation - log2(0.9);
            const double drift = distance - earlier_distance - log2(0.92);
            if (min(min(fabs(pace), fabs(slowing)), fabs(drift)) < 1e-4) return UNKNOWN;
            const bool slows = pace < 0 && slowing < 0;
            if (!slows || drift > 0) steady_from = depth;
            if (depth >= max(last, steady_from * (known.n_dominant == 1 ? 2 : 8))) {
                return steady_from <= job_.settings.depth ? STEADY : UNKNOWN;
            }
            const bool is_late = depth >= max<double>(4 * first, FADING_STEPS / known.gap);
            if (known.is_complex_pair && is_late && !slows) return OSCILLATING;
            n_rises = now.value.most() > earlier.value.least() + log2(1.3) ? n_rises + 1 : 0;
            if (depth >= LONG_TRIAL * first && !slows) {
                if (n_rises >= 3) return UNKNOWN;
                if (depth >= 4 * LONG_TRIAL * first) break;
            }
            earlier = now, earlier_distance = distance;
        }
        return UNSETTLING;
    }

  private:
    // The state of the walk at one depth. Distances are logarithms.
    struct Stop {
        Ratio value;
        double second_distance, variation = NOTHING;
        double log_q_share;  // of the general row
    };

    Stop stop_at(i64 depth) {
        Stop stop;
        stop.value = value_at(depth);
        Ball general[MAX_SIZE];
        rows_[2].read(general);
        stop.log_q_share = stop.value.bottom.least() - size_of(general, reading_.size);
        for (int k = 1; k <= reading_.size + 1; ++k) {
            const double distance = distance_between(stop.value, value_at(depth + k));
            stop.variation = log_sum(stop.variation, distance);
            if (k == 2) stop.second_distance = distance;
        }
        return stop;
    }

    Ratio value_at(i64 depth) {
        advance(rows_, 3, steps_, depth - depth_);
        depth_ = depth;
        Ball p_row[MAX_SIZE], q_row[MAX_SIZE];
        rows_[0].read(p_row), rows_[1].read(q_row);
        return {reading_.read(p_row), reading_.read(q_row)};
    }

    double distance_between(Ratio a, Ratio b) {
        const ScratchScope scope;
        const Ratio difference = {a.top * b.bottom - b.top * a.bottom, a.bottom * b.bottom};
        is_accurate_ &= difference.is_accurate(20);
        return difference.most();
    }

    const Job& job_;
    const Reading& reading_;
    Row rows_[3];
    Steps steps_;
    i64 depth_ = 0;
    bool is_accurate_ = true;
};

// `bits` is the precision to begin with.
Trend trial_walk(const Job& job, const Reading& reading, double bits) {
    if (!fits(job.step, TrialWalk::deepest(job))) return UNKNOWN;
    const i64 most = min<i64>(exact_digits(job.step, TrialWalk::deepest(job)), 1024);
    for (i64 precision = digits_for(bits, most); precision; precision = doubled(precision, most)) {
        const ScratchScope scope;
        if (const Trend trend = TrialWalk(job, reading, precision).run(); trend != COARSE) {
            return trend;
        }
    }
    return UNKNOWN;
}

}  // namespace
}  // namespace modulon
