// The modes of operation over one message, in steps of IN_FLIGHT vectors.
#pragma once

#include "aes/kernels/cipher.hpp"
#include "aes/kernels/ghash.hpp"

namespace modulon {
namespace {

typedef Lanes Step[IN_FLIGHT];
constexpr int LINE_BYTES = 64;

// Other work on a step is spread over this many of the cipher's rounds, so many vectors to each.
constexpr int INTERLEAVED_ROUNDS = COMMON_ROUNDS - 1, PER_ROUND = IN_FLIGHT / INTERLEAVED_ROUNDS;

// The bytes of one message, or of a part of one.
struct Span {
    const u8* source;
    u8* target;
    u64 length;
    bool streaming;               // the job is far larger than the cache
    bool secret_counter = false;  // no branch may depend on its counter

    INLINE Span part(u64 start, u64 n_bytes) const {
        return {source + start, target + start, n_bytes, streaming, secret_counter};
    }
    INLINE Span from(u64 start) const { return part(start, length - start); }
};

INLINE Lanes vector_at(const u8* data, int index) {
    return load<Lanes>(data + index * sizeof(Lanes));
}

INLINE void store_step(u8* target, const Step& step) {
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++) store(target + i * sizeof(Lanes), step[i]);
}

// Asks for the source of a step that is some way ahead.
INLINE void prefetch_ahead(const u8* source) {
    constexpr int PREFETCH_BYTES = 2048;
    UNROLL
    for (int i = 0; i < STEP_BYTES; i += LINE_BYTES)
        __builtin_prefetch(source + PREFETCH_BYTES + i);
}

// Streams whole steps to a target that begins `skew` bytes into a cache line. Streaming part of a
// line in one step and the rest in the next runs at a quarter of the speed, so the last bytes of
// each step wait in `lines` for the next.
template <class Work>
INLINE void stream_skewed_steps(Span span, u64 skew, Work work) {
    alignas(LINE_BYTES) u8 lines[STEP_BYTES + LINE_BYTES];
    for (u64 start = 0; start < span.length; start += STEP_BYTES) {
        Step result;
        work(span.source + start, result);
        prefetch_ahead(span.source + start);
        store_step(lines + skew, result);
        if (start == 0) {
            store_step(span.target, result);
        } else {
            u8* const target = span.target + start - skew;
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++)
                store_streaming(target + i * sizeof(Lanes), vector_at(lines, i));
        }
        memcpy(lines, lines + STEP_BYTES, LINE_BYTES);
    }
    memcpy(span.target + span.length - skew, lines, skew);
}

// `work(source, result)` turns STEP_BYTES of source into a step of target. This does the span's
// full steps, and returns how many bytes they hold.
template <class Work>
INLINE u64 full_steps(Span span, Work work) {
    constexpr u64 WORTH_A_FENCE = 4096;  // streaming 512-byte sectors ran at less than half speed
    const u64 length = span.length / STEP_BYTES * STEP_BYTES;
    const bool streaming = span.streaming && length >= WORTH_A_FENCE && span.source != span.target;
    const u64 skew = (uintptr_t)span.target % LINE_BYTES;
    // Each case has a loop of its own, since the cipher leaves few registers for their tests.
    if (!streaming) {
        for (u64 start = 0; start < length; start += STEP_BYTES) {
            Step result;
            work(span.source + start, result);
            if (span.streaming) prefetch_ahead(span.source + start);
            store_step(span.target + start, result);
        }
    } else if (!skew) {
        for (u64 start = 0; start < length; start += STEP_BYTES) {
            Step result;
            work(span.source + start, result);
            prefetch_ahead(span.source + start);
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++)
                store_streaming(span.target + start + i * sizeof(Lanes), result[i]);
        }
    } else {
        stream_skewed_steps(span.part(0, length), skew, work);
    }
    if (streaming) finish_streaming();
    return length;
}

// All of the span: what is left of it is padded to a step.
template <class Work>
INLINE void all_steps(Span span, Work work) {
    const Span rest = span.from(full_steps(span, work));
    if (rest.length == 0) return;
    Step padded = {}, result;
    memcpy(padded, rest.source, rest.length);
    work((const u8*)padded, result);
    memcpy(rest.target, result, rest.length);
}

template <bool INVERSE>
void crypt_ecb(const Cipher<INVERSE>& cipher, Span span) {
    all_steps(span, [&](const u8* source, Step& state) INLINED {
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) state[i] = vector_at(source, i);
        crypt(cipher, state);
    });
}

