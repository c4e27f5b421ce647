#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace inferlab::kernels {

// The upper half of an f32.
struct BF16 {
  static constexpr std::string_view kName = "bf16";
  static constexpr uint32_t kGgufType = 30;
  static constexpr uint32_t kGgufFileType = 32;
  static constexpr size_t kValues = 1;

  struct Block {
    uint16_t bits;
  };

  // Rounds to nearest, ties to even. Rounding would turn some NaNs into infinities.
  static void encode(const float* x, Block& block) {
    const auto bits = std::bit_cast<uint32_t>(*x);
    const uint32_t rounded = std::isnan(*x) ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U);
    block.bits = static_cast<uint16_t>(rounded >> 16);
  }

  static void decode(const Block& block, float* x) {
    *x = std::bit_cast<float>(static_cast<uint32_t>(block.bits) << 16);
  }
};

}  // namespace inferlab::kernels
