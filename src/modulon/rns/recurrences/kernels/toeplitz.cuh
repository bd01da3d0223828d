// A link, which is a matrix of short integers, times a column of long ones, on NVIDIA's tensor
// cores.
//
// Numbers here are balanced: each byte is a signed digit, so signs need no care, and a number is
// zeros beyond its length. Byte i of segment s of a product c x sums c[32 d + i - k] times byte k
// of x's segment s - d. For each d that is a matrix product: a Toeplitz matrix of c's bytes, times
// eight segments of x side by side. A group is one warp, and serves one column.
//
// A byte's sum has 32 size n_segments terms of at most 2^14, so that count must be below 2^17.
#include "rns/kernels/tensor.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define WARP 0xffffffffu
#define TILE (8 * SEGMENT)          // the words that one instruction covers
#define STRIP (STRIP_TILES * TILE)  // those whose sums fit the registers

// Whether the nearest lane below that says `yes` or `no` says yes. `*earlier` answers if there is
// none, and becomes the answer for a lane above the warp. This is how carries are settled at once.
FN bool decided_below(bool yes, bool no, bool* earlier) {
    const u32 ayes = __ballot_sync(WARP, yes), noes = __ballot_sync(WARP, no);
    const u32 below = (1u << thread_index() % 32) - 1;
    const bool answer = (ayes | noes) & below ? (ayes & below) > (noes & below) : *earlier;
    if (ayes | noes) *earlier = ayes > noes;
    return answer;
}

// A link in shared memory, and the room to apply it.
typedef struct {
    u32 n_rows, size;
    u32 reach;     // the words in an entry: whole segments
    u32* entries;  // row by row, with a segment of zeros either side of each
    u32* strips;   // for each number of the column, its strip, which follows `reach` earlier words
    i32* carries;  // from each row's last strip
} Link;

FN u32* entry_of(Link link, u32 index) { return link.entries + index * (link.reach + SEGMENT); }
FN u32* strip_of(Link link, u32 index) { return link.strips + index * (link.reach + STRIP); }

FN Link lay_out(u32* shared, u32 n_rows, u32 size, u32 n_segments) {
    Link link = {n_rows, size, n_segments * SEGMENT, shared + SEGMENT};
    u32* const after_entries = entry_of(link, n_rows * size);
    link.strips = after_entries + link.reach;
    link.carries = (i32*)(strip_of(link, size) - link.reach);
    for (u32* word = shared + thread_index(); word < after_entries; word += 32) *word = 0;
    return link;
}

// From entries that are `stride` words apart.
FN void load(Link link, GLOBAL const u32* RESTRICT source, u32 stride) {
    __syncwarp();
    for (u32 k = 4 * thread_index(); k < link.n_rows * link.size * link.reach; k += 128) {
        const u32 index = k / link.reach, place = k % link.reach;
        *(Quad*)(entry_of(link, index) + place) = *(const Quad*)(source + index * stride + place);
    }
    for (u32 i = thread_index(); i < link.n_rows; i += 32) link.carries[i] = 0;
}

// Moves on to the strip that begins at word `first` of numbers that are `capacity` words apart.
FN void fetch_strips(Link link, GLOBAL const u32* column, u32 capacity, u32 length, u32 first) {
    const Quad zeros = {{0, 0, 0, 0}};
    const u32 mine = 4 * thread_index();
    __syncwarp();
    ROLLED
    for (u32 j = 0; j < link.size; ++j) {
        u32* const earlier = strip_of(link, j) - link.reach;
        ROLLED
        for (u32 k = mine; k < link.reach; k += 128) {
            *(Quad*)(earlier + k) = first ? *(const Quad*)(earlier + STRIP + k) : zeros;
        }
    }
    __syncwarp();
    column += first + mine;
    ROLLED
    for (u32 j = 0; j < link.size; j += 2) {  // Two at a time, to halve the waits for memory.
        Quad fetched[2][STRIP / 128];
        UNROLL
        for (u32 k = 0; k < STRIP / 64; ++k) {
            const u32 row = j + k % 2, place = first + mine + k / 2 * 128;
            GLOBAL const u32* const source = column + (u64)row * capacity + k / 2 * 128;
            fetched[k % 2][k / 2] =
                row < link.size && place < length ? *(const Quad*)source : zeros;
        }
        UNROLL
        for (u32 k = 0; k < STRIP / 64; ++k) {
            Quad* const target = (Quad*)(strip_of(link, j + k % 2) + mine + k / 2 * 128);
            if (j + k % 2 < link.size) *target = fetched[k % 2][k / 2];
        }
    }
    __syncwarp();
}

// The sums of a tile, by byte of the word and then by segment: lane 4 g + t has word g of the
// segments 2 t and 2 t + 1.
typedef i32 TileSums[4 * 2];

