// Multiplies the two rows of a walk by a matrix, and keeps a proven bound on their errors.
//
// A radius for each entry would grow as the walk of absolute values does. The errors are held in
// an ellipsoid instead, which a matrix maps to an ellipsoid with nothing lost. After k of a walk's
// K matrices, the error e of either row has
//     |e f| <= sqrt(k / K) |R f|   for every column f,
// where R is triangular and |R f| is a Euclidean length. If the next matrix M adds errors of at
// most d[j] to entry j, then by the Cauchy-Schwarz inequality the same holds for k + 1 when R is
//     [ sqrt(size K) diag(d) ]
//     [          R M         ],
// and reflections make that triangular again without changing any length.
//
// d[j] also takes in the errors of R's own arithmetic: `size` roundings in the product, and under
// 4 size + 28 in each reflection, relative to the length of column j.

#define ERROR(i, j) (at.errors + (j) * ((j) + 1) / 2 + (i))
#define MATRIX(i, j) (at.matrix + (i) * at.size + (j))
// Rows 0 and 1 are those of p and q, and row 2 + i is row i of R M.
#define PRODUCT(i, j) (at.product + (i) * at.size + (j))

// Each lane that moves takes the section's matrix, and finds the d that it will add.
FN void take_matrix(Tape tape, Layout at, double* slots) {
    const double of_row = tape.code->n_roundings + at.size;
    const double of_error = of_row + at.size * (4 * at.size + 28);
    double sum[LANES];
    UNROLL_SLOTS
    for (u32 i = 0; i < at.size; ++i) {
        EACH_LANE sum[lane] = 0;
        UNROLL_SLOTS
        for (u32 k = 0; k <= i; ++k) EACH_LANE sum[lane] += magnitude(SLOT(ERROR(k, i)));
        EACH_LANE {
            const double p = magnitude(SLOT(at.rows + i));
            const double q = magnitude(SLOT(at.rows + at.size + i));
            SLOT(PRODUCT(0, i)) = fused(sum[lane], of_error, times(p > q ? p : q, of_row));
        }
    }
    UNROLL_SLOTS
    for (u32 j = 0; j < at.size; ++j) {
        EACH_LANE sum[lane] = 0;
        UNROLL_SLOTS
        for (u32 i = 0; i < at.size; ++i) {
            const u32 entry = at.entries + i * at.size + j, bound = at.bounds + i * at.size + j;
            EACH_LANE {
                PUT(MATRIX(i, j), real_chosen(SLOT(at.moves) != 0, GET(entry), GET(MATRIX(i, j))));
                sum[lane] = fused(SLOT(PRODUCT(0, i)), SLOT(bound), sum[lane]);
            }
        }
        EACH_LANE {
            const double own = sum[lane], other = SLOT(at.added_error + j);
            SLOT(at.added_error + j) = SLOT(at.moves) != 0 ? own : other;
        }
    }
}

FN void clear_matrix(Layout at, double* slots) {
    UNROLL_SLOTS
    for (u32 i = 0; i < at.size * at.size; ++i) EACH_LANE PUT(at.matrix + i, real_of(0, 0));
    UNROLL_SLOTS
    for (u32 j = 0; j < at.size; ++j) EACH_LANE SLOT(at.added_error + j) = 0;
}

FN void begin_sum(Layout at, const double* slots, Lanes* sum, u32 a, u32 b) {
    EACH_LANE PUT_LANE((*sum), real_times(at.words, GET(a), GET(b)));
}

FN void add_to_sum(Layout at, const double* slots, Lanes* sum, u32 a, u32 b) {
    EACH_LANE PUT_LANE((*sum), real_fused(at.words, GET(a), GET(b), GET_LANE((*sum))));
}

// The inner product of two columns of R M.
FN void multiply_columns(Layout at, const double* slots, Lanes* sum, u32 j, u32 k) {
    begin_sum(at, slots, sum, PRODUCT(2, j), PRODUCT(2, k));
    UNROLL_SLOTS
    for (u32 i = 3; i < at.size + 2; ++i) add_to_sum(at, slots, sum, PRODUCT(i, j), PRODUCT(i, k));
}

