// Computes with numbers of one double, or of two that are added (double-word arithmetic): 53 bits,
// or 102. Callers give a constant number of `words`, so that nothing is left of the second where
// there is one.

typedef struct {
    double high, low;  // the low word is at most half a unit in the last place of the high one
} Real;

// A Real for each lane, laid out for vectors.
typedef struct {
    double high[LANES], low[LANES];
} Lanes;

FN double times(double a, double b) { return fused(a, b, 0); }

// Returns the power of two that brings `norm` into [1, 2). It is NaN, and so nothing more is known
// of the walk, if the norm has all but overflowed, or is so small that FLOOR would not cover
// underflow.
FN double scale_for(double norm) {
    const u64 exponent = bits_of_double(norm) >> 52 & 2047;
    return double_from_bits(exponent - 523 < 2046 - 523 ? (2046 - exponent) << 52 : ~(u64)0);
}

FN Real real_of(double high, double low) {
    const Real x = {high, low};
    return x;
}

FN Real real_negated(Real x) { return real_of(-x.high, -x.low); }

FN Real real_scaled(Real x, double power_of_two) {
    return real_of(times(x.high, power_of_two), times(x.low, power_of_two));
}

FN Real real_chosen(bool first, Real a, Real b) {
    return real_of(first ? a.high : b.high, first ? a.low : b.low);
}

// Knuth's sum, which is exact.
FN Real two_sum(double a, double b) {
    const double sum = a + b, of_b = sum - a;
    return real_of(sum, (a - (sum - of_b)) + (b - of_b));
}

// a b + c. With two words the error is under 2^-106 (13 |a b| + 3 |c|), which counts as a rounding.
FN Real real_fused(u32 words, Real a, Real b, Real c) {
    if (words == 1) return real_of(fused(a.high, b.high, c.high), 0);
    const double product = times(a.high, b.high);
    const double rest = fused(a.low, b.high, fused(a.high, b.low, fused(a.high, b.high, -product)));
    const Real sum = two_sum(product, c.high);
    return two_sum(sum.high, sum.low + (rest + c.low));
}

FN Real real_times(u32 words, Real a, Real b) {
    const double product = times(a.high, b.high);
    if (words == 1) return real_of(product, 0);
    const double rest = fused(a.low, b.high, fused(a.high, b.low, fused(a.high, b.high, -product)));
    const double high = product + rest;
    return real_of(high, rest - (high - product));
}

// 1 / x to within four roundings.
FN Real real_inverse(u32 words, Real x) {
    const Real y = real_of(1 / x.high, 0);
    if (words == 1) return y;
    return real_fused(2, y, real_fused(2, real_negated(x), y, real_of(1, 0)), y);
}

FN Real closer_to_inverse_root(u32 words, Real half_x, Real y) {
    const Real minus_product = real_negated(real_times(words, half_x, y));
    return real_fused(words, y, real_fused(words, minus_product, y, real_of(0.5, 0)), y);
}

// 1 / sqrt(x) to within four roundings, for x of at least 2^-800, by Newton's method from a guess
// within 4%. Unlike a library's, it has the same bits everywhere.
FN Real real_inverse_root(u32 words, Real x) {
    const Real half_x = real_scaled(x, 0.5);
    Real y = real_of(double_from_bits(U64(0x5FE6EB50C7B537A9) - (bits_of_double(x.high) >> 1)), 0);
    y = closer_to_inverse_root(1, half_x, closer_to_inverse_root(1, half_x, y));
    y = closer_to_inverse_root(1, half_x, closer_to_inverse_root(1, half_x, y));
    return words == 1 ? y : closer_to_inverse_root(2, half_x, y);
}

// These need a Layout `at`, its `slots` and a `lane`. A slot's low word is `at.lows` further.
#define SLOT(slot) slots[(slot) * LANES + lane]
#define REAL_IN(high, low) real_of(high, at.words == 1 ? 0 : (low))
#define STORE(high_word, low_word, value)         \
    do {                                          \
        const Real stored = value;                \
        high_word = stored.high;                  \
        if (at.words == 2) low_word = stored.low; \
    } while (0)
#define GET(slot) REAL_IN(SLOT(slot), SLOT((slot) + at.lows))
#define PUT(slot, value) STORE(SLOT(slot), SLOT((slot) + at.lows), value)
#define GET_LANE(lanes) REAL_IN(lanes.high[lane], lanes.low[lane])
#define PUT_LANE(lanes, value) STORE(lanes.high[lane], lanes.low[lane], value)

FN double precision_of(Layout at) { return at.words == 1 ? 1 : SECOND_WORD; }

FN Real constant_of(Tape tape, u32 i) {
    return real_of(tape.constants[i], tape.constants[tape.code->n_constants + i]);
}

// Returns 1 / unit in two words, of which a record has only the high one.
FN Real inverse_unit_of(Layout at, GLOBAL const double* record) {
    const double inverse = record[at.inverse_unit];
    return real_of(inverse, times(fused(-inverse, record[at.unit], 1), inverse));
}

// Returns what a line of a tape makes of its operands. Bounds and margins need only the high words.
FN Real line_of(u32 words, u32 kind, Real a, Real b, Real c) {
    if (kind == ADD_MAGNITUDES)
        return real_of(fused(magnitude(a.high), magnitude(b.high), magnitude(c.high)), 0);
    if (kind == MARGIN) {
        const double rest = fused(-magnitude(a.high), magnitude(b.high), magnitude(c.high));
        return real_of(rest > 0 ? rest : 0, 0);
    }
    if (kind == MULTIPLY) return real_times(words, a, b);
    return real_fused(words, kind == SUBTRACT ? real_negated(a) : a, b, c);
}
