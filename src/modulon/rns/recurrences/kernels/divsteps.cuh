// Bernstein and Yang's divsteps, a thread for each pair of long integers (f, g) with f odd.
//
// A divstep halves g after adding or subtracting f, and may swap the two. It keeps their gcd, never
// raises the larger magnitude, and ends with g = 0 after some two steps for each bit of f / gcd.
// The first n steps depend on the low n bits alone. So a round takes 28 steps on the lowest limbs,
// a leap gathers many rounds into a matrix, and only that matrix meets the whole pair.
#include "bigint/kernels/limbs.cuh"

// A limb of each number. A pair's limbs are LANES apart, so that a warp reads them together. They
// are in [0, 2^28), but for the top one, which is in [-2^28, 2^28).
typedef struct __attribute__((aligned(8))) {
    i32 f, g;
} Pair;

#define LANES 32
#define LIMB(pair, index) (pair)[LANES * (index)]

FN u64 first_limb(u64 pair, u32 capacity) { return pair / LANES * LANES * capacity + pair % LANES; }

// How far a fraction p / q has come.
typedef struct {
    u32 twos;        // that p and q share
    u32 odd_is_q;    // without those twos, p is even
    i32 sign;        // of q, with 1 for 0
    i32 length;      // limbs that hold p and q without the twos, with their signs
    i32 gcd_length;  // of (f, g); 0 until the gcd has begun
    i32 zeta;        // of the divsteps
    u32 done;        // g is 0
} State;

// The matrix of n steps is scaled by 2^n. Its entries usually have a few bits over n / 2.
#define LEAP_ROUNDS (2 * LEAP_LIMBS - 1)

typedef struct {
    i32 ff, fg, gf, gg;
} Matrix;

typedef struct {
    Matrix limb[LEAP_LIMBS];  // as in a Pair, but the top one is at most 2^29 in magnitude
    i32 n_rounds;
} Leap;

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

FN void add_image(Sums* sums, Matrix matrix, Pair pair) {
    sums->f = add_product(add_product(sums->f, matrix.ff, pair.f), matrix.fg, pair.g);
    sums->g = add_product(add_product(sums->g, matrix.gf, pair.f), matrix.gg, pair.g);
}

FN Pair take_limbs(Sums* sums) {
    const i32 f = take_limb(&sums->f);
    return pair_of(f, take_limb(&sums->g));
}

// |x|, or one less where x is negative.
FN u32 magnitude(i32 x) { return x ^ x >> 31; }

FN bool only_signs(Pair top) { return (u32)(top.f + 1) < 2 && (u32)(top.g + 1) < 2; }

// Folds top limbs that hold only signs into those below, and returns the new length.
FN i32 trim(GLOBAL Pair* pair, i32 length, Pair top) {
    while (length > 1 && only_signs(top)) {
        Pair below[LEAP_LIMBS];  // About this many go after a leap, so they are fetched at once.
        UNROLL
        for (i32 i = 0; i < LEAP_LIMBS; ++i) {
            below[i] = i + 1 < length ? LIMB(pair, length - 2 - i) : top;
        }
        UNROLL
        for (i32 i = 0; i < LEAP_LIMBS; ++i) {
            if (length == 1 || !only_signs(top)) break;
            top.f = below[i].f + top.f * (1 << LIMB_BITS);
            top.g = below[i].g + top.g * (1 << LIMB_BITS);
            --length;
        }
    }
    LIMB(pair, length - 1) = top;
    return length;
}

// The same for limbs that are all in [0, 2^28), in two's complement.
FN i32 sign_and_trim(GLOBAL Pair* pair, i32 length) {
    const Pair top = LIMB(pair, length - 1);
    return trim(pair, length, pair_of(signed_limb(top.f), signed_limb(top.g)));
}