// Householder's reflection that leaves nothing of column j in R M, and makes row j of the new R.
FN void reflect(Layout at, double* slots, u32 j, const u64* moved) {
    Lanes inverse, share, sum;
    multiply_columns(at, slots, &sum, j, j);
    EACH_LANE {
        const Real added_error = real_of(SLOT(at.added_error + j), 0);
        const Real square = real_fused(at.words, added_error, added_error, GET_LANE(sum));
        PUT_LANE(inverse, real_inverse_root(at.words, square));
        const Real length = real_times(at.words, square, GET_LANE(inverse));
        PUT(ERROR(j, j), real_chosen(moved[lane], length, GET(ERROR(j, j))));
        PUT_LANE(share, real_fused(at.words, added_error, real_of(1, 0), length));
    }
    if (j + 1 < at.size) EACH_LANE PUT_LANE(share, real_inverse(at.words, GET_LANE(share)));
    UNROLL_SLOTS
    for (u32 k = j + 1; k < at.size; ++k) {
        multiply_columns(at, slots, &sum, j, k);
        EACH_LANE {
            const Real entry = real_times(at.words, GET_LANE(sum), GET_LANE(inverse));
            PUT(ERROR(j, k), real_chosen(moved[lane], entry, GET(ERROR(j, k))));
            PUT_LANE(sum, real_negated(real_times(at.words, entry, GET_LANE(share))));
        }
        UNROLL_SLOTS
        for (u32 i = 2; i < at.size + 2; ++i) {
            const u32 from = PRODUCT(i, j), to = PRODUCT(i, k);
            EACH_LANE PUT(to, real_fused(at.words, GET_LANE(sum), GET(from), GET(to)));
        }
    }
}

// Multiplies the rows of the lanes that have `moved` by the matrix that each has taken, and scales
// them by a power of two.
FN void multiply_rows(Layout at, double* slots, const u64* moved) {
    double scale[LANES];
    Lanes sum;
    EACH_LANE scale[lane] = 0;
    UNROLL_SLOTS
    for (u32 i = 0; i < 2; ++i) {
        const u32 row = at.rows + i * at.size;
        UNROLL_SLOTS
        for (u32 j = 0; j < at.size; ++j) {
            begin_sum(at, slots, &sum, row, MATRIX(0, j));
            UNROLL_SLOTS
            for (u32 k = 1; k < at.size; ++k) add_to_sum(at, slots, &sum, row + k, MATRIX(k, j));
            EACH_LANE {
                PUT(PRODUCT(i, j), GET_LANE(sum));
                scale[lane] += magnitude(sum.high[lane]);
            }
        }
    }
    EACH_LANE scale[lane] = scale_for(scale[lane]);
    UNROLL_SLOTS
    for (u32 i = 0; i < 2 * at.size; ++i) {
        EACH_LANE {
            const Real next = real_scaled(GET(at.product + i), scale[lane]);
            PUT(at.rows + i, real_chosen(moved[lane], next, GET(at.rows + i)));
        }
    }
    UNROLL_SLOTS
    for (u32 j = 0; j < at.size; ++j) {
        UNROLL_SLOTS
        for (u32 i = 0; i < at.size; ++i) {
            begin_sum(at, slots, &sum, ERROR(i, i), MATRIX(i, j));
            UNROLL_SLOTS
            for (u32 k = i + 1; k < at.size; ++k)
                add_to_sum(at, slots, &sum, ERROR(i, k), MATRIX(k, j));
            EACH_LANE PUT(PRODUCT(2 + i, j), real_scaled(GET_LANE(sum), scale[lane]));
        }
        EACH_LANE {
            const double added_error = times(SLOT(at.added_error + j), scale[lane]);
            SLOT(at.added_error + j) = fused(added_error, SLOT(at.weight), FLOOR);
        }
    }
    UNROLL_SLOTS
    for (u32 j = 0; j < at.size; ++j) reflect(at, slots, j, moved);
}
