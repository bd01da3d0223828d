// Integer names and the table entry through which every CPU kernel is called.
#pragma once

#include <stdint.h>

namespace modulon {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;
using u128 = unsigned __int128;
using i128 = __int128;

constexpr int MAX_ARGUMENTS = 24;

struct Kernel {
    const char* name;        // null in the entry that ends a table
    const char* parameters;  // the arguments' names, with spaces between
    // A letter per argument: r buffer to read, w buffer to write, i integer, f double.
    const char* signature;
    // Does items [begin, end), given a word per argument. True reports a fault in the data.
    bool (*run)(u64 begin, u64 end, const u64* words);
};

// Whether the launch was interrupted, so that its results will be thrown away. A kernel whose one
// item can take seconds asks now and then, and returns. It costs about 30 ns.
bool abandoned();

}  // namespace modulon
