// Numbers the elementwise operations. Those before NEGATE take two operands.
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
