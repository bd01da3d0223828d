// Moves chosen rows of 64-bit words between a table and a packed list, a word to a thread.

// With no indices, takes the first `width` words of every row.
KERNEL(256, 1)
void gather(GLOBAL const u64* table, u64 stride, GLOBAL const u64* indices, u64 width, u64 words,
            GLOBAL u64* list) {
    const u64 word = global_index(), row = word / width;
    if (word < words) list[word] = table[(indices ? indices[row] : row) * stride + word % width];
}

KERNEL(256, 1)
void scatter(GLOBAL u64* table, GLOBAL const u64* indices, u64 width, u64 words,
             GLOBAL const u64* list) {
    const u64 word = global_index();
    if (word < words) table[indices[word / width] * width + word % width] = list[word];
}
