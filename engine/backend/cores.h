// Which CPUs the threads run on, and which memory is near them.
#pragma once

#include <cstddef>
#include <vector>

namespace inferlab::engine {

struct Cores {
  // The CPUs that this process may use, best first: one per core, fast kinds before slow, then SMT siblings.
  std::vector<int> cpus;
  // One per core, less the slowest of several kinds, within the cgroup's CPU quota.
  size_t default_threads;
};

const Cores& usable_cores();

int numa_node_of(int cpu);
// Asks that pages not yet touched come from that node while it has any.
void prefer_numa_node(int node, void* memory, size_t bytes);

}  // namespace inferlab::engine
