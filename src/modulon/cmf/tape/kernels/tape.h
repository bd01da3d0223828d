// Declares a tape, and the slots of a walk that runs it. CPUs and GPUs compile this same text.
//
// A tape is straight-line code in sections, which tape.py lays out. Python reads its constants from
// this file.

// The sections. From FIRST_MOVE on, each axis has two: its unit step up, and its unit step down.
enum { BEGIN, READ, FIRST_MOVE };
// The kinds of line: a b, c + a b, c - a b, |c| + |a b|, and the larger of 0 and |c| - |a b|.
enum { MULTIPLY, ADD, SUBTRACT, ADD_MAGNITUDES, MARGIN };
// The status of a walk. It is UNDECIDED if power series could not take it through a singular step,
// and OUT_OF_RANGE if doubles cannot hold its coordinates exactly, or its trajectory is too long.
enum { WALKING, AT_A_POLE, UNDECIDED, OUT_OF_RANGE };

// The unit roundoff, 2^-53, and 2^-59 more, for terms of second order and for the rounding of the
// bounds themselves.
#define ROUNDOFF 0x1.04p-53
// The roundoff of numbers of two words is this much smaller.
#define SECOND_WORD 0x1p-49
// What underflow can lose is far below these: in a line of a tape, and in a product once scaled.
#define TINY 0x1p-900
#define FLOOR 0x1p-400

// Three counts, and then the first slot of each thing. Functions call it `at`.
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
    u32 regular;       // above 0 only if the move is certain to be neither a pole nor singular
    u32 denominators;  // its own, that of the move back, and a bound on the first one's factors
    u32 entries;
    u32 bounds;  // an entry errs by at most `n_roundings` times the roundoff times its bound

    // The work of ellipsoid.h.
    u32 matrix;       // the entries that each lane has taken
    u32 product;      // the two rows and R, times that matrix
    u32 added_error;  // for each column, a bound on the errors that the product adds

    u32 constants;  // and after them, temporaries

    u32 lows;   // the number of slots, after which come their low words
    u32 words;  // of a Real: 1 or 2
} Layout;

// The header of a tape's code. The start of each section follows it, and then the lines.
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
