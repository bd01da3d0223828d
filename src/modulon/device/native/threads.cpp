// The thread pool. Callers work on their own launch while idle workers join in, so launches from
// many threads never wait for one another.
#include <fenv.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "device/native/runtime.hpp"

namespace modulon {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto POLL_INTERVAL = std::chrono::milliseconds(50);

// Field products in doubles have proven ranges only under rounding to nearest.
class RoundToNearest {
  public:
    RoundToNearest() : mode_(fegetround()) {
        if (mode_ != FE_TONEAREST) fesetround(FE_TONEAREST);
    }
    ~RoundToNearest() {
        if (mode_ != FE_TONEAREST) fesetround(mode_);
    }

  private:
    int mode_;
};

struct Job {
    const Launch& launch;
    u64 vacancies;   // workers that may still join; guarded by the pool's mutex
    u64 joined = 0;  // workers that have not left yet; likewise
    std::atomic<u64> next{0};
    std::atomic<bool> faulted{false};

    // Does one grain, or returns false if none is left.
    bool step() {
        const u64 begin = next.fetch_add(launch.grain, std::memory_order_relaxed);
        if (begin >= launch.count) return false;
        const u64 end = std::min(begin + launch.grain, launch.count);
        if (launch.kernel->run(begin, end, launch.words)) faulted = true;
        return true;
    }
};

class Pool {
  public:
    void open(Job& job) {
        std::unique_lock<std::mutex> lock(mutex_);
        const u64 wanted = job.vacancies;
        try {
            for (; workers_ < wanted; ++workers_) std::thread(&Pool::work, this).detach();
        } catch (const std::system_error&) {
            // The system allows no more threads. Those that exist do the job.
        }
        open_jobs_.push_back(&job);
        lock.unlock();
        for (u64 i = 0; i < wanted; ++i) job_opened_.notify_one();
    }

    void close(Job& job) {
        std::unique_lock<std::mutex> lock(mutex_);
        open_jobs_.erase(std::remove(open_jobs_.begin(), open_jobs_.end(), &job), open_jobs_.end());
        worker_left_.wait(lock, [&] { return job.joined == 0; });
    }

  private:
    void work() {
        const RoundToNearest rounding;
        std::unique_lock<std::mutex> lock(mutex_);
        for (;;) {
            job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
            Job& job = *open_jobs_.front();
            if (--job.vacancies == 0) open_jobs_.erase(open_jobs_.begin());
            ++job.joined;
            lock.unlock();
            while (job.step()) continue;
            lock.lock();
            if (--job.joined == 0) worker_left_.notify_all();
        }
    }

    std::mutex mutex_;
    std::condition_variable job_opened_, worker_left_;
    std::vector<Job*> open_jobs_;
    u64 workers_ = 0;
};

// Never destroyed, since its workers outlive main. A forked child has none of those workers and
// perhaps a locked mutex, so it starts a pool of its own.
Pool& pool() {
    static Pool* current = [] {
        pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
        return new Pool;
    }();
    return *current;
}

}  // namespace

bool run_parallel(const Launch& launch, const std::function<bool()>& interrupted) {
    if (launch.count == 0) return false;
    const RoundToNearest rounding;
    const u64 grains = (launch.count - 1) / launch.grain + 1;
    if (grains == 1) return launch.kernel->run(0, launch.count, launch.words);

    const u64 helpers = std::min(launch.threads, grains) - 1;
    Job job{launch, helpers};
    if (helpers) pool().open(job);
    for (auto polled = Clock::now(); job.step();) {
        if (Clock::now() - polled < POLL_INTERVAL) continue;
        if (interrupted()) job.next = launch.count;
        polled = Clock::now();
    }
    if (helpers) pool().close(job);
    return job.faulted;
}

}  // namespace modulon
