// Arithmetic on the pieces of long integers, which a GPU kernel holds in one of two forms.
//
// In memory an integer is little-endian 32-bit words in two's complement. bigint/limbs.py calls
// those limbs, but here a limb has 28 bits, so that a hundred products can be summed in 64 bits
// without a carry. Limbs are signed, and the integer is their sum, each at its place.

#define LIMB_BITS 28
#define LIMB_MASK ((1 << LIMB_BITS) - 1)

// Returns sum + a b.
FN i64 add_product(i64 sum, i32 a, i32 b) {
#if BACKEND_CUDA
    // From plain C, a limb that is known to be positive gets a full 64-bit product.
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
    return sum;
#else
    return sum + (i64)a * b;
#endif
}

// Takes a limb in [0, 2^28) off the bottom of a running sum.
FN i32 take_limb(i64* sum) {
    const i32 limb = (i32)*sum & LIMB_MASK;
    *sum >>= LIMB_BITS;
    return limb;
}

// Reads a limb as the top one of a number in two's complement, and so in [-2^27, 2^27).
FN i32 signed_limb(i32 limb) { return (i32)((u32)limb << (32 - LIMB_BITS)) >> (32 - LIMB_BITS); }

// Returns the word that extends a number's sign: all ones if `top` is negative, or else zero.
FN u32 sign_word(u32 top) { return (u32)((i32)top >> 31); }

// Returns word `index` of a number, however far beyond its end.
FN u32 word_at(GLOBAL const u32* words, u32 n_words, u32 index) {
    return index < n_words ? words[index] : sign_word(words[n_words - 1]);
}

// Returns the 32 bits of a number from bit `bit` up.
FN u32 word_from(GLOBAL const u32* words, u32 n_words, u32 bit) {
    const u64 above = word_at(words, n_words, bit / 32 + 1);
    return (u32)((above << 32 | word_at(words, n_words, bit / 32)) >> bit % 32);
}

// Returns limb `index`, in [0, 2^28), of a thread's own words. It always reads two of them.
FN i32 limb_of(const u32* words, u32 index) {
    const u32 bit = LIMB_BITS * index;
    return (i32)(((u64)words[bit / 32 + 1] << 32 | words[bit / 32]) >> bit % 32) & LIMB_MASK;
}

// Returns the next word of x n + c, from those of x and c. The sum is at most
// (2^32 - 1)^2 + 2 (2^32 - 1), so it fits 64 bits.
FN u32 horner_word(u32 x, u32 n, u32 c, u32* carry) {
    const u64 sum = (u64)x * n + c + *carry;
    *carry = (u32)(sum >> 32);
    return (u32)sum;
}
