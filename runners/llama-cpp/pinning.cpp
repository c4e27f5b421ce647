#include "runners/llama-cpp/pinning.h"

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <span>

#include "engine/backend/cores.h"

namespace inferlab::llama {
namespace {

// Nanoseconds on a CPU, by thread.
std::map<pid_t, double> run_times() {
  std::map<pid_t, double> times;
  for (const std::filesystem::path& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream(thread / "schedstat") >> times[std::stoi(thread.filename())];
  }
  return times;
}

void allow(pid_t thread, std::span<const int> cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(thread, sizeof set, &set);
}

// Where the user has told OpenMP how to place its threads, that stands.
bool may_pin() {
  return std::getenv("OMP_PROC_BIND") == nullptr && std::getenv("OMP_PLACES") == nullptr &&
         std::getenv("GOMP_CPU_AFFINITY") == nullptr;
}

}  // namespace

void pin_threads_of(const std::function<void()>& work, size_t threads) {
  std::map<pid_t, double> before = run_times();
  work();
  std::vector<pid_t> busy{getpid()};
  for (const auto& [thread, time] : run_times()) {
    if (thread != getpid() && time > before[thread]) busy.push_back(thread);
  }
  for (size_t i = 0; may_pin() && busy.size() == threads && i < threads; ++i) {
    allow(busy[i], std::span(engine::usable_cores().cpus).subspan(i, 1));
  }
}

void unpin_threads() {
  for (const auto& [thread, time] : may_pin() ? run_times() : std::map<pid_t, double>{})
    allow(thread, engine::usable_cores().cpus);
}

}  // namespace inferlab::llama
