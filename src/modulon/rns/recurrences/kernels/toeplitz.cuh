// Multiplies a column of long integers, in place, by a matrix of short ones, on NVIDIA's tensor
// cores. A group is one warp, and serves one column. All numbers are balanced (balanced.cuh).
//
// Mathematics. A product c x is the convolution of their digits, followed by carries. With x cut
// into segments of 32 digits, digit i of segment s of the convolution is
//     the sum over d and k < 32 of  c[32 d + i - k] x[32 (s - d) + k].
// For each d this is a matrix product: the 32 x 32 Toeplitz matrix c[32 d + i - k], times a matrix
// whose columns are segments of x. If c has n_segments, then d runs from 0 to n_segments.
//
// Layout. mma.m16n8k32 multiplies A (16 x 32) by B (32 x 8), so a pair of them covers 8 segments,
// which is a tile. The PTX manual's "Matrix Fragments for mma.m16n8k32" gives lane 4 g + t
//     of A:         columns 4 t to 4 t + 3 and 16 + 4 t to 19 + 4 t, of rows g and g + 8;
//     of B:         the rows with those numbers, of column g;
//     of the sums:  columns 2 t and 2 t + 1, of rows g and g + 8.
// We are free to number i and k, and do it so that each lane holds whole words:
//     those two runs of k are words 2 t and 2 t + 1 of a segment, which are one load;
//     rows g and g + 8 are digits 0 and 1 of word g in the first instruction, and digits 2 and 3
//     in the second.
// So the lane ends with the four sums of word g of segments 2 t and 2 t + 1.
//
// The column goes through shared memory in strips of STRIP_TILES tiles, from its low end. A strip
// of every number is fetched before any is written, so the product can replace the column.
//
// Ranges. A digit's sum has at most 32 size n_segments terms other than zero, each at most 2^14 in
// magnitude. The launcher keeps size n_segments within MAX_SEGMENTS_SUMMED, so the sum is below
// 2^31. A word's four sums, each at its place, are then below 2^56, and its carry is below 2^24.
#include "rns/kernels/tensor.cuh"
#include "rns/recurrences/kernels/balanced.cuh"

#define ALL_LANES 0xffffffffu
#define MAX_SEGMENTS_SUMMED 4095
#define TILE 64        // words: 8 segments
#define STRIP_TILES 4  // as many as leave the sums of two rows in registers
#define STRIP (STRIP_TILES * TILE)
#define RESIDENT_WARPS 16  // on a multiprocessor

// Returns the carry into a lane's word, where each lane generates a carry, kills it, or else
// propagates it: the nearest lane below that does not propagate decides. `*carry` is the carry into
// lane 0, and becomes that out of lane 31. All lanes must call this together.
FN bool carry_lookahead(bool generates, bool kills, bool* carry) {
    const u32 ones = __ballot_sync(ALL_LANES, generates), zeros = __ballot_sync(ALL_LANES, kills);
    const u32 below = (1u << thread_index() % 32) - 1;
    // The masks are disjoint, so the larger one has the nearest lane.
    const bool answer = (ones | zeros) & below ? (ones & below) > (zeros & below) : *carry;
    if (ones | zeros) *carry = ones > zeros;
    return answer;
}

// A matrix of `n_rows` by `size` entries in shared memory, and the room to multiply by it.
typedef struct {
    u32 n_rows, size;
    u32 entry_words;  // whole segments
    u32* entries;     // row by row, with a segment of zeros either side of each
    u32* strips;      // one for each number of the column, after the `entry_words` that precede it
    i32* carries;     // for each row, the carry out of the strip before
} SharedMatrix;

FN u32* entry_of(SharedMatrix matrix, u32 index) {
    return matrix.entries + index * (matrix.entry_words + SEGMENT);
}
FN u32* strip_of(SharedMatrix matrix, u32 index) {
    return matrix.strips + index * (matrix.entry_words + STRIP);
}

