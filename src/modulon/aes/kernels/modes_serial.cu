// OFB, and CBC and CFB encryption. Each block waits for the one before it, so a thread walks BLOCKS
// messages from start to end: one with tables, eight when bitsliced.
//
// A launch does bytes first .. last - 1 of each, and leaves the IVs ready for the next bytes.

#define INVERSE 0
#include "aes/kernels/cipher.cuh"

#define PREFETCH_BYTES 256

KERNEL(THREADS, RESIDENT_GROUPS)
void encrypt_chains(GLOBAL u8* target, GLOBAL const u8* source, GLOBAL Block* ivs,
                    const RoundKeys keys, u64 rows, i64 length, i64 first, i64 last, u32 mode) {
    LARGE_SHARED(u32, shared, SHARED_WORDS);
    load_cipher(shared, &keys);
    sync_group();

    const Block first_key = round_key(&keys, 0), last_key = round_key(&keys, keys.rounds);
    for (u64 tile = first_tile(); tile * TILE_BLOCKS < rows; tile = next_tile(shared, tile)) {
        const u64 first_row = tile * TILE_BLOCKS + lane_id();
        if (first_row >= rows) break;
        u32 state[4 * BLOCKS];
        UNROLL
        for (int k = 0; k < BLOCKS; k++) {
            set_block(state, k,
                      first_row + WARP * k < rows ? ivs[first_row + WARP * k] : zero_block());
        }
        for (i64 start = first; start < last; start += 16) {
            Block data[BLOCKS];
            UNROLL
            for (int k = 0; k < BLOCKS; k++) {
                const u64 row = first_row + WARP * k;
                const i64 limit = row < rows ? length : 0;
                if (start % 128 == 0 && start + PREFETCH_BYTES < limit) {
                    prefetch_line(source + row * length + start + PREFETCH_BYTES);
                }
                data[k] = load_block(source + row * length, limit, start);
                const Block chain = xor_blocks(get_block(state, k), first_key);
                set_block(state, k, mode == MODE_CBC ? xor_blocks(chain, data[k]) : chain);
            }
            crypt(shared, &keys, state);
            UNROLL
            for (int k = 0; k < BLOCKS; k++) {
                const u64 row = first_row + WARP * k;
                const Block output = xor_blocks(get_block(state, k), last_key);
                const Block text = mode == MODE_CBC ? output : xor_blocks(output, data[k]);
                store_block(target + row * length, row < rows ? length : 0, start, text);
                set_block(state, k, mode == MODE_OFB ? output : text);
            }
        }
        UNROLL
        for (int k = 0; k < BLOCKS; k++) {
            if (first_row + WARP * k < rows) ivs[first_row + WARP * k] = get_block(state, k);
        }
    }
    wipe_cipher(shared);
}
