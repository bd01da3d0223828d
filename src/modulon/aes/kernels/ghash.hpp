// GHASH on the CPU.
//
// Blocks are byte-reversed, which makes GHASH a POLYVAL (RFC 8452, appendix A): products are
// Montgomery products a b / x^128 modulo x^128 + x^127 + x^126 + x^121 + 1, and a multiplier
// carries one extra factor x.
#pragma once

#include "aes/kernels/blocks.hpp"

namespace modulon {
namespace {

constexpr u64 MODULUS_TOP = 0xC200000000000000;  // x^127 + x^126 + x^121, over x^64
constexpr int HASH_POWERS = 32;
static_assert(STEP_BLOCKS <= HASH_POWERS);

// H^32 down to H^1, as multipliers.
struct HashKey {
    u8 powers[HASH_POWERS][16];

    INLINE const u8* from_power(int exponent) const { return powers[HASH_POWERS - exponent]; }
};

// A sum of 256-bit products, reduced once at the end.
template <class V>
struct Products {
    V low = {}, middle = {}, high = {};

    INLINE void add(V a, V b) {
        low ^= carryless<0, 0>(a, b);
        middle ^= carryless<0, 1>(a, b) ^ carryless<1, 0>(a, b);
        high ^= carryless<1, 1>(a, b);
    }

    INLINE V reduce() const {
        const V top = broadcast<V>(Block{MODULUS_TOP, 0});
        const V folded = middle ^ rotate_bytes<8>(low) ^ carryless<0, 0>(low, top);
        return high ^ rotate_bytes<8>(folded) ^ carryless<0, 0>(folded, top);
    }
};

Block multiply(Block element, Block multiplier) {
    Products<Block> product;
    product.add(element, multiplier);
    return product.reduce();
}

INLINE Block as_multiplier(Block element) {
    const u64 carry = -(element[1] >> 63);
    return Block{element[0] << 1 ^ (carry & 1),
                 (element[1] << 1 | element[0] >> 63) ^ (carry & MODULUS_TOP)};
}

void set_hash_key(HashKey& key, Block h) {
    const Block multiplier = as_multiplier(reverse_bytes(h));
    Block power = multiplier;
    for (int i = HASH_POWERS - 1; i >= 0; i--) {
        store(key.powers[i], power);
        power = multiply(power, multiplier);
    }
}

// H^exponent as a multiplier. The exponent is a count of blocks, and so no secret.
Block power_of(const HashKey& key, u64 exponent) {
    Block power = as_multiplier(Block{0, u64{1} << 63});
    for (Block square = load<Block>(key.from_power(1)); exponent; exponent >>= 1) {
        if (exponent & 1) power = multiply(power, square);
        square = multiply(square, square);
    }
    return power;
}

// One step's worth of blocks, taken a vector at a time.
class HashStep {
  public:
    INLINE HashStep(const HashKey& key, Block state)
        : powers(key.from_power(STEP_BLOCKS)), state(state) {}

    INLINE void absorb(int index, Lanes blocks) {
        Lanes elements = reverse_bytes(blocks);
        if (index == 0) elements ^= in_first_lane(state);
        products.add(elements, load<Lanes>(powers + index * sizeof(Lanes)));
#if ISA_AESNI || ISA_VAES256
        // Left alone, GCC puts off the sums and spills the products, which costs Zen 3 a tenth.
        asm("" : "+x"(products.low), "+x"(products.middle), "+x"(products.high));
#endif
    }

    INLINE Block finish() const { return xor_lanes(products.reduce()); }

  private:
    const u8* powers;
    Block state;
    Products<Lanes> products;
};

// Absorbs `length` bytes, padded with zeros to whole blocks.
Block ghash(const HashKey& key, Block state, const u8* data, u64 length) {
    for (; length >= STEP_BYTES; data += STEP_BYTES, length -= STEP_BYTES) {
        HashStep step(key, state);
        UNROLL
        for (int i = IN_FLIGHT - 1; i >= 0; i--)
            step.absorb(i, load<Lanes>(data + i * sizeof(Lanes)));
        state = step.finish();
    }
    if (length == 0) return state;
    Products<Block> products;
    const u8* power = key.from_power((length + 15) / 16);
    for (; length >= 16; data += 16, power += 16, length -= 16) {
        products.add(state ^ reverse_bytes(load<Block>(data)), load<Block>(power));
        state = Block{};
    }
    if (length) products.add(state ^ reverse_bytes(load_part(data, length)), load<Block>(power));
    return products.reduce();
}

}  // namespace
}  // namespace modulon
