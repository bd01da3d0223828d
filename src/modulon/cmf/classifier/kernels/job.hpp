// What Python says of a batch and of each walk in it, and what a kernel may answer.
#pragma once

#include "cmf/classifier/kernels/walk.hpp"

namespace modulon {
namespace {

// cmf/classifier/jobs.py explains these.
enum State {
    UNDECIDED,
    OK,
    POLE,
    SMALL_DENOMINATOR,
    RATIONAL,
    NOT_CONVERGING,
    UNSETTLED,
    ENDLESS,
    NEEDS_DIGITS,
    NEEDS_SPECTRUM
};

// The work grows as the square of the precision. Beyond this, FLINT's product tree is faster.
constexpr i64 MAX_DIGITS = 12000, MAX_BITS = MAX_DIGITS * DIGIT_BITS;

// backends/cpu.py has the same fields.
struct Settings {
    i64 count, size, depth;
    i64 reading_bytes;  // of each integer of a reading: two rows, and then two columns
    i64 product_bytes;  // of each entry of a product to the depth, if those are given
    // The limit, if it has any bytes, is an integer times BASE^limit_exponent.
    i64 limit_bytes, limit_exponent;
    double limit_error, limit_resolution;  // logarithms
    double threshold;                      // a delta below it needs only to be shown to be so
};

// What the reference's `Spectrum` says of a step. jobs.py has the same fields.
struct Eigenvalues {
    i64 turning_depth, n_dominant, is_complex_pair;
    i64 reach;  // the greatest power of two to which the walk is cheap
    double gap;
};

struct Job {
    Settings settings;
    Step step;
    Bytes reading;
    Step way;  // a constant matrix by which the rows are multiplied first, if it has any fields
    Bytes product, limit;
    const Eigenvalues* eigenvalues;  // or null

    INLINE int size() const { return step.size; }
    INLINE Bytes column(int which) const { return reading[(2 + which) * size()]; }

    bool reads_one_column() const {
        return !memcmp(column(0).bytes, column(1).bytes, size() * reading.length);
    }

    void read_column(Ball* entries, int which) const {
        for (int k = 0; k < size(); ++k) entries[k] = ball_of(column(which)[k]);
    }

    void read_row(Ball* entries, int which) const {
        Ball own[MAX_SIZE];
        for (int k = 0; k < size(); ++k) entries[k] = own[k] = ball_of(reading[which * size() + k]);
        for (int j = 0; j < size() && way.fields; ++j) {
            entries[j] = Ball();
            for (int i = 0; i < size(); ++i) {
                entries[j] = entries[j] + own[i] * ball_of(way.coefficient(i * size() + j, 0));
            }
        }
    }
};

// The rows and the column of a walk that reads one.
struct Reading {
    const int size;
    Ball rows[2][MAX_SIZE], column[MAX_SIZE];

    explicit Reading(const Job& job) : size(job.size()) {
        job.read_row(rows[0], 0), job.read_row(rows[1], 1), job.read_column(column, 0);
    }

    Ball read(const Ball* row) const { return dot(row, column, size); }
    // This is for a 2 x 2 walk.
    Ball determinant() const { return rows[0][0] * rows[1][1] - rows[0][1] * rows[1][0]; }

    double bits() const {
        double most = 0;
        for (int k = 0; k < size; ++k) {
            most = max(max(most, column[k].most()), max(rows[0][k].most(), rows[1][k].most()));
        }
        return most;
    }
};

// A precision at which a walk to this depth rounds nothing, or else MAX_DIGITS.
i64 exact_digits(Step step, i64 depth) {
    return min(MAX_DIGITS, (depth + 1) * (step.bound_bits(depth) + 3) / DIGIT_BITS + 256);
}

// The next precision to try, or 0 if the last one was the most.
INLINE i64 doubled(i64 precision, i64 most) {
    return precision < most ? min(2 * precision, most) : 0;
}

INLINE i64 digits_for(double bits, i64 most) {
    return static_cast<i64>(min<double>(bits / DIGIT_BITS + 6, most));
}

}  // namespace
}  // namespace modulon
