// GHASH's fold (see ghash.cu) as matrix products over GF(2), on binary tensor cores. No address and
// no branch depends on the key or the data.
//
// The mathematics. A lane of the fold runs Horner's rule, S' = S M + X, over every `lanes`-th block
// of a message, with M = H^lanes. Keep T = S M in place of S, and take D blocks in one round:
//     T' = (T + X[0]) M^D + X[1] M^(D - 1) + ... + X[D - 1] M.
// The lane's result is the final T plus its last block. A product by a fixed element is linear in
// the 128 bits of a block, so a round multiplies a row of 128 D bits by a fixed matrix of 128 D x
// 128 bits, whose row 128 k + b is M^(D - k) times the block that has only bit b. The tensor cores
// count the ones in the AND of a row and a column, and the count's lowest bit is their product in
// GF(2). Bits are numbered as they lie in four little-endian words; GHASH's own bit order matters
// only to `multiply`, which builds the matrix.
//
// The layout. A warp runs TILE_ROWS lanes of the fold, one in each row of a tile. Thread 4 g + t of
// the warp holds word t of every block of rows g and g + 8, which is what the instruction asks for.
// One instruction covers 2 blocks and 8 columns, so a round takes D / 2 x COLUMN_TILES of them.
// Column c of column tile j stands for bit 2 j + c % 2 of word c / 2. In that order thread 4 g + t
// receives all of word t of its two rows' results, so no thread ever needs another's data. Each
// thread keeps its D x COLUMN_TILES words of the matrix in registers.

#include "aes/kernels/ghash.cuh"

#define D 4              // blocks in a round; HASH_MATRIX_WORDS is 4 * 128 * D
#define ROUNDS_AHEAD 2   // how far the prefetch runs ahead of the next load
#define COLUMN_TILES 16  // of 8 columns each
// Shared memory holds the matrix by rows, and then from this word on in the threads' layout.
#define MATRIX_AT HASH_MATRIX_WORDS

// Adds the product of A, 16 x 256 bits, and B, 256 x 8 bits, to 16 x 8 counts.
//
// In the instruction's name, `sync.aligned` means that all 32 threads must run it together,
// `row.col` that A is given by rows and B by columns, `s32.b1.b1.s32` that bits are summed into
// 32-bit counts, and `and.popc` that a product is the number of ones in an AND. It needs compute
// capability 8.0. The PTX manual's "Matrix Fragments for mma.m16n8k256" gives thread 4 g + t:
//     upper[0], upper[1]    words t and 4 + t of row g of A
//     lower[0], lower[1]    the same words of row g + 8
//     b0, b1                words t and 4 + t of column g of B
//     counts[0], counts[1]  columns 2 t and 2 t + 1 of row g
//     counts[2], counts[3]  the same columns of row g + 8
#if BACKEND_CUDA
FN void multiply_bits(u32* counts, const u32* upper, const u32* lower, u32 b0, u32 b1,
                      SHARED_POINTER u32* exchange) {
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(counts[0]), "+r"(counts[1]), "+r"(counts[2]), "+r"(counts[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(b0), "r"(b1));
}
#else
// The portable twin, which only the tests run. The threads pass their words to each other through
// `exchange`, between barriers, so it needs a group of one warp.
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

// Builds the matrix, first by rows (`images`) and then transposed for the instruction. Word
// MATRIX_AT + WARP * (COLUMN_TILES * k + j) + 4 g + t gets rows 128 k + 32 t and the 31 after it,
// in column g of column tile j. Every thread of the group must call.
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

// One round: replaces this thread's word of T, in rows g and g + 8, by that of the product of the
// row's blocks with the matrix. Each column tile shifts in two bits from the top, so after all 16
// the first is bit 0 and nothing of the old word is left.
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

// An item is one lane of one message, and a tile is TILE_ROWS consecutive items.
//
// Blocks are counted back from the end of the message. A lane's last block, which alone may be
// partial, is added after the rounds, so every block that the rounds read is whole. The rounds are
// filled up at the front with blocks of zeros, which change no sum. Fewer than D are added, and the
// lane's own first block may lie before the message too, so only the first round checks its bounds.
//
// The loops run equally often in every thread of a warp, as `multiply_bits` requires. So rows past
// the last item repeat that item, and are not stored.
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
        // Each round loads the next one's blocks before it multiplies, which hides their latency.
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
            // `from` is now two rounds on. A row's four threads each ask the L2 cache for one of
            // the D blocks of a later round, if there is such a round.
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

// Folds each of `rows` messages of `length` bytes to `lanes` blocks. `power` is M. The two calls
// let the compiler drop the test of alignment from the loads. The matrix is as secret as H: it is
// wiped.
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
