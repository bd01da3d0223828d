// The kernels over a field that take one element at a time.
#include "field/kernels/arithmetic.cuh"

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
// number of blocks, and has 2^log_sharers threads.
KERNEL(THREADS, 1)
void twiddles(GLOBAL Word* table, u64 blocks, u32 length, u32 log_sharers, u32 order, u64 first,
              u64 per_block, u64 per_row, u64 cross_ratio, Field constants) {
    const Field* field = &constants;
    const u64 line = global_index() >> log_sharers, block = line * order & (blocks - 1);
    const u32 sharers = 1u << log_sharers, row = thread_index() & (sharers - 1);
    if (line >= blocks) return;
    const Word ratio =
        times_power(encode(per_row, field), encode(cross_ratio, field), block, field);
    const Word step = times_power(encode(1, field), ratio, sharers, field);
    const Word start = times_power(encode(first, field), encode(per_block, field), block, field);
    Word twiddle = times_power(start, ratio, row, field);
    ROLLED
    for (u32 k = row; k < length; k += sharers) {
        table[line * length + k] = twiddle;
        twiddle = product(twiddle, step, field);
    }
}

KERNEL(THREADS, 1)
void pointwise(GLOBAL Word* target, GLOBAL const Word* factors, u64 count, Field constants) {
    const u64 i = global_index();
    if (i < count) target[i] = product(target[i], encode(factors[i], &constants), &constants);
}
