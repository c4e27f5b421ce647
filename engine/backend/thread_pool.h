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

  [[nodiscard]] size_t size() const { return seats_.size(); }
  // By thread, and empty when they are not pinned. Those of a NUMA node are neighbours.
  [[nodiscard]] const std::vector<int>& cpus() const { return cpus_; }

  // Runs job(thread) on every thread and waits for them all. The job must not throw.
  template <class Job>
  void on_each_thread(const Job& job) {
    run({call<Job>, &job, size(), false});
  }

  // While the meter is on, waited() grows by the seconds that the mean thread spends in a fork without work.
  void meter_waits(bool on) { metering_ = on; }
  [[nodiscard]] double waited() const { return waited_; }

  struct Grain {
    size_t least;
    size_t most = SIZE_MAX;
  };

  // Covers [0, count) with calls of body(begin, end, thread). Each thread starts on its own share, the same
  // in every call, so it finds its data in its own cache and NUMA node. Then it takes from the others'
  // shares: unequal cores finish together, and a thread that gets no CPU is not waited for.
  void for_ranges(size_t count, Grain grain, const auto& body) {
    if (count <= grain.least) return body(size_t{0}, count, size_t{0});
    const size_t threads = std::min(size(), (count + grain.least - 1) / grain.least);
    for (size_t thread = 0; thread < threads; ++thread) {
      seats_[thread].next.store(count * thread / threads, std::memory_order_relaxed);
      seats_[thread].end = count * (thread + 1) / threads;
    }
    const auto job = [&](size_t thread) {
      for (size_t i = 0; i < threads; ++i) {
        Seat& share = seats_[(thread + i) % threads];
        for (size_t begin = share.next.load(std::memory_order_relaxed); begin < share.end;) {
          const size_t end =
              std::min(share.end, begin + std::clamp((share.end - begin) / 2, grain.least, grain.most));
          if (!share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
          body(begin, end, thread);
          begin = end;
        }
      }
    };
    run({call<decltype(job)>, &job, threads, true});
  }

 private:
  struct Fork {
    void (*trampoline)(const void*, size_t);  // null tells the threads to leave
    const void* job;
    size_t threads;
    bool optional;  // when thread 0 has finished, those that have not begun need not
  };

  // All that a thread is told and tells. No two threads wait on one cache line; 128 bytes allows for
  // adjacent-line prefetch.
  struct alignas(128) Seat {
    std::atomic<uint32_t> state{0};  // goes up by a Phase at a time
    Fork fork{};
    std::atomic<size_t> next{0};  // its share of a range
    size_t end = 0;
  };

  template <class Job>
  static void call(const void* job, size_t thread) {
    (*static_cast<const Job*>(job))(thread);
  }

  void run(const Fork& fork);
  void offer(const Fork& fork);
  void fork_and_join(const Fork& fork);
  void work(size_t thread);
  void stop();
  void pin(size_t thread) const;
  [[nodiscard]] uint32_t await_change(const std::atomic<uint32_t>& value, uint32_t old) const;

  std::vector<Seat> seats_;
  bool metering_ = false;
  double waited_ = 0;
  std::vector<int> cpus_;
  std::vector<std::thread> threads_;
  cpu_set_t callers_cpus_{};
};

}  // namespace inferlab::engine
