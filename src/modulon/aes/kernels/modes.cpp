// The AES kernels of the cpu device. Messages are rows of `length` bytes with no gaps between them,
// each with a 16-byte IV. Source and target are the same memory or do not overlap.
#include <unistd.h>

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

template <Mode MODE, int N>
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
    const auto run = mode == MODE_CBC   ? encrypt_rows<MODE_CBC, IN_FLIGHT>
                     : mode == MODE_CFB ? encrypt_rows<MODE_CFB, IN_FLIGHT>
                                        : encrypt_rows<MODE_OFB, IN_FLIGHT>;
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
        const Block counter = load<Block>(counters + 16 * row);
        store(hashes + 16 * row,
              reverse_bytes(gcm_row(cipher, key->hash, action, span, counter, Block{})));
    }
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
        state = multiply(state ^ Block{8 * length, 8 * aad_length},
                         load<Block>(key->hash.from_power(1)));
        store(tags + 16 * row, reverse_bytes(state) ^ crypt_block(cipher, j0));
    }
}

// Bytes start .. stop - 1 of a file's plaintext, and the address that they go to.
struct Range {
    u64 start, stop;
    u8* target;
};

bool read_exactly(int descriptor, void* target, u64 count, u64 offset) {
    return u64(pread(descriptor, target, count, offset)) == count;
}

// Reads and decrypts segments of a Tink file, in pieces that stay in the cache, and writes what the
// ranges want of them. Items are indices into `numbers`. The ranges are in order and apart. A
// segment that cannot be read or has a wrong tag puts its number, plus 1, in `failed`.
void read_segments(u64 begin, u64 end, const Schedule* key, int descriptor, u64 file_start,
                   u64 file_size, u64 segment_size, const u8* header, const u32* numbers,
                   const Range* ranges, u64 n_ranges, u64* failed) {
    constexpr u64 PIECE_BYTES = 64 << 10;
    alignas(64) u8 piece[PIECE_BYTES];
    const Cipher<false> cipher(key->forward);
    const Range *range = ranges, *const last_range = ranges + n_ranges - 1;
    for (u64 item = begin; item < end && !__atomic_load_n(failed, __ATOMIC_RELAXED); item++) {
        const u64 number = numbers[item], first = max<u64>(number * segment_size, header[0]);
        const u64 stop = min((number + 1) * segment_size, file_size), length = stop - first - 16;
        const u64 offset = first - header[0] - 16 * number;  // in the plaintext
        for (u64 step = u64(1) << 40; step; step /= 2) {     // a binary search
            if (step <= u64(last_range - range) && range[step].start <= offset) range += step;
        }

        u8 j0[16] = {};
        memcpy(j0, header + header[0] - 7, 7);
        store(j0 + 7, __builtin_bswap32(number));
        j0[11] = stop == file_size, j0[15] = 1;
        Block state = {}, tag = {};
        bool is_read = read_exactly(descriptor, &tag, 16, file_start + stop - 16);
        for (u64 done = 0; is_read && done < length; done += PIECE_BYTES) {
            const u64 count = min(PIECE_BYTES, length - done), at = offset + done;
            is_read = read_exactly(descriptor, piece, count, file_start + first + done);
            while (range < last_range && range->stop <= at) range++;
            const bool direct = range->start <= at && at + count <= range->stop;
            const Span span = {piece, direct ? range->target + (at - range->start) : piece, count,
                               false};
            const Block counter = add_to_counter(load<Block>(j0), 1 + done / 16, true);
            state = crypt_gcm<true>(cipher, key->hash, span, counter, state);
            for (auto* own = range; !direct && own <= last_range && own->start < at + count;
                 own++) {
                const u64 from = max(own->start, at), to = min(own->stop, at + count);
                if (from < to)
                    memcpy(own->target + (from - own->start), piece + (from - at), to - from);
            }
        }
        state = multiply(state ^ Block{8 * length, 0}, load<Block>(key->hash.from_power(1)));
        Block difference = reverse_bytes(state) ^ crypt_block(cipher, load<Block>(j0)) ^ tag;
        if (!is_read || (difference[0] | difference[1])) {
            __atomic_store_n(failed, number + 1, __ATOMIC_RELAXED);
        }
        wipe(difference);  // with a forged tag, it would give the right one away
    }
    wipe(piece);
}

