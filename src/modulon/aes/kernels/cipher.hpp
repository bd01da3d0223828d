// The block cipher on the CPU: AES instructions where the instruction set has them, else bitsliced.
#pragma once

#include "aes/kernels/blocks.hpp"

namespace modulon {
namespace {

typedef u32 Word __attribute__((vector_size(16)));

INLINE Word rotate_columns(Word word, int bytes) {
    return word >> 8 * bytes | word << (32 - 8 * bytes);
}

INLINE void swap_bits(Word* a, Word* b, int distance, u32 mask) {
    const Word difference = (*a >> distance ^ *b) & mask;
    *a ^= difference << distance;
    *b ^= difference;
}

INLINE void transpose_bytes(Word* a, Word* b, Word* c, Word* d) {
    swap_bits(a, b, 8, 0x00FF00FF);
    swap_bits(c, d, 8, 0x00FF00FF);
    swap_bits(a, c, 16, 0x0000FFFF);
    swap_bits(b, d, 16, 0x0000FFFF);
}

#define KEY_MASKS
#include "aes/kernels/bitsliced.h"

// The keys of the cipher, or of the equivalent inverse cipher, as little-endian columns.
struct RoundKeys {
    u32 words[4 * (MAX_ROUNDS + 1)];
    u32 rounds;
};
static_assert(sizeof(RoundKeys) == ROUND_KEYS_BYTES);

// Uses the circuit, not a table, so that the key never forms an address.
u32 sub_word(u32 word) {
    Word bits[8];
    for (int i = 0; i < 8; i++) bits[i] = Word{word >> i};
    sbox(bits);
    u32 result = 0;
    for (int i = 0; i < 8; i++) result |= (bits[i][0] & 0x01010101) << i;
    return result;
}

INLINE u32 rotate_word(u32 word) { return word >> 8 | word << 24; }

INLINE u32 inverse_mix_column(u32 column) {
    column ^= double_bytes(double_bytes(column ^ swap_halves(column)));
    const u32 next = rotate_word(column), sums = column ^ next;
    return double_bytes(sums) ^ next ^ swap_halves(sums);
}

void expand_key(const u8* key, u32 key_words, RoundKeys& forward, RoundKeys& inverse) {
    const u32 rounds = forward.rounds = inverse.rounds = key_words + 6;
    memcpy(forward.words, key, 4 * key_words);
    for (u32 i = key_words, round_constant = 1; i < 4 * (rounds + 1); i++) {
        u32 word = forward.words[i - 1];
        if (i % key_words == 0) {
            word = sub_word(rotate_word(word)) ^ round_constant;
            round_constant = double_bytes(round_constant);
        } else if (key_words == 8 && i % 8 == 4) {
            word = sub_word(word);
        }
        forward.words[i] = forward.words[i - key_words] ^ word;
    }
    for (u32 i = 0; i < 4 * (rounds + 1); i++) {
        const u32 round = i / 4, word = forward.words[4 * (rounds - round) + i % 4];
        inverse.words[i] = round % rounds ? inverse_mix_column(word) : word;
    }
}

// Every key size has this many rounds before its last. `crypt` calls `after_round(r)` after each,
// so that a caller can interleave other work with the AES instructions.
constexpr int COMMON_ROUNDS = 9;

#if defined(X86_AES) || defined(ARM_AES)

template <bool INVERSE>
class Cipher {
  public:
    INLINE explicit Cipher(const RoundKeys& keys) : words(keys.words), rounds(keys.rounds) {}

    template <class V, int N, class Work>
    INLINE void crypt(V (&state)[N], Work after_round) const {
        first_rounds(state, after_round);
        later_rounds(state, after_round);
    }

    template <class V, int N, class Work>
    INLINE void first_rounds(V (&state)[N], Work after_round) const {
        whiten(state);
        middle_round(state, 1), after_round(0);
        middle_round(state, 2), after_round(1);
    }

    template <class V, int N, class Work>
    INLINE void later_rounds(V (&state)[N], Work after_round) const {
        UNROLL
        for (int round = 3; round <= COMMON_ROUNDS; round++) {
            middle_round(state, round);
            after_round(round - 1);
        }
        if (rounds > 10) {
            middle_round(state, 10), middle_round(state, 11);
            if (rounds > 12) middle_round(state, 12), middle_round(state, 13);
        }
        last_round(state);
    }

  private:
    const u32* words;
    u32 rounds;

