// Which CPUs the threads run on.
#pragma once

#include <cstddef>
#include <vector>

namespace inferlab::engine {

struct Cores {
  // The CPUs that this process may use, best first: one per core, fast kinds before slow, then SMT siblings.
  std::vector<int> cpus;
  // One per core of the fastest kind, within the cgroup's CPU quota.
  size_t default_threads;
};

const Cores& usable_cores();

}  // namespace inferlab::engine
