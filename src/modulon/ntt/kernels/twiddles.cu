// The tables of twiddles that transform.cu reads, made on the GPU. The CPU makes its twiddles
// within each pass.
#include "field/kernels/prime_fields.cuh"

// start base^exponent, all in Montgomery form.
FN Word times_power(Word start, Word base, u64 exponent, const Field* field) {
    ROLLED
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) start = product(start, base, field);
        base = product(base, base, field);
    }
    return start;
}

// A table of Twiddles (see plan.py) in Montgomery form. Its line i is block `order` * i, modulo the
// number of blocks, and has 2^log_line_threads threads.
KERNEL(THREADS, 1)
void twiddles(GLOBAL Word* table, u64 blocks, u32 length, u32 log_line_threads, u32 order,
              u64 first, u64 per_block, u64 per_row, u64 cross_ratio, Field constants) {
    const Field* field = &constants;
    const u64 line = global_index() >> log_line_threads, block = line * order & (blocks - 1);
    const u32 line_threads = 1u << log_line_threads, row = thread_index() & (line_threads - 1);
    if (line >= blocks) return;
    const Word ratio =
        times_power(encode(per_row, field), encode(cross_ratio, field), block, field);
    const Word step = times_power(encode(1, field), ratio, line_threads, field);
    const Word start = times_power(encode(first, field), encode(per_block, field), block, field);
    Word twiddle = times_power(start, ratio, row, field);
    ROLLED
    for (u32 k = row; k < length; k += line_threads) {
        table[line * length + k] = twiddle;
        twiddle = product(twiddle, step, field);
    }
}
