// In place of Google Benchmark's benchmark_main. By itself the suite behaves as before; under the lab it
// stays resident, so that whatever it sets up once is not set up again for every slice.
//
// This file needs nothing but Google Benchmark, 1.5 or later, and C++11.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace {

// The lab reads the file of results. Some versions also free their default display after one use.
struct NoDisplay : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

bool initialize(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  return !benchmark::ReportUnrecognizedArguments(argc, argv);
}

// Each line has the arguments of one invocation, with tabs between. An empty line says that it is done.
int serve(const std::string& program) {
  const int replies = dup(STDOUT_FILENO);
  if (std::freopen("/dev/null", "w", stdout) == nullptr) return 1;
  for (std::string line; std::getline(std::cin, line);) {
    std::vector<std::string> words{program};
    std::istringstream arguments(line);
    for (std::string word; std::getline(arguments, word, '\t');) words.push_back(word);
    std::vector<char*> argv(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) argv[i] = &words[i].front();
    if (!initialize(static_cast<int>(words.size()), argv.data())) return 1;
    NoDisplay display;
    benchmark::RunSpecifiedBenchmarks(&display);
    if (write(replies, "\n", 1) != 1) return 1;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const char* mode = std::getenv("LAB_RESIDENT");
  if (mode != nullptr && std::string(mode) == "serve") return serve(argv[0]);
  if (mode != nullptr) std::cerr << "LAB_RESIDENT=1\n";
  if (!initialize(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
