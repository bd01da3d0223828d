// A tape and a walker's slots, as tape.py lays them out. CPUs and GPUs compile this same text.

enum { BEGIN, READ, FIRST_MOVE };
enum { MULTIPLY, ADD, SUBTRACT, ADD_MAGNITUDES, MARGIN };
enum { WALKING, AT_A_POLE, UNDECIDED };

// 2^-53 and a little more, for terms of second order and for the rounding of the bounds themselves.
#define ROUNDOFF 0x1.04p-53
// The same for Reals of two words is this much smaller.
#define SECOND_WORD 0x1p-49
// What underflow can lose is far below these: in a line of a tape, and in a product once scaled.
#define TINY 0x1p-900
#define FLOOR 0x1p-400

typedef struct {
    u32 size, n_axes, n_coordinates;

    // A walk's record, which outlives a launch.
    u32 point;  // its coordinates times `unit`: integers below 2^53
    u32 unit;   // the coordinates' common denominator
    u32 inverse_unit;
    u32 weight;  // the roundoff times sqrt(size K), for a walk of K matrices
    u32 trajectory;
    u32 left;    // what remains of the trajectory in this step
    u32 rows;    // of p and of q
    u32 errors;  // the triangular matrix R that bounds their errors, column by column

    u32 moves;  // 0 unless the lane takes the matrix that a section has just made
    u32 tiny;   // holds TINY

    // What a section makes.
    u32 clear;  // above 0 only if the move is certain to be neither a pole nor singular
    u32 walls;  // its denominator, that of the move back, and a bound on the first one's factors
    u32 entries;
    u32 bounds;  // an entry errs by at most `n_roundings` times the roundoff times its bound

    // The work of rows.h.
    u32 matrix;   // the entries that each lane has taken
    u32 product;  // the two rows and R, times that matrix
    u32 noise;    // for each column, a bound on the errors that the product adds

    u32 constants;  // and after them, temporaries

    u32 lows;   // the number of slots, after which come their low words
    u32 words;  // of a Real: 1 or 2
} Layout;

typedef struct {
    Layout layout;
    u32 n_constants, n_roundings;
} Code;

typedef struct {
    u32 target, a, b, c, kind;
} Line;

typedef struct {
    GLOBAL const Code* code;
    GLOBAL const double* constants;
} Tape;

// Section s ends where section s + 1 begins.
FN GLOBAL const Line* first_line(Tape tape, u32 section) {
    GLOBAL const u32* starts = (GLOBAL const u32*)(tape.code + 1);
    return (GLOBAL const Line*)((GLOBAL const u32*)tape.code + starts[section]);
}

// The two halves of the axes take turns. In pFq their steps largely undo each other, and twice as
// many walks lost digits when all of one half went first.
FN u32 axis_of(Layout at, u32 turn) { return turn / 2 + turn % 2 * ((at.n_axes + 1) / 2); }

FN double times(double a, double b) { return fused(a, b, 0); }

// The power of two that brings `norm` into [1, 2). It is NaN, and so nothing more is known of the
// walk, if the norm has all but overflowed, or is so small that FLOOR would not cover underflow.
FN double scale_for(double norm) {
    const u64 exponent = bits_of_double(norm) >> 52 & 2047;
    return double_from_bits(exponent - 523 < 2046 - 523 ? (2046 - exponent) << 52 : ~(u64)0);
}
