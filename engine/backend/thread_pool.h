#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace inferlab::engine {

// Fork and join with no allocation. The creating thread is thread 0, and the only one that may call in.
// Each thread is pinned to a CPU of its own, unless there are more threads than CPUs.
class ThreadPool {
 public:
  static constexpr size_t kMostThreads = 1024;

  // 0 asks for the default number.
  explicit ThreadPool(size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] const std::vector<int>& cpus() const { return cpus_; }  // empty when not pinned

  // Runs job(thread) on every thread and waits for them all. The job must not throw.
  template <class Job>
  void on_each_thread(const Job& job) {
    run(call<Job>, &job);
  }

  // While the meter is on, waited() grows by the seconds that the mean thread spends in a fork without work.
  void meter_waits(bool on) { metering_ = on; }
  [[nodiscard]] double waited() const { return waited_; }

  struct Grain {
    size_t least;
    size_t most = SIZE_MAX;
  };

  // Covers [0, count) with calls of body(begin, end, thread). Ranges go to whichever thread is free and
  // shrink towards the end, so that unequal cores finish together.
  void for_ranges(size_t count, Grain grain, const auto& body) {
    if (count <= grain.least) return body(size_t{0}, count, size_t{0});
    next_.store(0, std::memory_order_relaxed);
    on_each_thread([&](size_t thread) {
      for (size_t begin = next_.load(std::memory_order_relaxed); begin < count;) {
        const size_t end =
            std::min(count, begin + std::clamp((count - begin) / (2 * size_), grain.least, grain.most));
        if (!next_.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
        body(begin, end, thread);
        begin = end;
      }
    });
  }

 private:
  using Trampoline = void (*)(const void*, size_t);

  template <class Job>
  static void call(const void* job, size_t thread) {
    (*static_cast<const Job*>(job))(thread);
  }

  void run(Trampoline trampoline, const void* job);
  void fork_and_join(Trampoline trampoline, const void* job);
  void work(size_t thread);
  void stop();
  void pin(size_t thread) const;
  void await_change(const std::atomic<uint32_t>& value, uint32_t old) const;

  // Each counter has its own cache line; 128 bytes allows for adjacent-line prefetch.
  alignas(128) std::atomic<size_t> next_{0};
  alignas(128) std::atomic<uint32_t> running_{0};
  alignas(128) std::atomic<uint32_t> epoch_{0};
  Trampoline trampoline_ = nullptr;  // null tells the threads to leave
  const void* job_ = nullptr;
  size_t size_;
  bool metering_ = false;
  double waited_ = 0;
  std::vector<int> cpus_;
  std::vector<std::thread> threads_;
  cpu_set_t callers_cpus_{};
};

}  // namespace inferlab::engine
