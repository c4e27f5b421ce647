#include "engine/backend/thread_pool.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "engine/backend/cores.h"

namespace inferlab::engine {
namespace {

RC_GTEST_PROP(ThreadPool, CoversEachIndexOnce, (uint8_t count)) {
  ThreadPool pool(*rc::gen::inRange(1, 6));
  const size_t least = *rc::gen::inRange(1, 9);
  const size_t most = least + *rc::gen::inRange(0, 9);
  std::vector<std::atomic<int>> visits(count);
  std::atomic<bool> too_large = false;
  for (int repeat = 0; repeat < 3; ++repeat) {
    pool.for_ranges(count, {least, most}, [&](size_t begin, size_t end, size_t thread) {
      if (end - begin > most || thread >= pool.size()) too_large = true;
      for (size_t i = begin; i < end; ++i) ++visits[i];
    });
  }
  RC_ASSERT(!too_large);
  RC_ASSERT(std::ranges::all_of(visits, [](const auto& n) { return n == 3; }));
}

// Whoever takes index 0 holds it until the rest is done, which includes the rest of that thread's share.
TEST(ThreadPool, FinishesTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<size_t> done = 0;
  std::vector<size_t> takers(10);
  pool.for_ranges(takers.size(), {1, 1}, [&](size_t begin, size_t /*end*/, size_t thread) {
    while (begin == 0 && done < takers.size() - 1) std::this_thread::yield();
    takers[begin] = thread;
    ++done;
  });
  EXPECT_EQ(std::ranges::count(takers, takers[0]), takers[0] == 0 ? 1 : 6);
}

// Most of these forks are over before the threads wake.
TEST(ThreadPool, ReachesEveryThreadAfterForksThatTheyMissed) {
  for (const size_t threads : {2, 9}) {
    ThreadPool pool(threads);
    std::atomic<size_t> calls = 0;
    for (size_t round = 0; round < 200; ++round) {
      for (int i = 0; i < 10; ++i) pool.for_ranges(threads, {1, 1}, [&](auto... /*range*/) { ++calls; });
      pool.on_each_thread([&](size_t /*thread*/) { ++calls; });
    }
    EXPECT_EQ(calls, threads * 200 * 11);
  }
}

TEST(ThreadPool, MetersTheWaitForASlowThreadOnlyOnRequest) {
  ThreadPool pool(2);
  const auto uneven = [](size_t thread) { std::this_thread::sleep_for(std::chrono::milliseconds(thread)); };
  pool.on_each_thread(uneven);
  EXPECT_EQ(pool.waited(), 0);
  pool.meter_waits(true);
  pool.on_each_thread(uneven);
  EXPECT_GT(pool.waited(), 0);
}

size_t allowed_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  return CPU_COUNT(&set);
}

TEST(ThreadPool, PinsEachThreadAndRestoresTheCaller) {
  const size_t before = allowed_cpus();
  {
    ThreadPool pool(usable_cores().cpus.size());
    std::vector<int> cpus(pool.size());
    pool.on_each_thread([&](size_t thread) { cpus[thread] = allowed_cpus() == 1 ? sched_getcpu() : -1; });
    EXPECT_EQ(cpus, pool.cpus());
    EXPECT_TRUE(std::ranges::is_permutation(cpus, usable_cores().cpus));
  }
  EXPECT_EQ(allowed_cpus(), before);
  EXPECT_TRUE(ThreadPool(before + 1).cpus().empty());
}

}  // namespace
}  // namespace inferlab::engine
