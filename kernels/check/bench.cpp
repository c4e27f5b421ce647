// Times every registered kernel on one thread, at TinyLlama's layer shapes. Names are KERNEL/nBATCH.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include "kernels/check/call.h"

namespace inferlab::kernels {
namespace {

constexpr AttentionShape kAttention{.heads = 32, .kv_heads = 4, .head_size = 64, .capacity = 1024};

void time_kernel(benchmark::State& state, const Kernel& kernel, size_t batch) {
  const Call call(kernel, random_problem(kernel, {2048, 2048, batch}, kAttention, 1));
  for ([[maybe_unused]] auto iteration : state) call.run();
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  if (call.flops() > 0) state.counters["FLOPS"] = benchmark::Counter(call.flops(), kRate);
  state.counters["bytes"] = benchmark::Counter(call.bytes(), kRate);
}

void register_kernels() {
  for (const Kernel& kernel : registry()) {
    if (!host_features().host_has(kernel.isa)) continue;
    for (const size_t batch : {1, 2, 4, 8, 32, 512}) {
      if (batch < kernel.min_batch || batch > kernel.max_batch) continue;
      benchmark::RegisterBenchmark(fmt::format("{}/n{}", name(kernel), batch).c_str(), time_kernel, kernel,
                                   batch)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace inferlab::kernels

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  inferlab::kernels::register_kernels();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
