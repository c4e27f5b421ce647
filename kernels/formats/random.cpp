#include "kernels/formats/random.h"

#include <algorithm>

namespace inferlab::kernels {
namespace {

constexpr float kDeviation = 0.02F;
constexpr size_t kRunValues = 256;  // copied at a time

}  // namespace

WeightPool::WeightPool(const Format& format, uint64_t seed, size_t pool_values)
    : format_(&format), blocks_(format.bytes(pool_values)) {
  format.encode(Random(seed).normals(pool_values, kDeviation), blocks_.data(), {});
}

void WeightPool::fill(std::span<std::byte> out, uint64_t seed, size_t first_value) const {
  const size_t run_bytes = format_->bytes(kRunValues);
  const uint64_t stream = Random(seed).next();
  size_t skipped = format_->bytes(first_value % kRunValues);
  for (size_t run = first_value / kRunValues; !out.empty(); ++run) {
    const size_t drawn = Random(stream + run).below(blocks_.size() / run_bytes);
    const size_t size = std::min(run_bytes - skipped, out.size());
    std::copy_n(&blocks_[drawn * run_bytes + skipped], size, out.data());
    out = out.subspan(size);
    skipped = 0;
  }
}

}  // namespace inferlab::kernels
