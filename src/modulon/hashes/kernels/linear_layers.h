// The linear layers with small entries, on CPUs and GPUs alike. They work on any type `Limb` that
// has +, -, scale and scale_add, and that holds 256 times its inputs.

// The non-linear layers of a Rescue step, which permutations.py reads from here.
enum { POWER_NONE, POWER_SBOX, POWER_INVERSE_SBOX, POWER_CUBIC };

CONSTANT int CIRCULANT_ROW[WIDTH] = {7, 23, 8, 26, 13, 10, 9, 7, 6, 22, 21, 8};

FN int circulant_entry(int offset) { return CIRCULANT_ROW[(offset + WIDTH) % WIDTH]; }

// The row reduced modulo x^6 + 1, x^3 - 1 and x^3 + 1, with the halvings of the recombination.
// The row was designed so that all three divide exactly.
FN int modulo_sextic(int d) { return (circulant_entry(d) - circulant_entry(d + 6)) / 2; }
FN int modulo_cubic(int d, int sign) {
    const int even = circulant_entry(d) + circulant_entry(d + 6);
    return (even + sign * (circulant_entry(d + 3) + circulant_entry(d + 9))) / 4;
}

// The circulant MDS matrix in 90 operations, by x^12 - 1 = (x^3 - 1)(x^3 + 1)(x^6 + 1).
FN void mix_circulant(Limb* x) {
    Limb sums[6], differences[6], cyclic[3], negacyclic[3], halves[6];
    UNROLL
    for (int i = 0; i < 6; i++) {
        sums[i] = x[i] + x[i + 6];
        differences[i] = x[i] - x[i + 6];
    }
    UNROLL
    for (int i = 0; i < 3; i++) {
        cyclic[i] = sums[i] + sums[i + 3];
        negacyclic[i] = sums[i] - sums[i + 3];
    }
    UNROLL
    for (int i = 0; i < 3; i++) {
        Limb even = scale(cyclic[0], modulo_cubic(-i, 1));
        Limb odd = scale(negacyclic[0], modulo_cubic(-i, -1));
        UNROLL
        for (int j = 1; j < 3; j++) {
            even = scale_add(cyclic[j], modulo_cubic(j - i, 1), even);
            odd = scale_add(negacyclic[j], modulo_cubic(j - i, -1), odd);
        }
        halves[i] = even + odd;
        halves[i + 3] = even - odd;
    }
    UNROLL
    for (int i = 0; i < 6; i++) {
        Limb odd = scale(differences[0], modulo_sextic(-i));
        UNROLL
        for (int j = 1; j < 6; j++) odd = scale_add(differences[j], modulo_sextic(j - i), odd);
        x[i] = halves[i] + odd;
        x[i + 6] = halves[i] - odd;
    }
}

// Poseidon2's external layer: circ(2, 3, 1, 1) on each quartet, then add the quartets' sum to each.
FN void mix_external(Limb* x) {
    UNROLL
    for (int q = 0; q < WIDTH; q += 4) {
        const Limb a = x[q], b = x[q + 1], c = x[q + 2], d = x[q + 3];
        const Limb front = a + b, back = c + d, total = front + back;
        const Limb with_b = total + b, with_d = total + d;
        x[q] = with_b + front;
        x[q + 1] = scale_add(c, 2, with_b);
        x[q + 2] = with_d + back;
        x[q + 3] = scale_add(a, 2, with_d);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const Limb total = x[i] + x[i + 4] + x[i + 8];
        UNROLL
        for (int q = 0; q < WIDTH; q += 4) x[q + i] = x[q + i] + total;
    }
}

// Poseidon2's internal layer adds the state's sum to each element times numerator / 2^shift.
CONSTANT int DIAGONAL_NUMERATORS[WIDTH] = {-2, 1, 2, 1, 3, 4, -1, -3, -4, 1, -1, 1};
CONSTANT int DIAGONAL_SHIFTS[WIDTH] = {0, 0, 0, 1, 0, 0, 1, 0, 0, 2, 2, 3};

#define FULL_ROUNDS 8
#define PARTIAL_ROUNDS 22
