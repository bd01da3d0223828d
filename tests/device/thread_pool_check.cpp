// Drives the thread pool without Python, for tools/check_threads.sh to run under ThreadSanitizer.
//
// The kernels write plain memory, which the caller reads as soon as a launch returns. So the
// sanitizer reports a race unless the pool orders every worker's writes before that return.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "device/native/runtime.hpp"

namespace modulon {
namespace {

constexpr u64 N_THREADS = 4;  // whatever the number of cores

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "failed: %s\n", what);
    std::abort();
}

bool never() { return false; }

// Launches `work(begin, end)` as a kernel, and returns whether it reported a fault.
template <class Work>
bool launch(u64 count, u64 grain, Work work, const std::function<bool()>& interrupted = never) {
    Kernel kernel{};
    kernel.run = [](u64 begin, u64 end, const u64* words) -> bool {
        return (*reinterpret_cast<Work*>(words[0]))(begin, end);
    };
    const u64 words[] = {reinterpret_cast<u64>(&work)};
    return run_parallel({&kernel, words, count, grain, N_THREADS}, interrupted);
}

void launch_and_count_visits(u64 count, u64 grain) {
    std::vector<int> visits(count);
    const bool faulted = launch(count, grain, [&](u64 begin, u64 end) {
        std::this_thread::yield();  // so that workers join in, even on one core
        for (u64 i = begin; i < end; ++i) ++visits[i];
        return false;
    });
    require(!faulted, "a sound kernel reports no fault");
    require(u64(std::count(visits.begin(), visits.end(), 1)) == count, "each item is done once");
}

void many_small_launches() {
    for (u64 i = 0; i < 400; ++i) launch_and_count_visits(i % 9, 1 + i % 2);
}

void every_thread_takes_part() {
    std::atomic<u64> n_arrived{0};
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    const bool faulted = launch(N_THREADS, 1, [&](u64 begin, u64) {
        for (++n_arrived; n_arrived < N_THREADS; std::this_thread::yield()) {
            require(std::chrono::steady_clock::now() < deadline, "idle workers join a launch");
        }
        return begin == N_THREADS - 1;
    });
    require(faulted, "one thread's fault reaches the caller");
}

// Each item lasts until the launch is abandoned. The first poll launches a kernel of its own, as a
// signal handler may, and the second interrupts.
void an_interrupt_stops_a_launch() {
    const std::thread::id caller = std::this_thread::get_id();
    std::vector<int> visits(100);
    int n_polls = 0;
    const auto wait = [&](u64 begin, u64) {
        while (!abandoned()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        ++visits[begin];
        return false;
    };
    launch(visits.size(), 1, wait, [&] {
        require(std::this_thread::get_id() == caller, "only the caller polls");
        launch_and_count_visits(16, 1);
        return ++n_polls == 2;
    });
    const u64 n_begun = std::count(visits.begin(), visits.end(), 1);
    require(n_polls == 2 && n_begun <= N_THREADS, "no item begins after an interrupt");
}

// Launches queue up in the background. One that is stopped or dropped writes nothing afterwards.
void background_launches() {
    Kernel kernel{};
    kernel.run = [](u64 begin, u64, const u64* words) {
        std::this_thread::yield();
        return ++reinterpret_cast<int*>(words[0])[begin] != 1;
    };
    for (u64 count = 0; count < 60; ++count) {
        std::vector<int> visits(3 * count);
        const auto part = [&](u64 i) { return reinterpret_cast<u64>(visits.data() + i * count); };
        const u64 words[] = {part(0), part(1), part(2)};
        {
            BackgroundLaunch finished({&kernel, words, count, 1, 1 + count % N_THREADS});
            BackgroundLaunch stopped({&kernel, words + 1, count, 1, N_THREADS});
            BackgroundLaunch dropped({&kernel, words + 2, count, 1, N_THREADS});
            require(!finished.finish(false, never) && !stopped.finish(true, never), "none repeats");
        }
        require(u64(std::count(visits.begin(), visits.begin() + count, 1)) == count, "all is done");
        require(std::count(visits.begin(), visits.end(), 2) == 0, "no item is done twice");
    }
}

void launches_from_several_threads() {
    std::vector<std::thread> callers;
    for (u64 caller = 0; caller < 6; ++caller) {
        callers.emplace_back([caller] {
            for (u64 i = 0; i < 60; ++i) {
                launch_and_count_visits(100 + i, 7 + caller);
                if (i == 10 * caller) an_interrupt_stops_a_launch();
            }
        });
    }
    for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace modulon

int main() {
    modulon::launches_from_several_threads();  // first, so that they also race to start the pool
    modulon::many_small_launches();
    modulon::background_launches();
    modulon::every_thread_takes_part();
    modulon::an_interrupt_stops_a_launch();
    std::puts("the thread pool passed its checks");
}
