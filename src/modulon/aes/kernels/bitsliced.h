// Bitsliced AES rounds, in the common subset of C++, CUDA and OpenCL C. No address and no branch
// depends on the key or the data.
//
// Each 32-bit lane of 32 words holds 8 blocks. Plain, word 8 * column + block is a little-endian
// column. Sliced, word 8 * row + bit holds that bit for column c in byte c, block b in bit b.
//
// The includer supplies `Word`, rotate_columns(word, bytes), which rotates each lane to the right,
// transpose_bytes(a, b, c, d), and KEY_MASKS, the address space of the masks made by key_mask.

#include "aes/kernels/sbox.h"

#define SLICED_WORDS 32

// Doubles four elements of GF(2^8).
FN u32 double_bytes(u32 x) { return ((x & 0x7F7F7F7Fu) << 1) ^ ((x >> 7 & 0x01010101u) * 0x1B); }

FN u32 swap_halves(u32 x) { return x << 16 | x >> 16; }

// mix_columns adds m[r] to a term that reaches its output as 2 m[r] + m[r + 2]. That is the round
// key k when m[r] = (2 k[r] + k[r + 2]) / 5, and 1 / 5 = 0x52.
FN u32 fold_key_column(u32 column) {
    const u32 x2 = double_bytes(double_bytes(column) ^ swap_halves(column));
    const u32 x16 = double_bytes(double_bytes(double_bytes(x2)));
    return x2 ^ x16 ^ double_bytes(double_bytes(x16));
}

// Sliced word `index` of a folded round key, the same for all 8 blocks.
FN u32 key_mask(const u32* folded, u32 index) {
    u32 bits = 0;
    UNROLL
    for (int column = 0; column < 4; column++) bits |= (folded[column] >> index & 1) << 8 * column;
    return bits * 0xFF;
}

// Transposes the 8 x 8 bits found in the same byte of each 8 consecutive words.
FN void transpose_bits(Word* state) {
    UNROLL
    for (int level = 0; level < 3; level++) {
        const int distance = 1 << level;
        const Word zero = state[0] ^ state[0];
        const Word low = zero | (level == 0 ? 0x55555555u : level == 1 ? 0x33333333u : 0x0F0F0F0Fu);
        UNROLL
        for (int i = 0; i < SLICED_WORDS; i++) {
            if (i & distance) continue;
            const Word a = state[i], b = state[i + distance];
            state[i] = GATE(MUX, low, a, b << distance);
            state[i + distance] = GATE(MUX, low, a >> distance, b);
        }
    }
}

FN void slice(Word* state) {
    UNROLL
    for (int i = 0; i < 8; i++) {
        transpose_bytes(state + i, state + 8 + i, state + 16 + i, state + 24 + i);
    }
    transpose_bits(state);
}

FN void unslice(Word* state) {
    transpose_bits(state);
    UNROLL
    for (int i = 0; i < 8; i++) {
        transpose_bytes(state + i, state + 8 + i, state + 16 + i, state + 24 + i);
    }
}

FN void sub_bytes_shift_rows(Word* state, bool inverse) {
    UNROLL
    for (int row = 0; row < 4; row++) {
        Word* bits = state + 8 * row;
        if (inverse) {
            inverse_sbox(bits);
        } else {
            sbox(bits);
        }
        if (row == 0) continue;
        UNROLL
        for (int i = 0; i < 8; i++) bits[i] = rotate_columns(bits[i], inverse ? 4 - row : row);
    }
}

// Bit `bit` of twice the sliced byte, plus `a` and `b`.
FN Word double_and_add(const Word* bits, int bit, Word a, Word b) {
    const Word shifted = GATE(XOR3, bits[(bit + 7) & 7], a, b);
    return (0x1A >> bit & 1) ? shifted ^ bits[7] : shifted;
}

// MixColumns and AddRoundKey: t[r] = s[r] + s[r + 1] + m[r], out[r] = 2 t[r] + s[r + 1] + t[r + 2].
FN void mix_columns(Word* state, KEY_MASKS const Word* masks) {
    Word sums[SLICED_WORDS], mixed[SLICED_WORDS];
    UNROLL
    for (int i = 0; i < SLICED_WORDS; i++) {
        sums[i] = GATE(XOR3, state[i], state[(i + 8) & 31], masks[i]);
    }
    UNROLL
    for (int i = 0; i < SLICED_WORDS; i++) {
        mixed[i] = double_and_add(sums + (i & 24), i & 7, state[(i + 8) & 31], sums[(i + 16) & 31]);
    }
    UNROLL
    for (int i = 0; i < SLICED_WORDS; i++) state[i] = mixed[i];
}

// InvMixColumns is MixColumns after this: s[r] += 4 (s[r] + s[r + 2]).
FN void prepare_inverse_mix(Word* state) {
    UNROLL
    for (int row = 0; row < 2; row++) {
        Word* upper = state + 8 * row;
        Word* lower = upper + 16;
        Word sum[8];
        UNROLL
        for (int i = 0; i < 8; i++) sum[i] = upper[i] ^ lower[i];
        const Word carries = sum[6] ^ sum[7];
        const Word quadruple[8] = {
            sum[6],           carries,         sum[0] ^ sum[7], sum[1] ^ sum[6],
            sum[2] ^ carries, sum[3] ^ sum[7], sum[4],          sum[5]};
        UNROLL
        for (int i = 0; i < 8; i++) {
            upper[i] ^= quadruple[i];
            lower[i] ^= quadruple[i];
        }
    }
}

// Rounds first .. end - 1 of the cipher, or of the equivalent inverse cipher. Round r has its masks
// at SLICED_WORDS * r.
FN void sliced_rounds(Word* state, KEY_MASKS const Word* masks, u32 first, u32 end, bool inverse) {
    ROLLED
    for (u32 round = first; round < end; round++) {
        sub_bytes_shift_rows(state, inverse);
        if (inverse) prepare_inverse_mix(state);
        mix_columns(state, masks + SLICED_WORDS * round);
    }
}
