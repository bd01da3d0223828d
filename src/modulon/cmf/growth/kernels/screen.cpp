// Runs curvature.h on a CPU. The screen takes a block of formulas through the primes together, so
// that those which are left always fill its vectors.
#include "device/kernels/host_prelude.hpp"
#include "device/native/simd.hpp"

namespace modulon {
namespace {

namespace scalar {
typedef float Lanes;
#include "cmf/growth/kernels/curvature.h"
}  // namespace scalar

namespace vector {
typedef float Lanes __attribute__((vector_size(VECTOR_BYTES)));
#include "cmf/growth/kernels/curvature.h"
}  // namespace vector

#include "cmf/growth/kernels/leading_terms.h"

constexpr u32 BLOCK = 512;
constexpr u32 LANES = VECTOR_BYTES / sizeof(float);

struct Candidate {
    const i64 *a, *b;
    u8* passed;
    LeadingTerms leading;
    u32 n_failures;
};

// Tries one prime on as many candidates as a vector has lanes, or fewer.
void try_prime(Candidate* candidates, u32 count, const i32* prime) {
    vector::Lanes a[MAX_TERMS / 2 + 1], b[MAX_TERMS];
    vector::Residues all = {a, b, 0, 0, {}, {}, {}};
    for (u32 lane = 0; lane < count; ++lane) {
        const Candidate& one = candidates[lane];
        const LeadingTerms& f = one.leading;
        while (all.a_terms < f.a_terms) a[all.a_terms++] = vector::Lanes{};
        while (all.b_terms < f.b_terms) b[all.b_terms++] = vector::Lanes{};
        for (u32 k = 0; k < f.a_terms; ++k) a[k][lane] = residue(one.a[k], *prime);
        for (u32 k = 0; k < f.b_terms; ++k) b[k][lane] = residue(one.b[k], *prime);
        all.a_lead[lane] = residue(f.a_lead, *prime);
        all.b_lead[lane] = residue(f.b_lead, *prime);
        all.has_double_root[lane] = f.has_double_root;
    }
    const vector::Lanes misfits = vector::misfit(all, vector::modulus_of(prime));
    for (u32 lane = 0; lane < count; ++lane) candidates[lane].n_failures += misfits[lane] != 0;
}

// Clears `passed` for the candidates that too many primes fail.
void try_primes(Candidate* candidates, u32 count, const i32* primes) {
    for (u32 i = 0; i < N_PRIMES && count; ++i) {
        for (u32 first = 0; first < count; first += LANES)
            try_prime(candidates + first, min(LANES, count - first), primes + 2 * i);
        u32 n_left = 0;
        for (u32 k = 0; k < count; ++k) {
            *candidates[k].passed = candidates[k].n_failures < FAILURES_TO_REJECT;
            if (*candidates[k].passed) candidates[n_left++] = candidates[k];
        }
        count = n_left;
    }
}

// `primes` has a row for each of N_PRIMES: the prime and its non-square.
void screen(u64 begin, u64 end, u8* passed, const i64* a, u32 a_width, const i64* b, u32 b_width,
            const i32* primes) {
    Candidate candidates[BLOCK];
    for (u64 row = begin; row < end;) {
        u32 count = 0;
        for (; row < end && count < BLOCK; ++row) {
            const i64 *own_a = a + row * a_width, *own_b = b + row * b_width;
            const LeadingTerms f = leading_terms(own_a, a_width, own_b, b_width);
            passed[row] = f.may_apply;
            if (f.may_apply && f.b_terms <= MAX_TERMS)
                candidates[count++] = {own_a, own_b, passed + row, f, 0};
        }
        try_primes(candidates, count, primes);
    }
}

// Tries good primes on one formula of any size, and returns true if too many fail. `residues` has a
// row for each prime: those of a, and then those of b.
bool rejects(u64 begin, u64 end, const float* residues, u32 a_terms, u32 b_terms,
             u32 has_double_root, const i32* primes) {
    u32 n_failures = 0;
    for (u64 i = begin; i < end && n_failures < FAILURES_TO_REJECT; ++i) {
        const float *a = residues + i * (a_terms + b_terms), *b = a + a_terms;
        const float a_lead = b_terms < 2 * a_terms ? a[a_terms - 1] : 0;
        const scalar::Residues f = {
            a, b, a_terms, b_terms, a_lead, b[b_terms - 1], (float)has_double_root};
        n_failures += scalar::misfit(f, scalar::modulus_of(primes + 2 * i)) != 0;
    }
    return n_failures == FAILURES_TO_REJECT;
}

}  // namespace

EXPORT_KERNELS(KERNEL(screen), KERNEL(rejects));

}  // namespace modulon
