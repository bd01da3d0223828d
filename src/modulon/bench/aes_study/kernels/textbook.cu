// AES as FIPS 197 spells it, with the byte S-box in shared memory, in two ways of sharing the work.
// These are the study's baselines. Their bank conflicts depend on the key: never use them on
// secrets.
//
// Set by Python: THREADS, INVERSE, and COUNTER for CTR in place of ECB.
// `tables` holds the S-box or its inverse, then the round keys.

// Unrolled on processors too, unlike UNROLL: PoCL 3.1 vectorises the rolled loops wrongly.
#define IN_REGISTERS _Pragma("unroll")

#define SBOX_BYTES 256
#define TABLE_BYTES (SBOX_BYTES + 15 * 16)

FN void load_tables(SHARED_POINTER u32* shared, GLOBAL const u32* tables) {
    for (u32 i = thread_index(); i < TABLE_BYTES / 4; i += THREADS) shared[i] = tables[i];
    sync_group();
}

FN u8 twice(u8 x) { return x << 1 ^ (x >> 7) * 0x1B; }

// One byte of MixColumns or its inverse, from that row's byte and the three below it.
FN u8 mix(u8 a, u8 b, u8 c, u8 d) {
    const u8 forward = twice(a ^ b) ^ b ^ c ^ d;
    return INVERSE ? forward ^ twice(twice(twice(a ^ b ^ c ^ d) ^ a ^ c)) : forward;
}

// Where ShiftRows, or its inverse, takes byte i from.
FN u32 shifted(u32 i) { return (INVERSE ? i - 4 * (i % 4) : i + 4 * (i % 4)) % 16; }

FN u32 below(u32 i, u32 rows) { return (i & 12) | ((i + rows) & 3); }

FN u8 counter_byte(u64 high, u64 low, u64 block, u32 i) {
    const u64 sum = low + block;
    return (i < 8 ? high + (sum < low) : sum) >> (56 - 8 * (i % 8));
}

FN u32 key_at(u32 round, u32 rounds) {
    return SBOX_BYTES + 16 * (INVERSE ? rounds - round : round);
}

// Sixteen threads share a block, whose state lies in shared memory.
KERNEL(THREADS, 1)
void thread_per_byte(GLOBAL u8* target, GLOBAL const u8* source, u64 n_blocks,
                     GLOBAL const u32* tables, u32 rounds, u64 counter_high, u64 counter_low) {
    SHARED u32 words[TABLE_BYTES / 4];
    SHARED u8 states[2 * THREADS];
    load_tables(words, tables);
    SHARED_POINTER const u8* table = (SHARED_POINTER const u8*)words;
    const u32 i = thread_index() % 16;
    const u64 block = global_index() / 16;
    const u8 data = block < n_blocks ? source[global_index()] : 0;

    u8 byte = (COUNTER ? counter_byte(counter_high, counter_low, block, i) : data) ^
              table[key_at(0, rounds) + i];
    for (u32 round = 1; round <= rounds; round++) {
        SHARED_POINTER u8* before_shift = states + (thread_index() - i);
        SHARED_POINTER u8* before_mix = before_shift + THREADS;
        const u8 key = table[key_at(round, rounds) + i];
        before_shift[i] = table[byte];
        sync_group();
        byte = before_shift[shifted(i)] ^ (INVERSE ? key : 0);
        before_mix[i] = byte;
        sync_group();
        if (round < rounds) {
            byte = mix(byte, before_mix[below(i, 1)], before_mix[below(i, 2)],
                       before_mix[below(i, 3)]);
        }
        byte ^= INVERSE ? 0 : key;
    }
    if (block < n_blocks) target[global_index()] = COUNTER ? byte ^ data : byte;
}

// A thread keeps a whole block in registers.
KERNEL(THREADS, 1)
void thread_per_block(GLOBAL Quad* target, GLOBAL const Quad* source, u64 n_blocks,
                      GLOBAL const u32* tables, u32 rounds, u64 counter_high, u64 counter_low) {
    SHARED u32 words[TABLE_BYTES / 4];
    load_tables(words, tables);
    SHARED_POINTER const u8* table = (SHARED_POINTER const u8*)words;
    const u64 block = global_index();
    if (block >= n_blocks) return;
    Quad data = source[block];

    u8 state[16], substituted[16];
    IN_REGISTERS
    for (u32 i = 0; i < 16; i++) {
        const u8 input = COUNTER ? counter_byte(counter_high, counter_low, block, i)
                                 : data.word[i / 4] >> 8 * (i % 4);
        state[i] = input ^ table[key_at(0, rounds) + i];
    }
    for (u32 round = 1; round <= rounds; round++) {
        SHARED_POINTER const u8* key = table + key_at(round, rounds);
        IN_REGISTERS
        for (u32 i = 0; i < 16; i++)
            substituted[i] = table[state[shifted(i)]] ^ (INVERSE ? key[i] : 0);
        IN_REGISTERS
        for (u32 i = 0; i < 16; i++) {
            const u8* s = substituted;
            state[i] =
                round < rounds ? mix(s[i], s[below(i, 1)], s[below(i, 2)], s[below(i, 3)]) : s[i];
            state[i] ^= INVERSE ? 0 : key[i];
        }
    }
    IN_REGISTERS
    for (u32 column = 0; column < 4; column++) {
        const u8* s = state + 4 * column;
        const u32 word = s[0] | s[1] << 8 | s[2] << 16 | (u32)s[3] << 24;
        data.word[column] = COUNTER ? data.word[column] ^ word : word;
    }
    target[block] = data;
}
