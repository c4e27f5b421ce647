#include "engine/backend/device_attention.h"

#include "engine/error.h"
#include "kernels/device/pack.h"

namespace inferlab::engine {
namespace {

using kernels::ceil_div;

struct DeviceCache : KvCache {
  kernels::AttentionShape shape{};
  std::shared_ptr<gpu::uchar> keys, values;
};

}  // namespace

std::unique_ptr<KvCache> DeviceAttention::allocate(const kernels::AttentionShape& shape) {
  if (shape.head_size > gpu::kLargestHead) {
    throw Error("heads of {} values are above a device's limit of {}", shape.head_size,
                int{gpu::kLargestHead});
  }
  auto cache = std::make_unique<DeviceCache>();
  cache->shape = shape;
  const size_t bytes =
      gpu::stored_bytes(*kernels::find_format(route_.kernel->type),
                        narrow(shape.kv_heads * shape.capacity * ceil_div(shape.head_size, gpu::kRun)));
  cache->keys = device_->allocate(bytes);
  cache->values = device_->allocate(bytes);
  return cache;
}

void DeviceAttention::store(const KvCache& cache, View keys, View values, size_t position) {
  const auto& own = static_cast<const DeviceCache&>(cache);
  const kernels::AttentionShape& s = own.shape;
  device_->timed(route_, {s.heads, s.head_size, keys.rows}, [&] {
    device_->launch<gpu::Function::store_cache>(
        Device::groups_for(narrow(2 * keys.rows * s.kv_heads * ceil_div(s.head_size, gpu::kRun))),
        {own.keys.get(), own.values.get(), Device::data(keys), Device::data(values), narrow(s.kv_heads),
         narrow(s.head_size), narrow(s.capacity), narrow(position), narrow(keys.rows)},
        route_.kernel->type);
  });
}

// A few queries would leave most of a GPU idle, so their positions are cut into parts. The cut follows from
// the shapes alone, and so is the same on every device.
void DeviceAttention::attend(const KvCache& cache, View queries, size_t position, View out) {
  constexpr size_t kAmpleGroups = 512;
  const auto& own = static_cast<const DeviceCache&>(cache);
  const kernels::AttentionShape& s = own.shape;
  const size_t groups = s.kv_heads * ceil_div(queries.rows * s.heads / s.kv_heads, gpu::kTileQueries);
  const size_t first = s.first_seen(position);
  const size_t seen = position + queries.rows - first;
  const size_t most_parts = std::max<size_t>(1, kAmpleGroups / groups);
  const size_t length = kernels::round_up(ceil_div(seen, most_parts), gpu::kGroup);
  const size_t parts = ceil_div(seen, length);
  const size_t heads = queries.rows * s.heads;
  float* partial =
      parts > 1 ? device_->reserve<float>(partial_, most_parts * heads * s.head_size) : Device::data(out);
  float* log_sums = parts > 1 ? device_->reserve<float>(log_sums_, most_parts * heads) : nullptr;
  device_->timed(route_, {s.heads, s.head_size, queries.rows}, [&] {
    device_->launch<gpu::Function::attend>(
        groups * parts,
        {own.keys.get(), own.values.get(), Device::data(queries), partial, log_sums, narrow(s.heads),
         narrow(s.kv_heads), narrow(s.head_size), narrow(s.capacity), narrow(s.window), narrow(position),
         narrow(queries.rows), narrow(first), narrow(length), narrow(parts), s.score_scale(), s.soft_cap},
        route_.kernel->type);
    if (parts == 1) return;
    device_->launch<gpu::Function::merge_parts>(
        Device::groups_for(heads * s.head_size),
        {partial, log_sums, Device::data(out), narrow(heads), narrow(s.head_size), narrow(parts)});
  });
}

}  // namespace inferlab::engine
