// Computes the terms a and b of a family's members from their numbers in a grid, with a member to a
// thread. inputs/family_terms.py is the reference.

// Sums are bounded in floats, whose rounding this leaves room for.
#define LARGEST 0x1p61f

// Adds up one polynomial in n, and returns a bound on its coefficients. `terms` has a row for each
// term: its factor, its power of n, and the exponent of each of the `parts`.
FN float evaluate(GLOBAL i64* sums, u32 width, GLOBAL const i64* terms, u32 n_terms,
                  const i64* parts, u32 n_parts) {
    for (u32 power = 0; power < width; ++power) sums[power] = 0;
    float bound = 0;
    for (; n_terms; --n_terms, terms += 2 + n_parts) {
        u64 value = terms[0];  // it may wrap, but only if the bound is passed
        float size = (float)terms[0];
        for (u32 k = 0; k < n_parts; ++k) {
            for (u32 left = (u32)terms[2 + k]; left; --left) {
                value *= (u64)parts[k];
                size *= (float)parts[k];
            }
        }
        sums[terms[1]] = (i64)((u64)sums[terms[1]] + value);
        bound += size < 0 ? -size : size;
    }
    return bound;
}

// `counts` has the number of values on each axis. `values` has a row for each, an axis after
// another: its numerator and its denominator, which is 0 if the value is too large.
KERNEL(THREADS, 1)
void members(GLOBAL i64* a, u32 a_width, GLOBAL i64* b, u32 b_width, GLOBAL u8* fit,
             GLOBAL const i64* places, u64 count, GLOBAL const i64* counts, u32 n_axes,
             GLOBAL const i64* values, u32 n_values, GLOBAL const i64* terms, u32 n_a_terms,
             u32 n_b_terms) {
    const u64 row = global_index();
    if (row >= count) return;
    i64 parts[2 * MAX_AXES];
    u64 place = places[row];
    bool is_usable = true;
    for (u32 axis = n_axes; axis--;) {
        const u64 radix = counts[axis], rest = place / radix;
        n_values -= (u32)radix;
        GLOBAL const i64* value = values + 2 * (n_values + place - rest * radix);
        parts[axis] = value[0];
        parts[n_axes + axis] = value[1];
        is_usable = is_usable && value[1];
        place = rest;
    }
    const u32 n_parts = 2 * n_axes;
    const float a_bound = evaluate(a + row * a_width, a_width, terms, n_a_terms, parts, n_parts);
    terms += n_a_terms * (2 + n_parts);
    const float b_bound = evaluate(b + row * b_width, b_width, terms, n_b_terms, parts, n_parts);
    fit[row] = is_usable && a_bound < LARGEST && b_bound < LARGEST;
}
