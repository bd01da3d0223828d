// The test of reference.py, for CPUs and GPUs. Whoever includes it defines Lanes, which is a float
// or a vector of floats, with a formula in each lane.
//
// Residues are integers held in floats, of either sign and at most about half the prime. Below
// MAX_PRIME the least non-square is under 16, so no sum here reaches 2^24 and all are exact.

#define MAX_PRIME 1024
#define N_PRIMES 32
// A fraction with factorial reduction may still fail at a prime that divides the order of its
// monodromy. Without it, half of all primes fail or more.
#define FAILURES_TO_REJECT 3
// The screen passes a formula whose b has more terms.
#define MAX_TERMS 129

typedef struct {
    float prime, inverse, non_square;
} Modulus;

// u + v x, where x^2 is the non-square.
typedef struct {
    Lanes u, v;
} Pair;

// The residues of a formula, lowest power first. Each is below 2^22 in magnitude.
typedef struct {
    const Lanes* a;
    const Lanes* b;
    u32 a_terms, b_terms;
    Lanes a_lead, b_lead;
    Lanes has_double_root;  // 1 if A^2 + 4B is exactly 0, and otherwise 0
} Residues;

FN Modulus modulus_of(GLOBAL const i32* row) {
    const Modulus m = {(float)row[0], 1.0f / (float)row[0], (float)row[1]};
    return m;
}

FN Lanes reduced(Lanes x, Modulus m) {
    const float rounder = 12582912.0f;  // 1.5 * 2^23, in a sum with which no fraction is left
    return x - ((x * m.inverse + rounder) - rounder) * m.prime;
}

FN Pair reduced_pair(Lanes u, Lanes v, Modulus m) {
    const Pair pair = {reduced(u, m), reduced(v, m)};
    return pair;
}

// w x + y z
FN Pair two_products(Pair w, Pair x, Pair y, Pair z, Modulus m) {
    return reduced_pair(w.u * x.u + y.u * z.u + (w.v * x.v + y.v * z.v) * m.non_square,
                        w.u * x.v + w.v * x.u + y.u * z.v + y.v * z.u, m);
}

FN Pair product(Pair x, Pair y, Modulus m) {
    return reduced_pair(x.u * y.u + x.v * y.v * m.non_square, x.u * y.v + x.v * y.u, m);
}

// The polynomial at n + x.
FN Pair value_at(const Lanes* terms, u32 n_terms, float n, Pair zero, Modulus m) {
    Pair y = zero;
    for (u32 k = n_terms; k--;)
        y = reduced_pair(y.u * n + (y.v * m.non_square + terms[k]), y.v * n + y.u, m);
    return y;
}

// Is 0 in the lanes whose curvature fits, and in those for which the prime is bad.
FN Lanes misfit(Residues f, Modulus m) {
    const Lanes a_lead = reduced(f.a_lead, m), b_lead = reduced(f.b_lead, m), none = a_lead * 0.0f;
    const Pair zero = {none, none}, one = {none + 1.0f, none};
    Pair p_before = one, p = zero, q_before = zero, q = one, product_of_b = one;
    // Any whole period has the same trace, and this one keeps n small.
    for (float n = (1.0f - m.prime) * 0.5f; n < m.prime * 0.5f; n += 1.0f) {
        const Pair a = value_at(f.a, f.a_terms, n, zero, m);
        const Pair b = value_at(f.b, f.b_terms, n, zero, m);
        const Pair p_next = two_products(p, a, p_before, b, m);
        const Pair q_next = two_products(q, a, q_before, b, m);
        p_before = p, p = p_next, q_before = q, q = q_next;
        product_of_b = product(product_of_b, b, m);
    }
    const Pair trace = reduced_pair(p_before.u + q.u, p_before.v + q.v, m);
    const Pair square = product(trace, trace, m);
    const Lanes a_squared = reduced(a_lead * a_lead, m);
    const Pair error = reduced_pair(square.u * b_lead - product_of_b.u * a_squared,
                                    square.v * b_lead - product_of_b.v * a_squared, m);
    const Lanes discriminant = reduced(a_squared + b_lead * 4.0f, m) + f.has_double_root;
    return (error.u * error.u + error.v * error.v) * b_lead * discriminant;
}
