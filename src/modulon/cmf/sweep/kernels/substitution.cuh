// Substitutes start + slope * n for each variable of a parametric step (backends/gpu_steps.py), and
// computes the coefficients in n of its polynomials.
#include "cmf/sweep/kernels/integers.cuh"

// polynomial *= (start + slope * n)^power. Returns its new length.
FN u32 multiply_by_linear(Slots polynomial, u32 length, i32 start, i32 slope, u32 power) {
    if (!length || (start == 1 && !slope)) return length;
    for (; power; power--) {
        Integer lower = zero_integer();
        const u32 longer = length + (slope != 0);
        for (u32 k = 0; k < longer; k++) {
            const Integer own = k < length ? load(polynomial, k) : zero_integer();
            Integer product = zero_integer();
            add_multiple(product.limb, own.limb, start, LIMBS);
            add_multiple(product.limb, lower.limb, slope, LIMBS);
            store(polynomial, k, product);
            lower = own;
        }
        length = longer;
    }
    return length;
}

// sum += addend. Returns the new length of the sum.
FN u32 add_polynomial(Slots sum, u32 length, Slots addend, u32 addend_length) {
    for (u32 k = 0; k < addend_length; k++) {
        Integer x = load(addend, k);
        if (k < length) {
            const Integer own = load(sum, k);
            add_multiple(x.limb, own.limb, 1, LIMBS);
        }
        store(sum, k, x);
    }
    return length > addend_length ? length : addend_length;
}

// Horner's rule in every variable at once, a thread to a walk. The terms come in descending order
// of their exponents, and level v of `scratch` holds the sum so far of the terms that agree with
// the current one in the variables before v.
//
// step_numbers   [walk]               its parametric step
// substitutions  [walk][variable][2]  start and slope
// offsets        [step][polynomial]   where its terms begin, and one more for the end of the last
//
// The first `n_step_polynomials` get `terms` slots each. The others are constants, and get one.
KERNEL(THREADS, 1)
void substitute(u32 count, u32 n_variables, u32 terms, u32 n_step_polynomials, u32 n_polynomials,
                GLOBAL const u32* step_numbers, GLOBAL const i32* substitutions,
                GLOBAL const u32* offsets, GLOBAL const u16* exponents,
                GLOBAL const Integer* factors, GLOBAL u32* scratch, GLOBAL u32* coefficients) {
    const u64 walk = global_index();
    if (walk >= count) return;
    const Slots levels = slots_of(scratch, walk, count);
    Slots target = slots_of(coefficients, walk, count);
    substitutions += walk * n_variables * 2;
    offsets += (u64)step_numbers[walk] * n_polynomials;
    u16 lengths[MAX_VARIABLES];
    for (u32 v = 0; v < n_variables; v++) lengths[v] = 0;

    for (u32 polynomial = 0; polynomial < n_polynomials; polynomial++) {
        const u32 end = offsets[polynomial + 1];
        for (u32 term = offsets[polynomial]; term < end; term++) {
            GLOBAL const u16* own = exponents + (u64)term * n_variables;
            GLOBAL const u16* next = own + n_variables;
            const bool is_last = term + 1 == end;
            u32 differing = 0, v = n_variables - 1;
            while (!is_last && own[differing] == next[differing]) differing++;

            Slots level = slots_from(levels, v * terms);
            Integer sum = lengths[v] ? load(level, 0) : zero_integer();
            const Integer factor = factors[term];
            add_multiple(sum.limb, factor.limb, 1, LIMBS);
            store(level, 0, sum);
            if (!lengths[v]) lengths[v] = 1;
            for (;; v--) {
                const u32 power = own[v] - (v == differing && !is_last ? next[v] : 0);
                lengths[v] = multiply_by_linear(level, lengths[v], substitutions[2 * v],
                                                substitutions[2 * v + 1], power);
                if (v == differing) break;
                const Slots outer = slots_from(levels, (v - 1) * terms);
                lengths[v - 1] = add_polynomial(outer, lengths[v - 1], level, lengths[v]);
                lengths[v] = 0;
                level = outer;
            }
        }
        const u32 n_slots = polynomial < n_step_polynomials ? terms : 1;
        for (u32 k = 0; k < n_slots; k++)
            store(target, k, k < lengths[0] ? load(levels, k) : zero_integer());
        target = slots_from(target, n_slots);
        lengths[0] = 0;
    }
}

// Fills the slots of a field's walks from a batch of cmf/field_steps, whose `words` have 64 bits.
//
// shapes     [walk][3]  the offset of its step, its number of terms, and its words in a coefficient
// constants  [6]        the rows and the column
KERNEL(THREADS, 1)
void unpack(u32 count, u32 terms, u32 is_swapped, GLOBAL const u64* shapes, GLOBAL const u32* words,
            GLOBAL const Integer* constants, GLOBAL u32* coefficients) {
    const u64 walk = global_index();
    if (walk >= count) return;
    const Slots target = slots_of(coefficients, walk, count);
    const u32 own_terms = (u32)shapes[3 * walk + 1], width = 2 * (u32)shapes[3 * walk + 2];
    words += 2 * shapes[3 * walk];
    for (u32 slot = 0; slot < 5 * terms; slot++) {
        const u32 entry = slot / terms, power = slot % terms;
        Integer x = zero_integer();
        x.limb[0] = slot == 4 * terms;  // the denominator is 1
        if (entry < 4 && power < own_terms) {
            GLOBAL const u32* own =
                words + ((is_swapped ? 3 - entry : entry) * own_terms + power) * width;
            UNROLL
            for (u32 k = 0; k < LIMBS; k++)
                x.limb[k] = k < width ? own[k] : (i32)own[width - 1] >> 31;
        }
        store(target, slot, x);
    }
    for (u32 k = 0; k < 6; k++) store(target, 5 * terms + k, constants[k]);
}

// Copies some slots of the chosen walks, as [walk][slot][limb].
KERNEL(THREADS, 1)
void gather(u32 n_chosen, u32 count, u32 first_slot, u32 n_slots, GLOBAL const u32* chosen,
            GLOBAL u32* coefficients, GLOBAL Integer* gathered) {
    const u64 slot = global_index() / n_chosen, member = global_index() % n_chosen;
    if (slot >= n_slots) return;
    const Slots own = slots_of(coefficients, chosen[member], count);
    gathered[member * n_slots + slot] = load(own, first_slot + (u32)slot);
}
