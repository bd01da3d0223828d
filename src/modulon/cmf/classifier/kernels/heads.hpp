// Takes a walk to its depth, in whichever way is cheapest.
#pragma once

#include "cmf/classifier/kernels/job.hpp"

namespace modulon {
namespace {

// A walk at its depth, where its two rows are R and S. They read p and q, up to a common factor.
struct Head {
    Ball p, q;
    // `moved` times `factor` is q R - p S, in which the digits of the limit have cancelled. It and
    // S need few digits, and have no more than `n_digits` that are right.
    Ball moved[MAX_SIZE], factor, q_row[MAX_SIZE];
    i64 n_digits;
};

// `n_settled` is how many digits are to be allowed for the cancellation.
Head head_from(const Reading& reading, const Ball (*rows)[MAX_SIZE], i64 n_settled) {
    Head head;
    head.factor = ball_of(i64{1}), head.n_digits = n_settled;
    head.p = reading.read(rows[0]), head.q = reading.read(rows[1]);
    const Ball p = head.p.rounded(n_settled), q = head.q.rounded(n_settled);
    for (int k = 0; k < reading.size; ++k) {
        head.q_row[k] = rows[1][k].rounded(n_settled);
        head.moved[k] = q * rows[0][k].rounded(n_settled) - p * head.q_row[k];
    }
    return head;
}

// A GPU has multiplied the steps.
Head head_by_product(const Job& job, const Reading& reading, i64 precision, i64 n_settled) {
    const int size = reading.size;
    Ball product[MAX_SIZE * MAX_SIZE], rows[2][MAX_SIZE];
    for (int k = 0; k < size * size; ++k) product[k] = ball_of(job.product[k], precision);
    for (int i = 0; i < 2; ++i) {
        for (int j = 0; j < size; ++j) rows[i][j] = dot(reading.rows[i], product + j, size, size);
    }
    return head_from(reading, rows, n_settled);
}

// Takes rows through the steps to the depth. With a stride of -1 they are columns.
void walk_to_the_depth(const Job& job, Ball (*rows)[MAX_SIZE], int n_rows, i64 stride,
                       i64 precision) {
    const i64 depth = job.settings.depth;
    Row walked[2];
    for (int i = 0; i < n_rows; ++i) walked[i] = Row(rows[i], job.size(), precision);
    Steps steps(job.step, stride > 0 ? 0 : depth - 1, stride, depth);
    Blocks blocks(steps, job.size(), depth, job.step.bound_bits(depth), n_rows * precision);
    while (const Matrix* matrix = blocks.next()) {
        for (int i = 0; i < n_rows; ++i) walked[i].times(*matrix);
    }
    for (int i = 0; i < n_rows; ++i) walked[i].read(rows[i]);
}

// Finds p and q again, with more digits, at half the cost of the rows.
void refine_fraction(Head& head, const Job& job, const Reading& reading, i64 precision) {
    Ball column[1][MAX_SIZE];
    for (int k = 0; k < reading.size; ++k) column[0][k] = reading.column[k];
    walk_to_the_depth(job, column, 1, -1, precision);
    head.p = dot(reading.rows[0], column[0], reading.size);
    head.q = dot(reading.rows[1], column[0], reading.size);
}

// A slow walk needs far fewer digits of its rows than of p and q.
Head head_by_rows(const Job& job, const Reading& reading, i64 precision, i64 n_settled) {
    const bool is_slow = precision > 3 * n_settled;
    Ball rows[2][MAX_SIZE];
    for (int k = 0; k < reading.size; ++k) {
        rows[0][k] = reading.rows[0][k], rows[1][k] = reading.rows[1][k];
    }
    walk_to_the_depth(job, rows, 2, 1, is_slow ? n_settled : precision);
    Head head = head_from(reading, rows, n_settled);
    if (is_slow) refine_fraction(head, job, reading, precision);
    return head;
}

// The product of the determinants of 2 x 2 matrices, each of which is rounded only once it is
// whole.
class Determinant {
  public:
    explicit Determinant(i64 n_digits)
        : pitch_(2 * n_digits + 3 * PADDING), digits_(zeros(4 * pitch_ + PADDING) + PADDING) {}

    void times(const Matrix& matrix) {
        const Numbers& entries = matrix.entries;
        const Numbers row = {digits_, pitch_, entries.length}, product = {row[2], pitch_, 0};
        for (i64 k = 0; k < row.length; ++k) row[0][k] = entries[3][k], row[1][k] = -entries[1][k];
        for (int j = 0; j < 2; ++j) memset(row[j] + row.length, 0, 8 * PADDING);
        i64 place = multiply(product, row, entries, 2, 0);
        i128 leading = 0;
        while (place && n_bits(leading) <= 64) {
            leading = leading * (1 << DIGIT_BITS) + static_cast<i64>(product[0][--place]);
        }
        mantissa_ = normalised(i128{mantissa_} * normalised(leading));
        exponent_ += DIGIT_BITS * place, ++count_;
    }

    // Each factor adds a relative error of under 5 / 2^MANTISSA_BITS.
    Ball ball() const {
        Ball mantissa = ball_of(mantissa_);
        mantissa.error = log2(5.0 * count_);
        return mantissa * ball_of(1.0, exponent_, NOTHING);
    }

  private:
    static constexpr int MANTISSA_BITS = 59;

    // Gives x that many bits, and moves the difference to the exponent.
    i64 normalised(i128 x) {
        const int shift = n_bits(x) - MANTISSA_BITS;
        exponent_ += shift;
        return static_cast<i64>(shift > 0 ? x >> shift : x * (i64{1} << -shift));
    }

    const i64 pitch_;
    double* const digits_;
    i64 mantissa_ = 1;
    i64 exponent_ = 0, count_ = 0;
};

// For a 2 x 2 walk, q R - p S is the determinant of the rows times the column turned by a right
// angle. So only the column needs the full precision, which halves the work.
Head head_by_column(const Job& job, const Reading& reading, i64 precision, i64 low_precision) {
    const i64 depth = job.settings.depth;
    const Ball unit[3] = {Ball(), ball_of(i64{1}), Ball()};
    // The column lies along one axis at least, so with the other axis it gives the whole product.
    const int other = reading.column[0].length != 0;
    Row columns[2] = {Row(reading.column, 2, precision), Row(unit + 1 - other, 2, low_precision)};
    Steps steps(job.step, depth - 1, -1, depth);
    const i64 step_bits = job.step.bound_bits(depth);
    Blocks blocks(steps, 2, depth, step_bits, precision);
    Determinant determinant(max(step_bits / DIGIT_BITS + 3, 2 * Blocks::DIGITS));
    while (const Matrix* matrix = blocks.next()) {
        columns[0].times(*matrix), columns[1].times(*matrix), determinant.times(*matrix);
    }
    Ball own[2], across[2];
    columns[0].read(own), columns[1].read(across);

    // All that follows is multiplied by the column's entry on the first axis, not to divide by it.
    const Ball factor = reading.column[!other], q = dot(reading.rows[1], own, 2);
    const Ball q_across = dot(reading.rows[1], across, 2);
    Head head;
    head.p = dot(reading.rows[0], own, 2) * factor, head.q = q * factor;
    head.q_row[other] = q_across * factor;
    head.q_row[!other] = q.rounded(low_precision) - q_across * reading.column[other];
    head.factor = determinant.ball() * reading.determinant() * factor * factor;
    head.moved[0] = reading.column[1], head.moved[1] = Ball() - reading.column[0];
    head.n_digits = low_precision;
    return head;
}

}  // namespace
}  // namespace modulon
