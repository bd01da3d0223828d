// Reduces long sums of products of residues, which are kept in 64 bits. R is 2^32.
#include "field/kernels/modular.cuh"

// [0, 2 p R) in, [0, p R) out. Four products fit the first range, and two more fit after a fold.
FN u64 fold(u64 sum, u32 p) { return (u64)reduce_once((u32)(sum >> 32), p) << 32 | (u32)sum; }

// [0, 2 p R) in, [0, p) out. Shoup's product with R undoes Montgomery's division. Its quotient
// (R one - r_squared) / p is exact, so it can be taken modulo R.
FN u32 residue_of(u64 sum, Modulus modulus) {
    const u32 divided =
        montgomery_reduce_lazy(fold(sum, modulus.p), modulus.p, modulus.negative_inverse);
    return shoup_mul(divided, modulus.one, modulus.r_squared * modulus.negative_inverse, modulus.p);
}
