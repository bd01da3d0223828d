// A chain of short integer matrices times a long column, on NVIDIA's 8-bit tensor cores.
//
// Numbers here are balanced: each byte is a signed digit, so signs need no care, and a number is
// zeros beyond its length. They are counted in segments of 32 bytes. Byte i of segment s of a
// product c x sums c[32 d + i - k] times byte k of x's segment s - d. For each d that is a matrix
// product: a Toeplitz matrix of c's bytes, times eight segments of x side by side.
//
// A warp serves one column of one walk. All is modulo 2^(32 capacity), which holds the result.
#include "rns/exact/balanced.cuh"
#include "rns/tensor.cuh"

#define WARP 0xffffffffu
#define SEGMENT 8           // words
#define TILE (8 * SEGMENT)  // what one instruction covers
#define STRIP (STRIP_TILES * TILE)

// The sums of a tile, by byte of the word and then by segment: lane 4 g + t has word g of the
// segments 2 t and 2 t + 1.
typedef i32 TileSums[4 * 2];

// Adds entry * x to a strip of each of two rows. `entry` is followed by that of the second row
// `row_stride` words on; both have a segment of zeros either side. `x` follows the `n_segments`
// that precede the strip.
FN void add_products(TileSums sums[2][STRIP_TILES], const u32* entry, u32 row_stride, const u32* x,
                     u32 n_segments, u32 n_tiles) {
    const u32 lane = thread_index();
    entry += (i32)(lane / 4) - (i32)(lane % 4 * 2);  // The lane has words 2 t and 2 t + 1 of x.
    x += 2 * lane;
    ROLLED
    for (u32 d = 0; d <= n_segments; ++d, entry += SEGMENT, x -= SEGMENT) {
        u32 toeplitz[2][2][4];
        UNROLL
        for (u32 row = 0; row < 2; ++row) {
            const u32* const c = entry + row * row_stride;
            UNROLL
            for (u32 byte = 0; byte < 4; ++byte) {
                toeplitz[row][byte / 2][byte % 2] = window(c[-1], c[0], byte);
                toeplitz[row][byte / 2][2 + byte % 2] = window(c[-2], c[-1], byte);
            }
        }
        UNROLL
        for (u32 tile = 0; tile < STRIP_TILES; ++tile) {
            if (tile >= n_tiles) break;
            const uint2 words = *(const uint2*)(x + tile * TILE);
            UNROLL
            for (u32 k = 0; k < 4; ++k) {
                multiply_signed_bytes(sums[k / 2][tile] + k % 2 * 4, toeplitz[k / 2][k % 2],
                                      words.x, words.y);
            }
        }
    }
}

// Writes a strip of one row from its sums and from `*carry`, which it replaces. Returns one more
// than the place of the lane's last word that is not zero, or 0.
FN u32 write_strip(TileSums sums[STRIP_TILES], u32 n_tiles, i32* carry, GLOBAL u32* target) {
    const u32 lane = thread_index(), g = lane / 4, t = lane % 4;
    u32 low[STRIP_TILES][2];
    i32 high[STRIP_TILES][2];
    UNROLL
    for (u32 k = 0; k < 2 * STRIP_TILES; ++k) {
        i64 word = BALANCE;
        UNROLL
        for (u32 byte = 0; byte < 4; ++byte) {
            word += (i64)sums[k / 2][2 * byte + k % 2] * (1 << 8 * byte);
        }
        low[k / 2][k % 2] = (u32)word;
        high[k / 2][k % 2] = (i32)(word >> 32);
    }

    // Each word hands its excess to the next. That rarely makes another overflow: zeros are in the
    // middle of the range, so not even a run of them passes a carry along.
    const u32 before_even = g ? lane - 4 : 28 + t, before_odd = g ? lane - 4 : 28 + (t + 3) % 4;
    i32 entering = *carry, leaving = 0, excess;
    do {
        excess = 0;
        UNROLL
        for (u32 tile = 0; tile < STRIP_TILES; ++tile) {
            const i32 even = __shfl_sync(WARP, high[tile][0], before_even);
            const i32 odd = __shfl_sync(WARP, high[tile][1], before_odd);
            const i32 received[2] = {g ? even : t ? odd : entering, g ? odd : even};
            entering = odd;
            UNROLL
            for (u32 e = 0; e < 2; ++e) {
                const i64 word = (i64)low[tile][e] + received[e];
                low[tile][e] = (u32)word;
                excess |= high[tile][e] = (i32)(word >> 32);
            }
        }
        leaving += entering;
        entering = 0;
    } while (__any_sync(WARP, excess));
    __syncwarp();
    if (lane == 0) *carry = leaving;

    const u32 first = 2 * SEGMENT * t + g;
    u32 end = 0;
    UNROLL
    for (u32 k = 0; k < 2 * STRIP_TILES; ++k) {
        if (k / 2 >= n_tiles) break;
        const u32 place = k / 2 * TILE + k % 2 * SEGMENT + first;
        target[place] = low[k / 2][k % 2] ^ BALANCE;
        if (low[k / 2][k % 2] != BALANCE) end = place + 1;
    }
    return end;
}

