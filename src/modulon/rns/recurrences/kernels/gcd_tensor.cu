// The gcd of long pairs on NVIDIA's tensor cores. A stride is several leaps: a thread plans it on a
// pair's lowest words, and a warp applies its matrix to the whole pair, as a link.
//
// `pairs` is [pair][2][capacity], in balanced words. A stride has `n_rounds`, a multiple of 8, and
// so drops a whole number of words. `links` is [pair][2][2][link_words].
#include "rns/recurrences/kernels/divsteps.cuh"
#include "rns/recurrences/kernels/link.cuh"

typedef struct {
    u32 length;      // of the pair, in words: whole segments
    u32 n_segments;  // in the entries of the link that was planned last
} Extent;

// Starts a pair from its fraction, as `split` of gcd.cu does; a warp for each.
// A word carries if it is above ~BALANCE, and passes on the carry from below if it is equal.
KERNEL(32 * BALANCE_WARPS, 1)
void balance(u64 count, GLOBAL const u32* RESTRICT integers, u64 stride, u32 n_words,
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
        for (u32 place = lane; place < length + lane; place += 32) {
            const u32 word = word_from(source, n_words, state.twos + 32 * place);
            const bool carry = decided_below(word > ~BALANCE, word < ~BALANCE, &carries);
            if (place < length) {
                pairs[(2 * pair + row) * capacity + place] = (word + BALANCE + carry) ^ BALANCE;
            }
        }
    }
    if (lane == 0) extents[pair].length = length;
}

// The pair's lowest `n_limbs` limbs, rounded up to a multiple of 8, in two's complement.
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

// Writes a column of a link, whose rows are `stride` words apart.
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

// `scratch` has three pairs of `room` limbs for each thread: the low end of the pair, and the two
// columns of the stride's matrix. Entries are at most 2^(28 n_rounds), and usually its square root.
KERNEL(THREADS, GROUPS)
void plan(u64 count, GLOBAL State* RESTRICT states, GLOBAL const u32* RESTRICT pairs, u32 capacity,
          GLOBAL Extent* RESTRICT extents, i32 n_rounds, GLOBAL Pair* RESTRICT scratch, u32 room,
          GLOBAL u32* RESTRICT links, u32 link_words) {
    const u64 pair = global_index();
    if (pair >= count || states[pair].done) return;
    scratch += first_limb(pair, 3 * room);
    read_limbs(pairs + 2 * pair * capacity, capacity, extents[pair].length, n_rounds, scratch);
    LIMB(scratch, room) = pair_of(1, 0);
    LIMB(scratch, 2 * room) = pair_of(0, 1);

    i32 length = n_rounds, left_length = 1, right_length = 1, zeta = states[pair].zeta;
    while (n_rounds > 0) {
        Leap leap;
        plan_leap(&leap, scratch, length, &zeta, n_rounds);
        n_rounds -= leap.n_rounds;
        ROLLED
        for (u32 which = n_rounds ? 0 : 1; which < 3; ++which) {
            // Of the low end, only a limb for each round to come is right, or wanted.
            i32 now = which == 0 ? length : which == 1 ? left_length : right_length;
            const i32 shift = which == 0 ? leap.n_rounds : 0;
            const i32 stop =
                which == 0 ? min(now + LEAP_LIMBS, shift + n_rounds) : now + LEAP_LIMBS;
            apply_leap(&leap, &LIMB(scratch, which * room), &now, shift, stop);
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
        write_column(&LIMB(scratch, (j + 1) * room), j ? right_length : left_length, n_words,
                     links + (4 * pair + j) * link_words, 2 * link_words);
    }
}

KERNEL(32, RESIDENT_WARPS)
void advance(GLOBAL State* RESTRICT states, GLOBAL u32* pairs, u32 capacity,
             GLOBAL Extent* RESTRICT extents, u32 n_rounds, GLOBAL const u32* RESTRICT links,
             u32 link_words, GLOBAL u32* unfinished) {
    const u64 pair = group_index();
    const Extent extent = extents[pair];
    if (states[pair].done) return;
    pairs += 2 * pair * capacity;
    LARGE_SHARED(u32, shared, 0);
    const Link link = lay_out(shared, 2, 2, extent.n_segments);
    load(link, links + 4 * pair * link_words, link_words);
    const uint2 lengths = apply(link, pairs, capacity, extent.length, n_rounds / 8 * 7);
    if (thread_index() == 0) {
        extents[pair].length = max(lengths.x, lengths.y);
        states[pair].done = lengths.y == 0;
        if (lengths.y) *unfinished = 1;
    }
}

// Leaves the gcd or its negative in the working f, as `gcd` of gcd.cu does. A fraction's length
// holds its gcd with a sign.
KERNEL(THREADS, 1)
void finish(u64 count, GLOBAL State* RESTRICT states, GLOBAL const u32* RESTRICT pairs,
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
