// Proves that LLL will find no integer relation among three or four real numbers x_i.
//
// L(s) is the lattice of the vectors (r, 2^s r.x) for integer rows r. The kernel is given integers
// X_i within 4 of 2^K x_i, wherever in their balls the x_i lie, so a relation has |r.X| <= 8 |r|.
// It keeps a basis of rows r with their exact r.X, and reduces it for ever larger s up to K.
//
// 1. At s = seen, let M bound the basis. The caller's lattice is rounded, which adds at most 10 |r|
//    to a last entry. No row of an LLL-reduced basis is over 1.61 times as long as M (Lenstra,
//    Lenstra and Lovasz, proposition 1.12, with FLINT's delta = 0.99 and eta = 0.51).
// 2. At a larger s, a vector v that is not 0 can replace some row of the basis and leave a
//    determinant of at least det L(s) >= 2^s |x_i|. By Hadamard's inequality, |v| is at least that
//    over the product of the other rows' lengths. A relation has |v| <= 9 |r|.
//
// So once that bound is over 9 * 1.61 M, no row of LLL's is a relation. The reduction is in
// doubles, with a lattice in each lane. Its rounding can only weaken the bound.
#include "cmf/naming/kernels/short_relations.hpp"
#include "cmf/naming/kernels/wide.hpp"

// With X_i below 2^NUMBER_BITS and rows below 2^123, r.X fits in NUMBER_BYTES.
#define NUMBER_BITS 384

namespace modulon {
namespace {

constexpr int STAGE_BITS = 30;  // s grows by this at a time, which leaves a double 23 good bits
constexpr int MAX_SWEEPS = 100;
constexpr double MARGIN = 16;  // over 9 * 1.61, with room for the rounding of the lengths

template <int N>
struct Lattice {
    i128 rows[N][N];
    Wide residuals[N];  // r.X for each row r

