// The block cipher on a GPU. Each thread carries BLOCKS blocks, and each warp works either from
// tables or bitsliced. The hybrid has warps of both kinds: table lookups saturate shared memory and
// leave the logic pipe idle, and the bitsliced warps fill it.
//
// A tile is the WARP * BLOCKS blocks that a warp takes at a time.
//
// Set by Python:
//   THREADS       threads in a group
//   TABLE_WARPS   how many of its warps use tables; the rest are bitsliced, and need SLICED_BLOCKS
//   TABLES        1, 2 or 4 rotations of the table are kept, as shared memory allows
//   INVERSE       1 for the equivalent inverse cipher

#include "aes/kernels/blocks.cuh"

#define WARPS (THREADS / WARP)
#define ANY_SLICED (TABLE_WARPS < WARPS)
#define TILE_BLOCKS (WARP * BLOCKS)
#define TILE_BYTES (16 * TILE_BLOCKS)

typedef struct {
    u32 words[4 * (MAX_ROUNDS + 1)];
    u32 rounds;
} RoundKeys;

// Shared memory, in words. Each table entry stands 32 times in a row and lane l reads only copy l,
// in bank l: no two lanes ever conflict, whatever they look up.
#define MASKS_AT (TABLE_WARPS ? TABLES * TABLE_WORDS : 0)
#define NEXT_TILE_AT (MASKS_AT + KEY_MASK_WORDS)
#define CTR_CACHE_AT (NEXT_TILE_AT + NEXT_TILE_WORDS)

typedef u32 Word;

#if BACKEND_CUDA
template <int TRUTH_TABLE>
FN u32 three_input_gate(u32 a, u32 b, u32 c) {
    u32 output;
    asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(output) : "r"(a), "r"(b), "r"(c), "n"(TRUTH_TABLE));
    return output;
}
#define GATE(F, a, b, c) three_input_gate<F(0xF0, 0xCC, 0xAA) & 0xFF>(a, b, c)
#endif

FN u32 rotate_columns(u32 word, int bytes) {
    return bytes ? word >> 8 * bytes | word << (32 - 8 * bytes) : word;
}

FN void transpose_bytes(u32* a, u32* b, u32* c, u32* d) {
    const u32 ab_low = permute_bytes(*a, *b, 0x5140), ab_high = permute_bytes(*a, *b, 0x7362);
    const u32 cd_low = permute_bytes(*c, *d, 0x5140), cd_high = permute_bytes(*c, *d, 0x7362);
    *a = permute_bytes(ab_low, cd_low, 0x5410);
    *b = permute_bytes(ab_low, cd_low, 0x7632);
    *c = permute_bytes(ab_high, cd_high, 0x5410);
    *d = permute_bytes(ab_high, cd_high, 0x7632);
}

#define KEY_MASKS SHARED_POINTER
#include "aes/kernels/bitsliced.h"

FN Block get_block(const u32* state, int k) {
    return make_block(state[k], state[BLOCKS + k], state[2 * BLOCKS + k], state[3 * BLOCKS + k]);
}

FN void set_block(u32* state, int k, Block block) {
    UNROLL
    for (int column = 0; column < 4; column++) state[BLOCKS * column + k] = block.word[column];
}

FN Block round_key(const RoundKeys* keys, u32 round) {
    const u32* words = keys->words + 4 * round;
    return make_block(words[0], words[1], words[2], words[3]);
}

FN u32 lane_id() { return thread_index() % WARP; }

FN bool uses_tables() {
    return TABLE_WARPS && (!ANY_SLICED || thread_index() < WARP * TABLE_WARPS);
}

// The first column of MixColumns, (2, 1, 1, 3), or of its inverse, (14, 9, 13, 11), times S(value).
FN u32 table_entry(u32 value) {
    u32 bits[8], once = 0;
    UNROLL
    for (int i = 0; i < 8; i++) bits[i] = value >> i;
    if (INVERSE) {
        inverse_sbox(bits);
    } else {
        sbox(bits);
    }
    UNROLL
    for (int i = 0; i < 8; i++) once |= (bits[i] & 1) << i;
    const u32 twice = double_bytes(once), four = double_bytes(twice), eight = double_bytes(four);
    if (INVERSE)
        return once * 0x01010100 ^ twice * 0x01000001 ^ four * 0x00010001 ^ eight * 0x01010101;
    return once * 0x01010100 ^ twice * 0x01000001;
}

// Writes the tables and the bitsliced round keys to shared memory. A barrier must follow.
FN void load_cipher(SHARED_POINTER u32* shared, const RoundKeys* keys) {
    for (u32 value = thread_index(); TABLE_WARPS && value < 256; value += THREADS) {
        const u32 entry = table_entry(value);
        ROLLED
        for (u32 copy = 0; copy < WARP; copy++) {
            SHARED_POINTER u32* slot = shared + WARP * value + (copy + value) % WARP;
            UNROLL
            for (int t = 0; t < TABLES; t++) slot[TABLE_WORDS * t] = rotate_columns(entry, -t & 3);
        }
    }
    for (u32 i = thread_index(); ANY_SLICED && i < SLICED_WORDS * keys->rounds; i += THREADS) {
        Block folded = round_key(keys, i / SLICED_WORDS);
        UNROLL
        for (int column = 0; column < 4; column++)
            folded.word[column] = fold_key_column(folded.word[column]);
        shared[MASKS_AT + i] = key_mask(folded.word, i % SLICED_WORDS);
    }
    if (thread_index() == 0) shared[NEXT_TILE_AT] = WARPS;
}

