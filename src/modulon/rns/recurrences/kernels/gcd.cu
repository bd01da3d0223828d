// Reduces fractions p / q to lowest terms: it takes out the common power of two, finds the odd gcd
// by divsteps, and divides by it exactly. The kernels run in the order in which they stand here.
//
// `integers` has `stride` words for each fraction. p is the first `n_words` and q the last.
// `working` holds (f, g), and `fraction` holds (p, q), each in `capacity` limbs for every pair.
#include "rns/recurrences/kernels/divsteps.cuh"

// Returns the limbs that hold the quotients in two's complement.
FN i32 quotient_length(State state) { return state.length - state.gcd_length + 2; }

// Between words and limbs, a warp moves eight places of four pairs: whole sectors of both.
#define MOVE_PAIRS 8  // in a group
#define MOVED_PAIR (group_index() * MOVE_PAIRS + thread_index() / 32 % 2 * 4 + thread_index() % 4)
#define FIRST_MOVED_PLACE (thread_index() / 64 * 8 + thread_index() / 4 % 8)
#define MOVED_PLACES (MOVE_THREADS / 8)

// Finds each fraction's common power of two, its sign and its length.
KERNEL(THREADS, 1)
void start_states(u64 count, GLOBAL const u32* RESTRICT integers, u64 stride, u32 n_words,
                  GLOBAL State* RESTRICT states) {
    const u64 pair = global_index();
    if (pair >= count) return;
    GLOBAL const u32 *const p = integers + pair * stride, *const q = p + stride - n_words;
    u32 word = 0, bit = 0;
    while (word < n_words - 1 && (p[word] | q[word]) == 0) ++word;
    const u32 either = p[word] | q[word];
    while (bit < 31 && (either >> bit & 1) == 0) ++bit;
    const u32 p_sign = sign_word(p[n_words - 1]), q_sign = sign_word(q[n_words - 1]);
    u32 top = n_words;
    while (top > word + 1 && p[top - 1] == p_sign && q[top - 1] == q_sign) --top;
    State state = {32 * word + bit, ~p[word] >> bit & 1, (i32)q_sign | 1, 0, 0, -1, either == 0};
    state.length =
        ((u32)min_u64(32 * top + 1, 32 * n_words) - state.twos + LIMB_BITS - 1) / LIMB_BITS;
    state.gcd_length = state.done;
    states[pair] = state;
}

// Copies p and q, without their twos, to `fraction` and `working` as `n_limbs` limbs in two's
// complement. `working` gets the odd one as f, and may be null.
KERNEL(MOVE_THREADS, 1)
void split_into_limbs(u64 count, GLOBAL const u32* RESTRICT integers, u64 stride, u32 n_words,
                      GLOBAL const State* RESTRICT states, u32 n_limbs, u32 capacity,
                      GLOBAL Pair* RESTRICT fraction, GLOBAL Pair* RESTRICT working) {
    const u64 pair = MOVED_PAIR, first = first_limb(pair, capacity);
    if (pair >= count) return;
    GLOBAL const u32 *const p = integers + pair * stride, *const q = p + stride - n_words;
    const State state = states[pair];
    for (u32 j = FIRST_MOVED_PLACE; j < n_limbs; j += MOVED_PLACES) {
        const u32 bit = state.twos + LIMB_BITS * j;
        const Pair limb =
            pair_of(word_from(p, n_words, bit) & LIMB_MASK, word_from(q, n_words, bit) & LIMB_MASK);
        LIMB(fraction + first, j) = limb;
        if (working) LIMB(working + first, j) = state.odd_is_q ? pair_of(limb.g, limb.f) : limb;
    }
}

// Leaves the gcd or its negative in the working f, or else raises `unfinished` after `n_jumps`.
KERNEL(THREADS, GROUPS)
void gcd(u64 count, GLOBAL State* RESTRICT states, u32 capacity, GLOBAL Pair* RESTRICT working,
         u32 n_jumps, GLOBAL u32* unfinished) {
    if (global_index() >= count) return;
    GLOBAL State* const state = states + global_index();
    if (state->done) return;
    working += first_limb(global_index(), capacity);
    i32 length = state->gcd_length, zeta = state->zeta;
    if (length == 0) length = sign_and_trim(working, state->length);
    bool running = true;
    for (; running && n_jumps > 0; --n_jumps) {
        Jump jump;
        plan_jump(&jump, working, length, &zeta, JUMP_ROUNDS);
        running = apply_jump(&jump, working, &length, jump.n_rounds, length + JUMP_LIMBS);
    }
    state->gcd_length = length;
    state->zeta = zeta;
    state->done = !running;
    if (running) *unfinished = 1;
}