    INLINE void transform(const F64s (&unimodular)[N][N], int lane) {
        Lattice next = {};
        for (int j = 0; j < N; ++j) {
            for (int k = 0; k < N; ++k) {
                const i64 factor = i64(unimodular[j][k][lane]);
                for (int i = 0; i < N; ++i) next.rows[j][i] += factor * rows[k][i];
                next.residuals[j].add_multiple(residuals[k], factor);
            }
        }
        *this = next;
    }
};

template <int N>
INLINE F64s dot(const F64s (&a)[N], const F64s (&b)[N]) {
    F64s sum = a[0] * b[0];
    UNROLL
    for (int i = 1; i < N; ++i) sum += a[i] * b[i];
    return sum;
}

// Finds the matrices that LLL-reduce the bases, which it overwrites. `size` is the sum of the
// squares of every entry that a matrix has had, so they are exact if it is small.
template <int N>
void reduce(F64s (&basis)[N][N + 1], F64s (&unimodular)[N][N], F64s& size) {
    F64s mu[N][N] = {}, squares[N], seen = {};
    UNROLL
    for (int j = 0; j < N; ++j) {
        UNROLL
        for (int k = 0; k < j; ++k) {
            mu[j][k] = dot(basis[j], basis[k]) / squares[k];
            UNROLL
            for (int i = 0; i <= N; ++i) basis[j][i] -= mu[j][k] * basis[k][i];
        }
        squares[j] = dot(basis[j], basis[j]);
        UNROLL
        for (int k = 0; k < N; ++k) unimodular[j][k] = F64s{} + double(j == k);
    }
    for (int sweep = 0; sweep < MAX_SWEEPS; ++sweep) {
        UNROLL
        for (int j = 1; j < N; ++j) {
            UNROLL
            for (int k = j - 1; k >= 0; --k) {
                const F64s nearest = (mu[j][k] + 0x1.8p52) - 0x1.8p52;
                mu[j][k] -= nearest;
                UNROLL
                for (int i = 0; i < k; ++i) mu[j][i] -= nearest * mu[k][i];
                UNROLL
                for (int i = 0; i < N; ++i) unimodular[j][i] -= nearest * unimodular[k][i];
                seen += dot(unimodular[j], unimodular[j]);
            }
        }
        auto any_swaps = F64s{} != F64s{};
        UNROLL
        for (int turn = 0; turn < N - 1; ++turn) {
            const int j = 2 * turn + 1 < N ? 2 * turn + 1 : 2;  // the odd rows, then the even one
            const F64s old = mu[j][j - 1], first = squares[j] + old * old * squares[j - 1];
            const auto swaps = first < 0.75 * squares[j - 1];
            const F64s ratio = squares[j - 1] / first, now = old * ratio;
            any_swaps |= swaps;
            squares[j] = swaps ? squares[j] * ratio : squares[j];
            squares[j - 1] = swaps ? first : squares[j - 1];
            mu[j][j - 1] = swaps ? now : old;
            const auto exchange = [&](F64s& a, F64s& b) {
                const F64s kept = a;
                a = swaps ? b : a;
                b = swaps ? kept : b;
            };
            UNROLL
            for (int i = 0; i < N; ++i) exchange(unimodular[j][i], unimodular[j - 1][i]);
            UNROLL
            for (int i = 0; i < j - 1; ++i) exchange(mu[j][i], mu[j - 1][i]);
            UNROLL
            for (int k = j + 1; k < N; ++k) {
                const F64s rest = mu[k][j - 1] - old * mu[k][j];
                mu[k][j - 1] = swaps ? mu[k][j] + now * rest : mu[k][j - 1];
                mu[k][j] = swaps ? rest : mu[k][j];
            }
        }
        i64 any = 0;
        UNROLL
        for (int lane = 0; lane < LANES; ++lane) any |= any_swaps[lane];
        if (!any) break;
    }
    size = seen;
}

// Settles `count` lattices, which is at most LANES.
template <int N>
void screen(const u8* numbers, int count, i64 known_bits, i64 seen_bits, u8* proven) {
    Lattice<N> lattices[LANES] = {};
    double largest[LANES] = {}, longest_seen[LANES] = {}, most = 1;
    bool is_open[LANES] = {};
    for (int lane = 0; lane < count; ++lane) {
        proven[lane] = false;
        is_open[lane] = true;
        for (int j = 0; j < N; ++j) {
            lattices[lane].rows[j][j] = 1;
            lattices[lane].residuals[j] = load<Wide>(numbers + (lane * N + j) * NUMBER_BYTES);
            largest[lane] =
                max(largest[lane], __builtin_fabs(lattices[lane].residuals[j].rounded()));
        }
        most = max(most, largest[lane]);
    }
    i64 bits = seen_bits;  // s
    while (most * power_of_two(bits - known_bits) > power_of_two(STAGE_BITS)) bits -= STAGE_BITS;

    for (int n_open = count; n_open; bits = min(bits + STAGE_BITS, known_bits)) {
        const double scale = power_of_two(bits - known_bits);
        F64s basis[N][N + 1] = {}, unimodular[N][N], size;
        for (int lane = 0; lane < LANES; ++lane) {
            for (int j = 0; j < N; ++j) {
                basis[j][j][lane] = 1;
                if (!is_open[lane]) continue;
                const Lattice<N>& own = lattices[lane];
                for (int i = 0; i < N; ++i) basis[j][i][lane] = Wide::two_words(own.rows[j][i]);
                basis[j][N][lane] = own.residuals[j].rounded() * scale;
            }
        }
        reduce<N>(basis, unimodular, size);

        for (int lane = 0; lane < count; ++lane) {
            if (!is_open[lane]) continue;
            bool goes_on = size[lane] < 0x1p62;  // which is false for a NaN
            if (goes_on) {
                Lattice<N>& own = lattices[lane];
                own.transform(unimodular, lane);
                double product = 1, shortest = __builtin_inf(), longest = 0;
                for (int j = 0; j < N; ++j) {
                    double square = 0;
                    for (int i = 0; i < N; ++i) {
                        const double entry = Wide::two_words(own.rows[j][i]);
                        square += entry * entry;
                    }
                    goes_on &= square < 0x1p180;
                    const double last = __builtin_fabs(own.residuals[j].rounded()) * scale;
                    const double length = __builtin_sqrt(square + last * last);
                    product *= length;
                    shortest = min(shortest, length);
                    longest = max(longest, 11 * __builtin_sqrt(square) + last);
                }
                if (bits == seen_bits) longest_seen[lane] = longest;
                const double least = largest[lane] * scale * shortest / product;
                proven[lane] = bits > seen_bits && least > MARGIN * longest_seen[lane];
            }
            is_open[lane] = goes_on && !proven[lane] && bits < known_bits;
            n_open -= !is_open[lane];
        }
    }
}

// An item is a lattice, whose `size` numbers are X_i for K = `known_bits` > `seen_bits`.
void rule_out(u64 begin, u64 end, u8* proven, const u8* numbers, u64 size, i64 known_bits,
              i64 seen_bits) {
    for (u64 first = begin; first < end; first += LANES) {
        const int count = int(min<u64>(LANES, end - first));
        (size == 3 ? screen<3> : screen<4>)(numbers + first * size * NUMBER_BYTES, count,
                                            known_bits, seen_bits, proven + first);
    }
}

// An item is a lattice of `size` numbers, which is at most MAX_NUMBERS. See short_relations.hpp.
void rule_out_short(u64 begin, u64 end, u8* proven, const u8* numbers, u64 size, i64 height_bits) {
    for (u64 item = begin; item < end; ++item) {
        ShortRelations lattice(numbers + item * size * NUMBER_BYTES, int(size), height_bits);
        proven[item] = lattice.rule_out();
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL(rule_out), KERNEL(rule_out_short));

}  // namespace modulon
