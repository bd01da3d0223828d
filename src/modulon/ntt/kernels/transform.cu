// One Stockham pass of an NTT (see plan.py) on a GPU. A group takes COLUMNS columns of LENGTH rows.
// A column has COLUMN_THREADS threads, and a thread's `rank` is its place among them. Each
// transforms RADIX elements in registers, multiplies by twiddles, exchanges elements through shared
// memory, and transforms them again.
//
// The root in registers is fixed, so that over Goldilocks its powers are shifts. Any other root of
// the same order only permutes the inputs: input i is row `order` * i.
#include "ntt/kernels/butterflies.cuh"

#define RADIX (1u << LOG_RADIX)
#define COLUMN_THREADS (1u << LOG_COLUMN_THREADS)
#define LENGTH (RADIX * COLUMN_THREADS)
#define THREADS (COLUMNS * COLUMN_THREADS)
#define STAGES (LOG_COLUMN_THREADS ? 2 : 1)

// Neighbouring threads take neighbouring columns, or where a column is contiguous, its rows.
#define rank_of(thread, by_rows) ((by_rows) ? (thread) % COLUMN_THREADS : (thread) / COLUMNS)
#define column_of(thread, by_rows) ((by_rows) ? (thread) / COLUMN_THREADS : (thread) % COLUMNS)
#define thread_of(rank, column, by_rows) \
    ((by_rows) ? (column) * COLUMN_THREADS + (rank) : (rank) * COLUMNS + (column))

// A table, because compilers turn the shifts into an instruction that Oclgrind cannot run.
CONSTANT u32 REVERSED[MAX_RADIX] = {0, 16, 8, 24, 4, 20, 12, 28, 2, 18, 10, 26, 6, 22, 14, 30,
                                    1, 17, 9, 25, 5, 21, 13, 29, 3, 19, 11, 27, 7, 23, 15, 31};

FN u32 reverse_bits(u32 i, u32 bits) { return REVERSED[i] >> (5 - bits); }

// Transforms the 2^log_size elements v[0], v[spacing], ... in place, in natural order.
FN void transform_registers(Word* v, u32 log_size, u32 spacing, const Roots* roots) {
    const u32 size = 1u << log_size;
    Sum x[RADIX];
    x[0] = widen_first(v[0]);
    UNROLL
    for (u32 i = 1; i < size; ++i) x[reverse_bits(i, log_size)] = widen(v[i * spacing]);
    UNROLL
    for (u32 level = 0; level < log_size; ++level) {
        UNROLL
        for (u32 pair = 0; pair < size / 2; ++pair) {
            const u32 span = 1u << level, j = pair % span, low = 2 * pair - j;
            const u32 exponent = j * (RADIX / 2 >> level);
            const Sum term = j ? times_root(x[low + span], exponent, RADIX, roots) : x[low + span];
            x[low + span] = subtract(x[low], term, roots);
            x[low] = add(x[low], term, roots);
        }
    }
    UNROLL
    for (u32 i = 0; i < size; ++i) v[i * spacing] = narrow(x[i]);
}

