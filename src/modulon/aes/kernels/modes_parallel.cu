// The modes whose blocks are independent: ECB, CTR, XTS, and CBC and CFB decryption.
//
// The blocks of all messages are numbered in one run and cut into tiles. Lane l of a warp takes
// blocks l, l + 32, ... of its tile. CBC and CFB read a neighbour's block, so their source and
// target must be apart.

#define BLOCKS SLICED_BLOCKS
#include "aes/kernels/cipher.cuh"

// GpuBackend._crypt_blocks packs these fields, in this order.
typedef struct {
    u64 rows;
    u64 length;  // bytes of a message
    u64 stride;  // bytes from one message to the next
    u64 blocks;  // in a message, counting partial ones
    // CTR: bytes of the first keystream block to drop. XTS: the first block's number in its unit.
    u64 skip;
    u64 inc32;        // CTR: only the last 32 bits count, as in GCM
    u64 ivs_per_row;  // XTS has one for every TWEAK_SPACING blocks
    u64 iv[2];        // of a lone message, whose `ivs` is null
} Layout;

typedef struct {
    Layout layout;
    GLOBAL const u8* source;  // null for a bare keystream
    GLOBAL u8* target;
    GLOBAL const Block* ivs;
} Job;

// Where a thread's block lies. A tile is `whole` if it has only full, aligned blocks of one
// message. Then the IV or tweak is carried from block to block, and no bounds need checking.
typedef struct {
    u64 row, block;
    Block iv;
} Place;

FN void fetch_iv(const Job* job, Place* place) {
    const Layout* layout = &job->layout;
    if (MODE == MODE_ECB || place->row >= layout->rows) return;
    if (MODE == MODE_XTS) {
        const u32 number = place->block + layout->skip;
        Block tweak = job->ivs[place->row * layout->ivs_per_row + number / TWEAK_SPACING];
        ROLLED
        for (u32 words = number % TWEAK_SPACING / 32; words; words--)
            tweak = shift_tweak(tweak, 32);
        place->iv = shift_tweak(tweak, number % 32);
    } else {
        place->iv = job->ivs ? job->ivs[place->row] : from_halves(layout->iv[0], layout->iv[1]);
    }
}

FN void advance(const Job* job, Place* place, bool whole) {
    if (whole) {
        place->block += WARP;
        if (MODE == MODE_XTS) place->iv = shift_tweak(place->iv, WARP);
        return;
    }
    const u64 blocks = job->layout.blocks;
    const u32 rows = blocks <= WARP ? WARP / (u32)blocks : 0;
    place->row += rows;
    place->block += WARP - rows * (u32)blocks;
    if (place->block >= blocks) place->block -= blocks, place->row++;
    fetch_iv(job, place);
}

FN i64 first_byte(const Job* job, u64 block) {
    return 16 * block - (MODE == MODE_CTR ? job->layout.skip : 0);
}

FN Block read_block(const Job* job, u64 row, u64 block, bool whole) {
    if (MODE == MODE_CTR && !job->source) return zero_block();
    GLOBAL const u8* message = job->source + row * job->layout.stride;
    if (whole) return load_aligned(message + first_byte(job, block));
    return load_block(message, row < job->layout.rows ? job->layout.length : 0,
                      first_byte(job, block));
}

FN void write_block(const Job* job, const Place* place, Block block, bool whole) {
    GLOBAL u8* message = job->target + place->row * job->layout.stride;
    if (whole) {
        store_aligned(message + first_byte(job, place->block), block);
    } else if (place->row < job->layout.rows) {
        store_block(message, job->layout.length, first_byte(job, place->block), block);
    }
}

FN Block previous_block(const Job* job, const Place* place, bool whole) {
    return place->block ? read_block(job, place->row, place->block - 1, whole) : place->iv;
}

// Each mode is target = cipher(before) ^ after.

