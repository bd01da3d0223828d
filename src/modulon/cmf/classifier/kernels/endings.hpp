// The status of a walk that meets a pole or a zero matrix, or that freezes. The reference is
// `measurements` in cmf/walks/measure.py, with `Walk.end`.
#pragma once

#include "cmf/classifier/kernels/job.hpp"
#include "cmf/classifier/kernels/recurrence.hpp"

namespace modulon {
namespace {

// Gives `status` if q is not 0 at this depth, and SMALL_DENOMINATOR if it is.
State unless_q_is_zero(const Job& job, i64 depth, State status) {
    Ball row[MAX_SIZE], column[MAX_SIZE];
    job.read_column(column, 1);
    if (!fits(job.step, depth)) return UNDECIDED;
    const i64 most = exact_digits(job.step, depth);
    for (i64 precision = 48; precision; precision = doubled(precision, most)) {
        const ScratchScope scope;
        job.read_row(row, 1);
        Row walked(row, job.size(), precision);
        Steps steps(job.step, 0, 1, depth);
        for (i64 n = 0; n < depth && !walked.is_zero(); ++n) walked.times(steps.next());
        walked.read(row);
        const Ball q = dot(row, column, job.size());
        if (q.is_accurate(1)) return status;
        if (q.most() < -1) return SMALL_DENOMINATOR;  // it is an integer
    }
    return UNDECIDED;
}

State ending(const Job& job) {
    const i64 depth = job.settings.depth, size = job.size();
    const i64 pole = job.step.fields[FIRST_POLE], zero = job.step.fields[FIRST_ZERO];
    const i64 singular = job.step.fields[FIRST_SINGULAR];
    const bool is_second_order = size == 2 && job.reads_one_column();
    const i64 freezing = is_second_order && singular != NEVER ? singular + 1 : NEVER;

    // The reference refuses a product of 2^33 bits before all else, and counts the scalar's too.
    const i64 n_bits = 64 * job.step.fields[N_LIMBS] + 18 * job.step.n_terms();
    if (2 * depth * size * size * ((size + 2) * n_bits + 4096) > i64{1} << 33) return UNDECIDED;

    if (pole < 2 * depth) return POLE;
    if (zero < depth) return SMALL_DENOMINATOR;
    if (freezing <= 2 * depth) {
        const State state = unless_q_is_zero(job, freezing, RATIONAL);
        return state == SMALL_DENOMINATOR ? unless_q_is_zero(job, depth, RATIONAL) : state;
    }
    if (min(pole, min(zero, freezing)) == NEVER) return ENDLESS;

    State last = pole <= min(zero, freezing) ? POLE
                 : zero < freezing           ? SMALL_DENOMINATOR
                                             : RATIONAL;
    if (is_second_order && last != RATIONAL) {
        if (job.step.n_terms() > MAX_TERMS) return UNDECIDED;
        const auto recurrence = Recurrence::in_floats(job.step, job.column(0), 0, 2 * depth);
        if (!recurrence.moves() || Reading(job).determinant().is_zero()) return UNDECIDED;
    }
    return unless_q_is_zero(job, depth, last);
}

}  // namespace
}  // namespace modulon
