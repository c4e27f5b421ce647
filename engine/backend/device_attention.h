// KV caches on a device, and attention over them.
#pragma once

#include "engine/backend/device.h"

namespace inferlab::engine {

class DeviceAttention {
 public:
  DeviceAttention(Device& device, std::string_view kv_type)
      : device_(&device), route_(device.route(kernels::Op::attention, kv_type, {1, 1, 1})) {}

  std::unique_ptr<KvCache> allocate(const kernels::AttentionShape& shape);
  void store(const KvCache& cache, View keys, View values, size_t position);
  void attend(const KvCache& cache, View queries, size_t position, View out);

 private:
  Device* device_;
  kernels::Route route_;
  Device::Scratch partial_, log_sums_;
};

}  // namespace inferlab::engine
