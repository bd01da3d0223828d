// Finds the best k of many scores, by a merge sort that drops what is past place k in each run.

// Entries sort by key, then by index, so no two are equal.
typedef struct __attribute__((aligned(16))) {
    u64 key, index;
} Entry;

FN bool precedes(Entry a, Entry b) {
    return a.key < b.key || (a.key == b.key && a.index < b.index);
}

// Gives each score an integer key that sorts as it does, with NaN last. Scores are floats of
// `size` bytes. `alive` is null or has a byte for each, and a zero there also puts the score last.
KERNEL(THREADS, 1)
void make_entries(u64 count, u64 first_index, GLOBAL const u8* scores, u32 size,
                  GLOBAL const u8* alive, u32 largest, GLOBAL Entry* entries) {
    const u64 n = global_index();
    if (n >= count) return;
    const u64 sign = U64(1) << 63;
    const u64 bits =
        size == 8 ? ((GLOBAL const u64*)scores)[n] : (u64)((GLOBAL const u32*)scores)[n] << 32;
    const u64 infinity = size == 8 ? U64(0x7ff) << 52 : U64(0xff) << 55, magnitude = bits & ~sign;
    Entry entry;
    entry.key = (bits >> 63) != largest ? sign - magnitude : sign + magnitude;
    if (magnitude > infinity || (alive && !alive[n])) entry.key = ~U64(0);
    entry.index = first_index + n;
    entries[n] = entry;
}

// A run stands for `span` of the `count` entries and keeps up to `length`, which is min(span, k).
// Runs merge in pairs: an entry's new place is its old one plus its rank in the other run.
KERNEL(THREADS, 1)
void merge(u64 count, u64 span, u64 length, u64 merged_length, GLOBAL const Entry* RESTRICT runs,
           GLOBAL Entry* RESTRICT merged) {
    const u64 run = global_index() / length, other = run ^ 1;
    u64 place = global_index() - run * length;
    if (run * span + place >= count) return;
    const Entry entry = runs[global_index()];
    u64 low = 0, high = other * span < count ? min_u64(length, count - other * span) : 0;
    while (low < high) {
        const u64 middle = (low + high) / 2;
        if (precedes(runs[other * length + middle], entry)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    place += low;
    if (place < merged_length) merged[run / 2 * merged_length + place] = entry;
}

KERNEL(THREADS, 1)
void extract_indices(u64 count, GLOBAL const Entry* RESTRICT entries,
                     GLOBAL u64* RESTRICT indices) {
    if (global_index() < count) indices[global_index()] = entries[global_index()].index;
}
