#include "runners/protocol/counters.h"

#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace inferlab::lab {
namespace {

struct Event {
  const char* name;
  uint32_t type;
  uint64_t config;
};

constexpr std::array kEvents{Event{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
                             Event{"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
                             Event{"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
                             Event{"branch_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
                             Event{"page_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}};

int open_counter(const Event& event, pid_t thread) {
  perf_event_attr request{};
  request.size = sizeof request;
  request.type = event.type;
  request.config = event.config;
  request.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  request.exclude_kernel = request.exclude_hv = 1;  // which a user without privileges may not count
  return static_cast<int>(syscall(SYS_perf_event_open, &request, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

}  // namespace

Counters::Counters(pid_t process) {
  std::error_code ended;
  const std::vector<std::filesystem::path> threads(
      std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process), ended), {});
  for (const Event& event : kEvents) {
    std::list<Descriptor> opened;
    for (const std::filesystem::path& thread : threads) {
      const int fd = open_counter(event, std::stoi(thread.filename()));
      if (fd >= 0) opened.emplace_back(fd, "count events");
    }
    if (opened.size() == threads.size()) events_[event.name] = std::move(opened);
  }
}

Metrics Counters::totals() const {
  Metrics totals;
  for (const auto& [name, threads] : events_) {
    for (const Descriptor& thread : threads) {
      struct {
        uint64_t count, enabled, running;
      } reading{};
      if (read(thread.get(), &reading, sizeof reading) != sizeof reading || reading.running == 0) continue;
      // Events take turns when there are more of them than counters.
      totals[name] += static_cast<double>(reading.count) * static_cast<double>(reading.enabled) /
                      static_cast<double>(reading.running);
    }
  }
  return totals;
}

}  // namespace inferlab::lab
