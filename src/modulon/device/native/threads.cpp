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
    u64 free_places;  // workers that may still join; guarded by the pool's mutex
    u64 joined = 0;   // workers that have not left yet; likewise
    std::atomic<u64> next{0};
    std::atomic<bool> faulted{false}, stopped{false};

    // Does one grain, or returns false if none is left.
    bool step() {
        const u64 begin = next.fetch_add(launch.grain, std::memory_order_relaxed);
        if (begin >= launch.count || stopped) return false;
        const u64 end = std::min(begin + launch.grain, launch.count);
        if (launch.kernel->run(begin, end, launch.words)) faulted = true;
        return true;
    }
};

// A thread's part in a job. Only the caller's thread may ask whether it was interrupted.
class Participant {
  public:
    Participant(Job& job, const std::function<bool()>* interrupted)
        : job_(job), interrupted_(interrupted), outer_(current) {
        current = this;
    }
    ~Participant() { current = outer_; }

    bool poll() {
        if (interrupted_ && !job_.stopped && Clock::now() - polled_ >= POLL_INTERVAL) {
            job_.stopped = (*interrupted_)();
            polled_ = Clock::now();
        }
        return job_.stopped;
    }

    static inline thread_local Participant* current = nullptr;

  private:
    Job& job_;
    const std::function<bool()>* interrupted_;
    Participant* outer_;  // a signal handler may launch a kernel of its own
    Clock::time_point polled_ = Clock::now();
};

class Pool {
  public:
    void open(Job& job) {
        std::unique_lock<std::mutex> lock(mutex_);
        const u64 wanted = job.free_places;
        try {
            for (; workers_ < wanted; ++workers_) std::thread(&Pool::work, this).detach();
        } catch (const std::system_error&) {
            // The system allows no more threads. Those that exist do the job.
        }
        open_jobs_.push_back(&job);
        lock.unlock();
        for (u64 i = 0; i < wanted; ++i) job_opened_.notify_one();
    }

    void close(Job& job, Participant& participant) {
        std::unique_lock<std::mutex> lock(mutex_);
        open_jobs_.erase(std::remove(open_jobs_.begin(), open_jobs_.end(), &job), open_jobs_.end());
        while (!worker_left_.wait_for(lock, POLL_INTERVAL, [&] { return job.joined == 0; })) {
            lock.unlock();
            participant.poll();
            lock.lock();
        }
    }

  private:
    void work() {
        const RoundToNearest rounding;
        std::unique_lock<std::mutex> lock(mutex_);
        for (;;) {
            job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
            Job& job = *open_jobs_.front();
            if (--job.free_places == 0) open_jobs_.erase(open_jobs_.begin());
            ++job.joined;
            lock.unlock();
            for (const Participant participant(job, nullptr); job.step();) continue;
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

bool abandoned() { return Participant::current->poll(); }

bool run_parallel(const Launch& launch, const std::function<bool()>& interrupted) {
    if (launch.count == 0) return false;
    const RoundToNearest rounding;
    const u64 grains = (launch.count - 1) / launch.grain + 1;
    const u64 helpers = std::min(launch.threads, grains) - 1;
    Job job{launch, helpers};
    Participant participant(job, &interrupted);
    if (grains == 1) return launch.kernel->run(0, launch.count, launch.words);

    if (helpers) pool().open(job);
    while (job.step()) participant.poll();
    if (helpers) pool().close(job, participant);
    return job.faulted;
}

struct BackgroundLaunch::State {
    const Launch launch;
    Pool& opened_in = pool();
    Job job{launch, std::min(launch.threads - 1, (launch.count + launch.grain - 1) / launch.grain)};
};

BackgroundLaunch::BackgroundLaunch(const Launch& launch) : state_(new State{launch}) {
    if (state_->job.free_places) pool().open(state_->job);
}

BackgroundLaunch::~BackgroundLaunch() {
    finish(true, [] { return false; });
}

bool BackgroundLaunch::finish(bool stop, const std::function<bool()>& interrupted) {
    if (&state_->opened_in != &pool()) return false;  // after a fork, the work is the parent's
    const RoundToNearest rounding;
    Job& job = state_->job;
    Participant participant(job, &interrupted);
    if (stop) job.stopped = true;
    while (job.step()) participant.poll();
    pool().close(job, participant);
    return job.faulted;
}

}  // namespace modulon
