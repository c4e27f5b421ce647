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

void WeightPool::fill(std::span<std::byte> out, uint64_t seed) const {
  Random random(seed);
  const size_t run = format_->bytes(kRunValues);
  const size_t starts = (blocks_.size() - run) / format_->block_bytes + 1;
  for (size_t at = 0; at < out.size(); at += run) {
    std::copy_n(&blocks_[random.below(starts) * format_->block_bytes], std::min(run, out.size() - at),
                &out[at]);
  }
}

}  // namespace inferlab::kernels
