// GHASH by folding. Lane l of `lanes` runs Horner's rule with M = H^lanes over blocks l, l + lanes,
// ... of a message, counted so that the last lane gets the last block. The lanes' results form a
// shorter message with the same GHASH, and Python folds that in turn.
//
// With HASH_TABLE, a product by M is 16 lookups in shared memory. Without, it is integer products,
// with no secret addresses.

#include "aes/kernels/ghash.cuh"

#define LOADS_AHEAD (HASH_TABLE ? 4 : 1)

// Entry 16 v + p is M times the block whose byte p is v. Only the 128 entries of one bit take a
// product; the rest are their sums. Every thread must call, and a barrier must follow.
FN void fill_table(SHARED_POINTER Block* table, Block multiplier) {
    for (u32 i = thread_index(); i < 8 * 16; i += THREADS) {
        const u32 value = 1 << i / 16, position = i % 16;
        const u64 half_block = (u64)value << 8 * (position % 8);
        const Block bit = position & 8 ? from_halves(0, half_block) : from_halves(half_block, 0);
        table[16 * value + position] = multiply(bit, multiplier);
    }
    sync_group();
    ROLLED
    for (u32 entry = thread_index(); entry < 256 * 16; entry += THREADS) {
        const u32 value = entry / 16;
        if (value && !(value & (value - 1))) continue;
        Block sum = zero_block();
        for (u32 bit = 1; bit < 256; bit *= 2) {
            if (value & bit) sum = xor_blocks(sum, table[16 * bit + entry % 16]);
        }
        table[entry] = sum;
    }
}

// 16-byte loads are served 8 lanes at a time. At step s, lane l looks up byte s ^ (l % 8), so those
// lanes cover all 32 banks, whatever the values.
FN Block multiply_by_table(SHARED_POINTER const Block* table, Block element) {
    const u32 turn = thread_index() % 8;
    Block product = zero_block();
    UNROLL
    for (int i = 0; i < 4; i++) {
        const u32 selector = (i & 1 ? 0x7654 : 0x3210) ^ 0x1111 * turn;
        const u32 values = permute_bytes(element.word[i & 2], element.word[i | 1], selector);
        UNROLL
        for (int j = 0; j < 4; j++) {
            const u32 position = (4 * i + j) % 8 ^ turn;
            const u32 offset = permute_bytes(values, 16 * position, 0x5504 | j << 4);
            SHARED_POINTER const u8* entry =
                (SHARED_POINTER const u8*)(table + 8 * (i / 2)) + offset;
            product = xor_blocks(product, *(SHARED_POINTER const Block*)entry);
        }
    }
    return product;
}

KERNEL(THREADS, RESIDENT_GROUPS)
void fold(GLOBAL Block* folded, GLOBAL const u8* source, u64 rows, i64 length, u64 lanes,
          const Wide power) {
    const Block multiplier = as_block(power);
#if HASH_TABLE
    LARGE_SHARED(Block, table, HASH_TABLE_WORDS / 4);
    fill_table(table, multiplier);
    sync_group();
#define TIMES_M(element) multiply_by_table(table, element)
#else
#define TIMES_M(element) multiply(element, multiplier)
#endif
    const i64 end = (length + 15) / 16 * 16, step = 16 * lanes;
    const i64 padding = (step - end % step) % step;
    // Warps are dealt to the groups in turn, so that a short last pass still uses every one.
    const u64 first =
        (thread_index() / WARP * group_count() + group_index()) * WARP + thread_index() % WARP;
    for (u64 item = first; item < rows * lanes; item += global_size()) {
        GLOBAL const u8* message = source + item / lanes * length;
        i64 start = 16 * (item % lanes) - padding;
        Block sum = load_block(message, length, start);
        start += step;
        if (HASH_TABLE && is_aligned(message, 16)) {
            for (; start + (LOADS_AHEAD - 1) * step + 16 <= length; start += LOADS_AHEAD * step) {
                Block data[LOADS_AHEAD];
                UNROLL
                for (int k = 0; k < LOADS_AHEAD; k++)
                    data[k] = load_aligned(message + start + k * step);
                UNROLL
                for (int k = 0; k < LOADS_AHEAD; k++) sum = xor_blocks(TIMES_M(sum), data[k]);
            }
        }
        ROLLED
        for (; start < end; start += step) {
            const Block data = load_block(message, length, start);
            sum = xor_blocks(TIMES_M(sum), data);
        }
        folded[item] = sum;
    }
#if HASH_TABLE
    wipe_shared((SHARED_POINTER u32*)table, HASH_TABLE_WORDS);
#endif
}

#if !HASH_TABLE
// Turns each E(J0) into its tag, given the text and the associated data folded to one block each.
// The associated data may be null, or with a step of 0 the same for all. `shift` is H to the number
// of blocks in the text.
KERNEL(THREADS, RESIDENT_GROUPS)
void finish_tags(GLOBAL Block* tags, GLOBAL const Block* texts, GLOBAL const Block* aads, u64 rows,
                 u32 aad_step, const Wide hash_key, const Wide shift, const Wide lengths) {
    for (u64 row = global_index(); row < rows; row += global_size()) {
        Block sum = texts[row];
        if (aads) sum = xor_blocks(sum, multiply(aads[row * aad_step], as_block(shift)));
        sum = xor_blocks(multiply(sum, as_block(hash_key)), as_block(lengths));
        tags[row] = xor_blocks(tags[row], multiply(sum, as_block(hash_key)));
    }
}
#endif
