// Blocks in GPU memory at any alignment, and the byte instructions that the AES kernels use.

#include "aes/kernels/constants.h"

// A block is four little-endian columns.
typedef Quad Block;

#if BACKEND_CUDA
FN u32 permute_bytes(u32 a, u32 b, u32 selector) {
    u32 result;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(selector));
    return result;
}

FN u32 spread_bit(u32 word, u32 bit) { return permute_bytes(word << (7 - bit), 0, 0xBA98); }

FN void prefetch_line(GLOBAL const u8* address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}
#else
// Nibble i of `selector` names the byte of b:a that becomes byte i.
FN u32 permute_bytes(u32 a, u32 b, u32 selector) {
#if BACKEND_HIP
    const u32 pairs = (selector & 0xFF) | (selector & 0xFF00) << 8;
    return __builtin_amdgcn_perm(b, a, (pairs | pairs << 4) & 0x0F0F0F0F);
#else
    const u64 bytes = (u64)b << 32 | a;
    return (u32)(u8)(bytes >> 8 * (selector & 7)) |
           (u32)(u8)(bytes >> 8 * (selector >> 4 & 7)) << 8 |
           (u32)(u8)(bytes >> 8 * (selector >> 8 & 7)) << 16 |
           (u32)(u8)(bytes >> 8 * (selector >> 12 & 7)) << 24;
#endif
}

// Fills each byte with its bit number `bit`.
FN u32 spread_bit(u32 word, u32 bit) { return (word >> bit & 0x01010101u) * 0xFF; }

FN void prefetch_line(GLOBAL const u8* address) {}
#endif

FN u32 reverse_word(u32 word) { return permute_bytes(word, 0, 0x0123); }

FN Block make_block(u32 a, u32 b, u32 c, u32 d) {
    const Block block = {{a, b, c, d}};
    return block;
}

FN Block zero_block() { return make_block(0, 0, 0, 0); }

FN Block from_halves(u64 low, u64 high) { return make_block(low, low >> 32, high, high >> 32); }

FN u64 half_of(Block block, int index) {
    return (u64)block.word[2 * index + 1] << 32 | block.word[2 * index];
}

FN Block xor_blocks(Block a, Block b) {
    return make_block(a.word[0] ^ b.word[0], a.word[1] ^ b.word[1], a.word[2] ^ b.word[2],
                      a.word[3] ^ b.word[3]);
}

FN Block reverse_block(Block b) {
    return make_block(reverse_word(b.word[3]), reverse_word(b.word[2]), reverse_word(b.word[1]),
                      reverse_word(b.word[0]));
}

FN Block load_aligned(GLOBAL const u8* from) { return *(GLOBAL const Block*)from; }

FN void store_aligned(GLOBAL u8* to, Block block) { *(GLOBAL Block*)to = block; }

FN bool is_aligned(GLOBAL const u8* address, u32 alignment) {
    return ((u64)address & (alignment - 1)) == 0;
}

// Bytes start .. start + 15 of a message. Those outside 0 .. length - 1 read as zero.
FN Block load_block(GLOBAL const u8* message, i64 length, i64 start) {
    GLOBAL const u8* from = message + start;
    if (start >= 0 && start + 16 <= length && is_aligned(from, 4)) {
        if (is_aligned(from, 16)) return load_aligned(from);
        GLOBAL const u32* words = (GLOBAL const u32*)from;
        return make_block(words[0], words[1], words[2], words[3]);
    }
    u64 low = 0, high = 0;
    if (start > -16 && start < length) {
        const int first = start < 0 ? -start : 0, end = length - start < 16 ? length - start : 16;
        ROLLED
        for (int i = 15; i >= 0; i--) {
            high = high << 8 | low >> 56;
            low = low << 8 | (i >= first && i < end ? from[i] : 0);
        }
    }
    return from_halves(low, high);
}

// Bytes outside 0 .. length - 1 are dropped.
FN void store_block(GLOBAL u8* message, i64 length, i64 start, Block block) {
    GLOBAL u8* to = message + start;
    if (start >= 0 && start + 16 <= length && is_aligned(to, 4)) {
        if (is_aligned(to, 16)) {
            store_aligned(to, block);
        } else {
            GLOBAL u32* words = (GLOBAL u32*)to;
            words[0] = block.word[0], words[1] = block.word[1], words[2] = block.word[2],
            words[3] = block.word[3];
        }
    } else if (start > -16 && start < length) {
        const int first = start < 0 ? -start : 0, end = length - start < 16 ? length - start : 16;
        u64 low = half_of(block, 0), high = half_of(block, 1);
        ROLLED
        for (int i = 0; i < end; i++) {
            if (i >= first) to[i] = (u8)low;
            low = low >> 8 | high << 56;
            high >>= 8;
        }
    }
}

// Shared memory outlives a kernel, so what it holds of the key is cleared. Every thread must call.
FN void wipe_shared(SHARED_POINTER volatile u32* words, u32 count) {
    sync_group();
    for (u32 i = thread_index(); i < count; i += THREADS) words[i] = 0;
}

// Adds to a big-endian counter block: to its last 32 bits alone if `inc32`, as GCM does.
FN Block add_to_counter(Block counter, u64 amount, bool inc32) {
    const Block number = reverse_block(counter);
    const u64 low = half_of(number, 0) + amount, high = half_of(number, 1) + (low < amount);
    const Block sum = reverse_block(from_halves(low, high));
    return inc32 ? make_block(counter.word[0], counter.word[1], counter.word[2], sum.word[3]) : sum;
}

// tweak * x^bits in the field of XTS, for bits up to 32.
FN Block shift_tweak(Block tweak, u32 bits) {
    const u64 carry = (u64)tweak.word[3] << bits >> 32;
    const u64 folded = carry ^ carry << 1 ^ carry << 2 ^ carry << 7;
    return make_block((u32)((u64)tweak.word[0] << bits ^ folded),
                      (u32)((half_of(tweak, 0) << bits ^ folded) >> 32),
                      (u32)(((u64)tweak.word[2] << 32 | tweak.word[1]) << bits >> 32),
                      (u32)(half_of(tweak, 1) << bits >> 32));
}