// Columns are numbered by (batch, block, place in the row), and a row of a block has `width` words.
// Only the first `n_rows` rows are in the source; the rest are zeros.
//
// `twist`, `inner` and `outer` multiply the rows before, between and after the stages, and the
// first and last may be null. With `steps`, `outer` has only each block's first COLUMN_THREADS
// twiddles, and each thread makes the rest by a running product.
//
// Unless `fault` is null, a transform's first pass raises it if the source is out of range, and
// the later passes then write nothing.
KERNEL(THREADS, MIN_GROUPS)
void pass(GLOBAL const Word* source, GLOBAL Word* target, GLOBAL const Word* RESTRICT twist,
          GLOBAL const Word* RESTRICT outer, GLOBAL const Word* RESTRICT steps, GLOBAL u32* fault,
          GLOBAL const Word* RESTRICT inner, u64 n_columns, u64 width, u32 log_blocks, u32 n_rows,
          u32 order, u32 is_first, Roots roots) {
    const Field* field = &roots.field;
    const u32 thread = thread_index();
    const u64 first_column = group_index() * COLUMNS, block_mask = ((u64)1 << log_blocks) - 1;
    Word v[RADIX];

    const u32 first_row = rank_of(thread, LOAD_BY_ROWS) * order % COLUMN_THREADS;
    const u64 read_column = min_u64(first_column + column_of(thread, LOAD_BY_ROWS), n_columns - 1);
    const u64 read_block = STORE_BY_ROWS ? read_column : read_column / width;
    const u64 pitch = width << log_blocks;
    source += read_column + ((read_block >> log_blocks) * (n_rows - 1) + first_row) * pitch;
    // Counted in bytes, an address takes half as many instructions.
    const u64 input_bytes = COLUMN_THREADS * pitch * sizeof(Word);
#define input(i) *(GLOBAL const Word*)((GLOBAL const u8*)source + (i) * input_bytes)
    if (n_rows == LENGTH) {
        UNROLL
        for (u32 i = 0; i < RADIX; ++i) v[i] = input(i * order % RADIX);
    } else {
        const u32 present = (n_rows + COLUMN_THREADS - 1 - first_row) / COLUMN_THREADS;
        UNROLL
        for (u32 i = 0; i < RADIX; ++i) {
            v[i] = i * order % RADIX < present ? input(i * order % RADIX) : 0;
        }
    }
    if (fault && is_first) {
        bool valid = true;
        UNROLL
        for (u32 i = 0; i < RADIX; ++i) valid &= is_element(v[i], field);
        if (!valid) raise_flag(fault);
    }

    const u32 rank = rank_of(thread, STORE_BY_ROWS), lane = column_of(thread, STORE_BY_ROWS);
    const u64 column = first_column + lane;
    const u64 block = STORE_BY_ROWS ? column : read_block;  // counted across the batch
#if STAGES == 2
    LARGE_SHARED(Word, exchange, RADIX * EXCHANGE_PITCH);
#endif

    // One copy of the code serves both stages of radix 32: two overflow the instruction cache.
    GLOBAL const Word* factors = twist + first_row;
    bool has_factors = twist != 0;
#if LOG_COLUMN_THREADS == 5 && !ON_CPU
    ROLLED
#else
    _Pragma("unroll")
#endif
    for (u32 stage = 0; stage <= STAGES; ++stage) {
        if (has_factors) {
            UNROLL
            for (u32 i = 0; i < RADIX; ++i)
                v[i] = product(v[i], factors[i * COLUMN_THREADS], field);
        }
        if (stage == STAGES) break;
#if STAGES == 2
        if (stage == 1) {
            UNROLL
            for (u32 i = 0; i < RADIX; ++i) exchange[i * EXCHANGE_PITCH + thread] = v[i];
            sync_group();
            UNROLL
            for (u32 i = 0; i < RADIX; ++i) {
                const u32 frequency = rank + i % (RADIX / COLUMN_THREADS) * COLUMN_THREADS;
                const u32 writer = thread_of(i / (RADIX / COLUMN_THREADS), lane, LOAD_BY_ROWS);
                v[i] = exchange[frequency * EXCHANGE_PITCH + writer];
            }
        }
#endif
        if (RADIX == COLUMN_THREADS || stage == 0) {
            transform_registers(v, LOG_RADIX, 1, &roots);
        } else {
            transform_registers(v, LOG_COLUMN_THREADS, 2, &roots);
            transform_registers(v + 1, LOG_COLUMN_THREADS, 2, &roots);
        }
        const bool is_last = stage == STAGES - 1;
        factors = is_last ? outer + (block & block_mask) * LENGTH + rank : inner + first_row;
        has_factors = !is_last || (outer && !steps);
    }

    if (column >= n_columns || (fault && !is_first && *fault)) return;
    target += column + (block * (LENGTH - 1) + rank) * width;
    const u64 spacing = STORE_BY_ROWS ? COLUMN_THREADS : COLUMN_THREADS * width;
    if (steps) {
        const Word step = steps[block & block_mask];
        Word twiddle = outer[(block & block_mask) * COLUMN_THREADS + rank];
        UNROLL
        for (u32 i = 0; i < RADIX; ++i, target += spacing) {
            *target = product(v[i], twiddle, field);
            twiddle = product(twiddle, step, field);
        }
    } else if (outer) {
        UNROLL
        for (u32 i = 0; i < RADIX; ++i, target += spacing) *target = v[i];
    } else {
        UNROLL
        for (u32 i = 0; i < RADIX; ++i, target += spacing) *target = finish(v[i]);
    }
}
