// Moves chosen rows of WORDs between a table and a packed array, a word to a thread.
// The table's rows are `stride` words apart, and the first `width` words of each are moved.

// With no indices, it takes every row.
KERNEL(THREADS, 1)
void gather(GLOBAL const WORD* table, u64 stride, GLOBAL const u64* indices, u64 width, u64 n_words,
            GLOBAL WORD* rows) {
    const u64 word = global_index(), row = word / width;
    if (word < n_words) rows[word] = table[(indices ? indices[row] : row) * stride + word % width];
}

KERNEL(THREADS, 1)
void scatter(GLOBAL WORD* table, u64 stride, GLOBAL const u64* indices, u64 width, u64 n_words,
             GLOBAL const WORD* rows) {
    const u64 word = global_index();
    if (word < n_words) table[indices[word / width] * stride + word % width] = rows[word];
}
