#include "engine/backend/thread_pool.h"

#include <chrono>

#include "engine/backend/cores.h"
#include "engine/error.h"

namespace inferlab::engine {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : size_(threads > 0 ? threads : usable_cores().default_threads) {
  if (size_ > kMostThreads) throw Error("{} threads are more than the limit of {}", size_, kMostThreads);
  const std::vector<int>& cpus = usable_cores().cpus;
  if (size_ <= cpus.size()) cpus_.assign(cpus.begin(), cpus.begin() + static_cast<ptrdiff_t>(size_));
  sched_getaffinity(0, sizeof callers_cpus_, &callers_cpus_);
  try {
    for (size_t thread = 1; thread < size_; ++thread) threads_.emplace_back(&ThreadPool::work, this, thread);
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}", size_, error.what());
  }
  pin(0);
}

ThreadPool::~ThreadPool() {
  stop();
  sched_setaffinity(0, sizeof callers_cpus_, &callers_cpus_);
}

void ThreadPool::stop() {
  trampoline_ = nullptr;
  ++epoch_;
  epoch_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::pin(size_t thread) const {
  if (cpus_.empty()) return;
  cpu_set_t set{};
  CPU_SET(cpus_[thread], &set);
  sched_setaffinity(0, sizeof set, &set);
}

// Waking from a futex costs more than many a job, so a pinned thread spins first, for about a millisecond.
// One that shares its CPU sleeps at once.
void ThreadPool::await_change(const std::atomic<uint32_t>& value, uint32_t old) const {
  for (int spins = cpus_.empty() ? 0 : 40'000; spins > 0; --spins) {
    if (value.load(std::memory_order_acquire) != old) return;
    relax();
  }
  value.wait(old);
}

void ThreadPool::run(Trampoline trampoline, const void* job) {
  if (!metering_ || size_ == 1) return fork_and_join(trampoline, job);
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::atomic<double> busy = 0;
  const auto metered = [&](size_t thread) {
    const Clock::time_point start = Clock::now();
    trampoline(job, thread);
    busy += since(start);
  };
  const Clock::time_point start = Clock::now();
  fork_and_join(call<decltype(metered)>, &metered);
  waited_ += since(start) - busy / static_cast<double>(size_);
}

void ThreadPool::fork_and_join(Trampoline trampoline, const void* job) {
  trampoline_ = trampoline;
  job_ = job;
  running_.store(static_cast<uint32_t>(threads_.size()), std::memory_order_relaxed);
  ++epoch_;
  epoch_.notify_all();
  trampoline(job, 0);
  while (const uint32_t left = running_.load(std::memory_order_acquire)) await_change(running_, left);
}

void ThreadPool::work(size_t thread) {
  pin(thread);
  for (uint32_t seen = 0;; ++seen) {
    await_change(epoch_, seen);
    if (trampoline_ == nullptr) return;
    trampoline_(job_, thread);
    if (--running_ == 0) running_.notify_one();
  }
}

}  // namespace inferlab::engine
