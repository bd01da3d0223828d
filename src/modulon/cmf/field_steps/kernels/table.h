// The table of a batch of steps has a row of N_FIELDS 64-bit integers for each walk. Python reads
// these constants too.
//
// A step's integer matrix lies in the batch's 64-bit `words`, from its OFFSET on, as
// [row][column][power of n][limb]. Each coefficient is in two's complement, least limb first.
#pragma once

#define STATE 0
#define OFFSET 1
#define N_TERMS 2  // the highest degree of an entry, plus one
#define N_LIMBS 3
// These three are as in cmf/walks/steps.py, with NEVER in the place of infinity.
#define FIRST_POLE 4
#define FIRST_ZERO 5
#define FIRST_SINGULAR 6
// No complex root of the determinant is larger, unless that is 0 for every n. It may be NEVER.
#define ROOT_BOUND 7
// The factors of the scalar follow the matrix. Each of the first N_LINEAR is three words: b, a and
// the exponent of a n + b. Each of the N_OTHERS is its exponent, its numbers of terms and of limbs,
// and its coefficients. They may have divisors in common, and their signs mean nothing.
#define N_LINEAR 8
#define N_OTHERS 9
#define IS_UNDEFINED 10  // 1 if the step has a pole at every n. Its matrix is then the identity.
#define IS_A_LIMIT 11    // 1 if its line lies in a pole, where a residue says that it is defined
#define N_FIELDS 12

#define NEVER 0x7fffffffffffffff

// The values of STATE. Only a step that is BUILT has all the fields above.
#define BUILT 0
#define UNFINISHED 1  // Python must make the step
#define WAITING 2     // for room in `words`; no finished table has this state
