// Products in either kind of prime field on a GPU, behind one interface. The macro GOLDILOCKS
// chooses the kind. prime_fields.hpp is the CPU's twin.
//
//   Word        an element
//   product     Montgomery's product, which is canonical if its second factor is
//   encode      a constant in Montgomery form, so that `product` by it is a plain product
//   finish      the canonical form of a result
//   is_element  whether a word is below p

// The constants of a prime below 2^31. Goldilocks reads none.
typedef struct {
    u32 p, negative_inverse, r_squared;
} Field;

#if GOLDILOCKS

#include "field/kernels/goldilocks.cuh"
typedef u64 Word;

FN Word product(Word a, Word b, const Field* field) { return montgomery_multiply(a, b); }
FN Word encode(Word x, const Field* field) { return canonical(to_montgomery(x)); }
FN Word finish(Word x) { return canonical(x); }
FN bool is_element(Word x, const Field* field) { return x < GOLDILOCKS_P; }

#else

#include "field/kernels/modular.cuh"
typedef u32 Word;

FN Word product(Word a, Word b, const Field* field) {
    return montgomery_mul(a, b, field->p, field->negative_inverse);
}
FN Word encode(Word x, const Field* field) { return product(x, field->r_squared, field); }
FN Word finish(Word x) { return x; }
FN bool is_element(Word x, const Field* field) { return x < field->p; }

#endif
