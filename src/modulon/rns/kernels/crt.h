// The steps of Chinese remaindering that work along one long integer. M is the primes' product.

// Limb j of M / p goes to target[j * stride]. `reciprocal` is floor(2^64 / p).
FN void divide_modulus(GLOBAL const u32* modulus, u32 n_limbs, u32 p, u64 reciprocal,
                       GLOBAL u32* target, u64 stride) {
    u32 remainder = 0;
    for (u32 j = n_limbs; j-- > 0;) {
        const u32 quotient = (u32)mul_high_u64((u64)remainder << 32 | modulus[j], reciprocal);
        remainder = modulus[j] - quotient * p;  // Barrett's quotient is at most one short.
        target[j * stride] = quotient + (remainder >= p);
        remainder -= remainder >= p ? p : 0;
    }
}

// Subtracts M from a two's complement number that is above `largest`. `negated` is -M.
FN void bring_into_range(GLOBAL u32* limbs, u32 n_limbs, GLOBAL const u32* largest,
                         GLOBAL const u32* negated) {
    u32 j = n_limbs - 1;
    if (limbs[j] >> 31) return;
    while (j > 0 && limbs[j] == largest[j]) --j;
    if (limbs[j] <= largest[j]) return;
    u64 carry = 0;
    for (j = 0; j < n_limbs; ++j) {
        carry += (u64)limbs[j] + negated[j];
        limbs[j] = (u32)carry;
        carry >>= 32;
    }
}
