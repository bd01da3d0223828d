// Finds an item's prime in a flat array that holds a row of items for each prime.

// Item 0 of a launch is number `first` of the array. `reciprocal` is (2^64 - 1) / per_prime.
typedef struct {
    u64 first, per_prime, reciprocal;
} PrimeRows;

FN u32 prime_of(u64 item, PrimeRows rows) {
    const u64 index = rows.first + item;
    const u32 prime = (u32)mul_high_u64(index, rows.reciprocal);  // At most one short.
    return prime + (index - prime * rows.per_prime >= rows.per_prime);
}