// The `short_` kernels take one short message. A launch costs Python time for each argument, and
// these have few. Items are the message's bytes, and only ECB and CTR may have several grains.
void short_encrypt(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
                   const u8* iv, int mode) {
    if (mode == MODE_ECB) return ecb(begin, end, key, target, source, false, false);
    if (mode == MODE_CTR)
        return ctr(begin, end, key, target, source, false, end, iv, 0, false, false);
    Block chain = load<Block>(iv);
    encrypt_chains(0, 1, key, target, source, end, 0, end, (u8*)&chain, mode);
    wipe(chain);  // OFB's is keystream
}

void short_decrypt(u64 begin, u64 end, const Schedule* key, u8* target, const u8* source,
                   const u8* iv, int mode) {
    if (mode == MODE_ECB) return ecb(begin, end, key, target, source, false, true);
    if (mode == MODE_OFB) return short_encrypt(begin, end, key, target, source, iv, mode);
    decrypt_chains(0, 1, key, target, source, false, end, iv, mode == MODE_CBC);
}

void short_xts(u64, u64 length, const Schedule* key, u8* target, const u8* source,
               const Schedule* tweak_key, const u8* tweak, bool inverse) {
    xts(0, 1, key, target, source, false, length, tweak_key, tweak, false, inverse);
}

// `tag` holds J0 on entry.
void short_gcm(u64, u64 length, const Schedule* key, u8* target, const u8* source, const u8* aad,
               u64 aad_length, u8* tag, int action) {
    gcm(0, 1, key, target, source, false, length, 0, 0, tag, aad, aad_length, 0, tag, action,
        false);
}

// The steps of GHASH that serve GPUs too. Items are the rows of `source`, of `length` bytes.
void hash_rows(u64 begin, u64 end, const Schedule* key, const u8* source, u64 length, u8* hashes) {
    for (u64 row = begin; row < end; row++) {
        const Block state = ghash(key->hash, Block{}, source + row * length, length);
        store(hashes + 16 * row, reverse_bytes(state));
    }
}

// Extends each state by runs of `n_blocks` blocks, whose own hashes are in its row.
void extend_hashes(u64 begin, u64 end, const Schedule* key, const u8* source, u64 length,
                   u8* states, u64 n_blocks) {
    const Block shift = power_of(key->hash, n_blocks);
    for (u64 row = begin; row < end; row++) {
        Block state = reverse_bytes(load<Block>(states + 16 * row));
        for (u64 at = row * length; at < (row + 1) * length; at += 16) {
            state = multiply(state, shift) ^ reverse_bytes(load<Block>(source + at));
        }
        store(states + 16 * row, reverse_bytes(state));
    }
}

// Turns each state, which has absorbed associated data and ciphertext, into a tag. Its row is J0.
void finish_tags(u64 begin, u64 end, const Schedule* key, const u8* source, u64 length, u8* states,
                 const u8* lengths) {
    const Cipher<false> cipher(key->forward);
    for (u64 row = begin; row < end; row++) {
        const Block state = reverse_bytes(load<Block>(states + 16 * row));
        const Block mask = crypt_block(cipher, load<Block>(source + row * length));
        store(states + 16 * row, reverse_bytes(ghash(key->hash, state, lengths, 16)) ^ mask);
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

EXPORT_KERNELS(KERNEL(set_key), KERNEL(ecb), KERNEL(ctr), KERNEL(decrypt_chains),
               KERNEL(encrypt_chains), KERNEL(xts), KERNEL(gcm_pieces), KERNEL(gcm),
               KERNEL(read_segments), KERNEL(short_encrypt), KERNEL(short_decrypt),
               KERNEL(short_xts), KERNEL(short_gcm), KERNEL(hash_rows), KERNEL(finish_tags),
               KERNEL(extend_hashes), KERNEL(integers));

}  // namespace modulon
