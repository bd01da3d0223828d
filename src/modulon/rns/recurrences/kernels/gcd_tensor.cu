// Finds the gcd of long pairs by divsteps, on NVIDIA's tensor cores. It stands in for the kernel
// `gcd` of gcd.cu, whose other kernels run before and after it.
//
// A long jump is `n_rounds` rounds of divsteps (divsteps.cuh). A thread finds its transition matrix
// from the pair's lowest `n_rounds` limbs, by several ordinary jumps. A warp then multiplies the
// whole pair by that matrix (toeplitz.cuh), and drops the 28 n_rounds low bits, which are zeros.
// `n_rounds` is a multiple of 8, so those are whole words.
//
//   pairs        [pair][2][capacity]: f and g, in balanced words
//   transitions  [pair][2][2][entry_stride], in balanced words
//
// Ranges. The magnitudes in a row of the matrix sum to at most 2^(28 n_rounds), so an entry has at
// most n_rounds + 1 limbs, which `entry_stride` words hold with two bits to spare. With those two
// bits, the product needs no more words than an entry and the pair together. Divsteps never
// lengthen the pair, so the capacity need only hold its first length, an entry and a segment.
#include "rns/recurrences/kernels/divsteps.cuh"
#include "rns/recurrences/kernels/toeplitz.cuh"

typedef struct {
    u32 length;      // of the pair, in words: whole segments
    u32 n_segments;  // in an entry of the transition matrix that was planned last
} Extent;

// Starts (f, g) from a fraction, as `split_into_limbs` of gcd.cu does. A warp takes each pair.
// When BALANCE is added, a word above ~BALANCE generates a carry, and one equal to it propagates
// one.
KERNEL(32 * BALANCE_WARPS, 1)
void balance_pairs(u64 count, GLOBAL const u32* RESTRICT integers, u64 stride, u32 n_words,
                   GLOBAL const State* RESTRICT states, GLOBAL u32* RESTRICT pairs, u32 capacity,
                   GLOBAL Extent* RESTRICT extents) {
    const u64 pair = global_index() / 32;
    if (pair >= count) return;
    const State state = states[pair];
    const u32 lane = thread_index() % 32;
    const u32 length = whole_segments((LIMB_BITS * state.length + 2 + 31) / 32);
    for (u32 row = 0; row < 2; ++row) {
        GLOBAL const u32* const source =
            integers + pair * stride + (row == state.odd_is_q ? 0 : stride - n_words);
        bool carries = false;
        // The bound gives every lane the same number of passes, as the warp's votes need.
        for (u32 place = lane; place < length + lane; place += 32) {
            const u32 word = word_from(source, n_words, state.twos + 32 * place);
            const bool carry = carry_lookahead(word > ~BALANCE, word < ~BALANCE, &carries);
            if (place < length) {
                pairs[(2 * pair + row) * capacity + place] = (word + BALANCE + carry) ^ BALANCE;
            }
        }
    }
    if (lane == 0) extents[pair].length = length;
}

// Writes the pair's lowest `n_limbs` limbs, rounded up to a multiple of 8, in two's complement.
// Seven words make eight limbs.
FN void read_limbs(GLOBAL const u32* pair, u32 capacity, u32 length, u32 n_limbs,
                   GLOBAL Pair* target) {
    i64 borrows[2] = {0, 0};
    ROLLED
    for (u32 first = 0; first < n_limbs; first += 8) {
        u32 words[2][8] = {};
        UNROLL
        for (u32 k = 0; k < 2 * 7; ++k) {
            const u32 row = k % 2, place = first / 8 * 7 + k / 2;
            borrows[row] += (i64)((place < length ? pair[row * capacity + place] : 0) ^ BALANCE);
            borrows[row] -= BALANCE;
            words[row][k / 2] = (u32)borrows[row];
            borrows[row] >>= 32;
        }
        UNROLL
        for (u32 j = 0; j < 8; ++j) {
            LIMB(target, first + j) = pair_of(limb_of(words[0], j), limb_of(words[1], j));
        }
    }
}

// Writes a column of a transition matrix as balanced words. Its rows are `stride` words apart.
FN void write_column(GLOBAL const Pair* limbs, i32 length, u32 n_words, GLOBAL u32* target,
                     u32 stride) {
    Sums sums = {0, 0};
    ROLLED
    for (u32 first = 0; first < n_words; first += 4) {
        Quad f, g;
        UNROLL
        for (u32 k = 0; k < 4; ++k) {
            const u32 index = first_limb_in(first + k),
                      shift = LIMB_BITS * index - 32 * (first + k);
            const Pair limb = limb_or_zero(limbs, length, index);
            const Pair second = limb_or_zero(limbs, shift ? 0 : length, index + 1);
            f.word[k] = balance_limbs(&sums.f, limb.f, second.f, shift);
            g.word[k] = balance_limbs(&sums.g, limb.g, second.g, shift);
        }
        *(Quad*)(target + first) = f;
        *(Quad*)(target + stride + first) = g;
    }
}

