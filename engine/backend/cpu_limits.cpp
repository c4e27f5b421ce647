#include "engine/backend/cpu_limits.h"

#include <array>
#include <chrono>

namespace inferlab::engine {
namespace {

using kernels::Probes;

// The median of a few trials, as a cell's speed is that of its median slice. `work` gives what a thread did.
double rate(ThreadPool& pool, const auto& work) {
  std::array<double, 5> rates{};
  for (double& trial : rates) {
    // Each thread times itself, or the slowest would set the pace of all.
    std::atomic<double> sum = 0;
    pool.on_each_thread([&](size_t thread) {
      const auto start = std::chrono::steady_clock::now();
      const auto done = static_cast<double>(work(thread));
      sum += done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    });
    trial = sum;
  }
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

}  // namespace

std::optional<Limits> measure_cpu_limits(ThreadPool& pool, Arena& arena, size_t footprint) {
  constexpr size_t kSteps = 500'000;                      // about a millisecond
  constexpr size_t kLeastRead = size_t{32} << 20;         // by a thread in a trial
  constexpr size_t kBeyondAnyCache = size_t{1536} << 20;  // more would read no slower
  const Probes* probes = kernels::best_probes();
  if (probes == nullptr) return std::nullopt;

  const size_t share =
      kernels::round_up(std::min(footprint, kBeyondAnyCache) / pool.size() + 1, Probes::kReadStep);
  const std::shared_ptr<std::byte> memory = arena.allocate(share * pool.size());
  // Untouched pages would all be the same page of zeros.
  pool.on_each_thread(
      [&](size_t thread) { std::fill_n(memory.get() + thread * share, share, std::byte{1}); });
  const auto read = [&](size_t thread) {
    size_t bytes = 0;
    for (; bytes < kLeastRead; bytes += share) probes->read(memory.get() + thread * share, share);
    return bytes;
  };
  return Limits{.float_rate = rate(pool, [&](size_t /*thread*/) { return probes->float_products(kSteps); }),
                .bf16_rate = rate(pool, [&](size_t /*thread*/) { return probes->bf16_products(kSteps); }),
                .int_rate = rate(pool, [&](size_t /*thread*/) { return probes->int_products(kSteps); }),
                .read_rate = rate(pool, read)};
}

}  // namespace inferlab::engine
