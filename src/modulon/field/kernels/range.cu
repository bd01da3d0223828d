// The range check of field elements on a GPU: it raises the flag `found` if any word is above the
// largest allowed. WORD is u32 or u64.

KERNEL(THREADS, 1)
void any_above(GLOBAL const WORD* RESTRICT words, u64 count, u64 largest, GLOBAL u32* found) {
    const u64 first = group_index() * (THREADS * WORDS_PER_THREAD) + thread_index();
    bool above = false;
    UNROLL
    for (u32 i = 0; i < WORDS_PER_THREAD; ++i) {
        above |= words[min_u64(first + i * THREADS, count - 1)] > largest;
    }
    if (above) raise_flag(found);
}
