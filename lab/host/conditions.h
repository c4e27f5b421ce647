// The state of this machine while it measures.
#pragma once

#include <functional>

#include "results-schema/records.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {

struct AllowedCpus {
  std::string list;  // such as 0-7,16
  int count;
};
AllowedCpus allowed_cpus();

// A run that starts now.
Run begin_run(const Host& host, std::string command);

// The share of CPU time that a hypervisor has taken since this was made.
class StealMeter {
 public:
  [[nodiscard]] double share() const;

 private:
  struct Ticks {
    double stolen, total;
  };
  static Ticks read();

  Ticks start_ = read();
};

uint64_t available_memory();

// Makes the labs on one host take turns, for building as well as timing.
class HostLock {
 public:
  // Calls `waiting` first if another lab has the lock.
  explicit HostLock(const std::function<void()>& waiting);

 private:
  Descriptor file_;
};

}  // namespace inferlab::lab
