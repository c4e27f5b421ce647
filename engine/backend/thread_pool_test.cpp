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
    EXPECT_EQ(cpus, usable_cores().cpus);
  }
  EXPECT_EQ(allowed_cpus(), before);
  EXPECT_TRUE(ThreadPool(before + 1).cpus().empty());
}

}  // namespace
}  // namespace inferlab::engine