// Adds to a big-endian counter block: to its last 32 bits alone if `inc32`, as GCM does.
INLINE Block add_to_counter(Block counter, u64 amount, bool inc32) {
    const u128 number = bit_cast<u128>(reverse_bytes(counter)), sum = number + amount;
    return reverse_bytes(bit_cast<Block>(inc32 ? number >> 32 << 32 | u32(sum) : sum));
}

// Steps of successive counter blocks, which wrap in their last 32 bits. Each step begins `stride`
// blocks after the one before.
class Counters {
  public:
    INLINE Counters(Block first, bool secret, u32 stride = STEP_BLOCKS)
        : stride(stride), shortcut_below(secret ? 0 : 257 - STEP_BLOCKS) {
        const Block number = reverse_bytes(first);
        numbers = (LaneWords)broadcast(number);
        UNROLL
        for (int lane = 1; lane < LANES; lane++) numbers[4 * lane] += lane;
        last_byte = number[0];
    }

    INLINE void next(Step& blocks) {
        // Unless the last byte carries, the sums can be taken in big-endian order.
        if (__builtin_expect(last_byte < shortcut_below, true)) {
            const Lanes first = reverse_bytes((Lanes)numbers);
            UNROLL
            for (u64 i = 0; i < IN_FLIGHT; i++)
                blocks[i] = first + broadcast(Block{0, i * LANES << 56});
        } else {
            LaneWords next = numbers;
            UNROLL
            for (Lanes& block : blocks) block = reverse_bytes((Lanes)next), next += steps(LANES);
        }
        numbers += steps(stride);
        last_byte += stride;
    }

  private:
    LaneWords numbers;
    u8 last_byte;
    const u32 stride;
    const u8 shortcut_below;  // 0 for a secret counter, which then always takes the same branch

    static INLINE LaneWords steps(u64 amount) { return (LaneWords)broadcast(Block{amount, 0}); }
};

INLINE void xor_source(Step& state, const u8* source) {
    UNROLL
    for (int i = 0; i < IN_FLIGHT; i++) state[i] ^= vector_at(source, i);
}

#if defined(X86_AES) || defined(ARM_AES)
// CTR from a public counter, with its first two rounds cached. Does the span's full steps, and
// returns how many bytes they hold.
//
// The counter's last four bytes reach four different columns in round 1. So the state after round 2
// is the XOR of a term that depends only on the last byte, and a term that depends on the others.
// `cache` has the states for all 256 last bytes, in the order in which they come up, and `change`
// is what carries out of that byte have added since.
NOINLINE u64 cached_ctr_steps(const Cipher<false> cipher, Span span, Block first) {
    constexpr u32 CYCLE_STEPS = 256 / STEP_BLOCKS;
    const auto nothing = [](int) {};
    Step cache[CYCLE_STEPS];
    Lanes blocks = broadcast(first), change = {};
    UNROLL
    for (u64 lane = 1; lane < LANES; lane++) blocks[2 * lane + 1] += lane << 56;
    for (Step& states : cache) {
        UNROLL
        for (Lanes& state : states) state = blocks, blocks += broadcast(Block{0, u64{LANES} << 56});
        cipher.first_rounds(states, nothing);
    }

    // In each cycle, this step has the block whose last byte is 0. It takes all its rounds.
    const u32 carrying = u8(-(first[1] >> 56)) / STEP_BLOCKS;
    Counters counters(add_to_counter(first, carrying * STEP_BLOCKS, true), false, 256);
    u32 step = 0;
    const u64 done = full_steps(span, [&](const u8* source, Step& state) INLINED {
        if (step == carrying) {
            counters.next(state);
            cipher.first_rounds(state, nothing);
            const Lanes last = state[IN_FLIGHT - 1] ^ cache[step][IN_FLIGHT - 1];
            change = broadcast(get_lane(last, LANES - 1));
        } else {
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++) state[i] = cache[step][i] ^ change;
        }
        step = (step + 1) % CYCLE_STEPS;
        if (!span.streaming) prefetch_ahead(source);
        cipher.later_rounds(state, nothing);
        xor_source(state, source);
    });
    wipe(cache);
    return done;
}
#endif

