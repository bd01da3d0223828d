// Classifies the walks of a batch of steps, without their exact p and q.
//
// An item of each kernel is a thread, which has its own part of `memory` and takes walks until
// `counter` has passed them all. So of a range of items only the first has work to do. `jobs` gives
// for each walk the numbers of its step and of its reading, and that of its way or -1.
#include "cmf/classifier/kernels/column_keys.hpp"
#include "cmf/classifier/kernels/endings.hpp"
#include "cmf/classifier/kernels/status.hpp"

namespace modulon {
namespace {

// Calls `work(job, k)` for each walk k, and then `spoil(k)` if that was given up.
template <class Work, class Spoil>
INLINE void each_job(u64 thread, double* memory, i64* counter, const Settings* settings,
                     const i64* jobs, const i64* table, const u64* words, const u8* readings,
                     Work work, Spoil spoil) {
    const int size = static_cast<int>(settings->size);
    const Bytes integers = {readings, settings->reading_bytes};
    double* own = memory + thread * (SCRATCH_DOUBLES + 8);
    own += -(reinterpret_cast<size_t>(own) / 8) % 8;
    for (i64 k; (k = __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)) < settings->count;) {
        if (abandoned()) return;
        scratch = {own, 0};
        try {
            Step step = {table + N_FIELDS * jobs[3 * k], words, size};
            step.measure(zeros(step.n_terms()));
            const Bytes reading = integers[4 * size * jobs[3 * k + 1]];
            work(Job{*settings, step, reading, {}, {}, {}, nullptr}, k);
        } catch (GivenUp) {
            spoil(k);
        }
    }
}

// For an endless walk, `step_bits` gets a bound on its entries up to twice the depth.
void find_endings(u64 thread, u64, double* memory, i64* counter, const Settings* settings,
                  const i64* jobs, const i64* table, const u64* words, const u8* readings,
                  u8* states, i64* step_bits) {
    const auto work = [=](const Job& job, i64 k) {
        states[k] = ending(job);
        if (states[k] == ENDLESS) step_bits[k] = job.step.bound_bits(2 * settings->depth + 1);
    };
    each_job(thread, memory, counter, settings, jobs, table, words, readings, work,
             [=](i64 k) { states[k] = UNDECIDED; });
}

// `products` has each walk's product to the depth as [walk][row][column]. It and
// `eigenvalues` may be null.
void classify(u64 thread, u64, double* memory, i64* counter, const Settings* settings,
              const i64* jobs, const i64* table, const u64* words, const u8* readings,
              const i64* way_table, const u64* way_words, const u8* products, const u8* limit,
              const Eigenvalues* eigenvalues, u8* states, double* bounds, u8* is_tight) {
    const auto work = [=](Job job, i64 k) {
        const i64 way = jobs[3 * k + 2];
        if (way >= 0) job.way = {way_table + N_FIELDS * way, way_words, job.size()};
        if (products) {
            job.product = Bytes{products, settings->product_bytes}[k * job.size() * job.size()];
        }
        if (eigenvalues) job.eigenvalues = eigenvalues + k;
        job.limit = {limit, settings->limit_bytes};
        const Verdict verdict = verdict_on(job);
        states[k] = verdict.state, bounds[k] = verdict.bound, is_tight[k] = verdict.is_tight;
    };
    each_job(thread, memory, counter, settings, jobs, table, words, readings, work,
             [=](i64 k) { states[k] = UNDECIDED; });
}

void find_keys(u64 thread, u64, double* memory, i64* counter, const Settings* settings,
               const i64* jobs, const i64* table, const u64* words, const u8* readings,
               i32 n_readings, i32* keys) {
    const i64 length = 1 + settings->size * key_digits(settings->size);
    const auto work = [=](const Job& job, i64 k) {
        write_keys(keys + k * n_readings * length, job, n_readings);
    };
    const auto spoil = [=](i64 k) {
        for (int i = 0; i < n_readings; ++i) keys[(k * n_readings + i) * length] = UNKNOWN_KEY;
    };
    each_job(thread, memory, counter, settings, jobs, table, words, readings, work, spoil);
}

// The status of walks that lead to no target, by the first two rules of `TargetFinder._miss`.
void judge_misses(u64 thread, u64, double* memory, i64* counter, const Settings* settings,
                  const i64* jobs, const i64* table, const u64* words, const u8* readings,
                  const u8* is_sharp, u8* states) {
    const auto work = [=](const Job& job, i64 k) {
        states[k] = UNDECIDED;
        if (is_sharp[k]) {
            if (has_small_scale(job.step, settings->depth / 4.0)) states[k] = NOT_CONVERGING;
        } else if (job.size() > 2 && Spectrum(job.step).is_no_complex_pair()) {
            states[k] = UNSETTLED;
        }
    };
    each_job(thread, memory, counter, settings, jobs, table, words, readings, work,
             [=](i64 k) { states[k] = UNDECIDED; });
}

}  // namespace

EXPORT_KERNELS(KERNEL(find_endings), KERNEL(classify), KERNEL(find_keys), KERNEL(judge_misses));

}  // namespace modulon
