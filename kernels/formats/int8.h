// What rounding activations to int8 does to their values.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace inferlab::kernels {

inline constexpr int kInt8Peak = 127;  // what the largest of a block becomes, unless a kernel needs room

// Activations share a scale over a block of the weights' format, or over 32 where that has none.
inline void round_to_int8(std::span<float> row, size_t block_values, int int8_peak = kInt8Peak) {
  const size_t size = std::max<size_t>(block_values, 32);
  for (size_t i = 0; i < row.size(); i += size) {
    const std::span block = row.subspan(i, std::min(size, row.size() - i));
    float peak = 0;
    for (const float value : block) peak = std::max(peak, std::abs(value));
    const float scale = peak / static_cast<float>(int8_peak);
    const float inverse = scale > 1e-30F ? 1 / scale : 0;
    for (float& value : block) value = std::rint(value * inverse) * scale;
  }
}

}  // namespace inferlab::kernels