void crypt_ctr_inc32(const Cipher<false>& cipher, Span span, Block first) {
#if defined(X86_AES) || defined(ARM_AES)
    constexpr u64 WORTH_A_CACHE = 16 << 10;
    if (span.length >= WORTH_A_CACHE && !span.secret_counter) {
        const u64 done = cached_ctr_steps(cipher, span, first);
        span = span.from(done), first = add_to_counter(first, done / 16, true);
    }
#endif
    Counters counters(first, span.secret_counter);
    all_steps(span, [&](const u8* source, Step& state) INLINED {
        counters.next(state);
        crypt(cipher, state);
        xor_source(state, source);
    });
}

// The span begins `offset` bytes into the keystream of `first`.
void crypt_ctr(const Cipher<false>& cipher, Span span, Block first, u64 offset, bool inc32) {
    while (span.length) {
        const Block counter = add_to_counter(first, offset / 16, inc32);
        const u64 skip = offset % 16, until_carry = (u64{1} << 32) - u32(reverse_bytes(counter)[0]);
        const u64 length = min(span.length, skip    ? 16 - skip
                                            : inc32 ? span.length
                                                    : 16 * until_carry);
        if (skip) {
            const Block stream = crypt_block(cipher, counter);
            for (u64 i = 0; i < length; i++)
                span.target[i] = span.source[i] ^ ((const u8*)&stream)[skip + i];
        } else {
            crypt_ctr_inc32(cipher, span.part(0, length), counter);
        }
        span = span.from(length);
        offset += length;
    }
}

// CTR and GHASH interleaved, since they run on different units. Returns the new hash state.
template <bool DECRYPT>
Block crypt_gcm(const Cipher<false>& cipher, const HashKey& key, Span span, Block first,
                Block state) {
    Counters counters(first, span.secret_counter);
    // While a step is encrypted, `hashed` is absorbed; the vector that needs `state` goes last.
    const auto step = [&](const u8* source, Step& blocks, const u8* hashed) INLINED {
        HashStep hash(key, state);
        counters.next(blocks);
        cipher.crypt(blocks, [&](int round) INLINED {
            if (round == INTERLEAVED_ROUNDS) return (void)(state = hash.finish());
            UNROLL
            for (int j = 0; j < PER_ROUND; j++) {
                const int i = IN_FLIGHT - 1 - PER_ROUND * round - j;
                hash.absorb(i, vector_at(hashed, i));
            }
        });
        xor_source(blocks, source);
    };
    u64 done = 0;
    if (DECRYPT) {
        done = full_steps(
            span, [&](const u8* source, Step& blocks) INLINED { step(source, blocks, source); });
    } else if (span.length >= STEP_BYTES) {
        // Encryption hashes one step behind, from a copy, since the target may bypass the cache.
        Step previous;
        counters.next(previous);
        crypt(cipher, previous);
        xor_source(previous, span.source);
        memcpy(span.target, previous, STEP_BYTES);
        done = STEP_BYTES +
               full_steps(span.from(STEP_BYTES), [&](const u8* source, Step& blocks) INLINED {
                   step(source, blocks, (const u8*)previous);
                   UNROLL
                   for (int i = 0; i < IN_FLIGHT; i++) previous[i] = blocks[i];
               });
        state = ghash(key, state, (const u8*)previous, STEP_BYTES);
    }
    const Span rest = span.from(done);
    if (DECRYPT) state = ghash(key, state, rest.source, rest.length);
    crypt_ctr_inc32(cipher, rest, add_to_counter(first, done / 16, true));
    return DECRYPT ? state : ghash(key, state, rest.target, rest.length);
}

// CBC decryption with the inverse cipher, CFB decryption with the cipher.
template <bool INVERSE>
void decrypt_chain(const Cipher<INVERSE>& cipher, Span span, Block iv) {
    Lanes last = broadcast(iv);
    all_steps(span, [&](const u8* source, Step& state) INLINED {
        const auto previous = [&](int i) INLINED {
            return i ? vector_at(source - 16, i) : shift_in_lane(last, vector_at(source, 0));
        };
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) state[i] = INVERSE ? vector_at(source, i) : previous(i);
        crypt(cipher, state);
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++)
            state[i] ^= INVERSE ? previous(i) : vector_at(source, i);
        last = vector_at(source, IN_FLIGHT - 1);
    });
}

