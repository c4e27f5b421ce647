#include "engine/files/tensors.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/error.h"

namespace inferlab::engine {

kernels::Matrix locate_tensor(std::string_view name, const kernels::Format& format,
                              std::span<const uint64_t> dimensions, uint64_t offset,
                              std::span<const std::byte> data) {
  constexpr uint64_t kMostValues = uint64_t{1} << 40;
  uint64_t values = 1;
  for (const uint64_t size : dimensions) {
    if (size == 0 || size > kMostValues / values) throw Error("tensor {} has an impossible size", name);
    values *= size;
  }
  const uint64_t cols = dimensions.empty() ? 1 : dimensions.front();
  if (cols % format.block_values != 0) {
    throw Error("tensor {} has rows of {}, but {} needs a multiple of {}", name, cols, format.name,
                format.block_values);
  }
  if (offset > data.size() || format.bytes(values) > data.size() - offset) {
    throw Error("the file is truncated: tensor {} runs past its end. Download or copy it again", name);
  }
  return {&format, values / cols, cols, data.data() + offset};
}

void refuse_overlaps(const Tensors& of_one_file) {
  std::vector<const Tensors::value_type*> order;
  order.reserve(of_one_file.size());
  for (const auto& tensor : of_one_file) order.push_back(&tensor);
  std::ranges::sort(order, {}, [](const auto* tensor) { return tensor->second.data; });
  const auto clash = std::ranges::adjacent_find(order, [](const auto* a, const auto* b) {
    return a->second.data + a->second.bytes() > b->second.data;
  });
  if (clash != order.end()) {
    throw Error("the file is damaged: tensors {} and {} overlap", clash[0]->first, clash[1]->first);
  }
}

float checked_scale(std::string_view tensor, float scale) {
  if (!std::isfinite(scale) || scale <= 0) {
    throw Error("the scale of tensor {} is {}, and should be finite and positive", tensor, scale);
  }
  return scale;
}

}  // namespace inferlab::engine
