// What the degrees and the leading terms of a formula in 64-bit integers say of it.

typedef struct {
    i64 a_lead, b_lead;  // A and B. A is 0 in the alternating class.
    u32 a_terms, b_terms;
    bool has_double_root;  // whether A^2 + 4B is 0
    bool may_apply;        // false if the formula is of the factorial class, or plainly diverges
} LeadingTerms;

FN u32 count_terms(GLOBAL const i64* terms, u32 width) {
    while (width && !terms[width - 1]) --width;
    return width;
}

FN u64 magnitude(i64 x) { return x < 0 ? 0 - (u64)x : (u64)x; }

FN LeadingTerms leading_terms(GLOBAL const i64* a, u32 a_width, GLOBAL const i64* b, u32 b_width) {
    LeadingTerms f = {0, 0, count_terms(a, a_width), count_terms(b, b_width), false, false};
    if (!f.a_terms || !f.b_terms) return f;
    f.b_lead = b[f.b_terms - 1];
    if (f.b_terms == 2 * f.a_terms + 1) f.may_apply = f.b_lead > 0;
    if (f.b_terms != 2 * f.a_terms - 1) return f;
    f.a_lead = a[f.a_terms - 1];
    // The floor of A^2 / 4 is the product of the two halves of |A|, and fits if they are small.
    const u64 lower = magnitude(f.a_lead) / 2, upper = magnitude(f.a_lead) - lower;
    const bool is_far = f.b_lead > 0 || lower >> 32;
    f.may_apply = is_far || lower * upper >= magnitude(f.b_lead);
    f.has_double_root = !is_far && lower == upper && lower * upper == magnitude(f.b_lead);
    return f;
}

// A number below 2^22 in magnitude that is x modulo the prime. Most need no division.
FN float residue(i64 x, i32 prime) { return (float)(i32)(magnitude(x) >> 22 ? x % prime : x); }
