#include "lab/host/host.h"

#include <fmt/ranges.h>
#include <hwloc.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lab/host/cpu_list.h"
#include "results-schema/error.h"
#include "runners/hash.h"

namespace inferlab::lab {
namespace {

// Those that matter to inference kernels.
std::vector<std::string> cpu_features() {
  std::vector<std::string> found;
#if defined(__x86_64__)
#define FEATURE(name) std::pair{name, __builtin_cpu_supports(name) != 0}
  const std::array features{FEATURE("avx"),        FEATURE("f16c"),       FEATURE("fma"),
                            FEATURE("avx2"),       FEATURE("avxvnni"),    FEATURE("avx512f"),
                            FEATURE("avx512bw"),   FEATURE("avx512vl"),   FEATURE("avx512vnni"),
                            FEATURE("avx512vbmi"), FEATURE("avx512bf16"), FEATURE("avx512fp16"),
                            FEATURE("amx-int8"),   FEATURE("amx-bf16")};
#else
#define FEATURE(name, word, bit) std::pair{name, (getauxval(word) & (bit)) != 0}
  const std::array features{
      FEATURE("neon", AT_HWCAP, HWCAP_ASIMD),      FEATURE("fp16", AT_HWCAP, HWCAP_ASIMDHP),
      FEATURE("dotprod", AT_HWCAP, HWCAP_ASIMDDP), FEATURE("i8mm", AT_HWCAP2, HWCAP2_I8MM),
      FEATURE("bf16", AT_HWCAP2, HWCAP2_BF16),     FEATURE("sve", AT_HWCAP, HWCAP_SVE),
      FEATURE("sve2", AT_HWCAP2, HWCAP2_SVE2)};
#endif
#undef FEATURE
  for (const auto& [name, present] : features) {
    if (present) found.emplace_back(name);
  }
  std::ranges::sort(found);
  return found;
}

std::vector<hwloc_obj_t> objects(hwloc_topology_t topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> all;
  for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(topology, type, next)) != nullptr;) {
    all.push_back(next);
  }
  return all;
}

std::string info(hwloc_obj_t object, const char* key) {
  const char* value = hwloc_obj_get_info_by_name(object, key);
  const std::string text = value != nullptr ? value : "";
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Arm CPUs have numbers where x86 ones have a name.
std::string cpu_model(hwloc_topology_t topology) {
  const std::vector<hwloc_obj_t> packages = objects(topology, HWLOC_OBJ_PACKAGE);
  hwloc_obj_t cpu = packages.empty() ? hwloc_get_root_obj(topology) : packages.front();
  std::string model = info(cpu, "CPUModel");
  if (!info(cpu, "CPUPart").empty()) {
    return fmt::format("{} {} {}", model.empty() ? "Arm" : model, info(cpu, "CPUImplementer"),
                       info(cpu, "CPUPart"));
  }
  if (info(cpu, "CPUModelNumber").empty()) return model.empty() ? "unknown CPU" : model;
  return fmt::format("{} (family {}, model {})", model, info(cpu, "CPUFamilyNumber"),
                     info(cpu, "CPUModelNumber"));
}

std::vector<Host::Cache> caches(hwloc_topology_t topology) {
  std::vector<Host::Cache> all;
  for (const auto& [type, name] : {std::pair{HWLOC_OBJ_L1CACHE, "L1d"},
                                   {HWLOC_OBJ_L2CACHE, "L2"},
                                   {HWLOC_OBJ_L3CACHE, "L3"},
                                   {HWLOC_OBJ_L4CACHE, "L4"}}) {
    std::map<std::pair<int64_t, int64_t>, int64_t> counts;
    for (hwloc_obj_t cache : objects(topology, type)) {
      ++counts[{cache->attr->cache.size, hwloc_bitmap_weight(cache->cpuset)}];
    }
    for (const auto& [shape, count] : counts) all.push_back({name, shape.first, count, shape.second});
  }
  return all;
}

std::vector<Host::CoreKind> core_kinds(hwloc_topology_t topology) {
  const auto kind = [&](std::string name, hwloc_const_cpuset_t cpus) {
    return Host::CoreKind{std::move(name), cpu_list(cpus),
                          hwloc_get_nbobjs_inside_cpuset_by_type(topology, cpus, HWLOC_OBJ_CORE)};
  };
  const int count = hwloc_cpukinds_get_nr(topology, 0);
  if (count <= 1) return {kind("uniform", hwloc_get_root_obj(topology)->cpuset)};
  std::vector<Host::CoreKind> kinds;
  for (int index = count - 1; index >= 0; --index) {  // hwloc numbers them from the slowest up
    const CpuSet cpus;
    hwloc_cpukinds_get_info(topology, index, cpus.get(), nullptr, nullptr, nullptr, 0);
    kinds.push_back(kind(index == count - 1 ? "performance"
                         : index == 0       ? "efficiency"
                                            : "middle",
                         cpus.get()));
  }
  return kinds;
}

std::string xml(hwloc_topology_t topology) {
  char* buffer = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(topology, &buffer, &size, 0) != 0) {
    throw Error("hwloc cannot export the topology");
  }
  std::string text(buffer);
  hwloc_free_xmlbuffer(topology, buffer);
  return text;
}

}  // namespace

Host detect_host(const std::string& synthetic) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  // The whole machine: which part of it a run may use belongs to the run.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if ((!synthetic.empty() && hwloc_topology_set_synthetic(topology, synthetic.c_str()) != 0) ||
      hwloc_topology_load(topology) != 0) {
    throw Error("hwloc cannot read this machine's topology");
  }
  utsname system{};
  uname(&system);

  Host host;
  const char* chosen = std::getenv("LAB_HOST");
  host.name = chosen != nullptr && *chosen != '\0' ? chosen : system.nodename;
  host.architecture = system.machine;
  host.cpu_model = cpu_model(topology);
  host.cores = std::ssize(objects(topology, HWLOC_OBJ_CORE));
  host.cpus = std::ssize(objects(topology, HWLOC_OBJ_PU));
  host.topology_xml = xml(topology);
  host.caches = caches(topology);
  host.core_kinds = core_kinds(topology);
  host.features = cpu_features();
  for (hwloc_obj_t node : objects(topology, HWLOC_OBJ_NUMANODE)) {
    host.numa_nodes.push_back(
        {node->os_index, cpu_list(node->cpuset), static_cast<int64_t>(node->attr->numanode.local_memory)});
  }

  // Memory size is left out: it shifts a little with every kernel.
  std::string layout = fmt::format("{} {} {} {}", host.cores, host.cpus, host.numa_nodes.size(),
                                   fmt::join(host.features, " "));
  for (const Host::Cache& cache : host.caches) layout += fmt::format(" {}x{}", cache.count, cache.bytes);
  host.hardware_class =
      fmt::format("{}-{}c-{}", host.architecture, host.cores, hash_of({host.cpu_model, layout}).substr(0, 8));
  host.id = hash_of({host.name, host.hardware_class});
  return host;
}

}  // namespace inferlab::lab
