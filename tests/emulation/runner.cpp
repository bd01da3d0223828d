// Runs CPU kernels for another process, so that the test suite can reach them under an emulator.
//
// It prints the instruction sets, a line for each kernel and an empty line. Then it serves
// launches: four words (kernel, count, grain, size), a word for each argument with pointers as
// offsets, and a block of memory come in; the block and a byte for the fault flag go out.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "device/native/runtime.hpp"

using namespace modulon;

bool modulon::abandoned() { return false; }

int main() {
    for (const std::string& isa : supported_isas()) std::printf("%s ", isa.c_str());
    std::printf("\n");
    for (const BuiltKernel& built : built_kernels()) {
        std::printf("%s %s %s %s %s\n", built.unit, built.isa, built.kernel->name,
                    built.kernel->signature, built.kernel->parameters);
    }
    std::printf("\n");
    std::fflush(stdout);

    for (u64 header[4]; std::fread(header, sizeof header, 1, stdin) == 1;) {
        const auto [index, count, grain, size] = header;
        const Kernel& kernel = *built_kernels().at(index).kernel;
        const size_t n_arguments = std::strlen(kernel.signature);
        u64 words[MAX_ARGUMENTS];
        u8* memory = static_cast<u8*>(std::aligned_alloc(64, size / 64 * 64 + 64));
        if (std::fread(words, sizeof(u64), n_arguments, stdin) != n_arguments) return 1;
        if (std::fread(memory, 1, size, stdin) != size) return 1;
        for (size_t i = 0; i < n_arguments; ++i) {
            const bool pointer = kernel.signature[i] == 'r' || kernel.signature[i] == 'w';
            if (pointer && words[i]) words[i] += reinterpret_cast<uintptr_t>(memory);
        }
        bool faulted = false;
        for (u64 begin = 0; begin < count; begin += grain) {
            faulted |= kernel.run(begin, std::min(begin + grain, count), words);
        }
        std::fwrite(memory, 1, size, stdout);
        std::fputc(faulted, stdout);
        std::fflush(stdout);
        std::free(memory);
    }
}
