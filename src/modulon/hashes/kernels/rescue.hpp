// The Rescue permutations on a CPU, with one state in each lane.
#pragma once

#include "hashes/kernels/limbs.hpp"

namespace modulon {
namespace {

constexpr int MAX_STEPS = 32;
// The inverse S-box raises this many elements side by side, each by a chain of products of its own.
constexpr int CHAINS = 6;

// x = x^(2^squarings) factor, on N elements at once to hide latency. All are reduced.
template <int N>
NOINLINE void square_then_multiply(Packed* elements, int squarings, const Packed* factor) {
    Packed x[N];
    UNROLL
    for (int i = 0; i < N; i++) x[i] = elements[i];
    ROLLED
    for (int done = 1; done <= squarings; done++) {
        UNROLL
        for (int i = 0; i < N; i++) x[i] = square(x[i]);
        if (done % 4) continue;
        UNROLL
        for (int i = 0; i < N; i++) x[i] = tighten(x[i]);
    }
    UNROLL
    for (int i = 0; i < N; i++) elements[i] = tighten(x[i] * factor[i]);
}

// x^(1/7) in 63 squares and 8 products. The exponent is 16 A (2^32 + 3) + 7, where A is a run of
// ten ones spaced three bits apart.
template <int N>
INLINE void inverse_sbox(Packed* x) {
    Packed cube[N], seventh[N], run[N], run_of_two[N];
    for (int i = 0; i < N; i++) {
        const Packed squared = square(x[i]);
        cube[i] = tighten(squared * x[i]);
        x[i] = tighten(square(squared));
        seventh[i] = tighten(x[i] * cube[i]);
    }
    const auto double_the_run = [&](int ones) {
        memcpy(run, x, sizeof run);
        square_then_multiply<N>(x, 3 * ones, run);
    };
    square_then_multiply<N>(x, 30, cube);
    double_the_run(1);
    memcpy(run_of_two, x, sizeof run);
    double_the_run(2);
    double_the_run(4);
    square_then_multiply<N>(x, 6, run_of_two);
    square_then_multiply<N>(x, 4, seventh);
}

// A lone message, such as one long byte string, would leave all lanes but the first idle. Its
// twelve elements are spread across the lanes for the layer that takes nine tenths of the time.
INLINE void inverse_sbox_of_first_lane(Packed* state) {
#if defined(ISA_PORTABLE)
    inverse_sbox<WIDTH>(state);
#else
    constexpr int VECTORS = (WIDTH + LANES - 1) / LANES;
    Packed spread[VECTORS] = {};
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        spread[i / LANES].low[i % LANES] = state[i].low[0];
        spread[i / LANES].high[i % LANES] = state[i].high[0];
    }
    inverse_sbox<VECTORS>(spread);
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        const Packed& from = spread[i / LANES];
        state[i] = {splat<F64s>(from.low[i % LANES]), splat<F64s>(from.high[i % LANES])};
    }
#endif
}

// An element of F_p[x] / (x^3 - x - 1), with reduced coefficients.
struct Cubic {
    Packed c0, c1, c2;
};

// x^3 = x + 1 and x^4 = x^2 + x.
INLINE Cubic from_quartic(Packed c0, Packed c1, Packed c2, Packed c3, Packed c4) {
    return {reduce(c0 + c3), reduce(c1 + c3 + c4), reduce(c2 + c4)};
}

NOINLINE Cubic square(const Cubic& a) {
    return from_quartic(square(a.c0), scale(a.c0 * a.c1, 2),
                        scale_add(a.c0 * a.c2, 2, square(a.c1)), scale(a.c1 * a.c2, 2),
                        square(a.c2));
}

NOINLINE Cubic operator*(const Cubic& a, const Cubic& b) {
    return from_quartic(a.c0 * b.c0, a.c0 * b.c1 + a.c1 * b.c0,
                        a.c0 * b.c2 + a.c1 * b.c1 + a.c2 * b.c0, a.c1 * b.c2 + a.c2 * b.c1,
                        a.c2 * b.c2);
}

class Rescue {
  public:
    // The table holds the number of steps, whether the matrix is dense, the matrix, and for each
    // step whether it mixes, its power and its constants.
    explicit Rescue(const u64* table) : n_steps(int(table[0])), dense(table[1]) {
        table += 2;
        for (int i = 0; dense && i < WIDTH * WIDTH; i++) matrix[i] = Constant(table[i]);
        table += WIDTH * WIDTH;
        for (int s = 0; s < n_steps; s++, table += 2 + WIDTH) {
            steps[s].mixes = table[0];
            steps[s].power = int(table[1]);
            for (int i = 0; i < WIDTH; i++) steps[s].constants[i] = Constant(table[2 + i]);
        }
    }

    // Takes sums of size up to 120, and leaves products or reduced values.
    NOINLINE void permute(Packed* state, u32 wanted, bool one_lane) const {
        for (int s = 0; s < n_steps; s++) {
            const Step& step = steps[s];
            if (step.mixes && dense) mix_dense(state);
            if (step.mixes && !dense) mix_circulant(state);
            for (int i = 0; i < WIDTH; i++)
                state[i] = reduce(state[i] + step.constants[i].packed());
            raise(state, step.power, s + 1 < n_steps ? ALL_QUARTETS : wanted, one_lane);
        }
    }

  private:
    static INLINE void raise(Packed* state, int power, u32 wanted, bool one_lane) {
        if (power == POWER_SBOX) {
            for (int i = 0; i < WIDTH; i++) state[i] = sbox(state[i]);
        } else if (power == POWER_CUBIC) {
            for (int i = 0; i < WIDTH; i += 3) {
                const Cubic x = {state[i], state[i + 1], state[i + 2]}, squared = square(x);
                const Cubic seventh = square(squared) * (squared * x);
                state[i] = seventh.c0, state[i + 1] = seventh.c1, state[i + 2] = seventh.c2;
            }
        } else if (power == POWER_INVERSE_SBOX && one_lane && LANES > 1) {
            inverse_sbox_of_first_lane(state);
        } else if (power == POWER_INVERSE_SBOX && wanted == ALL_QUARTETS) {
            for (int i = 0; i < WIDTH; i += CHAINS) inverse_sbox<CHAINS>(state + i);
        } else if (power == POWER_INVERSE_SBOX) {
            for (int i = 0; i < WIDTH; i += 4) {
                if (wanted & quartet_of(i)) inverse_sbox<4>(state + i);
            }
        }
    }

    NOINLINE void mix_dense(Packed* state) const {
        Packed x[WIDTH];
        for (int j = 0; j < WIDTH; j++) x[j] = reduce(state[j]);
        for (int i = 0; i < WIDTH; i++) {
            Packed sum = x[0] * matrix[WIDTH * i].packed();
            for (int j = 1; j < WIDTH; j++) sum = sum + x[j] * matrix[WIDTH * i + j].packed();
            state[i] = sum;
        }
    }

    struct Step {
        bool mixes;
        int power;
        Constant constants[WIDTH];
    };

    int n_steps;
    bool dense;
    Step steps[MAX_STEPS];
    Constant matrix[WIDTH * WIDTH];
};

}  // namespace
}  // namespace modulon