// Each block waits for the one before it, so N messages, `stride` bytes apart, advance side by
// side. `ivs` is left ready for the blocks that follow.
template <Mode MODE, int N>
void encrypt_interleaved(const Cipher<false>& cipher, const u8* source, u8* target, u64 stride,
                         u64 length, u8* ivs) {
    Block chain[N];
    UNROLL
    for (int i = 0; i < N; i++) chain[i] = load<Block>(ivs + 16 * i);
    u64 start = 0;
    for (; start + 16 <= length; start += 16) {
        UNROLL
        for (int i = 0; i < N; i++) {
            if (MODE == MODE_CBC) chain[i] ^= load<Block>(source + i * stride + start);
        }
        crypt(cipher, chain);
        UNROLL
        for (int i = 0; i < N; i++) {
            const u64 place = i * stride + start;
            const Block text = MODE == MODE_CBC ? chain[i] : chain[i] ^ load<Block>(source + place);
            store(target + place, text);
            if (MODE == MODE_CFB) chain[i] = text;
        }
    }
    UNROLL
    for (int i = 0; i < N; i++) store(ivs + 16 * i, chain[i]);
    if (MODE == MODE_CBC || start == length) return;
    crypt(cipher, chain);
    UNROLL
    for (int i = 0; i < N; i++) {
        const Block text = chain[i] ^ load_part(source + i * stride + start, length - start);
        memcpy(target + i * stride + start, &text, length - start);
    }
}

// tweak * x^BITS, where x^128 = x^7 + x^2 + x + 1. The bits that leave the top come round to the
// bottom as the term 1, and a product by 0x86 adds the other three.
template <int BITS, class V>
INLINE V shift_tweak(V tweak) {
    V rotated;
    if constexpr (BITS % 8 == 0) {
        rotated = rotate_bytes<BITS / 8>(tweak);
    } else {
        rotated = tweak << BITS | rotate_bytes<8>(tweak) >> (64 - BITS);
    }
    const V carry = rotated & broadcast<V>(Block{(u64{1} << BITS) - 1, 0});
#if defined(X86_AES) || defined(ARM_AES)
    return rotated ^ carryless<0, 0>(carry, broadcast<V>(Block{0x86, 0}));
#else
    return rotated ^ carry << 1 ^ carry << 2 ^ carry << 7;
#endif
}

// One data unit of at least 16 bytes, given its encrypted tweak.
template <bool INVERSE>
void crypt_xts(const Cipher<INVERSE>& cipher, Span span, Block first) {
    Step tweaks;
    Block lanes[LANES] = {first};
    UNROLL
    for (int lane = 1; lane < LANES; lane++) lanes[lane] = shift_tweak<1>(lanes[lane - 1]);
    tweaks[0] = join_lanes(lanes);
    tweaks[1] = shift_tweak<LANES>(tweaks[0]);
    UNROLL
    for (int i = 2; i < IN_FLIGHT; i++) {
        tweaks[i] =
            i < 4 ? shift_tweak<2 * LANES>(tweaks[i - 2]) : shift_tweak<4 * LANES>(tweaks[i - 4]);
    }

    const u64 tail = span.length % 16, plain = span.length - (tail ? 16 + tail : 0);
    all_steps(span.part(0, plain), [&](const u8* source, Step& state) INLINED {
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) state[i] = vector_at(source, i) ^ tweaks[i];
        // The next step's tweaks are made between the rounds, on units that AES leaves idle.
        Step masks;
        cipher.crypt(state, [&](int round) INLINED {
            if (round == INTERLEAVED_ROUNDS) return;
            UNROLL
            for (int i = PER_ROUND * round; i < PER_ROUND * (round + 1); i++) {
                masks[i] = tweaks[i];
                tweaks[i] = shift_tweak<STEP_BLOCKS>(tweaks[i]);
            }
        });
        UNROLL
        for (int i = 0; i < IN_FLIGHT; i++) state[i] ^= masks[i];
    });
    if (tail == 0) return;

    // Ciphertext stealing. Decryption takes the last two tweaks in the other order.
    Block tweak = first;
    for (u64 i = 0; i < plain / 16 / 32; i++) tweak = shift_tweak<32>(tweak);
    for (u64 i = 0; i < plain / 16 % 32; i++) tweak = shift_tweak<1>(tweak);
    const Block next = shift_tweak<1>(tweak);
    const auto crypt_with = [&](Block mask, Block block) {
        return crypt_block(cipher, block ^ mask) ^ mask;
    };
    const Block stolen = crypt_with(INVERSE ? next : tweak, load<Block>(span.source + plain));
    Block joined = stolen;
    memcpy(&joined, span.source + plain + 16, tail);
    memcpy(span.target + plain + 16, &stolen, tail);
    store(span.target + plain, crypt_with(INVERSE ? tweak : next, joined));
}

}  // namespace
}  // namespace modulon
