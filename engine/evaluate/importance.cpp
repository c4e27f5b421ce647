#include "engine/evaluate/importance.h"

#include <algorithm>

namespace inferlab::engine {

ImportanceCollector::ImportanceCollector(const Model& model) : backend_(model.backend) {
  for (const TensorSpec& spec : tensor_specs(model.config)) {
    if (!spec.in_layer() || (spec.rows == 1 && spec.role != Role::shared_router)) continue;
    by_data_[model.gguf.tensors.at(spec.name).data] = squares_.size();
    squares_.push_back(
        {spec.name, std::vector<double>(spec.parts * spec.cols), std::vector<size_t>(spec.parts)});
    batch_sums_.resize(std::max(batch_sums_.size(), spec.cols));
  }
  backend_->observe(
      [this](const kernels::Matrix& weights, size_t part, const kernels::Rows& x) { see(weights, part, x); });
}

void ImportanceCollector::see(const kernels::Matrix& weights, size_t part, const kernels::Rows& x) {
  const auto found = by_data_.find(weights.data);
  if (found == by_data_.end()) return;
  // Floats are precise enough for one batch, and twice as fast.
  const std::span sums = std::span(batch_sums_).first(x.width);
  std::ranges::fill(sums, 0.0F);
  for (size_t row = 0; row < x.count; ++row) {
    const float* values = x[row];
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += values[i] * values[i];
  }
  InputSquares& all = squares_[found->second];
  for (size_t i = 0; i < sums.size(); ++i) all.sums[part * x.width + i] += sums[i];
  all.counts[part] += x.count;
}

}  // namespace inferlab::engine
