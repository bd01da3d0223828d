// The fold of ghash.cu as matrix products over GF(2), on binary tensor cores. No address and no
// branch depends on the key or the data.
//
// A product by M is linear in the 128 bits of a block. So a round of Horner's rule over D blocks,
//     T' = (T + X[0]) M^D + X[1] M^(D - 1) + ... + X[D - 1] M,
// multiplies a row of 128 D bits by a fixed matrix, which stays in registers. The tensor cores
// count the ones of each AND, and the lowest bit of a count is the sum in GF(2).
//
// A warp runs 16 such sums, the rows of a tile. Thread 4 g + t holds word t of each block of rows g
// and g + 8. The matrix's columns are ordered so that it also receives word t of their results.

#include "aes/kernels/ghash.cuh"

#define D 4
#define ROUNDS_AHEAD 2
#define TILE_ROWS 16
#define COLUMN_TILES 16  // of 8 columns each
#define MATRIX_AT (4 * 128 * D)

// counts += A B. Thread 4 g + t gives words t and 4 + t of rows g (`upper`) and g + 8 (`lower`) of
// A, which is 16 x 256 bits, and of column g of B. It receives columns 2 t and 2 t + 1 of its rows.
#if BACKEND_CUDA
FN void multiply_bits(u32* counts, const u32* upper, const u32* lower, u32 b0, u32 b1,
                      SHARED_POINTER u32* exchange) {
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(counts[0]), "+r"(counts[1]), "+r"(counts[2]), "+r"(counts[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(b0), "r"(b1));
}
#else
// The twin exists for the tests. It needs a group of one warp.
FN void multiply_bits(u32* counts, const u32* upper, const u32* lower, u32 b0, u32 b1,
                      SHARED_POINTER u32* exchange) {
    const u32 g = thread_index() / 4, t = thread_index() % 4;
    const u32 own[6] = {upper[0], upper[1], lower[0], lower[1], b0, b1};
    sync_group();
    for (int i = 0; i < 6; i++) exchange[6 * thread_index() + i] = own[i];
    sync_group();
    for (int i = 0; i < 4; i++) {
        for (int word = 0; word < 8; word++) {
            const u32 a = exchange[6 * (4 * g + word % 4) + i / 2 * 2 + word / 4];
            const u32 b = exchange[6 * (4 * (2 * t + i % 2) + word % 4) + 4 + word / 4];
            counts[i] += popcount(a & b);
        }
    }
}
#endif

// Leaves at MATRIX_AT + WARP * i + lane the lane's share of block i / COLUMN_TILES of the matrix,
// for column tile i % COLUMN_TILES. Column g of tile j is bit 2 j + g % 2 of word g / 2.
FN void make_matrix(SHARED_POINTER u32* shared, Block multiplier) {
    SHARED_POINTER Block* images = (SHARED_POINTER Block*)shared;
    for (u32 bit = thread_index(); bit < 128; bit += THREADS) {
        const u64 half_block = (u64)1 << bit % 64;
        Block image = bit < 64 ? from_halves(half_block, 0) : from_halves(0, half_block);
        ROLLED
        for (int block = D - 1; block >= 0; block--) {
            image = multiply(image, multiplier);
            images[128 * block + bit] = image;
        }
    }
    sync_group();
    const u32 g = thread_index() % WARP / 4, t = thread_index() % 4;
    ROLLED
    for (u32 i = thread_index() / WARP; i < D * COLUMN_TILES; i += THREADS / WARP) {
        const u32 first = 128 * (i / COLUMN_TILES) + 32 * t, place = i % COLUMN_TILES * 2 + g % 2;
        u32 word = 0;
        for (u32 bit = 0; bit < 32; bit++)
            word |= (shared[4 * (first + bit) + g / 2] >> place & 1) << bit;
        shared[MATRIX_AT + WARP * i + thread_index() % WARP] = word;
    }
    sync_group();
}

FN u32 load_word(GLOBAL const u8* from, bool aligned) {
    if (aligned) return *(GLOBAL const u32*)from;
    return from[0] | from[1] << 8 | from[2] << 16 | (u32)from[3] << 24;
}

// Bytes start .. start + 3 of a message. Those outside it read as zero.
FN u32 load_last_word(GLOBAL const u8* message, i64 length, i64 start) {
    u32 word = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (start + i >= 0 && start + i < length) word |= (u32)message[start + i] << 8 * i;
    }
    return word;
}

