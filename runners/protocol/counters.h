#pragma once

#include <list>

#include "results-schema/records.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {

// Counts events in the user code of a process's present threads, from now on. Events that the host cannot
// count are left out: most virtual machines have no hardware counters.
class Counters {
 public:
  explicit Counters(pid_t process);

  [[nodiscard]] Metrics totals() const;

 private:
  std::map<std::string, std::list<Descriptor>> events_;
};

}  // namespace inferlab::lab
