// Runs the straight-line code of programs/circuit.py, in whatever arithmetic the includer
// supplies as the macros VALUE_ADD, VALUE_SUB, VALUE_MUL and VALUE_DOT.
//
// With COMPILED, the lines are generated text and `slots` is an array that ends up in registers.
// Otherwise they are read from `code`, and `slots` points to memory, `slot_stride` values apart.

enum { OP_COPY, OP_ADD, OP_SUB, OP_MUL, OP_DOT };

typedef struct {
    u32 op, target, a, b, c, d;
} Line;

typedef struct {
    u32 begin, end;
} Phase;

// The lines follow this in memory.
typedef struct {
    u32 n_per_walk, n_shared, n_slots, warm_up_rounds, first_output, n_outputs, scale;
    Phase setup, warm_up, step;
} Recurrence;

#define LINE(op, target, a, b, c, d)                                              \
    SLOT(target) = op == OP_ADD   ? VALUE_ADD(SLOT(a), SLOT(b))                   \
                   : op == OP_MUL ? VALUE_MUL(SLOT(a), SLOT(b))                   \
                   : op == OP_DOT ? VALUE_DOT(SLOT(a), SLOT(b), SLOT(c), SLOT(d)) \
                   : op == OP_SUB ? VALUE_SUB(SLOT(a), SLOT(b))                   \
                                  : SLOT(a);

#if COMPILED

#include "generated.cuh"
#define FIELD(name) GENERATED_##name
#define SLOT(index) slots[index]
#define RUN(phase) {GENERATED_##phase}
#define UNROLL_IF_COMPILED UNROLL

#else

#define FIELD(name) code->name
#define SLOT(index) slots[(index) * slot_stride]
#define RUN(phase)                                                              \
    for (u32 at = code->phase.begin, stop = code->phase.end; at < stop; ++at) { \
        const Line line = ((GLOBAL const Line*)(code + 1))[at];                 \
        LINE(line.op, line.target, line.a, line.b, line.c, line.d)              \
    }
#define UNROLL_IF_COMPILED

#endif

// The limbs of input i, which goes to slot 2 + i, whether they have a sign, and how many they are.
#define INPUT_IS_SIGNED(i) ((i) < FIELD(n_per_walk) ? walk_signed : 1)
#define INPUT_LENGTH(i) ((i) < FIELD(n_per_walk) ? walk_limbs : shared_limbs)
#define INPUT(walk, i)                                                                       \
    ((i) < FIELD(n_per_walk) ? walk_inputs + ((walk) * FIELD(n_per_walk) + (i)) * walk_limbs \
                             : shared_inputs + (u64)((i) - FIELD(n_per_walk)) * shared_limbs)

// A pole is a step that divides by zero, and a walk that meets one is dead. Its pole mask says how
// early that was, and is 0 for a walk that is alive.
enum { POLE_BEFORE_FIRST_SNAPSHOT = 1, POLE_BEFORE_SECOND_SNAPSHOT = 2, POLE_BEFORE_END = 4 };

FN u32 pole_mask_of(u32 steps_before_pole, u32 first_snapshot, u32 second_snapshot) {
    return (steps_before_pole < first_snapshot ? POLE_BEFORE_FIRST_SNAPSHOT : 0) |
           (steps_before_pole < second_snapshot ? POLE_BEFORE_SECOND_SNAPSHOT : 0) |
           POLE_BEFORE_END;
}

// Sets a walk's `alive`. A walk with a pole modulo one prime gets zeros modulo all.
FN void clear_if_dead(u64 walk, GLOBAL const u32* pole_masks, GLOBAL u8* alive,
                      GLOBAL u32* residues, u64 stride, u32 n_primes, u32 n_outputs) {
    alive[walk] = pole_masks[walk] == 0;
    if (pole_masks[walk] == 0) return;
    for (u64 k = 0; k < n_primes; ++k) {
        for (u32 i = 0; i < n_outputs; ++i) residues[k * stride + walk * n_outputs + i] = 0;
    }
}
