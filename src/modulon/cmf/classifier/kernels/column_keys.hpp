// The key of a walk's column, for the search for a target. The reference is `key_of` in
// cmf/fields/column_keys.py.
//
// A key is its number of bits, and then `key_digits` digits for each entry.
#pragma once

#include "cmf/classifier/kernels/job.hpp"
#include "cmf/classifier/kernels/spectrum.hpp"

namespace modulon {
namespace {

// In the place of the number of bits, these say that there is no key, or that it is not known.
enum { NO_KEY = -1, UNKNOWN_KEY = -2 };
constexpr int KEY_BITS_PER_ENTRY = 192;

INLINE i64 key_digits(int size) { return KEY_BITS_PER_ENTRY * size / DIGIT_BITS + 2; }

INLINE i64 rounded_bits(double bits, int size) {
    const i64 whole = static_cast<i64>(max(0.0, min<double>(bits, KEY_BITS_PER_ENTRY * size)));
    return whole - whole % 8;
}

// Returns the number of bits, and writes the digits.
i32 key_of(i32* digits, const Ball* before, const Ball* after, int size) {
    double least = NOTHING, most = NOTHING;
    for (int k = 0; k < size; ++k) {
        least = max(least, after[k].least()), most = max(most, after[k].most());
    }
    if (most == NOTHING) return NO_KEY;
    int pivot = 0;
    while (after[pivot].most() < least + log2(0.618)) ++pivot;
    const Ball early = before[pivot], late = after[pivot];
    if (late.least() < most + log2(0.618)) return UNKNOWN_KEY;
    if (early.is_zero()) return NO_KEY;

    double least_change = NOTHING, most_change = NOTHING;
    for (int k = 0; k < size; ++k) {
        const Ball change = k == pivot ? Ball() : after[k] * early - before[k] * late;
        least_change = max(least_change, change.least());
        most_change = max(most_change, change.most());
    }
    if (!early.is_accurate(32) || !late.is_accurate(32)) return UNKNOWN_KEY;
    const i64 bits = rounded_bits(early.least() + late.least() - most_change - 4, size);
    if (bits != rounded_bits(early.most() + late.most() - least_change - 4, size)) {
        return UNKNOWN_KEY;
    }

    const i64 n_digits = bits / DIGIT_BITS + 4;
    const Ball inverse = reciprocal(late, n_digits), scale = ball_of(1.0, bits, NOTHING);
    // Balanced digits round to the nearest integer, and the reference adds 0.381966 and floors.
    const Ball offset = ball_of(0.381966 - 0.5, 0, NOTHING);
    for (int k = 0; k < size; ++k, digits += key_digits(size)) {
        const Ball ratio = (after[k].rounded(n_digits) * inverse).rounded(n_digits).middle();
        const double error = (after[k] - ratio * late).most() - late.least() + bits;
        const Ball entry = ratio * scale + offset;
        if (error > -22 || fabs(entry.at(-1)) > BASE / 2 - 4) return UNKNOWN_KEY;
        for (i64 i = 0; i < key_digits(size); ++i) digits[i] = static_cast<i32>(entry.at(i));
    }
    return static_cast<i32>(bits);
}

// Writes a key for each of the job's reading and those that follow it. `keys` must be zeros.
void write_keys(i32* keys, Job job, int n_readings) {
    const int size = job.size();
    const i64 depth = job.settings.depth, earlier = 3 * depth / 4,
              length = 1 + size * key_digits(size);
    for (int k = 0; k < n_readings; ++k) keys[k * length] = UNKNOWN_KEY;
    if (!fits(job.step, depth)) return;
    const i64 most = exact_digits(job.step, depth);
    const double bits = KEY_BITS_PER_ENTRY * size + 1.2 * Forecast(job.step, depth).lost_bits;
    i64 precision = digits_for(bits + 64, most);
    for (; precision; precision = doubled(precision, most)) {
        const ScratchScope scope;
        Row rows[2 * (MAX_SIZE + 1)];
        int wanted[MAX_SIZE + 1], count = 0;
        for (int k = 0; k < n_readings; ++k) {
            if (keys[k * length] == UNKNOWN_KEY) wanted[count++] = k;
        }
        if (!count) return;
        Ball before[MAX_SIZE], after[MAX_SIZE];
        for (int k = 0; k < 2 * count; ++k) {
            Job own = job;
            own.reading = job.reading[4 * size * wanted[k % count]];
            own.read_column(after, 0);
            rows[k] = Row(after, size, precision);
        }
        Steps steps(job.step, depth - 1, -1, depth);
        advance(rows, count, steps, depth - earlier);
        advance(rows, 2 * count, steps, earlier);
        for (int k = 0; k < count; ++k) {
            i32* key = keys + wanted[k] * length;
            rows[k].read(after), rows[count + k].read(before);
            key[0] = key_of(key + 1, before, after, size);
        }
    }
}

}  // namespace
}  // namespace modulon
