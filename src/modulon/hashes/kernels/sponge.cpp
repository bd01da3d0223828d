// The sponge on a CPU. LANES messages are absorbed side by side.
#include "hashes/kernels/poseidon2.hpp"
#include "hashes/kernels/rescue.hpp"

namespace modulon {
namespace {

// A long message looks for Ctrl-C after each 1,024 permutations: every 1 to 50 ms.
constexpr u64 POLLED_ELEMENTS = 1024 * RATE;

struct Slots {
    u64 rate_start, tag_slot, digest_start, adds;
};

// A state for each lane, as words.
struct Words {
    u64 at[WIDTH][LANES];

    INLINE void load_into(Packed* state) const {
        for (int i = 0; i < WIDTH; i++) state[i] = load_packed(at[i]);
    }

    INLINE void store_from(const Packed* state, int first, int count) {
        for (int i = 0; i < count; i++) store_packed(at[i], state[first + i]);
    }

    INLINE void read_lane(int lane, const u64* source) {
        for (int i = 0; i < WIDTH; i++) at[i][lane] = source[i];
    }

    INLINE void write_lane(int lane, u64* target, int count) const {
        for (int i = 0; i < count; i++) target[i] = at[i][lane];
    }
};

template <class Permutation>
void permute(u64 begin, u64 end, const u64* table, const u64* source, u64* target) {
    const Permutation permutation(table);
    for (u64 first = begin; first < end; first += LANES) {
        const int n_used = int(min<u64>(LANES, end - first));
        Words words = {};
        Packed state[WIDTH];
        for (int lane = 0; lane < n_used; lane++)
            words.read_lane(lane, source + WIDTH * (first + lane));
        words.load_into(state);
        permutation.permute(state, ALL_QUARTETS, n_used == 1);
        words.store_from(state, 0, WIDTH);
        for (int lane = 0; lane < n_used; lane++) {
            words.write_lane(lane, target + WIDTH * (first + lane), WIDTH);
        }
    }
}

// Up to LANES messages. Each is written out as soon as it ends, and its lane then runs on idly.
class Lanes {
  public:
    INLINE Lanes(const Layout& layout, const Slots& slots, const Span* table, const u64* states,
                 u64 first, int n_used)
        : layout(layout), slots(slots), n_used(n_used) {
        Words words = {};
        for (int lane = 0; lane < n_used; lane++) {
            spans[lane] = span_of(&layout, table, first + lane);
            counts[lane] = element_count(&layout, spans[lane]);
            longest = max(longest, counts[lane]);
            words.at[slots.tag_slot][lane] = spans[lane].tag;
            if (layout.domain) words.at[slots.tag_slot + 1][lane] = layout.domain;
            if (states) words.read_lane(lane, states + WIDTH * (first + lane));
        }
        words.load_into(state);
    }

    template <class Permutation>
    INLINE void absorb(const Permutation& permutation, const u8* data, u64* target) {
        const u32 at_end = layout.keeps_states ? ALL_QUARTETS : quartet_of(slots.digest_start);
        const u32 midway = slots.adds ? ALL_QUARTETS : quartet_of(slots.tag_slot);
        write_ended(0, target);
        for (u64 done = 0; done < longest; done += RATE) {
            if (done % POLLED_ELEMENTS == POLLED_ELEMENTS - RATE && abandoned()) return;
            u32 wanted = 0;
            for (int lane = 0; lane < n_used; lane++) {
                if (counts[lane] > done) wanted |= counts[lane] > done + RATE ? midway : at_end;
            }
            take_block(done, data);
            permutation.permute(state, wanted, n_used == 1);
            write_ended(done + RATE, target);
        }
    }

  private:
    INLINE void take_block(u64 done, const u8* data) {
        u64 block[RATE][LANES] = {};
        for (int lane = 0; lane < n_used; lane++) {
            u64 words[RATE];
            read_block(&layout, data, spans[lane], counts[lane], done, words);
            for (int i = 0; i < RATE; i++) block[i][lane] = words[i];
        }
        Packed* rate = state + slots.rate_start;
        for (int i = 0; i < RATE; i++) {
            rate[i] = slots.adds ? rate[i] + load_packed(block[i]) : load_packed(block[i]);
        }
    }

    INLINE void write_ended(u64 done, u64* target) const {
        const int count = layout.keeps_states ? WIDTH : DIGEST;
        Words words;
        bool stored = false;
        for (int lane = 0; lane < n_used; lane++) {
            if (counts[lane] > done || counts[lane] + RATE <= done) continue;
            if (!stored)
                words.store_from(state, layout.keeps_states ? 0 : slots.digest_start, count);
            stored = true;
            words.write_lane(lane, target + spans[lane].row * layout.target_stride, count);
        }
    }

    const Layout layout;
    const Slots slots;
    const int n_used;
    Span spans[LANES];
    u64 counts[LANES], longest = 0;
    Packed state[WIDTH];
};

template <class Permutation>
void absorb(u64 begin, u64 end, const u64* table, const Slots* slots, const Layout* layout,
            const u8* data, const Span* spans, const u64* states, u64* target) {
    const Permutation permutation(table);
    for (u64 first = begin; first < end; first += LANES) {
        Lanes lanes(*layout, *slots, spans, states, first, int(min<u64>(LANES, end - first)));
        lanes.absorb(permutation, data, target);
    }
}

}  // namespace

EXPORT_KERNELS(KERNEL_INSTANCE(permute_rescue, permute, Rescue),
               KERNEL_INSTANCE(permute_poseidon2, permute, Poseidon2),
               KERNEL_INSTANCE(absorb_rescue, absorb, Rescue),
               KERNEL_INSTANCE(absorb_poseidon2, absorb, Poseidon2));

}  // namespace modulon