FN void wipe_cipher(SHARED_POINTER u32* shared) {
    wipe_shared(shared + MASKS_AT, SHARED_WORDS - MASKS_AT);
}

// Tiles are dealt to the groups in turn. Within a hybrid group the warps differ in speed, so each
// draws its next one from a counter.
FN u64 first_tile() { return (u64)(thread_index() / WARP) * group_count() + group_index(); }

FN u64 next_tile(SHARED_POINTER u32* shared, u64 tile) {
#if BACKEND_CUDA && TABLE_WARPS && ANY_SLICED
    const u32 taken = lane_id() ? 0 : atomicAdd(shared + NEXT_TILE_AT, 1);
    return (u64)__shfl_sync(0xFFFFFFFF, taken, 0) * group_count() + group_index();
#else
    return tile + (u64)WARPS * group_count();
#endif
}

// Table `table` at byte `row` of `column`. DP4A forms the address off the logic pipe.
FN u32 look_up(SHARED_POINTER const u32* shared, u32 column, int row, int table) {
#if BACKEND_CUDA
    u32 offset;
    asm("dp4a.u32.u32 %0, %1, %2, %3;"
        : "=r"(offset)
        : "r"(column), "r"(128u << 8 * row), "r"(4 * lane_id()));
#else
    const u32 offset = (column >> 8 * row & 0xFF) * 128 + 4 * lane_id();
#endif
    return *(SHARED_POINTER const u32*)((SHARED_POINTER const u8*)(shared + TABLE_WORDS * table) +
                                        offset);
}

// The column whose row `row` ShiftRows moves to `column`.
FN u32 shifted(Block block, int column, int row) {
    return block.word[(INVERSE ? column - row : column + row) & 3];
}

FN Block table_round(SHARED_POINTER const u32* shared, Block block, Block key) {
    UNROLL
    for (int column = 0; column < 4; column++) {
        u32 terms[4];
        UNROLL
        for (int row = 0; row < 4; row++) {
            const int table = row % TABLES;
            const u32 entry = look_up(shared, shifted(block, column, row), row, table);
            terms[row] = rotate_columns(entry, (table - row) & 3);
        }
        const u32 partial = GATE(XOR3, terms[0], terms[1], key.word[column]);
        key.word[column] = GATE(XOR3, partial, terms[2], terms[3]);
    }
    return key;
}

// S(value) is byte 1 of a forward entry. It is the XOR of all four bytes of an inverse entry, since
// 14 + 9 + 13 + 11 = 1.
FN Block table_last_round(SHARED_POINTER const u32* shared, Block block) {
    Block result;
    UNROLL
    for (int column = 0; column < 4; column++) {
        u32 e[4];
        UNROLL
        for (int row = 0; row < 4; row++)
            e[row] = look_up(shared, shifted(block, column, row), row, 0);
        if (INVERSE) {
            const u32 low = permute_bytes(e[0], e[1], 0x5140) ^ permute_bytes(e[0], e[1], 0x7362);
            const u32 high = permute_bytes(e[2], e[3], 0x5140) ^ permute_bytes(e[2], e[3], 0x7362);
            result.word[column] =
                permute_bytes(low, high, 0x5410) ^ permute_bytes(low, high, 0x7632);
        } else {
            result.word[column] = permute_bytes(permute_bytes(e[0], e[1], 0x51),
                                                permute_bytes(e[2], e[3], 0x51), 0x5410);
        }
    }
    return result;
}

// Both of these run from round `first` to the end, and leave out the last AddRoundKey.

FN void finish_with_tables(SHARED_POINTER const u32* shared, const RoundKeys* keys, u32* state,
                           u32 first) {
    ROLLED
    for (u32 round = first; round < keys->rounds; round++) {
        const Block key = round_key(keys, round);
        UNROLL
        for (int k = 0; k < BLOCKS; k++)
            set_block(state, k, table_round(shared, get_block(state, k), key));
    }
    UNROLL
    for (int k = 0; k < BLOCKS; k++)
        set_block(state, k, table_last_round(shared, get_block(state, k)));
}

FN void finish_sliced(SHARED_POINTER const u32* shared, const RoundKeys* keys, u32* state,
                      u32 first) {
    sliced_rounds(state, shared + MASKS_AT, first, keys->rounds, INVERSE);
    sub_bytes_shift_rows(state, INVERSE);
    unslice(state);
}

// All of the cipher between its first and its last AddRoundKey, which callers merge with their
// XORs.
FN void crypt(SHARED_POINTER const u32* shared, const RoundKeys* keys, u32* state) {
    if (uses_tables()) {
        finish_with_tables(shared, keys, state, 1);
    } else {
#if ANY_SLICED
        slice(state);
        finish_sliced(shared, keys, state, 1);
#endif
    }
}
