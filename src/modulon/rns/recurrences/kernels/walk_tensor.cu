// A chain of links times a column. All is modulo 2^(32 capacity), which holds the result.
#include "rns/recurrences/kernels/link.cuh"

// `links` is [walk][link][n_rows][size][n_segments], in the order in which they meet the columns.
// `columns` is [walk][n_columns][height][capacity] and `lengths` is [walk][n_columns]. Both count
// words: capacity in whole tiles, and lengths in whole segments. `height` is at least `n_rows`
// and `size`, which differ only for a single link.
KERNEL(32, RESIDENT_WARPS)
void multiply(GLOBAL const u32* RESTRICT links, u32 n_links, u32 n_rows, u32 size, u32 n_segments,
              GLOBAL u32* columns, u32 n_columns, u32 height, u32 capacity,
              GLOBAL u32* RESTRICT lengths) {
    LARGE_SHARED(u32, shared, 0);
    const Link link = lay_out(shared, n_rows, size, n_segments);
    const u32 link_words = n_rows * size * link.reach;
    links += group_index() / n_columns * n_links * link_words;
    columns += group_index() * height * capacity;
    u32 length = lengths[group_index()];
    for (u32 n = 0; n < n_links; ++n, links += link_words) {
        load(link, links, link.reach);
        const uint2 both = apply(link, columns, capacity, length, 0);
        length = max(both.x, both.y);
    }
    if (thread_index() == 0) lengths[group_index()] = length;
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
    const u32 lane = thread_index() % 32, length = lengths[column];
    columns += (column * height + number / n_columns % n_rows) * capacity;
    results += number * n_words;
    bool owes = false;
    for (u32 place = lane; place < n_words + lane; place += 32) {
        const u32 biased = (place < length ? columns[place] : 0) ^ BALANCE;
        const bool borrow = decided_below(biased<BALANCE, biased> BALANCE, &owes);
        if (place < n_words) results[place] = biased - BALANCE - borrow;
    }
}