// The matrix of 28 steps; a row's magnitudes sum to at most 2^28. `zeta` is -1/2 less the paper's
// delta, which starts at 1/2 here because that takes fewer steps than 1.
FN Matrix round_of(Pair low, i32* zeta) {
    u32 f = low.f, g = low.g;
    Matrix matrix = {1, 0, 0, 1};
    UNROLL
    for (u32 step = 0; step < LIMB_BITS; ++step) {
        const i32 factor = g & 1 ? *zeta >> 31 | 1 : 0;
        const bool swaps = factor < 0;
        const Matrix before = matrix;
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

// Whether the leap's top limb stays within 2^29 if it takes this round. The first always fits.
FN bool has_room(Matrix top, Matrix round) {
    const u32 largest =
        magnitude(top.ff) | magnitude(top.fg) | magnitude(top.gf) | magnitude(top.gg);
    const u32 for_f = magnitude(round.ff) + magnitude(round.fg);
    const u32 for_g = magnitude(round.gf) + magnitude(round.gg);
    return (u64)(largest + 1) * ((for_f > for_g ? for_f : for_g) + 2) < 1 << 29;
}

// As many rounds as fit a leap, up to `most`, from the low limbs of the pair.
FN void plan_leap(Leap* leap, GLOBAL const Pair* pair, i32 length, i32* zeta, i32 most) {
    Pair low[LEAP_ROUNDS];
    UNROLL
    for (i32 j = 0; j < LEAP_ROUNDS; ++j) low[j] = limb_or_zero(pair, length, j);
    UNROLL
    for (i32 j = 0; j < LEAP_LIMBS; ++j) {
        const Matrix identity = {j == 0, 0, 0, j == 0};
        leap->limb[j] = identity;
    }
    ROLLED
    for (leap->n_rounds = 0; leap->n_rounds < LEAP_ROUNDS && leap->n_rounds < most;
         ++leap->n_rounds) {
        i32 next_zeta = *zeta;
        const Matrix round = round_of(low[0], &next_zeta);
        if (!has_room(leap->limb[LEAP_LIMBS - 1], round)) break;
        *zeta = next_zeta;

        // A round uses up a limb: later ones need only the lower half.
        Sums sums = {0, 0};
        UNROLL
        for (i32 j = 0; j < LEAP_ROUNDS; ++j) {
            if (j == LEAP_LIMBS && leap->n_rounds >= LEAP_ROUNDS - LEAP_LIMBS) break;
            add_image(&sums, round, low[j]);
            low[j > 0 ? j - 1 : 0] = take_limbs(&sums);
        }

        Sums left = {0, 0}, right = {0, 0};
        UNROLL
        for (i32 j = 0; j < LEAP_LIMBS; ++j) {
            add_image(&left, round, pair_of(leap->limb[j].ff, leap->limb[j].gf));
            add_image(&right, round, pair_of(leap->limb[j].fg, leap->limb[j].gg));
            const bool is_top = j == LEAP_LIMBS - 1;
            const Pair a = is_top ? pair_of((i32)left.f, (i32)left.g) : take_limbs(&left);
            const Pair b = is_top ? pair_of((i32)right.f, (i32)right.g) : take_limbs(&right);
            const Matrix product = {a.f, b.f, a.g, b.g};
            leap->limb[j] = product;
        }
    }
}

// Multiplies the pair by the leap, in place, and drops `shift` limbs, which must be zeros. Only the
// product's limbs below `stop` are right, unless that is LEAP_LIMBS beyond the pair's end. Writes
// up to 2 LEAP_LIMBS beyond that end. Returns whether g is now other than zero.
// A limb's sum has 2 LEAP_LIMBS terms of at most 2^57.
FN bool apply_leap(const Leap* leap, GLOBAL Pair* pair, i32* length, i32 shift, i32 stop) {
    Pair window[2 * LEAP_LIMBS], ahead[LEAP_LIMBS];
    UNROLL
    for (i32 i = 0; i < LEAP_LIMBS; ++i) {
        window[LEAP_LIMBS + i] = pair_of(0, 0);
        ahead[i] = limb_or_zero(pair, *length, i);
    }
    Sums sums = {0, 0};
    i32 first = 0, any_g = 0;
    ROLLED
    for (; first < stop || first < shift; first += LEAP_LIMBS) {
        GLOBAL Pair* const here = &LIMB(pair, first);
        GLOBAL Pair* const target = &LIMB(here, -shift);
        UNROLL
        for (i32 i = 0; i < LEAP_LIMBS; ++i) {
            window[i] = window[LEAP_LIMBS + i];
            window[LEAP_LIMBS + i] = ahead[i];
            ahead[i] = limb_or_zero(here, *length - first, LEAP_LIMBS + i);
        }
        UNROLL
        for (i32 i = 0; i < LEAP_LIMBS; ++i) {
            UNROLL
            for (i32 k = LEAP_LIMBS - 1; k >= 0; --k) {
                add_image(&sums, leap->limb[k], window[LEAP_LIMBS + i - k]);
            }
            const Pair done = take_limbs(&sums);
            any_g |= done.g;
            if (i >= shift - first) LIMB(target, i) = done;
        }
    }
    *length = trim(pair, first - shift + 1, pair_of((i32)sums.f, (i32)sums.g));
    return any_g != 0 || sums.g != 0;
}
