// The operations on residues, as elementwise.py numbers them, on CPUs and GPUs alike.
enum Operation {
    ADD,
    SUBTRACT,
    MULTIPLY,
    MONTGOMERY_MULTIPLY,
    NEGATE,
    TO_MONTGOMERY,
    FROM_MONTGOMERY,
    POWER,
    NEGATIVE_POWER,
    REDUCE,
    MONTGOMERY_REDUCE
};
