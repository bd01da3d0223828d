// Finds the gcd of long integers (f, g), with f odd, by the division steps (divsteps) of Bernstein
// and Yang's "Fast constant-time gcd computation and modular inversion". A thread takes each pair.
//
// A divstep halves g after adding or subtracting f, and may swap the two. It keeps their gcd, never
// raises the larger magnitude, and ends with g = 0 after some two steps for each bit of f / gcd.
// The first n steps depend on the low n bits alone, and act on the pair as a transition matrix over
// 2^n. So a round takes 28 steps on the lowest limbs, a jump multiplies the transition matrices of
// many rounds, and only that product meets the whole pair. Unlike the paper's, this code stops when
// g is 0, and so does not run in constant time.
#include "bigint/kernels/limbs.cuh"

// A limb of each number. A pair's limbs are LANES apart, so that a warp reads them together. They
// are in [0, 2^28), but for the top one, which is in [-2^28, 2^28).
typedef struct __attribute__((aligned(8))) {
    i32 f, g;
} Pair;

#define LANES 32
#define LIMB(pair, index) (pair)[LANES * (index)]

// Returns where a pair begins, in an array with room for `capacity` limbs of each.
FN u64 first_limb(u64 pair, u32 capacity) { return pair / LANES * LANES * capacity + pair % LANES; }

// The progress of one fraction p / q towards lowest terms.
typedef struct {
    u32 twos;        // the factors of two that p and q share
    u32 odd_is_q;    // without those twos, p is even
    i32 sign;        // of q, with 1 for 0
    i32 length;      // limbs that hold p and q without the twos, with their signs
    i32 gcd_length;  // of (f, g); 0 until the gcd has begun
    i32 zeta;        // of the divsteps
    u32 done;        // g is 0
} State;
#define STATE_WORDS 7

// The transition matrix of n steps is scaled by 2^n. Its entries usually have a few bits more
// than half of n.
#define JUMP_ROUNDS (2 * JUMP_LIMBS - 1)

// A transition matrix, or one limb of each of its entries. `fg` is the share of g in the new f.
typedef struct {
    i32 ff, fg, gf, gg;
} Transition;

typedef struct {
    Transition limb[JUMP_LIMBS];  // as in a Pair, but the top one is at most 2^29 in magnitude
    i32 n_rounds;
} Jump;

typedef struct {
    i64 f, g;
} Sums;

FN Pair pair_of(i32 f, i32 g) {
    Pair pair = {f, g};
    return pair;
}

FN Pair limb_or_zero(GLOBAL const Pair* pair, i32 length, i32 index) {
    return index < length ? LIMB(pair, index) : pair_of(0, 0);
}

FN void add_matrix_product(Sums* sums, Transition matrix, Pair pair) {
    sums->f = add_product(add_product(sums->f, matrix.ff, pair.f), matrix.fg, pair.g);
    sums->g = add_product(add_product(sums->g, matrix.gf, pair.f), matrix.gg, pair.g);
}

FN Pair take_limbs(Sums* sums) {
    const i32 f = take_limb(&sums->f);
    return pair_of(f, take_limb(&sums->g));
}

// Returns |x|, or one less where x is negative.
FN u32 magnitude(i32 x) { return x ^ x >> 31; }

FN bool only_signs(Pair top) { return (u32)(top.f + 1) < 2 && (u32)(top.g + 1) < 2; }

// Folds top limbs that hold only signs into those below, and returns the new length.
FN i32 trim(GLOBAL Pair* pair, i32 length, Pair top) {
    while (length > 1 && only_signs(top)) {
        Pair below[JUMP_LIMBS];  // About this many go after a jump, so they are fetched at once.
        UNROLL
        for (i32 i = 0; i < JUMP_LIMBS; ++i) {
            below[i] = i + 1 < length ? LIMB(pair, length - 2 - i) : top;
        }
        UNROLL
        for (i32 i = 0; i < JUMP_LIMBS; ++i) {
            if (length == 1 || !only_signs(top)) break;
            top.f = below[i].f + top.f * (1 << LIMB_BITS);
            top.g = below[i].g + top.g * (1 << LIMB_BITS);
            --length;
        }
    }
    LIMB(pair, length - 1) = top;
    return length;
}

// Trims a pair in two's complement, whose limbs are all in [0, 2^28).
FN i32 sign_and_trim(GLOBAL Pair* pair, i32 length) {
    const Pair top = LIMB(pair, length - 1);
    return trim(pair, length, pair_of(signed_limb(top.f), signed_limb(top.g)));
}

// Returns the transition matrix of 28 steps. A row's magnitudes sum to at most 2^28. `zeta` is -1/2
// less the paper's delta, which starts at 1/2 here because that takes fewer steps than 1.
FN Transition round_of(Pair low, i32* zeta) {
    u32 f = low.f, g = low.g;
    Transition matrix = {1, 0, 0, 1};
    UNROLL
    for (u32 step = 0; step < LIMB_BITS; ++step) {
        const i32 factor = g & 1 ? *zeta >> 31 | 1 : 0;
        const bool swaps = factor < 0;
        const Transition before = matrix;
        const u32 sum = g + factor * f;
        f = swaps ? g : f;
        g = sum >> 1;
        matrix.ff = 2 * (swaps ? before.gf : before.ff);
        matrix.fg = 2 * (swaps ? before.gg : before.fg);
        matrix.gf += factor * before.ff;
        matrix.gg += factor * before.fg;
        *zeta = (swaps ? ~*zeta : *zeta) - 1;
    }
    return matrix;
}