// Hensel's division, from the low end and in place: a pass finds BLOCK limbs of both quotients, and
// takes their multiple of the divisor from the limbs above. It makes the passes that begin from
// limb `begin` to before `end`. The divisor is the gcd with the sign of q.
KERNEL(THREADS, GROUPS)
void divide(u64 count, GLOBAL const State* RESTRICT states, u32 capacity,
            GLOBAL const Pair* RESTRICT working, GLOBAL Pair* RESTRICT fraction, i32 begin,
            i32 end) {
    if (global_index() >= count) return;
    const State state = states[global_index()];
    working += first_limb(global_index(), capacity);
    fraction += first_limb(global_index(), capacity);
    const i32 length = state.gcd_length, wanted = quotient_length(state);
    const i32 sign = LIMB(working, length - 1).f < 0 ? -state.sign : state.sign;
    const u32 lowest = sign * LIMB(working, 0).f;
    u32 inverse = lowest;  // Right to 3 bits, and each of Newton's steps doubles them.
    for (u32 i = 0; i < 4; ++i) inverse *= 2 - lowest * inverse;

    for (i32 first = begin; first < wanted && first < end; first += BLOCK) {
        GLOBAL Pair* const rest = &LIMB(fraction, first);
        Pair quotient[BLOCK], ahead[BLOCK];
        i32 negated[2 * BLOCK], divisor_ahead[BLOCK];
        UNROLL
        for (i32 i = 0; i < BLOCK; ++i) {
            quotient[i] = LIMB(rest, i);
            negated[BLOCK + i] = -sign * limb_or_zero(working, length, i).f;
            ahead[i] = limb_or_zero(rest, wanted - first, BLOCK + i);
            divisor_ahead[i] = limb_or_zero(working, length, BLOCK + i).f;
        }
        Sums sums = {0, 0};
        UNROLL
        for (i32 i = 0; i < BLOCK; ++i) {
            sums.f += quotient[i].f;
            sums.g += quotient[i].g;
            UNROLL
            for (i32 k = 0; k <= i; ++k) {
                if (k == i) {
                    quotient[i].f = (i32)((u32)sums.f * inverse) & LIMB_MASK;
                    quotient[i].g = (i32)((u32)sums.g * inverse) & LIMB_MASK;
                }
                sums.f = add_product(sums.f, quotient[k].f, negated[BLOCK + i - k]);
                sums.g = add_product(sums.g, quotient[k].g, negated[BLOCK + i - k]);
            }
            take_limbs(&sums);
            LIMB(rest, i) = quotient[i];
        }
        i32 at = BLOCK;
        ROLLED
        for (; at < wanted - first && at < length + BLOCK; at += BLOCK) {
            GLOBAL Pair* const here = &LIMB(rest, at);
            UNROLL
            for (i32 i = 0; i < BLOCK; ++i) {
                negated[i] = negated[BLOCK + i];
                negated[BLOCK + i] = -sign * divisor_ahead[i];
                divisor_ahead[i] = limb_or_zero(&LIMB(working, at), length - at, BLOCK + i).f;
            }
            UNROLL
            for (i32 i = 0; i < BLOCK; ++i) {
                sums.f += ahead[i].f;
                sums.g += ahead[i].g;
                ahead[i] = limb_or_zero(here, wanted - first - at, BLOCK + i);
                UNROLL
                for (i32 k = BLOCK - 1; k >= 0; --k) {
                    sums.f = add_product(sums.f, quotient[k].f, negated[BLOCK + i - k]);
                    sums.g = add_product(sums.g, quotient[k].g, negated[BLOCK + i - k]);
                }
                LIMB(here, i) = take_limbs(&sums);
            }
        }
        // Past the divisor's end the carry is a unit or two. The next pass takes it further.
        LIMB(rest, at) = pair_of(ahead[0].f + (i32)sums.f, ahead[0].g + (i32)sums.g);
    }
}

// Returns limb `index` of both quotients, however far beyond their end.
FN Pair quotient_limb(GLOBAL const Pair* fraction, i32 length, Pair signs, i32 index) {
    return index < length ? LIMB(fraction, index) : signs;
}

// Writes the quotients as [pair][2][n_words]. A word begins at most 24 bits into a limb, so it
// spans two.
KERNEL(MOVE_THREADS, 1)
void join_into_words(u64 count, GLOBAL const State* RESTRICT states, u32 capacity,
                     GLOBAL const Pair* RESTRICT fraction, u32 n_words,
                     GLOBAL u32* RESTRICT results) {
    const u64 pair = MOVED_PAIR;
    if (pair >= count) return;
    fraction += first_limb(pair, capacity);
    results += pair * 2 * n_words;
    const i32 length = quotient_length(states[pair]);
    const Pair top = LIMB(fraction, length - 1);
    const Pair signs = pair_of(signed_limb(top.f) >> 31, signed_limb(top.g) >> 31);
    for (u32 word = FIRST_MOVED_PLACE; word < n_words; word += MOVED_PLACES) {
        const u32 index = 32 * word / LIMB_BITS, skipped = 32 * word % LIMB_BITS;
        const Pair low = quotient_limb(fraction, length, signs, index);
        const Pair high = quotient_limb(fraction, length, signs, index + 1);
        results[word] = (u32)low.f >> skipped | (u32)high.f << (LIMB_BITS - skipped);
        results[n_words + word] = (u32)low.g >> skipped | (u32)high.g << (LIMB_BITS - skipped);
    }
}
