// The Rescue sponge on a GPU, with a thread for each element of a state. It has less latency than
// sponge.cu and less throughput, so it takes small batches and the tops of trees.
#define CHAINS 1
#include "hashes/kernels/rescue_sboxes.cuh"

// One element of the matrix times a state, plus its round constant. A dense row is in Montgomery
// form.
FN u64 mix_element(const u64* row, SHARED_POINTER const u64* state, u64 constant_word) {
    u64 low = (u32)constant_word, high = constant_word >> 32;
    UNROLL
    for (int j = 0; j < WIDTH; j++) {
        const u64 word = DENSE ? montgomery_multiply(state[j], row[j]) : state[j];
        const u32 times = DENSE ? 1 : (u32)row[j];
        low += (u64)(u32)word * times;
        high += (word >> 32) * times;
    }
    return fold(low, high);
}

// `state` is the shared copy through which the twelve threads of a state exchange elements.
FN u64 permute_element(u64 x, u32 slot, const u64* row, GLOBAL const u64* constants,
                       SHARED_POINTER u64* state) {
    ROLLED
    for (u32 step = 0; step < STEPS; step++) {
        const u32 power = STEP_POWERS[step];
        const u64 constant_word = constants[WIDTH * step + slot];
        if (!STEP_MIXES[step]) x = add_words(x, constant_word);
        state[slot] = x;
        sync_group();
        if (STEP_MIXES[step]) x = mix_element(row, state, constant_word);
        if (HAS_CUBIC && power == POWER_CUBIC) {  // such a step never mixes
            const u32 part = slot % 3, first = slot - part;
            u64 triple[3] = {state[first], state[first + 1], state[first + 2]};
            cubic_sbox(triple);
            x = part == 0 ? triple[0] : part == 1 ? triple[1] : triple[2];
        }
        sync_group();
        if (power == POWER_SBOX) x = sbox(x);
        if (power == POWER_INVERSE_SBOX) inverse_sbox(&x);
    }
    return x;
}

// `table` holds the matrix, then a row of constants for each step. Every thread of a group must
// reach every barrier, so all take as many blocks as the group's first message, its longest.
KERNEL(THREADS, 1)
void absorb(Layout layout, GLOBAL const u8* data, GLOBAL const Span* spans,
            GLOBAL const u64* states, GLOBAL u64* target, GLOBAL const u64* table) {
    SHARED u64 shared_states[THREADS];
    const u32 slot = thread_index() % WIDTH, member = thread_index() / WIDTH;
    const u64 first = group_index() * (THREADS / WIDTH);
    const u64 index = min_u64(first + member, layout.count - 1);
    const u64 longest = element_count(&layout, span_of(&layout, spans, first));
    const Span span = span_of(&layout, spans, index);
    const u64 count = element_count(&layout, span);

    u64 row[WIDTH];
    UNROLL
    for (int j = 0; j < WIDTH; j++) row[j] = table[WIDTH * slot + j];
    const u64 fresh = slot == TAG_SLOT ? span.tag : slot == TAG_SLOT + 1 ? layout.domain : 0;
    u64 x = states ? states[WIDTH * index + slot] : fresh, result = x;

    ROLLED
    for (u64 done = 0; done < longest; done += RATE) {
        if (slot - RATE_START < RATE) {
            const u64 position = done + (slot - RATE_START);
            const u64 word = element_at(&layout, data, span, count, position);
            x = ADDS ? add_words(x, word) : word;
        }
        x = permute_element(x, slot, row, table + WIDTH * WIDTH, shared_states + WIDTH * member);
        if (done < count) result = x;
    }

    const u32 place = layout.keeps_states ? slot : slot - DIGEST_START;
    if (first + member < layout.count && (layout.keeps_states || place < DIGEST)) {
        target[span.row * layout.target_stride + place] = canonical(result);
    }
}
