#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace inferlab::kernels {

// gemma.cpp's switching floating point: a sign above seven bits. Those are 0 for zero, 0eeeemm for
// 1.mm * 2^(eeee - 23), and eeeemmm, from 64 up, for 1.mmm * 2^(eeee - 15). Every value is a bf16.
struct SFP {
  static constexpr std::string_view kName = "sfp";
  static constexpr uint32_t kGgufType = 4096;  // our own: GGUF has none
  static constexpr uint32_t kGgufFileType = 4096;
  static constexpr size_t kValues = 1;
  static constexpr float kLargest = 1.875F;

  struct Block {
    uint8_t bits;
  };

  // Rounds to nearest, ties to even, and saturates. gemma.cpp reserves the negative zero.
  static void encode(const float* x, Block& block) {
    const auto raw = std::bit_cast<uint32_t>(*x);
    const int magnitude = std::min(static_cast<int>(raw & 0x7fffffffU), std::bit_cast<int>(kLargest));
    const auto rounded = [&](int shift) {
      return (magnitude + (1 << (shift - 1)) - 1 + (magnitude >> shift & 1)) >> shift;
    };
    const int code =
        magnitude < std::bit_cast<int>(0x1p-7F) ? rounded(21) - 4 * (127 - 23) : rounded(20) - 8 * (127 - 15);
    const bool is_zero = magnitude <= std::bit_cast<int>(0x1.4p-24F);  // half of the least value
    block.bits = is_zero ? 0 : static_cast<uint8_t>(std::max(code, 1) | (raw >> 24 & 128));
  }

  static constexpr void decode(const Block& block, float* x) {
    const uint32_t code = block.bits & 127U;
    const uint32_t magnitude = code < 64 ? (code + 4 * (127 - 23)) << 21 : (code + 8 * (127 - 15)) << 20;
    *x = std::bit_cast<float>((block.bits & 128U) << 24 | (code == 0 ? 0 : magnitude));
  }
};

}  // namespace inferlab::kernels
