// A tape and a walker's slots, as tape.py lays them out. CPUs and GPUs compile this same text.

enum { BEGIN, READ, FIRST_AXIS };
enum { WALKING, AT_A_POLE, UNDECIDED };

typedef struct {
    u32 size, n_axes, n_coordinates;

    // A walk's record, which outlives a launch.
    u32 point;  // its coordinates times `unit`: integers below 2^53
    u32 unit;   // the coordinates' common denominator
    u32 inverse_unit;
    u32 trajectory;
    u32 left;    // what remains of the trajectory in this step
    u32 offset;  // the row of p is the first row plus `offset` times the second
    u32 rows;    // the second is the row of q

    u32 way;        // 1 or -1 if the lane has just stepped, and otherwise 0
    u32 walls;      // the denominators of the moves up and down an edge
    u32 ahead;      // the rows after the move up; after READ, p and q
    u32 behind;     // the rows after the move down
    u32 constants;  // and after them, temporaries
} Layout;

typedef struct {
    Layout layout;
    u32 n_constants, n_slots;
} Code;

typedef struct {
    u32 target, a, b, c, subtracts;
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

FN double magnitude(double x) { return double_from_bits(bits_of_double(x) << 1 >> 1); }

// The power of two that brings a positive `norm` into [1, 2), or NaN if it has all but overflowed.
FN double scale_for(double norm) {
    const u64 exponent = bits_of_double(norm) >> 52 & 2047;
    return double_from_bits(exponent < 2046 ? (2046 - exponent) << 52 : ~(u64)0);
}
