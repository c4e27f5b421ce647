#include "engine/backend/thread_pool.h"

#include <chrono>

#include "engine/backend/cores.h"
#include "engine/error.h"

namespace inferlab::engine {
namespace {

// Of a seat's state. The rest of it counts the forks, so a thread that slept through one still sees a change.
enum Phase : uint8_t { kFree = 0, kOffered = 2, kTaken = 3, kPhases = 4 };

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

size_t checked_size(size_t threads) {
  if (threads > ThreadPool::kMostThreads) {
    throw Error("{} threads are more than the limit of {}", threads, ThreadPool::kMostThreads);
  }
  return threads > 0 ? threads : std::min(usable_cores().default_threads, ThreadPool::kMostThreads);
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : seats_(checked_size(threads)) {
  const std::vector<int>& cpus = usable_cores().cpus;
  if (size() <= cpus.size()) cpus_.assign(cpus.begin(), cpus.begin() + static_cast<ptrdiff_t>(size()));
  std::ranges::stable_sort(cpus_, {}, numa_node_of);
  sched_getaffinity(0, sizeof callers_cpus_, &callers_cpus_);
  try {
    for (size_t thread = 1; thread < size(); ++thread) threads_.emplace_back(&ThreadPool::work, this, thread);
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start {} threads: {}", size(), error.what());
  }
  pin(0);
}

ThreadPool::~ThreadPool() {
  stop();
  sched_setaffinity(0, sizeof callers_cpus_, &callers_cpus_);
}

void ThreadPool::stop() {
  offer({nullptr, nullptr, size(), false});
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::pin(size_t thread) const {
  if (cpus_.empty()) return;
  cpu_set_t set{};
  CPU_SET(cpus_[thread], &set);
  sched_setaffinity(0, sizeof set, &set);
}

// Waking from a futex costs more than many a job, so a pinned thread spins first, for about a millisecond.
// One that shares its CPU offers it to the others meanwhile.
uint32_t ThreadPool::await_change(const std::atomic<uint32_t>& value, uint32_t old) const {
  for (int spins = cpus_.empty() ? 100 : 40'000; spins > 0; --spins) {
    if (const uint32_t now = value.load(std::memory_order_acquire); now != old) return now;
    cpus_.empty() ? std::this_thread::yield() : relax();
  }
  value.wait(old);
  return value.load(std::memory_order_acquire);
}

void ThreadPool::run(const Fork& fork) {
  if (!metering_ || size() == 1) return fork_and_join(fork);
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::atomic<double> busy = 0;
  const auto metered = [&](size_t thread) {
    const Clock::time_point start = Clock::now();
    fork.trampoline(fork.job, thread);
    busy += since(start);
  };
  const Clock::time_point start = Clock::now();
  fork_and_join({call<decltype(metered)>, &metered, fork.threads, fork.optional});
  waited_ += since(start) - busy / static_cast<double>(size());
}

void ThreadPool::offer(const Fork& fork) {
  // Plain stores and one fence, so that the cache lines travel together.
  for (size_t thread = 1; thread < fork.threads; ++thread) {
    Seat& seat = seats_[thread];
    seat.fork = fork;
    seat.state.store(seat.state.load(std::memory_order_relaxed) + kOffered, std::memory_order_release);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (size_t thread = 1; thread < fork.threads; ++thread) seats_[thread].state.notify_all();
}

void ThreadPool::fork_and_join(const Fork& fork) {
  offer(fork);
  fork.trampoline(fork.job, 0);
  for (size_t thread = 1; thread < fork.threads; ++thread) {
    std::atomic<uint32_t>& state = seats_[thread].state;
    uint32_t seen = state.load(std::memory_order_acquire);
    const bool withdrawn = fork.optional && seen % kPhases == kOffered &&
                           state.compare_exchange_strong(seen, seen - kOffered + kPhases);
    while (!withdrawn && seen % kPhases != kFree) seen = await_change(state, seen);
  }
}

void ThreadPool::work(size_t thread) {
  pin(thread);
  Seat& seat = seats_[thread];
  for (uint32_t seen = 0;;) {
    seen = await_change(seat.state, seen);
    uint32_t offered = seen;
    if (seen % kPhases != kOffered ||
        !seat.state.compare_exchange_strong(offered, seen - kOffered + kTaken)) {
      continue;
    }
    if (seat.fork.trampoline == nullptr) return;
    seat.fork.trampoline(seat.fork.job, thread);
    seat.state = seen += kPhases - kOffered;
    seat.state.notify_all();
  }
}

}  // namespace inferlab::engine
