// What finds and runs the CPU kernels. None of it knows Python or an algorithm.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/native/types.hpp"

namespace modulon {

struct BuiltKernel {
    const char* unit;
    const char* isa;
    const Kernel* kernel;
};

// Every kernel in this build, whether or not the processor can run it.
const std::vector<BuiltKernel>& built_kernels();

// The instruction sets that the processor and the operating system support.
std::vector<std::string> supported_isas();

struct Launch {
    const Kernel* kernel;
    const u64* words;
    u64 count;    // items in all
    u64 grain;    // items a thread takes at a time, at least 1
    u64 threads;  // the most threads to use, the caller's included
};

// Runs a launch to its end and returns whether the kernel reported a fault. The calling thread
// asks `interrupted` every few tens of milliseconds, and the work stops early if it says yes.
bool run_parallel(const Launch& launch, const std::function<bool()>& interrupted);

// A launch that the pool's workers begin while the caller does other things.
class BackgroundLaunch {
  public:
    explicit BackgroundLaunch(const Launch& launch);
    ~BackgroundLaunch();

    // Joins in, and then does as run_parallel does. With `stop`, no further grain begins.
    bool finish(bool stop, const std::function<bool()>& interrupted);

  private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace modulon
