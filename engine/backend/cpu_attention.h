// Attention on the CPU: the cache, and how the work is cut up for the threads. The cuts depend on the shape
// and the depth alone, so the results do not depend on the threads.
#pragma once

#include "engine/backend/cpu_device.h"

namespace inferlab::engine {

class CpuAttention {
 public:
  CpuAttention(CpuDevice& device, std::string_view kv_type) : device_(&device), kv_type_(kv_type) {}

  std::unique_ptr<KvCache> allocate(const kernels::AttentionShape& shape);
  void store(KvCache& cache, const kernels::Rows& keys, const kernels::Rows& values, size_t position);
  void attend(KvCache& cache, const kernels::Rows& queries, size_t position, const kernels::Rows& out);

 private:
  // What each part of the cache gives, as [part][token].
  struct Partial {
    kernels::Rows values;
    kernels::Rows log_sums;
  };

  Partial reserve_partial(const kernels::AttentionShape& shape, size_t rows);
  void merge(const Partial& partial, const kernels::Rows& out);

  CpuDevice* device_;
  std::string kv_type_;
  const kernels::Route softmax_ = device_->route(kernels::Op::softmax, "f32", {1, 1, 1});
  const kernels::Route add_ = device_->route(kernels::Op::add, "f32", {1, 1, 1});
  Scratch values_;
  Scratch log_sums_;
};

}  // namespace inferlab::engine