// Whether the jump's top limb stays within 2^29 if it takes this round. The first always fits.
FN bool has_room(Transition top, Transition round) {
    const u32 largest =
        magnitude(top.ff) | magnitude(top.fg) | magnitude(top.gf) | magnitude(top.gg);
    const u32 for_f = magnitude(round.ff) + magnitude(round.fg);
    const u32 for_g = magnitude(round.gf) + magnitude(round.gg);
    return (u64)(largest + 1) * ((for_f > for_g ? for_f : for_g) + 2) < 1 << 29;
}

// Makes a jump of as many rounds as fit, up to `most`, from the low limbs of the pair.
FN void plan_jump(Jump* jump, GLOBAL const Pair* pair, i32 length, i32* zeta, i32 most) {
    Pair low[JUMP_ROUNDS];
    UNROLL
    for (i32 j = 0; j < JUMP_ROUNDS; ++j) low[j] = limb_or_zero(pair, length, j);
    UNROLL
    for (i32 j = 0; j < JUMP_LIMBS; ++j) {
        const Transition identity = {j == 0, 0, 0, j == 0};
        jump->limb[j] = identity;
    }
    ROLLED
    for (jump->n_rounds = 0; jump->n_rounds < JUMP_ROUNDS && jump->n_rounds < most;
         ++jump->n_rounds) {
        i32 next_zeta = *zeta;
        const Transition round = round_of(low[0], &next_zeta);
        if (!has_room(jump->limb[JUMP_LIMBS - 1], round)) break;
        *zeta = next_zeta;

        // A round uses up a limb: later ones need only the lower half.
        Sums sums = {0, 0};
        UNROLL
        for (i32 j = 0; j < JUMP_ROUNDS; ++j) {
            if (j == JUMP_LIMBS && jump->n_rounds >= JUMP_ROUNDS - JUMP_LIMBS) break;
            add_matrix_product(&sums, round, low[j]);
            low[j > 0 ? j - 1 : 0] = take_limbs(&sums);
        }

        Sums left = {0, 0}, right = {0, 0};
        UNROLL
        for (i32 j = 0; j < JUMP_LIMBS; ++j) {
            add_matrix_product(&left, round, pair_of(jump->limb[j].ff, jump->limb[j].gf));
            add_matrix_product(&right, round, pair_of(jump->limb[j].fg, jump->limb[j].gg));
            const bool is_top = j == JUMP_LIMBS - 1;
            const Pair a = is_top ? pair_of((i32)left.f, (i32)left.g) : take_limbs(&left);
            const Pair b = is_top ? pair_of((i32)right.f, (i32)right.g) : take_limbs(&right);
            const Transition product = {a.f, b.f, a.g, b.g};
            jump->limb[j] = product;
        }
    }
}

// Multiplies the pair by the jump, in place, and drops `shift` limbs, which must be zeros. Only the
// product's limbs below `stop` are right, unless that is JUMP_LIMBS beyond the pair's end. Writes
// up to 2 JUMP_LIMBS beyond that end. Returns whether g is now other than zero.
// A limb's sum has 2 JUMP_LIMBS terms of at most 2^57.
FN bool apply_jump(const Jump* jump, GLOBAL Pair* pair, i32* length, i32 shift, i32 stop) {
    Pair window[2 * JUMP_LIMBS], ahead[JUMP_LIMBS];
    UNROLL
    for (i32 i = 0; i < JUMP_LIMBS; ++i) {
        window[JUMP_LIMBS + i] = pair_of(0, 0);
        ahead[i] = limb_or_zero(pair, *length, i);
    }
    Sums sums = {0, 0};
    i32 first = 0, any_g = 0;
    ROLLED
    for (; first < stop || first < shift; first += JUMP_LIMBS) {
        GLOBAL Pair* const here = &LIMB(pair, first);
        GLOBAL Pair* const target = &LIMB(here, -shift);
        UNROLL
        for (i32 i = 0; i < JUMP_LIMBS; ++i) {
            window[i] = window[JUMP_LIMBS + i];
            window[JUMP_LIMBS + i] = ahead[i];
            ahead[i] = limb_or_zero(here, *length - first, JUMP_LIMBS + i);
        }
        UNROLL
        for (i32 i = 0; i < JUMP_LIMBS; ++i) {
            UNROLL
            for (i32 k = JUMP_LIMBS - 1; k >= 0; --k) {
                add_matrix_product(&sums, jump->limb[k], window[JUMP_LIMBS + i - k]);
            }
            const Pair done = take_limbs(&sums);
            any_g |= done.g;
            if (i >= shift - first) LIMB(target, i) = done;
        }
    }
    *length = trim(pair, first - shift + 1, pair_of((i32)sums.f, (i32)sums.g));
    return any_g != 0 || sums.g != 0;
}