// `links` is [walk][link][n_rows][size][n_segments], in the order in which they meet the columns.
// `columns` is [walk][n_columns][height][capacity] and `lengths` is [walk][n_columns]. Both count
// words: capacity in whole tiles, and lengths in whole segments. `height` is at least `n_rows`
// and `size`, which differ only for a single link.
// A byte's sum has 32 size n_segments terms of at most 2^14, so that product must be below 2^17.
KERNEL(32, GROUPS)
void multiply(GLOBAL const Quad* RESTRICT links, u32 n_links, u32 n_rows, u32 size, u32 n_segments,
              GLOBAL u32* columns, u32 n_columns, u32 height, u32 capacity,
              GLOBAL u32* RESTRICT lengths) {
    const u32 lane = thread_index(), reach = n_segments * SEGMENT;
    const u32 n_entries = n_rows * size, entry_stride = reach + SEGMENT, x_stride = reach + STRIP;
    LARGE_SHARED(u32, shared, 0);
    u32* const link = shared + SEGMENT;
    u32* const x = link + n_entries * entry_stride + reach;
    i32* const carries = (i32*)(x - reach + size * x_stride);
    for (u32 k = lane; k < SEGMENT + n_entries * entry_stride; k += 32) shared[k] = 0;

    const u32 entry_quads = reach / 4, link_quads = n_entries * entry_quads;
    links += group_index() / n_columns * n_links * link_quads;
    columns += group_index() * height * capacity;
    const Quad zeros = {{0, 0, 0, 0}};
    u32 length = lengths[group_index()];
    for (u32 n = 0; n < n_links; ++n, links += link_quads) {
        __syncwarp();
        for (u32 k = lane; k < link_quads; k += 32) {
            ((Quad*)link)[k + k / entry_quads * (SEGMENT / 4)] = links[k];
        }
        for (u32 i = lane; i < n_rows; i += 32) carries[i] = 0;

        const u32 most = (u32)min_u64(length + reach + SEGMENT, capacity);
        u32 end = 0;
        for (u32 first = 0; first < most; first += STRIP) {
            __syncwarp();
            for (u32 j = 0; j < size; ++j) {
                Quad* const strip = (Quad*)(x + j * x_stride);
                for (u32 k = lane; k < entry_quads; k += 32) {
                    (strip - entry_quads)[k] = first ? (strip - entry_quads)[STRIP / 4 + k] : zeros;
                }
            }
            __syncwarp();
            for (u32 j = 0; j < size; j += 2) {  // Two at a time, to halve the waits for memory.
                Quad fetched[2][STRIP / 128];
                UNROLL
                for (u32 k = 0; k < STRIP / 64; ++k) {
                    const u32 row = j + k % 2, place = first + 128 * (k / 2) + 4 * lane;
                    GLOBAL const u32* const source = columns + (u64)row * capacity + place;
                    fetched[k % 2][k / 2] = row < size && place < length ? *(Quad*)source : zeros;
                }
                UNROLL
                for (u32 k = 0; k < STRIP / 64; ++k) {
                    Quad* const strip = (Quad*)(x + (j + k % 2) * x_stride);
                    if (j + k % 2 < size) strip[32 * (k / 2) + lane] = fetched[k % 2][k / 2];
                }
            }
            __syncwarp();

            const u32 n_tiles = (most - first + TILE - 1) / TILE;
            for (u32 i = 0; i < n_rows; i += 2) {
                const bool is_pair = i + 1 < n_rows;
                TileSums sums[2][STRIP_TILES] = {};
                for (u32 j = 0; j < size; ++j) {
                    add_products(sums, link + (i * size + j) * entry_stride,
                                 is_pair ? size * entry_stride : 0, x + j * x_stride, n_segments,
                                 n_tiles);
                }
                UNROLL
                for (u32 row = 0; row < 2; ++row) {
                    if (row && !is_pair) break;
                    GLOBAL u32* const target = columns + (u64)(i + row) * capacity + first;
                    const u32 last = write_strip(sums[row], n_tiles, carries + i + row, target);
                    if (last && first + last > end) end = first + last;
                }
            }
        }
        length = (__reduce_max_sync(WARP, end) + SEGMENT - 1) / SEGMENT * SEGMENT;
    }
    if (lane == 0) lengths[group_index()] = length;
}

// To two's complement, as [walk][n_rows][n_columns][n_words]; a warp for each number.
// A word owes one if all below it sum to less than zero, which the nearest non-zero word decides.
KERNEL(32 * UNBALANCE_WARPS, 1)
void unbalance(u64 count, GLOBAL const u32* RESTRICT columns, u32 n_rows, u32 n_columns, u32 height,
               u32 capacity, GLOBAL const u32* RESTRICT lengths, u32 n_words,
               GLOBAL u32* RESTRICT results) {
    const u64 number = global_index() / 32;
    if (number >= count) return;
    const u64 column = number / n_columns / n_rows * n_columns + number % n_columns;
    const u32 lane = thread_index() % 32, length = lengths[column], below = (1u << lane) - 1;
    columns += (column * height + number / n_columns % n_rows) * capacity;
    results += number * n_words;
    bool owes = false;
    for (u32 place = lane; place < n_words + lane; place += 32) {
        const u32 biased = (place < length ? columns[place] : 0) ^ BALANCE;
        const u32 negative = __ballot_sync(WARP, biased < BALANCE);
        const u32 positive = __ballot_sync(WARP, biased > BALANCE);
        const bool mine =
            (negative | positive) & below ? (negative & below) > (positive & below) : owes;
        if (place < n_words) results[place] = biased - BALANCE - mine;
        owes = negative | positive ? negative > positive : owes;
    }
}
