#include "engine/backend/cores.h"

#include <hwloc.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <tuple>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

// The tightest cpu.max on the way from this process's cgroup up to the root, in CPUs.
double cpu_quota() {
  std::ifstream groups("/proc/self/cgroup");
  std::string line;
  while (std::getline(groups, line) && !line.starts_with("0::/")) continue;
  double least = HUGE_VAL;
  for (std::filesystem::path group = line.starts_with("0::/") ? line.substr(4) : "";;
       group = group.parent_path()) {
    double quota = 0;
    double period = 0;
    if (std::ifstream("/sys/fs/cgroup" / group / "cpu.max") >> quota >> period) {
      least = std::min(least, quota / period);
    }
    if (!group.has_relative_path()) return least;
  }
}

// Read once, before any pool narrows this thread's binding.
hwloc_topology_t machine() {
  static const auto owner = [] {
    hwloc_topology_t topology = nullptr;
    hwloc_topology_init(&topology);
    std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> loaded(topology, hwloc_topology_destroy);
    hwloc_topology_set_flags(topology,
                             HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
    if (hwloc_topology_load(topology) != 0) throw Error("hwloc cannot read this machine's topology");
    return loaded;
  }();
  return owner.get();
}

Cores detect() {
  hwloc_topology_t topology = machine();
  std::vector<std::tuple<int, int, int>> ranked;  // earlier siblings, slowness, CPU
  std::map<hwloc_obj_t, int> siblings;
  hwloc_obj_t cpu = nullptr;
  while ((cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
    // hwloc numbers kinds from the slowest up.
    ranked.emplace_back(siblings[core != nullptr ? core : cpu]++,
                        -hwloc_cpukinds_get_by_cpuset(topology, cpu->cpuset, 0), cpu->os_index);
  }
  std::ranges::sort(ranked);

  const auto [fastest, slowest] = std::ranges::minmax(ranked | std::views::elements<1>);
  Cores cores{};
  for (const auto& [sibling, slowness, index] : ranked) {
    cores.cpus.push_back(index);
    if (sibling == 0 && (slowness < slowest || fastest == slowest)) ++cores.default_threads;
  }
  cores.default_threads =
      static_cast<size_t>(std::clamp(cpu_quota(), 1.0, static_cast<double>(cores.default_threads)));
  return cores;
}

}  // namespace

const Cores& usable_cores() {
  static const Cores cores = detect();
  return cores;
}

int numa_node_of(int cpu) {
  return hwloc_bitmap_first(hwloc_get_pu_obj_by_os_index(machine(), cpu)->nodeset);
}

void prefer_numa_node(int node, void* memory, size_t bytes) {
  hwloc_set_area_membind(machine(), memory, bytes,
                         hwloc_get_numanode_obj_by_os_index(machine(), node)->nodeset, HWLOC_MEMBIND_BIND,
                         HWLOC_MEMBIND_BYNODESET);
}

}  // namespace inferlab::engine
