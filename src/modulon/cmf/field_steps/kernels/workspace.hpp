// The memory in which one walk's step is built, and the way out if it cannot be.
#pragma once

#include <setjmp.h>

#include "device/native/kernel.hpp"

namespace modulon {
namespace {

enum Outcome { DONE, NEEDS_MEMORY, GIVEN_UP };

// Nothing that lives in a workspace has a destructor, so a jump to `exit` loses nothing.
struct Workspace {
    u64* words;
    u64 size, used;
    jmp_buf exit;

    template <class T = u64>
    T* take(u64 count) {
        const u64 n_words = (count * sizeof(T) + 7) / 8;
        if (n_words > size - used) _longjmp(exit, NEEDS_MEMORY);
        used += n_words;
        return reinterpret_cast<T*>(words + used - n_words);
    }

    // Leaves the walk to Python unless the condition holds.
    void require(bool condition) {
        if (!condition) _longjmp(exit, GIVEN_UP);
    }
};

template <class T>
struct List {
    T* items = nullptr;
    u64 count = 0, capacity = 0;

    T* begin() const { return items; }
    T* end() const { return items + count; }

    T& append(Workspace& space, const T& item) {
        if (count == capacity) {
            T* const larger = space.take<T>(capacity = 2 * capacity + 64);
            for (u64 i = 0; i < count; ++i) larger[i] = items[i];
            items = larger;
        }
        return items[count++] = item;
    }
};

template <class T>
INLINE void exchange(T& a, T& b) {
    const T first = a;
    a = b;
    b = first;
}

}  // namespace
}  // namespace modulon
