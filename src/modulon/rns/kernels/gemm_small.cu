// Multiplies ROWS x INNER by INNER x COLUMNS matrices modulo each prime, at the speed of memory.
//
// A group brings MATRICES pairs into shared memory, and a thread computes TILE_ROWS x TILE_COLUMNS
// entries of one product. A tile's rows are DOWN apart, so that neighbours read different banks.
#include "rns/kernels/gemm.cuh"
#include "rns/kernels/prime_rows.cuh"

#define DOWN ((ROWS + TILE_ROWS - 1) / TILE_ROWS)
#define ACROSS ((COLUMNS + TILE_COLUMNS - 1) / TILE_COLUMNS)
#define THREADS (MATRICES * DOWN * ACROSS)
#define LEFT_WORDS (MATRICES * ROWS * INNER)
#define RIGHT_WORDS (MATRICES * INNER * COLUMNS)
#define PRODUCT_WORDS (MATRICES * ROWS * COLUMNS)

// Tiles that overhang the matrix repeat its last row or column.
#define ROW(r) (ROWS % TILE_ROWS == 0 || down + (r) * DOWN < ROWS ? down + (r) * DOWN : ROWS - 1)
#define COLUMN(c) \
    (COLUMNS % TILE_COLUMNS == 0 || across + (c) < COLUMNS ? across + (c) : COLUMNS - 1)

#define FOR_EACH_QUAD(i, words)                                                          \
    UNROLL                                                                               \
    for (u32 turn = 0, i = thread_index(); turn < ((words) / 4 + THREADS - 1) / THREADS; \
         ++turn, i += THREADS)                                                           \
        if (i < (words) / 4)

#if CAPABILITY >= 80
FN void start_copy(Quad* target, const Quad* source) {
    const u32 address = (u32)__cvta_generic_to_shared(target);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(source)
                 : "memory");
}
FN void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
FN void start_copy(SHARED_POINTER Quad* target, GLOBAL const Quad* source) { *target = *source; }
FN void finish_copies() {}
#endif

// `aligned` says that all three arrays begin at multiples of 16 bytes.
KERNEL(THREADS, 1)
void multiply(u64 count, PrimeRows rows, GLOBAL const Modulus* RESTRICT moduli,
              GLOBAL const u32* RESTRICT left, GLOBAL const u32* RESTRICT right,
              GLOBAL u32* RESTRICT product, u32 aligned, GLOBAL u32* fault) {
    SHARED u32 staged_left[LEFT_WORDS > PRODUCT_WORDS ? LEFT_WORDS : PRODUCT_WORDS]
        __attribute__((aligned(16)));
    SHARED u32 staged_right[RIGHT_WORDS] __attribute__((aligned(16)));
    const u64 first = group_index() * MATRICES;
    const u32 present = (u32)min_u64(count - first, MATRICES);
    const bool by_quads = aligned && present == MATRICES;
    left += group_index() * LEFT_WORDS;
    right += group_index() * RIGHT_WORDS;
    product += group_index() * PRODUCT_WORDS;

    if (by_quads) {
        FOR_EACH_QUAD(i, LEFT_WORDS)
        start_copy((SHARED_POINTER Quad*)staged_left + i, (GLOBAL const Quad*)left + i);
        FOR_EACH_QUAD(i, RIGHT_WORDS)
        start_copy((SHARED_POINTER Quad*)staged_right + i, (GLOBAL const Quad*)right + i);
    } else {
        for (u32 i = thread_index(); i < LEFT_WORDS; i += THREADS) {
            staged_left[i] = i < present * ROWS * INNER ? left[i] : 0;
        }
        for (u32 i = thread_index(); i < RIGHT_WORDS; i += THREADS) {
            staged_right[i] = i < present * INNER * COLUMNS ? right[i] : 0;
        }
    }
    const u32 matrix = thread_index() / (DOWN * ACROSS), tile = thread_index() % (DOWN * ACROSS);
    const u32 down = tile / ACROSS, across = tile % ACROSS * TILE_COLUMNS;
    const Modulus modulus = moduli[prime_of(first + minimum(matrix, present - 1), rows)];
    finish_copies();
    sync_group();

    u64 sums[TILE_ROWS][TILE_COLUMNS];
    u32 largest = 0;
    UNROLL
    for (u32 k = 0; k < INNER; ++k) {
        u32 b[TILE_COLUMNS];
        UNROLL
        for (u32 c = 0; c < TILE_COLUMNS; ++c) {
            b[c] = staged_right[(matrix * INNER + k) * COLUMNS + COLUMN(c)];
            largest = maximum(largest, b[c]);
        }
        UNROLL
        for (u32 r = 0; r < TILE_ROWS; ++r) {
            const u32 a = staged_left[(matrix * ROWS + ROW(r)) * INNER + k];
            largest = maximum(largest, a);
            UNROLL
            for (u32 c = 0; c < TILE_COLUMNS; ++c) {
                if (k >= 4 && k % 2 == 0) sums[r][c] = fold(sums[r][c], modulus.p);
                sums[r][c] = (k == 0 ? 0 : sums[r][c]) + (u64)a * b[c];
            }
        }
    }
    if (largest >= modulus.p) *fault = 1;

    // The products leave through shared memory too, so that stores are whole and in order.
    u32 residues[TILE_ROWS * TILE_COLUMNS];
    UNROLL
    for (u32 i = 0; i < TILE_ROWS * TILE_COLUMNS; ++i) {
        residues[i] = residue_of(sums[i / TILE_COLUMNS][i % TILE_COLUMNS], modulus);
    }
    sync_group();
    UNROLL
    for (u32 i = 0; i < TILE_ROWS * TILE_COLUMNS; ++i) {
        staged_left[(matrix * ROWS + ROW(i / TILE_COLUMNS)) * COLUMNS + COLUMN(i % TILE_COLUMNS)] =
            residues[i];
    }
    sync_group();
    if (by_quads) {
        FOR_EACH_QUAD(i, PRODUCT_WORDS)((GLOBAL Quad*)product)[i] =
            ((SHARED_POINTER Quad*)staged_left)[i];
    } else {
        for (u32 i = thread_index(); i < present * ROWS * COLUMNS; i += THREADS)
            product[i] = staged_left[i];
    }
}
