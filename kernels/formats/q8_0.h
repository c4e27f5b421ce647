#pragma once

#include <cmath>
#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"

namespace inferlab::kernels {

struct Q8_0 {
  static constexpr std::string_view kName = "q8_0";
  static constexpr uint32_t kGgufType = 8;
  static constexpr uint32_t kGgufFileType = 7;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 8, .zero = 128, .group = 32};

  struct Block {
    Half d;
    std::array<int8_t, 32> values;
  };
  static_assert(sizeof(Block) == 34);

  static void encode(const float* x, Block& block) {
    const float d = std::abs(extreme({x, kValues})) / 127;
    const float inverse = inverse_or_zero(d);
    block.d = to_half(d);
    for (size_t i = 0; i < kValues; ++i) block.values[i] = static_cast<int8_t>(std::lround(x[i] * inverse));
  }

  static void decode(const Block& block, float* x) {
    const float d = to_float(block.d);
    for (size_t i = 0; i < kValues; ++i) x[i] = d * static_cast<float>(block.values[i]);
  }

  static void split(const Block& block, Fields<kValues>& out) {
    out.d = block.d;
    for (size_t i = 0; i < kValues; ++i) out.codes[i] = static_cast<uint8_t>(block.values[i] + 128);
  }
};

}  // namespace inferlab::kernels
