// Lays out the messages of merge_with_int on a GPU: a digest and v, or if v >= p a digest, v - p
// and 1. On the host, backends/python.py does so in NumPy.
#include "field/kernels/goldilocks.cuh"

KERNEL(THREADS, 1)
void lay_out(GLOBAL const u64* digests, u64 digest_stride, GLOBAL const u64* values,
             u64 value_stride, u64 count, u64 short_tag, u64 long_tag, GLOBAL u64* messages,
             GLOBAL u64* spans) {
    const u64 index = global_index();
    if (index >= count) return;
    const u64 value = values[index * value_stride];
    const bool is_long = value >= GOLDILOCKS_P;
    for (int i = 0; i < 4; i++) messages[6 * index + i] = digests[index * digest_stride + i];
    messages[6 * index + 4] = canonical(value);
    messages[6 * index + 5] = 1;
    spans[4 * index] = 6 * index;
    spans[4 * index + 1] = is_long ? 6 : 5;
    spans[4 * index + 2] = is_long ? long_tag : short_tag;
    spans[4 * index + 3] = index;
}
