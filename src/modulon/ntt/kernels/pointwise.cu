// The product of two arrays of field elements, element by element, on a GPU.
#include "field/kernels/prime_fields.cuh"

KERNEL(THREADS, 1)
void pointwise(GLOBAL Word* target, GLOBAL const Word* factors, u64 count, Field field) {
    const u64 i = global_index();
    if (i < count) target[i] = product(target[i], encode(factors[i], &field), &field);
}