// Replaces the two sums by the product of their rows of blocks with the matrix.
FN void multiply_rows(u32* sums, u32 blocks[2][D], const u32* matrix,
                      SHARED_POINTER u32* exchange) {
    UNROLL
    for (int j = 0; j < COLUMN_TILES; j++) {
        u32 counts[4] = {0, 0, 0, 0};
        UNROLL
        for (int k = 0; k < D; k += 2) {
            multiply_bits(counts, blocks[0] + k, blocks[1] + k, matrix[COLUMN_TILES * k + j],
                          matrix[COLUMN_TILES * (k + 1) + j], exchange);
        }
        UNROLL
        for (int i = 0; i < 4; i++) sums[i / 2] = sums[i / 2] >> 1 | counts[i] << 31;
    }
}

// A lane's last block is added after the rounds, so every block that they read is whole. Zeros
// stand for those before the message, which only the first round can reach.
FN void fold_tiles(GLOBAL u32* folded, GLOBAL const u8* source, u64 rows, i64 length, u64 lanes,
                   SHARED_POINTER u32* shared, bool aligned) {
    const u32 g = thread_index() % WARP / 4, t = thread_index() % 4;
    u32 matrix[D * COLUMN_TILES];
    UNROLL
    for (int i = 0; i < D * COLUMN_TILES; i++)
        matrix[i] = shared[MATRIX_AT + WARP * i + thread_index() % WARP];

    const i64 end = (length + 15) / 16 * 16, step = 16 * lanes;
    const u32 rounds = ((end - 1) / step + D - 1) / D;
    const u64 items = rows * lanes, warp = thread_index() / WARP * group_count() + group_index();
    for (u64 tile = TILE_ROWS * warp; tile < items; tile += global_size() / WARP * TILE_ROWS) {
        GLOBAL const u8* from[2];
        u32 sums[2] = {0, 0}, last[2], next[2][D];
        UNROLL
        for (int r = 0; r < 2; r++) {
            const u64 item = min_u64(tile + g + 8 * r, items - 1);
            GLOBAL const u8* message = source + item / lanes * length;
            i64 start = end - step + 16 * (item % lanes) + 4 * t;
            last[r] = load_last_word(message, length, start);
            start -= (i64)rounds * D * step;
            UNROLL
            for (int k = 0; k < D; k++, start += step)
                next[r][k] = rounds && start >= 0 ? load_word(message + start, aligned) : 0;
            from[r] = message + start;
        }
        ROLLED
        for (u32 left = rounds; left; left--) {
            u32 blocks[2][D];
            UNROLL
            for (int r = 0; r < 2; r++) {
                UNROLL
                for (int k = 0; k < D; k++) {
                    blocks[r][k] = next[r][k] ^ (k ? 0 : sums[r]);
                    if (left > 1) next[r][k] = load_word(from[r] + k * step, aligned);
                }
                from[r] += D * step;
            }
            // `from` is two rounds on. A row's four threads each ask for one of a round's D blocks.
            if (left > 2 + ROUNDS_AHEAD) {
                prefetch_line(from[0] + (ROUNDS_AHEAD * D + t) * step);
                prefetch_line(from[1] + (ROUNDS_AHEAD * D + t) * step);
            }
            multiply_rows(sums, blocks, matrix, shared);
        }
        UNROLL
        for (int r = 0; r < 2; r++) {
            if (tile + g + 8 * r < items) folded[4 * (tile + g + 8 * r) + t] = sums[r] ^ last[r];
        }
    }
}

KERNEL(THREADS, RESIDENT_GROUPS)
void fold(GLOBAL u32* folded, GLOBAL const u8* source, u64 rows, i64 length, u64 lanes,
          const Wide power) {
    LARGE_SHARED(u32, shared, SHARED_WORDS);
    make_matrix(shared, as_block(power));
    if (is_aligned(source, 4) && (rows == 1 || length % 4 == 0)) {
        fold_tiles(folded, source, rows, length, lanes, shared, true);
    } else {
        fold_tiles(folded, source, rows, length, lanes, shared, false);
    }
    wipe_shared(shared, SHARED_WORDS);
}