// Finds the transition matrix of each pair's next long jump. Its entries usually have about half
// the limbs that they might, and `extents` gets their length.
//
// `scratch` has three pairs for each thread: the low end of (f, g), and the matrix's two columns.
// Each has at most `n_rounds` limbs before a jump, and `apply_jump` writes up to 2 JUMP_LIMBS
// beyond them, which `scratch_limbs` must allow.
KERNEL(THREADS, GROUPS)
void plan_long_jump(u64 count, GLOBAL State* RESTRICT states, GLOBAL const u32* RESTRICT pairs,
                    u32 capacity, GLOBAL Extent* RESTRICT extents, i32 n_rounds,
                    GLOBAL Pair* RESTRICT scratch, u32 scratch_limbs,
                    GLOBAL u32* RESTRICT transitions, u32 entry_stride) {
    const u64 pair = global_index();
    if (pair >= count || states[pair].done) return;
    scratch += first_limb(pair, 3 * scratch_limbs);
    read_limbs(pairs + 2 * pair * capacity, capacity, extents[pair].length, n_rounds, scratch);
    LIMB(scratch, scratch_limbs) = pair_of(1, 0);
    LIMB(scratch, 2 * scratch_limbs) = pair_of(0, 1);

    i32 length = n_rounds, left_length = 1, right_length = 1, zeta = states[pair].zeta;
    while (n_rounds > 0) {
        Jump jump;
        plan_jump(&jump, scratch, length, &zeta, n_rounds);
        n_rounds -= jump.n_rounds;
        ROLLED
        for (u32 which = n_rounds ? 0 : 1; which < 3; ++which) {
            // Of the low end, only a limb for each round to come is right, or wanted.
            i32 now = which == 0 ? length : which == 1 ? left_length : right_length;
            const i32 shift = which == 0 ? jump.n_rounds : 0;
            const i32 stop =
                which == 0 ? min(now + JUMP_LIMBS, shift + n_rounds) : now + JUMP_LIMBS;
            apply_jump(&jump, &LIMB(scratch, which * scratch_limbs), &now, shift, stop);
            if (which == 0) length = min(now, n_rounds);
            if (which == 1) left_length = now;
            if (which == 2) right_length = now;
        }
    }
    states[pair].zeta = zeta;

    const u32 n_words = whole_segments((LIMB_BITS * max(left_length, right_length) + 2 + 31) / 32);
    extents[pair].n_segments = n_words / SEGMENT;
    ROLLED
    for (u32 j = 0; j < 2; ++j) {
        write_column(&LIMB(scratch, (j + 1) * scratch_limbs), j ? right_length : left_length,
                     n_words, transitions + (4 * pair + j) * entry_stride, 2 * entry_stride);
    }
}

// Takes the planned long jump, and raises `unfinished` unless g is then 0. A group is one warp, and
// takes one pair, so its lanes return together.
KERNEL(32, RESIDENT_WARPS)
void apply_long_jump(GLOBAL State* RESTRICT states, GLOBAL u32* pairs, u32 capacity,
                     GLOBAL Extent* RESTRICT extents, u32 n_rounds,
                     GLOBAL const u32* RESTRICT transitions, u32 entry_stride,
                     GLOBAL u32* unfinished) {
    const u64 pair = group_index();
    const Extent extent = extents[pair];
    if (states[pair].done) return;
    pairs += 2 * pair * capacity;
    LARGE_SHARED(u32, shared, 0);
    const SharedMatrix matrix = lay_out(shared, 2, 2, extent.n_segments);
    load_matrix(matrix, transitions + 4 * pair * entry_stride, entry_stride);
    const uint2 lengths = multiply_column(matrix, pairs, capacity, extent.length, n_rounds / 8 * 7);
    if (thread_index() == 0) {
        extents[pair].length = max(lengths.x, lengths.y);
        states[pair].done = lengths.y == 0;
        if (lengths.y) *unfinished = 1;
    }
}

// Leaves the gcd or its negative in the working f, as `gcd` of gcd.cu does. The gcd is odd and no
// larger than the first f, so the fraction's length holds it with its sign.
KERNEL(THREADS, 1)
void store_gcd(u64 count, GLOBAL State* RESTRICT states, GLOBAL const u32* RESTRICT pairs,
               u32 capacity, GLOBAL const Extent* RESTRICT extents, u32 working_capacity,
               GLOBAL Pair* RESTRICT working) {
    const u64 pair = global_index();
    if (pair >= count) return;
    working += first_limb(pair, working_capacity);
    const u32 length = extents[pair].length;
    const i32 n_limbs = min(32 * length / LIMB_BITS + 2, states[pair].length);
    read_limbs(pairs + 2 * pair * capacity, capacity, length, n_limbs, working);
    states[pair].gcd_length = sign_and_trim(working, n_limbs);
}