// Divides up shared memory, whose size `shared_bytes` of backends/tensor_cores.py gives, and zeroes
// the segments between the entries. Every entry and strip begins at a multiple of 32 bytes.
FN SharedMatrix lay_out(u32* shared, u32 n_rows, u32 size, u32 n_segments) {
    SharedMatrix matrix = {n_rows, size, n_segments * SEGMENT, shared + SEGMENT};
    u32* const after_entries = entry_of(matrix, n_rows * size);
    matrix.strips = after_entries + matrix.entry_words;
    matrix.carries = (i32*)(strip_of(matrix, size) - matrix.entry_words);
    for (u32* word = shared + thread_index(); word < after_entries; word += 32) *word = 0;
    return matrix;
}

// Loads entries that are `stride` words apart, and clears the carries. The first barrier lets every
// lane finish with the matrix before; the one after the loads is in `fetch_strips`.
FN void load_matrix(SharedMatrix matrix, GLOBAL const u32* RESTRICT source, u32 stride) {
    __syncwarp();
    for (u32 k = 4 * thread_index(); k < matrix.n_rows * matrix.size * matrix.entry_words;
         k += 128) {
        const u32 index = k / matrix.entry_words, place = k % matrix.entry_words;
        *(Quad*)(entry_of(matrix, index) + place) = *(const Quad*)(source + index * stride + place);
    }
    for (u32 i = thread_index(); i < matrix.n_rows; i += 32) matrix.carries[i] = 0;
}

// Moves on to the strip that begins at word `first` of numbers that are `capacity` words apart.
// Memory from word `length` on may hold anything, so it is not read, and zeros stand for it.
FN void fetch_strips(SharedMatrix matrix, GLOBAL const u32* column, u32 capacity, u32 length,
                     u32 first) {
    const Quad zeros = {{0, 0, 0, 0}};
    const u32 mine = 4 * thread_index();
    __syncwarp();
    ROLLED
    for (u32 j = 0; j < matrix.size; ++j) {
        u32* const history = strip_of(matrix, j) - matrix.entry_words;
        // If an entry is longer than a strip, this copy overlaps itself. That is safe, since STRIP
        // is a multiple of 128: the lane that overwrites a word is the one that has read it.
        ROLLED
        for (u32 k = mine; k < matrix.entry_words; k += 128) {
            *(Quad*)(history + k) = first ? *(const Quad*)(history + STRIP + k) : zeros;
        }
    }
    __syncwarp();
    column += first + mine;
    ROLLED
    for (u32 j = 0; j < matrix.size; j += 2) {  // Two at a time, to halve the waits for memory.
        Quad fetched[2][STRIP / 128];
        UNROLL
        for (u32 k = 0; k < STRIP / 64; ++k) {
            const u32 row = j + k % 2, place = first + mine + k / 2 * 128;
            GLOBAL const u32* const source = column + (u64)row * capacity + k / 2 * 128;
            fetched[k % 2][k / 2] =
                row < matrix.size && place < length ? *(const Quad*)source : zeros;
        }
        UNROLL
        for (u32 k = 0; k < STRIP / 64; ++k) {
            Quad* const target = (Quad*)(strip_of(matrix, j + k % 2) + mine + k / 2 * 128);
            if (j + k % 2 < matrix.size) *target = fetched[k % 2][k / 2];
        }
    }
    __syncwarp();
}

// A lane's sums in one tile. Sum 2 b + e is for digit b of word g of segment 2 t + e.
typedef i32 TileSums[4 * 2];

