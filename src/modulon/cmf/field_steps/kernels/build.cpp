// Builds the steps of walks through a field, in exact integers. table.h describes the result.
#include <stdlib.h>

#include "cmf/field_steps/kernels/product.hpp"

namespace modulon {
namespace {

constexpr u32 COORDINATE_BITS = 60;
constexpr u32 MAX_LAYERS = 64;
constexpr u64 FIRST_WORKSPACE_WORDS = 1 << 15, MAX_WORKSPACE_WORDS = 1 << 25;

struct Batch {
    const Field& field;
    u64 max_unit_steps;
    bool inverse_transpose, constant;
    u64* words;
    u64 capacity;
    u64* cursor;  // the words in use; then, once a step has found no room, how many it wanted

    // Returns false if there is no room.
    bool reserve(u64 count, i64& offset) const {
        u64 used = __atomic_load_n(cursor, __ATOMIC_RELAXED);
        do {
            if (count > capacity - used) {
                __atomic_store_n(cursor + 1, count, __ATOMIC_RELAXED);
                return false;
            }
        } while (!__atomic_compare_exchange_n(cursor, &used, used + count, true, __ATOMIC_RELAXED,
                                              __ATOMIC_RELAXED));
        offset = used;
        return true;
    }
};

// The inverse transpose is the transposed way back, so its line begins at the next point.
Line line_of(Workspace& space, const Batch& batch, const i64* numerators, const i64* denominators,
             const i64* moves) {
    const u64 n_axes = batch.field.n_axes;
    Line line = {1, space.take<i64>(n_axes), space.take<i64>(n_axes), 0};
    for (u64 axis = 0; axis < n_axes; ++axis) {
        space.require(denominators[axis] > 0);
        if (denominators[axis] == 1) continue;
        const u128 multiple =
            u128(line.unit / gcd(line.unit, denominators[axis])) * denominators[axis];
        space.require(!(multiple >> COORDINATE_BITS));
        line.unit = multiple;
    }
    u64 reach = line.unit;
    for (u64 axis = 0; axis < n_axes; ++axis) {
        const u64 scale = line.unit == 1 ? 1 : line.unit / denominators[axis];
        const u128 farthest = u128(magnitude(numerators[axis])) * scale +
                              u128(magnitude(moves[axis])) * line.unit * 2;
        space.require(!(farthest >> COORDINATE_BITS));
        reach |= farthest;
        const i64 move = moves[axis] * line.unit;
        line.point[axis] = numerators[axis] * i64(scale) + (batch.inverse_transpose ? move : 0);
        line.slope[axis] = batch.constant ? 0 : move;
    }
    line.bits = bit_length(reach);
    return line;
}

u64 scalar_words(const Factors& factors) {
    u64 count = 3 * (factors.constants[0].count + factors.constants[1].count);
    for (const Linear& factor : factors.linear) count += factor.exponents.scalar ? 3 : 0;
    for (const auto& [x, exponents] : factors.others)
        count += exponents.scalar ? 3 + u64(x.lengths[0]) * x.width : 0;
    return count;
}

void write_scalar(u64* words, i64* row, const Factors& factors) {
    const auto write = [&](u64 first, u64 second, u64 third, u32 counter) {
        *words++ = first, *words++ = second, *words++ = third;
        ++row[counter];
    };
    for (const u64 word : factors.constants[0]) write(word, 0, 1, N_LINEAR);
    for (const u64 word : factors.constants[1]) write(word, 0, -1, N_LINEAR);
    for (const auto& [a, b, exponents] : factors.linear)
        if (exponents.scalar) write(b, a, exponents.scalar, N_LINEAR);
    for (const auto& [x, exponents] : factors.others) {
        if (!exponents.scalar) continue;
        write(exponents.scalar, x.lengths[0], x.width, N_OTHERS);
        memcpy(words, x.words, 8 * u64(x.lengths[0]) * x.width);
        words += u64(x.lengths[0]) * x.width;
    }
}

void write_step(const Batch& batch, i64* row, Product& product) {
    Polynomials& matrix = product.matrix;
    const u64 size = batch.field.size, n_terms = max<u32>(1, matrix.longest());
    const u64 n_limbs = width_for(matrix.measure()), entry_words = n_terms * n_limbs;
    const u64 matrix_words = size * size * entry_words;
    const bool has_scalar = product.factors.keeps_constants;
    if (!batch.reserve(matrix_words + (has_scalar ? scalar_words(product.factors) : 0),
                       row[OFFSET]))
        return;
    u64* const words = batch.words + row[OFFSET];
    memset(words, 0, 8 * matrix_words);
    for (u32 i = 0; i < matrix.count; ++i) {
        const u64 place = batch.inverse_transpose ? i % size * size + i / size : i;
        for (u32 k = 0; k < matrix.lengths[i]; ++k)
            assign(words + place * entry_words + k * n_limbs, n_limbs, matrix.at(i, k),
                   matrix.width);
    }
    row[N_TERMS] = n_terms, row[N_LIMBS] = n_limbs, row[N_LINEAR] = row[N_OTHERS] = 0;
    if (has_scalar) write_scalar(words + matrix_words, row, product.factors);
    row[STATE] = BUILT;
}

// These two are Step.undefined, and the step that is 0 for every n.
void write_undefined(Workspace& space, const Batch& batch, i64* row) {
    Product identity(space, batch.field, 1, false);
    row[FIRST_POLE] = 0, row[FIRST_ZERO] = row[FIRST_SINGULAR] = NEVER, row[ROOT_BOUND] = 0;
    write_step(batch, row, identity);
    row[IS_UNDEFINED] = 1;
}

void write_zero(Workspace& space, const Batch& batch, i64* row) {
    Product zero(space, batch.field, 0, false);
    row[FIRST_POLE] = NEVER, row[FIRST_ZERO] = row[FIRST_SINGULAR] = row[ROOT_BOUND] = 0;
    write_step(batch, row, zero);
}

NOINLINE void build_one(Workspace& space, const Batch& batch, i64* row, const i64* numerators,
                        const i64* denominators, const i64* moves) {
    const Field& field = batch.field;
    i64* const trajectory = space.take<i64>(field.n_axes);
    u64 length = 0;
    for (u64 axis = 0; axis < field.n_axes; ++axis) {
        space.require(magnitude(moves[axis]) <= batch.max_unit_steps - length);
        length += magnitude(moves[axis]);
        trajectory[axis] = batch.inverse_transpose ? -moves[axis] : moves[axis];
    }
    const Line line = line_of(space, batch, numerators, denominators, moves);
    const Path path = choose_path(space, field, line, trajectory, length);

    // If the step is defined, it has no inverse just where its determinant is a multiple of e.
    const Walls& walls = path.walls;
    const i64 order = walls.determinant_order + walls.scalar_order * i64(field.size);
    if (order < 0 || (order > 0 && batch.inverse_transpose))
        return write_undefined(space, batch, row);
    space.require(path.n_layers() <= MAX_LAYERS);
    if (!is_defined(space, field, line, path)) return write_undefined(space, batch, row);
    row[IS_A_LIMIT] = walls.poles && walls.scalar_order <= 0;
    if (walls.scalar_order > 0) return write_zero(space, batch, row);

    Product product(space, field, path.n_layers(), !batch.inverse_transpose && !batch.constant);
    product.multiply_along(line, path);
    if (product.is_zero_matrix()) return write_zero(space, batch, row);

    Factors& factors = product.factors;
    if (order > 0)
        for (Other& other : factors.others) other.exponents.determinant = 0;
    factors.split_off_roots();
    if (batch.inverse_transpose) {
        row[FIRST_POLE] = factors.first_root([](Exponents x) { return x.scalar || x.determinant; });
        row[FIRST_ZERO] = NEVER;
    } else {
        row[FIRST_POLE] = factors.first_root([](Exponents x) { return x.scalar < 0; });
        row[FIRST_ZERO] = factors.first_root([](Exponents x) { return x.scalar > 0; });
    }
    row[FIRST_SINGULAR] = order ? 0 : factors.first_root([](Exponents x) { return x.determinant; });
    row[ROOT_BOUND] = order ? 0 : factors.determinant_root_bound();
    write_step(batch, row, product);
}

NOINLINE Outcome try_to_build(Workspace& space, const Batch& batch, i64* row, const i64* numerators,
                              const i64* denominators, const i64* moves) {
    space.used = 0;
    switch (_setjmp(space.exit)) {
        case NEEDS_MEMORY:
            return NEEDS_MEMORY;
        case GIVEN_UP:
            return GIVEN_UP;
    }
    build_one(space, batch, row, numerators, denominators, moves);
    return DONE;
}

// Builds the steps that are WAITING, until `words` is full. Returns true if memory runs out.
bool build(u64 begin, u64 end, i64* table, u64* words, u64 capacity, u64* cursor, const Field* code,
           const i64* numerators, const i64* denominators, const i64* moves, u64 max_unit_steps,
           u32 inverse_transpose, u32 constant) {
    const Batch batch = {*code,    max_unit_steps, bool(inverse_transpose), bool(constant), words,
                         capacity, cursor};
    Workspace space;
    space.words = static_cast<u64*>(malloc(8 * (space.size = FIRST_WORKSPACE_WORDS)));
    for (u64 k = begin; k < end && space.words && !__atomic_load_n(cursor + 1, __ATOMIC_RELAXED);) {
        i64* const row = table + k * N_FIELDS;
        const u64 first = k * code->n_axes;
        const Outcome outcome = row[STATE] != WAITING
                                    ? DONE
                                    : try_to_build(space, batch, row, numerators + first,
                                                   denominators + first, moves + first);
        if (outcome == NEEDS_MEMORY && space.size < MAX_WORKSPACE_WORDS) {
            free(space.words);
            space.words = static_cast<u64*>(malloc(8 * (space.size *= 32)));
            continue;
        }
        if (outcome != DONE) row[STATE] = UNFINISHED;
        ++k;
    }
    const bool has_no_memory = !space.words;
    free(space.words);
    return has_no_memory;
}

}  // namespace

EXPORT_KERNELS(KERNEL(build));

}  // namespace modulon
