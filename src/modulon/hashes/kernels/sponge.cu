// The sponge on a GPU, with a thread for each message.
#include "hashes/kernels/limbs.cuh"

#if POSEIDON2
#include "hashes/kernels/poseidon2.cuh"
#else
#include "hashes/kernels/rescue.cuh"
#endif

KERNEL(THREADS, MIN_GROUPS) void permute(GLOBAL const u64* source, GLOBAL u64* target, u64 count) {
    const u64 index = global_index();
    if (index >= count) return;
    u64 state[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) state[i] = source[WIDTH * index + i];
    permute_state(state, ALL_QUARTETS);
    UNROLL
    for (int i = 0; i < WIDTH; i++) target[WIDTH * index + i] = canonical(state[i]);
}

KERNEL(THREADS, MIN_GROUPS)
void absorb(Layout layout, GLOBAL const u8* data, GLOBAL const Span* spans,
            GLOBAL const u64* states, GLOBAL u64* target) {
    const u64 index = global_index();
    if (index >= layout.count) return;
    const Span span = span_of(&layout, spans, index);
    const u64 count = element_count(&layout, span);

    u64 state[WIDTH];
    UNROLL
    for (int i = 0; i < WIDTH; i++) {
        state[i] = i == TAG_SLOT ? span.tag : i == TAG_SLOT + 1 ? layout.domain : 0;
    }
    if (states) {
        UNROLL
        for (int i = 0; i < WIDTH; i++) state[i] = states[WIDTH * index + i];
    }

    const u32 at_end = layout.keeps_states ? ALL_QUARTETS : quartet_of(DIGEST_START);
    const u32 midway = ADDS ? ALL_QUARTETS : quartet_of(TAG_SLOT);
    ROLLED
    for (u64 done = 0; done < count; done += RATE) {
        u64 block[RATE];
        read_block(&layout, data, span, count, done, block);
        UNROLL
        for (int i = 0; i < RATE; i++) {
            state[RATE_START + i] = ADDS ? add_words(state[RATE_START + i], block[i]) : block[i];
        }
        permute_state(state, count > done + RATE ? midway : at_end);
    }

    target += span.row * layout.target_stride;
    if (layout.keeps_states) {
        UNROLL
        for (int i = 0; i < WIDTH; i++) target[i] = canonical(state[i]);
    } else {
        UNROLL
        for (int i = 0; i < DIGEST; i++) target[i] = canonical(state[DIGEST_START + i]);
    }
}
