// Moving a tile of columns between an array and a buffer that stays in cache.
//
// Rows are a power of two apart, so in place they would all fall in a few cache sets.
#pragma once

#include "device/native/kernel.hpp"

namespace modulon {
namespace {

// The bytes that a tile has of each row. On Zen 3, a transform of 2^20 points takes a tenth less
// time than with 128.
constexpr u32 TILE_BYTES = 512;

// A tile is cut into strips, each as wide as a vector.
template <class Word, u32 WIDTH, u32 MAX_LENGTH>
struct Tile {
    static constexpr u32 COLUMNS = TILE_BYTES / sizeof(Word), STRIPS = COLUMNS / WIDTH;

    // The spare rows keep the strips in different cache sets.
    alignas(64) Word strips[STRIPS][MAX_LENGTH + 8][WIDTH];

    // Row j of column c is array[starts[c] + j * pitch]. A const array is read, and any other
    // is written. Starts increase; those past `n_columns` repeat the last.
    template <class Element>
    INLINE void transfer(Element* array, const u64* starts, u32 n_columns, u64 pitch, u32 rows) {
        if (n_columns == COLUMNS && adjacent(starts, COLUMNS)) {
            Element* row = array + starts[0];
            for (u32 j = 0; j < rows; ++j, row += pitch) {
                if (j + AHEAD < rows) prefetch_row(row + AHEAD * pitch);
                UNROLL
                for (u32 s = 0; s < STRIPS; ++s) copy<WIDTH>(row + s * WIDTH, strips[s][j]);
            }
            return;
        }
        for (u32 s = 0; s * WIDTH < n_columns; ++s) {
            const u64* first = starts + s * WIDTH;
            if (pitch == 1 && rows % 4 == 0) {
                transfer_transposed(array, first, strips[s], rows);
            } else if ((s + 1) * WIDTH <= n_columns && adjacent(first, WIDTH)) {
                for (u32 j = 0; j < rows; ++j)
                    copy<WIDTH>(array + *first + j * pitch, strips[s][j]);
            } else {
                for (u32 j = 0; j < rows; ++j) {
                    UNROLL
                    for (u32 c = 0; c < WIDTH; ++c) {
                        copy<1>(array + first[c] + j * pitch, &strips[s][j][c]);
                    }
                }
            }
        }
    }

  private:
    // No hardware prefetcher follows a stride of many pages.
    static constexpr u32 AHEAD = 8;

    static INLINE void prefetch_row(const Word* row) {
        for (u32 i = 0; i < COLUMNS; i += 64 / sizeof(Word)) __builtin_prefetch(row + i);
        __builtin_prefetch(row + COLUMNS - 1);
    }

    static INLINE bool adjacent(const u64* starts, u32 count) {
        return starts[count - 1] - starts[0] == count - 1;
    }

    template <u32 COUNT, class Element>
    static INLINE void copy(Element* in_array, Word* in_tile) {
        typedef Word Words __attribute__((vector_size(COUNT * sizeof(Word))));
        if constexpr (std::is_const_v<Element>) {
            store(in_tile, load<Words>(in_array));
        } else {
            store(in_array, load<Words>(in_tile));
        }
    }

    // Each column is contiguous in the array.
    template <class Element>
    static INLINE void transfer_transposed(Element* array, const u64* starts, Word (*strip)[WIDTH],
                                           u32 rows) {
        constexpr u32 SIDE = min<u32>(WIDTH, 16 / sizeof(Word));
        for (u32 c = 0; c < WIDTH; c += SIDE) {
            for (u32 j = 0; j < rows; j += SIDE) {
                const auto in_array = [&](u32 i) { return array + starts[c + i] + j; };
                const auto in_tile = [&](u32 i) { return &strip[j + i][c]; };
                if constexpr (std::is_const_v<Element>) {
                    transpose<SIDE>(in_tile, in_array);
                } else {
                    transpose<SIDE>(in_array, in_tile);
                }
            }
        }
    }

    // Copies a square whose rows are at from(i) to one whose columns are at to(i).
    template <u32 SIDE, class To, class From>
    static INLINE void transpose(To to, From from) {
        typedef Word Line __attribute__((vector_size(SIDE * sizeof(Word))));
        Line lines[SIDE];
        UNROLL
        for (u32 i = 0; i < SIDE; ++i) lines[i] = load<Line>(from(i));
        UNROLL
        for (u32 round = 1; round < SIDE; round *= 2) {
            Line zipped[SIDE];
            UNROLL
            for (u32 i = 0; i < SIDE / 2; ++i) {
                const Line a = lines[i], b = lines[i + SIDE / 2];
                if constexpr (SIDE == 4) {
                    zipped[2 * i] = Line{a[0], b[0], a[1], b[1]};
                    zipped[2 * i + 1] = Line{a[2], b[2], a[3], b[3]};
                } else if constexpr (SIDE == 2) {
                    zipped[0] = Line{a[0], b[0]};
                    zipped[1] = Line{a[1], b[1]};
                }
            }
            UNROLL
            for (u32 i = 0; i < SIDE; ++i) lines[i] = zipped[i];
        }
        UNROLL
        for (u32 i = 0; i < SIDE; ++i) store(to(i), lines[i]);
    }
};

}  // namespace
}  // namespace modulon
