// Chooses the order of a step's unit steps, and decides whether the step is defined on its line.
//
// A wall is a factor of a unit step that vanishes on the whole line. On a parallel line a distance
// e away it is a multiple of e, and the orders below count such powers of e.
#pragma once

#include "cmf/field_steps/kernels/unit_steps.hpp"

namespace modulon {
namespace {

struct Walls {
    i64 count = 0, poles = 0, scalar_order = 0, determinant_order = 0;

    void add(const CodeFactor& factor) {
        *this += {1, max<i64>(0, -factor.scalar), factor.scalar, factor.determinant};
    }

    void operator+=(const Walls& other) {
        count += other.count, poles += other.poles;
        scalar_order += other.scalar_order, determinant_order += other.determinant_order;
    }
};

struct Path {
    struct Move {
        u32 number;  // twice the axis, plus 1 for a step down
        u32 n_walls;
    };
    Move* moves;
    u64 length;
    Walls walls;

    const Move* begin() const { return moves; }
    const Move* end() const { return moves + length; }

    // The layer of the matrices' product that is the step, and those below it.
    u32 n_layers() const { return 1 + max<i64>(0, -walls.scalar_order); }
};

// A straight path keeps the partial products least, since it seldom brings in a factor that a much
// later unit step cancels. Exhausting the axes from one end meets fewer poles.
enum Order { STRAIGHT, FROM_LAST, FROM_FIRST };

// Follows an order, but puts off a unit step with a pole while there is another.
Path path_in(Order order, Workspace& space, const Field& field, const Line& line,
             const i64* trajectory, u64 length) {
    Path path = {space.take<Path::Move>(length), length, {}};
    ResidueValues values(space, field, line, 1, 0);
    // The moves that are left, with the times at which they are next due, the earliest last.
    struct Due {
        u64 time, interval;
        u32 move, left;
    }* const queue = space.take<Due>(field.n_axes);
    u32 n_due = 0;
    const auto insert = [&](Due due, u32 place) {
        for (; place && queue[place - 1].time < due.time; --place) queue[place] = queue[place - 1];
        queue[place] = due;
    };
    for (u32 axis = 0; axis < field.n_axes; ++axis) {
        const u32 left = magnitude(trajectory[axis]);
        if (!left) continue;
        const u64 interval = order == STRAIGHT ? (1u << 30) / left : 0;
        const u64 time = interval / 2 + (order == FROM_FIRST ? axis : field.n_axes - axis);
        insert({time, interval, 2 * axis + (trajectory[axis] < 0), left}, n_due++);
    }
    for (u64 done = 0; done < length; ++done) {
        Walls fewest = {0, INT64_MAX};
        u32 chosen = 0;
        for (u32 i = n_due; i-- && fewest.poles;) {
            const UnitStep& step = field.unit_step(queue[i].move);
            values.evaluate(step, step.n_factor_lines);
            Walls walls;
            for (const CodeFactor& factor : step)
                if (!values.value(factor.slot)[0]) walls.add(factor);
            if (walls.poles < fewest.poles) fewest = walls, chosen = i;
        }
        Due due = queue[chosen];
        path.moves[done] = {due.move, u32(fewest.count)};
        path.walls += fewest;
        values.advance(due.move);
        due.time += due.interval;
        if (--due.left) {
            insert(due, chosen);
        } else {
            for (--n_due; chosen < n_due; ++chosen) queue[chosen] = queue[chosen + 1];
        }
    }
    return path;
}

// A residue that is not 0 proves that a factor is no wall. This proves the others to be walls, and
// to be of the first order if the path has a pole.
void confirm_walls(Workspace& space, const Field& field, const Line& line, const Path& path) {
    ExactValues values(space, field, line);
    for (const auto [move, n_walls] : path) {
        if (n_walls) {
            const UnitStep& step = field.unit_step(move);
            values.evaluate(step, step.n_factor_lines, path.walls.poles ? 2 : 1);
            u32 found = 0;
            for (const CodeFactor& factor : step) {
                found += !values.value(factor.slot).lengths[0] &&
                         (!path.walls.poles || values.value(factor.slot, 1).lengths[0]);
            }
            space.require(found == n_walls);
        }
        values.advance(move);
    }
}

Path choose_path(Workspace& space, const Field& field, const Line& line, const i64* trajectory,
                 u64 length) {
    Path path = path_in(STRAIGHT, space, field, line, trajectory, length);
    for (u32 order = FROM_LAST; order <= FROM_FIRST && path.walls.poles; ++order) {
        const Path other = path_in(Order(order), space, field, line, trajectory, length);
        if (other.walls.poles < path.walls.poles) path = other;
    }
    if (path.walls.count) confirm_walls(space, field, line, path);
    return path;
}

// A general row times the step's limit from one side, without the factors that no side changes.
struct Limit {
    const u64* row;  // null if the limit is infinite
    u64 numerator, denominator;
};

Limit limit_from(u32 side, Workspace& space, const Field& field, const Line& line,
                 const Path& path) {
    const u32 n_layers = path.n_layers(), size = field.size;
    ResidueValues values(space, field, line, max<u32>(n_layers, 2), side);
    u64 *row = space.take(size * n_layers), *next = space.take(size * n_layers);
    for (u32 i = 0; i < size * n_layers; ++i)
        row[i] = i % n_layers ? 0 : general_residue(1 + 2 * field.n_axes + i);
    u64 scalar[] = {1, 1};
    for (const auto [move, n_walls] : path) {
        const UnitStep& step = field.unit_step(move);
        values.evaluate(step, step.n_lines);
        for (const CodeFactor& factor : step) {
            const u64* const value = values.value(factor.slot);
            u64& part = scalar[factor.scalar < 0];
            for (u64 k = value[0] ? 0 : magnitude(factor.scalar); k--;)
                part = times(part, value[1]);
        }
        for (u32 column = 0; column < size; ++column) {
            for (u32 k = 0; k < n_layers; ++k) {
                u64 sum = 0;
                for (u32 i = 0; i < size; ++i) {
                    const u64* const entry = values.value(step.entries()[i * size + column]);
                    sum = plus(sum, values.layer_of_product(row + i * n_layers, entry, k));
                }
                next[column * n_layers + k] = sum;
            }
        }
        exchange(row, next);
        values.advance(move);
    }
    space.require(scalar[0] && scalar[1]);
    for (u32 i = 0; i < size; ++i) {
        if (!is_zero(row + i * n_layers, n_layers - 1)) return {};
        next[i] = row[(i + 1) * n_layers - 1];
    }
    return {next, scalar[0], scalar[1]};
}

// Whether the limits from two general sides are finite and equal, as in fields/trajectory.py.
bool is_defined(Workspace& space, const Field& field, const Line& line, const Path& path) {
    if (!path.walls.poles || path.walls.scalar_order > 0) return true;
    const Limit first = limit_from(0, space, field, line, path);
    const Limit second = first.row ? limit_from(1, space, field, line, path) : first;
    if (!second.row) return false;
    const u64 left = times(first.numerator, second.denominator);
    const u64 right = times(second.numerator, first.denominator);
    for (u32 i = 0; i < field.size; ++i)
        if (times(first.row[i], left) != times(second.row[i], right)) return false;
    return true;
}

}  // namespace
}  // namespace modulon