// Adds number j of the column, times its entries in two rows, to the strips of those rows.
FN void add_products(TileSums sums[2][STRIP_TILES], u32 n_tiles, Link link, const u32 rows[2],
                     u32 j) {
    // A lane brings words 2 t and 2 t + 1 of segment g, and the entry's bytes that meet them.
    const i32 lane = thread_index(), offset = lane / 4 - lane % 4 * 2;
    const u32* const x = strip_of(link, j) + 2 * lane;
    ROLLED
    for (i32 back = 0; back <= (i32)link.reach; back += SEGMENT) {
        uint2 words[STRIP_TILES];
        u32 toeplitz[2][2][4];
        UNROLL
        for (u32 row = 0; row < 2; ++row) {
            const u32* const c = entry_of(link, rows[row] * link.size + j) + offset + back;
            UNROLL
            for (u32 byte = 0; byte < 4; ++byte) {
                toeplitz[row][byte / 2][byte % 2] = window(c[-1], c[0], byte);
                toeplitz[row][byte / 2][2 + byte % 2] = window(c[-2], c[-1], byte);
            }
        }
        UNROLL
        for (u32 tile = 0; tile < n_tiles; ++tile) {
            words[tile] = *(const uint2*)(x - back + tile * TILE);
        }
        UNROLL
        for (u32 k = 0; k < 4 * n_tiles; ++k) {
            const u32 tile = k % n_tiles, row = k / n_tiles / 2, half = k / n_tiles % 2;
            multiply_signed_bytes(sums[row][tile] + 4 * half, toeplitz[row][half], words[tile].x,
                                  words[tile].y);
        }
    }
}

// Writes a row's strip from its sums and from `*carry`, which it replaces. The strip begins at word
// `first` of `number`, and words before word 0 are dropped. Raises `*end` past the lane's last word
// that is not zero.
FN void write_strip(TileSums sums[STRIP_TILES], u32 n_tiles, i32* carry, GLOBAL u32* number,
                    i32 first, i32* end) {
    const u32 lane = thread_index(), g = lane / 4, t = lane % 4;
    u32 low[STRIP_TILES][2];
    i32 high[STRIP_TILES][2];
    UNROLL
    for (u32 k = 0; k < 2 * n_tiles; ++k) {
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
        for (u32 tile = 0; tile < n_tiles; ++tile) {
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

    first += 2 * SEGMENT * t + g;
    number += first;
    i32 last = -1;
    UNROLL
    for (u32 k = 0; k < 2 * n_tiles; ++k) {
        const i32 place = k / 2 * TILE + k % 2 * SEGMENT;
        const u32 word = low[k / 2][k % 2] ^ BALANCE;
        if (first >= -place) number[place] = word;
        if (word) last = place;
    }
    if (last >= 0) *end = max(*end, first + last + 1);
}

// `n_tiles` must be a constant here, so that a strip's loads and products are straight code.
FN void multiply_strips(Link link, u32 n_tiles, GLOBAL u32* column, u32 capacity, i32 first,
                        i32 ends[2]) {
    ROLLED
    for (u32 i = 0; i < link.n_rows; i += 2) {
        const u32 rows[2] = {i, min(i + 1, link.n_rows - 1)};
        TileSums sums[2][STRIP_TILES] = {};
        ROLLED
        for (u32 j = 0; j < link.size; ++j) add_products(sums, n_tiles, link, rows, j);
        UNROLL
        for (u32 row = 0; row < 2; ++row) {
            if (i + row == link.n_rows) break;
            GLOBAL u32* const number = column + (u64)(i + row) * capacity;
            write_strip(sums[row], n_tiles, link.carries + i + row, number, first, ends + row);
        }
    }
}

// Replaces the column by link * column modulo 2^(32 capacity), less its lowest `shift` words, which
// must be zeros. `capacity` is whole tiles, and `length` whole segments. Gives the new length of
// the even rows and that of the odd ones.
FN uint2 apply(Link link, GLOBAL u32* column, u32 capacity, u32 length, u32 shift) {
    const u32 most = min(length + link.reach + SEGMENT, capacity);
    i32 ends[2] = {0, 0};
    for (u32 first = 0; first < most; first += STRIP) {
        fetch_strips(link, column, capacity, length, first);
        const u32 needed = min((most - first + TILE - 1) / TILE, STRIP_TILES);
        UNROLL
        for (u32 n_tiles = STRIP_TILES; n_tiles > 0; --n_tiles) {
            if (n_tiles == needed)
                multiply_strips(link, n_tiles, column, capacity, first - shift, ends);
        }
    }
    return make_uint2(whole_segments(__reduce_max_sync(WARP, ends[0])),
                      whole_segments(__reduce_max_sync(WARP, ends[1])));
}
