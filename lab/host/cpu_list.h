#pragma once

#include <hwloc.h>

#include <memory>
#include <string>

namespace inferlab::lab {

struct CpuSet : std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> {
  CpuSet() : unique_ptr(hwloc_bitmap_alloc(), hwloc_bitmap_free) {}
};

// For example "0-7,16".
inline std::string cpu_list(hwloc_const_cpuset_t cpus) {
  std::string text(hwloc_bitmap_list_snprintf(nullptr, 0, cpus), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, cpus);
  return text;
}

}  // namespace inferlab::lab
