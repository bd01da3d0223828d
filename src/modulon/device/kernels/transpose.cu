// Puts a run of a column-major matrix's WORDs in their places in a row-major one.

// `words` holds `count` words of the column-major matrix, from number `first` on.
KERNEL(THREADS, 1)
void transpose(GLOBAL WORD* matrix, u64 n_rows, u64 width, GLOBAL const WORD* words, u64 first,
               u64 count) {
    const u64 index = global_index(), word = first + index;
    if (index < count) matrix[word % n_rows * width + word / n_rows] = words[index];
}