// Adds number j of the column, times its entries in two rows, to the strips of those rows.
FN void add_products(TileSums sums[2][STRIP_TILES], u32 n_tiles, SharedMatrix matrix,
                     const u32 rows[2], u32 j) {
    // Digit b of word g takes digit m of word 2 t times c[4 (g - 2 t) + b - m]. So a register of A
    // is four neighbouring digits of c in reverse, which is a `window`. For word 2 t + 1 they are a
    // word lower. `back` is d segments. The reads of c run from word -8 to word entry_words + 7,
    // and so stay within the zeros either side.
    const i32 lane = thread_index(), offset = lane / 4 - lane % 4 * 2;
    const u32* const x = strip_of(matrix, j) + 2 * lane;
    ROLLED
    for (i32 back = 0; back <= (i32)matrix.entry_words; back += SEGMENT) {
        uint2 words[STRIP_TILES];
        u32 toeplitz[2][2][4];
        UNROLL
        for (u32 row = 0; row < 2; ++row) {
            const u32* const c = entry_of(matrix, rows[row] * matrix.size + j) + offset + back;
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

// Turns a row's sums into balanced words, and writes them. `*carry` comes in from the strip before,
// and is replaced. The strip begins at word `first` of `number`, and words before word 0 are
// dropped. `*end` is raised past the lane's last word that is not zero.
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

    // The words are now biased, and each adds its high part to the next, until none has any. One
    // pass is usual: zero is in the middle of the biased range, so a run of zeros absorbs a carry.
    // The word before g is in the lane four below. Before word 0 comes word 7 of the segment
    // before, in lanes 28 to 31. Only lane 0 uses `entering` and `leaving`, which join the tiles.
    const u32 before_even = g ? lane - 4 : 28 + t, before_odd = g ? lane - 4 : 28 + (t + 3) % 4;
    i32 entering = *carry, leaving = 0, excess;
    do {
        excess = 0;
        UNROLL
        for (u32 tile = 0; tile < n_tiles; ++tile) {
            const i32 even = __shfl_sync(ALL_LANES, high[tile][0], before_even);
            const i32 odd = __shfl_sync(ALL_LANES, high[tile][1], before_odd);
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
    } while (__any_sync(ALL_LANES, excess));
    __syncwarp();  // Every lane has read the carry.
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

// Writes the product's strip for every row. Two rows go at once and share the loads of B; an odd
// last row is computed twice. `n_tiles` must be a constant, so that the loops over it unroll.
FN void multiply_strips(SharedMatrix matrix, u32 n_tiles, GLOBAL u32* column, u32 capacity,
                        i32 first, i32 ends[2]) {
    ROLLED
    for (u32 i = 0; i < matrix.n_rows; i += 2) {
        const u32 rows[2] = {i, min(i + 1, matrix.n_rows - 1)};
        TileSums sums[2][STRIP_TILES] = {};
        ROLLED
        for (u32 j = 0; j < matrix.size; ++j) add_products(sums, n_tiles, matrix, rows, j);
        UNROLL
        for (u32 row = 0; row < 2; ++row) {
            if (i + row == matrix.n_rows) break;
            GLOBAL u32* const number = column + (u64)(i + row) * capacity;
            write_strip(sums[row], n_tiles, matrix.carries + i + row, number, first, ends + row);
        }
    }
}

// Replaces the column by matrix * column modulo 2^(32 capacity), less its lowest `shift` words,
// which must be zeros. `capacity` is whole tiles, and `length` whole segments. Returns the new
// length of the even rows and that of the odd ones, in whole segments.
//
// A sum of fewer than 2^12 products fits length + entry_words + 1 words, so no carry is lost before
// the capacity. Whole tiles are written, which cover the new length if `shift` is 0. For any other
// shift, the product must fit length + entry_words, and the capacity must have a segment more.
FN uint2 multiply_column(SharedMatrix matrix, GLOBAL u32* column, u32 capacity, u32 length,
                         u32 shift) {
    const u32 most = min(length + matrix.entry_words + SEGMENT, capacity);
    i32 ends[2] = {0, 0};
    for (u32 first = 0; first < most; first += STRIP) {
        fetch_strips(matrix, column, capacity, length, first);
        const u32 needed = min((most - first + TILE - 1) / TILE, STRIP_TILES);
        UNROLL
        for (u32 n_tiles = STRIP_TILES; n_tiles > 0; --n_tiles) {
            if (n_tiles == needed)
                multiply_strips(matrix, n_tiles, column, capacity, first - shift, ends);
        }
    }
    return make_uint2(whole_segments(__reduce_max_sync(ALL_LANES, ends[0])),
                      whole_segments(__reduce_max_sync(ALL_LANES, ends[1])));
}