    template <class V>
    INLINE V key(u32 round) const {
        return broadcast<V>(load<Block>(words + 4 * round));
    }

    template <class V, int N, class Change>
    INLINE void each(V (&state)[N], u32 round, Change change) const {
        const V round_key = key<V>(round);
        UNROLL
        for (V& v : state) v = change(v, round_key);
    }

#ifdef X86_AES
    template <class V, int N>
    INLINE void whiten(V (&state)[N]) const {
        each(state, 0, [](V v, V k) INLINED { return v ^ k; });
    }

    template <class V, int N>
    INLINE void middle_round(V (&state)[N], u32 round) const {
        each(state, round, [](V v, V k) INLINED { return INVERSE ? aesdec(v, k) : aesenc(v, k); });
    }

    template <class V, int N>
    INLINE void last_round(V (&state)[N]) const {
        each(state, rounds,
             [](V v, V k) INLINED { return INVERSE ? aesdeclast(v, k) : aesenclast(v, k); });
    }
#else
    // Arm's instruction adds a key first, so each round takes the key of the round before.
    static INLINE uint8x16_t add_and_substitute(Block v, Block k) {
        return INVERSE ? vaesdq_u8((uint8x16_t)v, (uint8x16_t)k)
                       : vaeseq_u8((uint8x16_t)v, (uint8x16_t)k);
    }

    template <int N>
    INLINE void whiten(Block (&)[N]) const {}

    template <int N>
    INLINE void middle_round(Block (&state)[N], u32 round) const {
        each(state, round - 1, [](Block v, Block k) INLINED {
            const uint8x16_t substituted = add_and_substitute(v, k);
            return (Block)(INVERSE ? vaesimcq_u8(substituted) : vaesmcq_u8(substituted));
        });
    }

    template <int N>
    INLINE void last_round(Block (&state)[N]) const {
        each(state, rounds - 1,
             [](Block v, Block k) INLINED { return (Block)add_and_substitute(v, k); });
        each(state, rounds, [](Block v, Block k) INLINED { return v ^ k; });
    }
#endif
};

#else

template <bool INVERSE>
class Cipher {
  public:
    explicit Cipher(const RoundKeys& keys) : keys(keys) {
        for (u32 round = 1; round < keys.rounds; round++) {
            u32 folded[4];
            for (int i = 0; i < 4; i++) folded[i] = fold_key_column(keys.words[4 * round + i]);
            for (int i = 0; i < SLICED_WORDS; i++) {
                masks[SLICED_WORDS * round + i] = Word{} | key_mask(folded, i);
            }
        }
    }

    ~Cipher() { wipe(masks); }

    template <int N, class Work>
    INLINE void crypt(Block (&blocks)[N], Work after_round) const {
        crypt_blocks(blocks, N);
        for (int round = 0; round < COMMON_ROUNDS; round++) after_round(round);
    }

  private:
    const RoundKeys& keys;
    Word masks[SLICED_WORDS * MAX_ROUNDS];

    // Block 4 i + l goes to lane l, as its block i.
    NOINLINE void crypt_blocks(Block* blocks, int count) const {
        Word state[SLICED_WORDS] = {};
        const Word first_key = load<Word>(keys.words);
        for (int i = 0; i < count; i++) {
            const Word block = (Word)blocks[i] ^ first_key;
            UNROLL
            for (int column = 0; column < 4; column++)
                state[8 * column + i / 4][i % 4] = block[column];
        }
        slice(state);
        sliced_rounds(state, masks, 1, keys.rounds, INVERSE);
        sub_bytes_shift_rows(state, INVERSE);
        unslice(state);
        const Word last_key = load<Word>(keys.words + 4 * keys.rounds);
        for (int i = 0; i < count; i++) {
            const Word* words = state + i / 4;
            const Word block = {words[0][i % 4], words[8][i % 4], words[16][i % 4],
                                words[24][i % 4]};
            blocks[i] = (Block)(block ^ last_key);
        }
    }
};

#endif

template <bool INVERSE, class V, int N>
INLINE void crypt(const Cipher<INVERSE>& cipher, V (&state)[N]) {
    cipher.crypt(state, [](int) {});
}

template <bool INVERSE>
INLINE Block crypt_block(const Cipher<INVERSE>& cipher, Block block) {
    Block state[1] = {block};
    crypt(cipher, state);
    return state[0];
}

}  // namespace
}  // namespace modulon
