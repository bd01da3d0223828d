// What a source of CPU kernels includes.
//
// A kernel is a function (u64 begin, u64 end, arguments...) that does items [begin, end) of a job.
// It returns nothing, or true to report a fault in the data. Arguments are pointers, integers
// and doubles, which Python passes by their names. A source ends with EXPORT_KERNELS(KERNEL(first),
// KERNEL(second)).
//
// A source is compiled once per instruction set, so everything in it and in its headers must sit
// in the unnamed namespace, and it must use no standard containers or run-time initialisers. The
// linker merges any other inline symbol across the copies, and portable code then runs AVX-512.
#pragma once

#include <stddef.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "device/native/types.hpp"

#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")

namespace modulon {
namespace {

template <class To, class From>
INLINE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// Loads and stores that need no alignment, of words or of vectors.
template <class T>
INLINE T load(const void* address) {
    T value;
    memcpy(&value, address, sizeof value);
    return value;
}

template <class T>
INLINE void store(void* address, const T& value) {
    memcpy(address, &value, sizeof value);
}

template <class T>
INLINE constexpr T min(T a, T b) {
    return a < b ? a : b;
}

template <class T>
INLINE constexpr T max(T a, T b) {
    return a < b ? b : a;
}

template <class T>
constexpr char signature_letter() {
    if (std::is_pointer_v<T>) return std::is_const_v<std::remove_pointer_t<T>> ? 'r' : 'w';
    return std::is_floating_point_v<T> ? 'f' : 'i';
}

template <class T>
INLINE T from_word(u64 word) {
    if constexpr (std::is_pointer_v<T> || std::is_floating_point_v<T>) {
        return bit_cast<T>(word);
    } else {
        return static_cast<T>(word);
    }
}

template <auto function>
struct Adapter;

template <class Result, class... Arguments, Result (*function)(u64, u64, Arguments...)>
struct Adapter<function> {
    static_assert(sizeof...(Arguments) <= MAX_ARGUMENTS);
    static constexpr char signature[] = {signature_letter<Arguments>()..., 0};

    template <size_t... index>
    static INLINE Result call(u64 begin, u64 end, const u64* words, std::index_sequence<index...>) {
        return function(begin, end, from_word<Arguments>(words[index])...);
    }

    static bool run(u64 begin, u64 end, const u64* words) {
        if constexpr (std::is_void_v<Result>) {
            call(begin, end, words, std::index_sequence_for<Arguments...>());
            return false;
        } else {
            return call(begin, end, words, std::index_sequence_for<Arguments...>());
        }
    }
};

}  // namespace
}  // namespace modulon

// cmake/kernels.cmake reads each kernel's parameters from its source, and defines PARAMETERS_name.
#define KERNEL_ENTRY(name, parameters, function) \
    {name, parameters, Adapter<function>::signature, Adapter<function>::run}
#define KERNEL(function) KERNEL_ENTRY(#function, PARAMETERS_##function, function)
// A kernel that is a function template's instance for one type.
#define KERNEL_INSTANCE(name, function, Type) \
    KERNEL_ENTRY(#name, PARAMETERS_##function, function<Type>)
#define EXPORT_KERNELS(...) extern const Kernel KERNEL_TABLE[] = {__VA_ARGS__, {}}
