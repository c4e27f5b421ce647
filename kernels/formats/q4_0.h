#pragma once

#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"

namespace inferlab::kernels {

struct Q4_0 {
  static constexpr std::string_view kName = "q4_0";
  static constexpr uint32_t kGgufType = 2;
  static constexpr uint32_t kGgufFileType = 2;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 4, .zero = 8, .group = 32};

  struct Block {
    Half d;
    std::array<uint8_t, 16> nibbles;  // code i below code i + 16
  };
  static_assert(sizeof(Block) == 18);

  static void encode(const float* x, Block& block) {
    std::array<uint8_t, kValues> codes{};
    block.d = to_half(encode_by_extreme({x, kValues}, kCoding.zero, codes.data()));
    for (size_t i = 0; i < 16; ++i) block.nibbles[i] = codes[i] | codes[i + 16] << 4;
  }

  static void decode(const Block& block, float* x) {
    const float d = to_float(block.d);
    for (size_t i = 0; i < 16; ++i) {
      x[i] = d * static_cast<float>(block.nibbles[i] % 16 - 8);
      x[i + 16] = d * static_cast<float>((block.nibbles[i] >> 4) - 8);
    }
  }

  static void split(const Block& block, Fields<kValues>& out) {
    out.d = block.d;
    for (size_t i = 0; i < 16; ++i) {
      out.codes[i] = block.nibbles[i] & 15;
      out.codes[i + 16] = block.nibbles[i] >> 4;
    }
  }
};

}  // namespace inferlab::kernels
