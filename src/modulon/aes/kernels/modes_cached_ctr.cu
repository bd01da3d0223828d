// CTR over one long message, in two rounds fewer.
//
// Each of a counter's last four bytes reaches one column in round 1, and round 2 is linear across
// the S-boxes of different columns. So while the first twelve bytes stay fixed, the state after
// round 2 is the XOR of four table entries, one for each of those bytes. The counter is public, so
// these lookups give nothing away.
//
// A tile is the 256 counters that differ only in their last byte. Lane l always takes last bytes
// l, l + 32, ..., and keeps their entries in registers.

#define BLOCKS SLICED_BLOCKS
#define INVERSE 0
#include "aes/kernels/cipher.cuh"

#define CACHED_ROUNDS 2
#define CACHE_BLOCKS (CTR_CACHE_WORDS / 4)

// GpuBackend.cached_ctr packs these fields, in this order.
typedef struct {
    u64 length;
    u64 skip;        // bytes of the first tile's keystream to drop
    u64 first_tile;  // counter bytes 12 to 14 as a number; the message does not carry out of them
    u32 prefix[4];   // counter bytes 0 to 11, then zeros
} Layout;

// Entry 256 i + v is the state of the counter whose byte 12 + i is v, and whose other three are 0.
// load_cipher must have finished, and a barrier must follow.
FN void fill_cache(SHARED_POINTER u32* shared, const RoundKeys* keys, Block prefix) {
    SHARED_POINTER Block* cache = (SHARED_POINTER Block*)(shared + CTR_CACHE_AT);
    const Block whitened = xor_blocks(prefix, round_key(keys, 0));
    for (u32 first = thread_index(); first < CACHE_BLOCKS / BLOCKS; first += THREADS) {
        u32 state[4 * BLOCKS];
        UNROLL
        for (int k = 0; k < BLOCKS; k++) {
            const u32 entry = first + k * (CACHE_BLOCKS / BLOCKS);
            set_block(state, k,
                      xor_blocks(whitened, make_block(0, 0, 0, entry % 256 << entry / 256 * 8)));
        }
        slice(state);
        sliced_rounds(state, shared + MASKS_AT, 1, 1 + CACHED_ROUNDS, false);
        unslice(state);
        UNROLL
        for (int k = 0; k < BLOCKS; k++)
            cache[first + k * (CACHE_BLOCKS / BLOCKS)] = get_block(state, k);
    }
}

// `state` is the keystream but for the last round key, and `start` the place of this lane's first
// block.
FN void apply_keystream(GLOBAL u8* target, GLOBAL const u8* source, i64 length, i64 start,
                        u32* state, Block key, bool whole) {
    if (whole) {
        UNROLL
        for (int first = 0; first < BLOCKS; first += 4) {
            Block data[4];
            UNROLL
            for (int k = 0; k < 4; k++) {
                data[k] =
                    source ? load_aligned(source + start + 16 * WARP * (first + k)) : zero_block();
            }
            UNROLL
            for (int k = 0; k < 4; k++) {
                const Block stream = xor_blocks(get_block(state, first + k), key);
                store_aligned(target + start + 16 * WARP * (first + k),
                              xor_blocks(data[k], stream));
            }
        }
        return;
    }
    ROLLED
    for (int k = 0; k < BLOCKS; k++, start += 16 * WARP) {
        const Block data = load_block(source, source ? length : 0, start);
        store_block(target, length, start, xor_blocks(data, xor_blocks(get_block(state, 0), key)));
        UNROLL
        for (int i = 1; i < BLOCKS; i++) set_block(state, i - 1, get_block(state, i));
    }
}

FN void run_tiles(GLOBAL u8* target, GLOBAL const u8* source, SHARED_POINTER u32* shared,
                  const RoundKeys* keys, const Layout* layout, bool tables) {
    SHARED_POINTER const Block* cache = (SHARED_POINTER const Block*)(shared + CTR_CACHE_AT);
    // Four entries count the all-zero counter's state four times, where it belongs once.
    u32 lane_terms[4 * BLOCKS];
    UNROLL
    for (int k = 0; k < BLOCKS; k++) {
        set_block(lane_terms, k, xor_blocks(cache[3 * 256 + WARP * k + lane_id()], cache[0]));
    }
    if (!tables) slice(lane_terms);

    const bool aligned =
        is_aligned(source - layout->skip, 16) && is_aligned(target - layout->skip, 16);
    const u32 tiles = (layout->skip + layout->length + TILE_BYTES - 1) / TILE_BYTES;
    for (u32 tile = first_tile(); tile < tiles; tile = next_tile(shared, tile)) {
        const i64 start = (u64)tile * TILE_BYTES - layout->skip;
        const bool whole = aligned && start >= 0 && start + TILE_BYTES <= layout->length;
        if (whole && source) prefetch_line(source + start + TILE_BYTES / WARP * lane_id());

        const u32 number = layout->first_tile + tile;
        Block term = xor_blocks(cache[number >> 16], cache[256 + (number >> 8 & 0xFF)]);
        term = xor_blocks(term, cache[2 * 256 + (number & 0xFF)]);
        u32 state[4 * BLOCKS];
        if (tables) {
            UNROLL
            for (int k = 0; k < BLOCKS; k++)
                set_block(state, k, xor_blocks(get_block(lane_terms, k), term));
            finish_with_tables(shared, keys, state, 1 + CACHED_ROUNDS);
        } else {
            transpose_bytes(term.word, term.word + 1, term.word + 2, term.word + 3);
            UNROLL
            for (int i = 0; i < SLICED_WORDS; i++)
                state[i] = lane_terms[i] ^ spread_bit(term.word[i / 8], i % 8);
            finish_sliced(shared, keys, state, 1 + CACHED_ROUNDS);
        }
        apply_keystream(target, source, layout->length, start + 16 * lane_id(), state,
                        round_key(keys, keys->rounds), whole);
    }
}

KERNEL(THREADS, RESIDENT_GROUPS)
void cached_ctr(GLOBAL u8* target, GLOBAL const u8* source, const RoundKeys keys,
                const Layout layout) {
    LARGE_SHARED(u32, shared, SHARED_WORDS);
    load_cipher(shared, &keys);
    sync_group();
    fill_cache(shared, &keys, make_block(layout.prefix[0], layout.prefix[1], layout.prefix[2], 0));
    sync_group();
    if (uses_tables()) {
        run_tiles(target, source, shared, &keys, &layout, true);
    } else {
        run_tiles(target, source, shared, &keys, &layout, false);
    }
    wipe_cipher(shared);
}
