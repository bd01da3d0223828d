// The AES kernels of the cpu device. Messages are rows of `length` bytes with no gaps between them,
// each with a 16-byte IV. Source and target are the same memory or do not overlap.
#include "aes/kernels/modes.hpp"

namespace modulon {
namespace {

// All that is derived from a key. It is the memory of `Key` in backends/key.py.
struct Schedule {
    RoundKeys forward, inverse;
    HashKey hash;
};
static_assert(sizeof(Schedule) == SCHEDULE_BYTES);

// Runs `work(cipher)` with the cipher or its inverse.
template <class Work>
INLINE void with_cipher(const Schedule* key, bool inverse, Work work) {
    if (inverse) {
        work(Cipher<true>(key->inverse));
    } else {
        work(Cipher<false>(key->forward));
    }
}

void set_key(u64, u64, Schedule* schedule, const u8* key, u32 key_bytes) {
    expand_key(key, key_bytes / 4, schedule->forward, schedule->inverse);
    set_hash_key(schedule->hash, crypt_block(Cipher<false>(schedule->forward), Block{}));
}

// Items are bytes, and ranges whole blocks.
void ecb(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source, bool streaming,
         bool inverse) {
    with_cipher(key, inverse, [&](const auto& cipher) {
        crypt_ecb(cipher, Span{source + begin, target + begin, end - begin, streaming});
    });
}

// Items are the bytes of all rows. Each row starts `skip` bytes into its counter's keystream. With
// no source, the target gets the keystream itself.
void ctr(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source, bool streaming,
         u64 length, const u8* counters, u64 skip, bool inc32, bool secret_counters) {
    const Cipher<false> cipher(key->forward);
    if (!source) {
        memset(target + begin, 0, end - begin);
        source = target, streaming = false;
    }
    for (u64 row = begin / length; begin < end; row++) {
        const u64 stop = min(end, (row + 1) * length);
        const Span span = {source + begin, target + begin, stop - begin, streaming,
                           secret_counters};
        crypt_ctr(cipher, span, load<Block>(counters + 16 * row), skip + begin - row * length,
                  inc32);
        begin = stop;
    }
}

// `ctr` for one short message. A launch costs Python time for each argument, and this has few.
void short_ctr(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
               const u8* counter) {
    ctr(begin, end, key, target, source, false, end, counter, 0, false, false);
}

// Items are rows, here and below.
void decrypt_chains(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
                    bool streaming, u64 length, const u8* ivs, bool cbc) {
    with_cipher(key, cbc, [&](const auto& cipher) {
        for (u64 row = begin; row < end; row++) {
            const Span span = {source + row * length, target + row * length, length, streaming};
            decrypt_chain(cipher, span, load<Block>(ivs + 16 * row));
        }
    });
}

template <Chain MODE, int N>
void encrypt_rows(const Cipher<false>& cipher, u64 begin, u64 end, u8* target, const u8* source,
                  u64 stride, u64 length, u8* ivs) {
    for (; end - begin >= N; begin += N) {
        encrypt_interleaved<MODE, N>(cipher, source + begin * stride, target + begin * stride,
                                     stride, length, ivs + 16 * begin);
    }
    if constexpr (N > 1) {
        encrypt_rows<MODE, N / 2>(cipher, begin, end, target, source, stride, length, ivs);
    }
}

// Bytes first .. last - 1 of each row. The IVs are left ready for the next bytes.
void encrypt_chains(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
                    u64 length, u64 first, u64 last, u8* ivs, int mode) {
    const auto run = mode == CHAIN_CBC   ? encrypt_rows<CHAIN_CBC, IN_FLIGHT>
                     : mode == CHAIN_CFB ? encrypt_rows<CHAIN_CFB, IN_FLIGHT>
                                         : encrypt_rows<CHAIN_OFB, IN_FLIGHT>;
    run(Cipher<false>(key->forward), begin, end, target + first, source + first, length,
        last - first, ivs);
}

// If `numbered`, there is one tweak, and row r adds r to it.
void xts(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source, bool streaming,
         u64 length, const Schedule* tweak_key, const u8* tweaks, bool numbered, bool inverse) {
    const Cipher<false> tweak_cipher(tweak_key->forward);
    with_cipher(key, inverse, [&](const auto& cipher) {
        for (u64 first = begin; first < end; first += IN_FLIGHT) {
            const u64 count = min<u64>(IN_FLIGHT, end - first);
            Block masks[IN_FLIGHT] = {};
            for (u64 i = 0, row = first; i < count; i++, row++) {
                masks[i] = numbered ? bit_cast<Block>(load<u128>(tweaks) + row)
                                    : load<Block>(tweaks + 16 * row);
            }
            crypt(tweak_cipher, masks);
            for (u64 i = 0, start = first * length; i < count; i++, start += length) {
                crypt_xts(cipher, Span{source + start, target + start, length, streaming},
                          masks[i]);
            }
        }
    });
}

Block gcm_row(const Cipher<false>& cipher, const HashKey& key, int action, Span span, Block counter,
              Block state) {
    if (action == GCM_HASH) return ghash(key, state, span.source, span.length);
    return action == GCM_ENCRYPT ? crypt_gcm<false>(cipher, key, span, counter, state)
                                 : crypt_gcm<true>(cipher, key, span, counter, state);
}

// A piece of each message: CTR from `counters`, and the GHASH of the ciphertext into `hashes`.
void gcm_pieces(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
                bool streaming, u64 length, const u8* counters, u8* hashes, int action,
                bool secret_counters) {
    const Cipher<false> cipher(key->forward);
    for (u64 row = begin; row < end; row++) {
        const Span span = {source + row * length, target ? target + row * length : target, length,
                           streaming, secret_counters};
        const Block counter = counters ? load<Block>(counters + 16 * row) : Block{};
        store(hashes + 16 * row,
              reverse_bytes(gcm_row(cipher, key->hash, action, span, counter, Block{})));
    }
}

INLINE Block tag_of(const Cipher<false>& cipher, const HashKey& key, Block state, Block j0,
                    u64 aad_length, u64 length) {
    return reverse_bytes(absorb_lengths(key, state, aad_length, length)) ^ crypt_block(cipher, j0);
}

// Whole messages, from associated data to tags. These rows may have gaps, such as a file's tags.
void gcm(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source, bool streaming,
         u64 length, u64 target_stride, u64 source_stride, const u8* j0s, const u8* aad,
         u64 aad_length, u64 aad_stride, u8* tags, int action, bool secret_counters) {
    const Cipher<false> cipher(key->forward);
    for (u64 row = begin; row < end; row++) {
        const Span span = {source + row * source_stride,
                           target ? target + row * target_stride : target, length, streaming,
                           secret_counters};
        const Block j0 = load<Block>(j0s + 16 * row);
        Block state = ghash(key->hash, Block{}, aad + row * aad_stride, aad_length);
        state = gcm_row(cipher, key->hash, action, span, add_to_counter(j0, 1, true), state);
        store(tags + 16 * row, tag_of(cipher, key->hash, state, j0, aad_length, length));
    }
}

// `gcm` for one short message, with few arguments. Items are its bytes, which must all be in one
// grain. `tag` holds J0 on entry.
void short_gcm(u64, u64 length, const Schedule* key, u8* target, const u8* source, const u8* aad,
               u64 aad_length, u8* tag, int action) {
    gcm(0, 1, key, target, source, false, length, 0, 0, tag, aad, aad_length, 0, tag, action,
        false);
}

// Turns each state, which has absorbed associated data and ciphertext, into a tag.
void finish_tags(u64 begin, u64 end, const Schedule* key, u8* states, const u8* j0s, u64 aad_length,
                 u64 length) {
    const Cipher<false> cipher(key->forward);
    for (u64 at = 16 * begin; at < 16 * end; at += 16) {
        const Block state = reverse_bytes(load<Block>(states + at));
        store(states + at,
              tag_of(cipher, key->hash, state, load<Block>(j0s + at), aad_length, length));
    }
}

// Extends each state by `n_pieces` runs of `n_blocks` blocks, given their own hashes.
void extend_hashes(u64 begin, u64 end, const Schedule* key, u8* states, const u8* hashes,
                   u64 n_pieces, u64 n_blocks) {
    const Block shift = power_of(key->hash, n_blocks);
    for (u64 row = begin; row < end; row++) {
        Block state = reverse_bytes(load<Block>(states + 16 * row));
        for (u64 i = row * n_pieces; i < (row + 1) * n_pieces; i++) {
            state = multiply(state, shift) ^ reverse_bytes(load<Block>(hashes + 16 * i));
        }
        store(states + 16 * row, reverse_bytes(state));
    }
}

// floor(keystream block * (largest + 1) / 2^128), with the block read as a little-endian integer.
void integers(u64 begin, u64 end, const Schedule* key, u8* target, const u8* counter, u64 largest) {
    const Cipher<false> cipher(key->forward);
    u64 stream[512];
    while (begin < end) {
        const u64 count = min<u64>(end - begin, sizeof stream / 16);
        memset(stream, 0, 16 * count);
        crypt_ctr(cipher, Span{(u8*)stream, (u8*)stream, 16 * count, false}, load<Block>(counter),
                  16 * begin, false);
        for (u64 i = 0; i < count; i++, begin++) {
            const u128 low = stream[2 * i], high = stream[2 * i + 1];
            const u128 product = high * largest + high + ((low * largest + low) >> 64);
            store(target + 8 * begin, u64(product >> 64));
        }
    }
    wipe(stream);
}

}  // namespace

EXPORT_KERNELS(KERNEL(set_key), KERNEL(ecb), KERNEL(ctr), KERNEL(short_ctr), KERNEL(decrypt_chains),
               KERNEL(encrypt_chains), KERNEL(xts), KERNEL(gcm_pieces), KERNEL(gcm),
               KERNEL(short_gcm), KERNEL(finish_tags), KERNEL(extend_hashes), KERNEL(integers));

}  // namespace modulon