FN Block before_cipher(const Job* job, const Place* place, bool whole) {
    if (MODE == MODE_CTR) return add_to_counter(place->iv, place->block, job->layout.inc32);
    if (MODE == MODE_CFB) return previous_block(job, place, whole);
    const Block block = read_block(job, place->row, place->block, whole);
    return MODE == MODE_XTS ? xor_blocks(block, place->iv) : block;
}

FN Block after_cipher(const Job* job, const Place* place, bool whole) {
    if (MODE == MODE_ECB) return zero_block();
    if (MODE == MODE_XTS) return place->iv;
    if (MODE == MODE_CBC) return previous_block(job, place, whole);
    return read_block(job, place->row, place->block, whole);
}

FN void start_tile(const Job* job, Place place, Block key, u32* state, bool whole) {
    UNROLL
    for (int k = 0; k < BLOCKS; k++) {
        if (k) advance(job, &place, whole);
        set_block(state, k, xor_blocks(before_cipher(job, &place, whole), key));
    }
}

// The compiler may not move a load above a store, so a whole tile does its loads first.
FN void finish_tile(const Job* job, Place place, Block key, u32* state, bool whole) {
    Place reading = place;
    UNROLL
    for (int k = 0; k < BLOCKS; k++) {
        if (k) advance(job, &reading, whole);
        const Block mask = xor_blocks(after_cipher(job, &reading, whole), key);
        set_block(state, k, xor_blocks(get_block(state, k), mask));
        if (!whole) write_block(job, &reading, get_block(state, k), false);
    }
    UNROLL
    for (int k = 0; whole && k < BLOCKS; k++, place.block += WARP) {
        write_block(job, &place, get_block(state, k), true);
    }
}

FN bool is_whole(const Job* job, u64 row, u64 block) {
    const i64 start = first_byte(job, block), offset = row * job->layout.stride + start;
    return start >= 0 && start + TILE_BYTES <= job->layout.length &&
           is_aligned(job->source + offset, 16) && is_aligned(job->target + offset, 16);
}

KERNEL(THREADS, RESIDENT_GROUPS)
void crypt_blocks(GLOBAL u8* target, GLOBAL const u8* source, GLOBAL const Block* ivs,
                  const RoundKeys keys, const Layout layout) {
    LARGE_SHARED(u32, shared, SHARED_WORDS);
    load_cipher(shared, &keys);
    sync_group();

    const Job job = {layout, source, target, ivs};
    const u64 total = layout.rows * layout.blocks;
    for (u64 tile = first_tile(); tile * TILE_BLOCKS < total; tile = next_tile(shared, tile)) {
        Place place = {layout.rows > 1 ? tile * TILE_BLOCKS / layout.blocks : 0, 0, zero_block()};
        place.block = tile * TILE_BLOCKS - place.row * layout.blocks;
        const bool whole = is_whole(&job, place.row, place.block);
        place.block += lane_id();
        if (place.block >= layout.blocks) {
            const u64 rows = layout.blocks <= WARP ? (u32)place.block / (u32)layout.blocks : 1;
            place.row += rows, place.block -= rows * layout.blocks;
        }
        fetch_iv(&job, &place);

        u32 state[4 * BLOCKS];
        if (whole) {
            // Lane l is 16 l bytes into the tile, so this asks for the tile's 128-byte line l.
            if (MODE == MODE_CTR && source) {
                prefetch_line(source + place.row * layout.stride + first_byte(&job, place.block) +
                              112 * lane_id());
            }
            start_tile(&job, place, round_key(&keys, 0), state, true);
        } else {
            start_tile(&job, place, round_key(&keys, 0), state, false);
        }
        crypt(shared, &keys, state);
        if (whole) {
            finish_tile(&job, place, round_key(&keys, keys.rounds), state, true);
        } else {
            finish_tile(&job, place, round_key(&keys, keys.rounds), state, false);
        }
    }
    wipe_cipher(shared);
}
