// For tests: a suite with made-up times, which depend on the program's name. Each start adds a byte to
// ./starts.
#include <benchmark/benchmark.h>

#include <filesystem>
#include <fstream>

namespace {

bool is_called(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").filename() == name;
}

void run(benchmark::State& state, double seconds) {
  if (seconds == 0) state.SkipWithError("no device");
  while (state.KeepRunning()) state.SetIterationTime(seconds);
}

const bool kRegistered = [] {
  std::ofstream("starts", std::ios::app) << '.';
  const auto add = [](const char* name, double seconds) {
    return benchmark::RegisterBenchmark(name, run, seconds)->UseManualTime();
  };
  add("dot<a[2]>(x+y)", is_called("slow") ? 2e-3 : 1e-3)->Unit(benchmark::kMillisecond);
  add("dot", is_called("broken") ? 0 : 1e-3)->Repetitions(2)->ReportAggregatesOnly();
  if (!is_called("broken")) add("dot.", 3e-3);
  return true;
}();

}  // namespace
