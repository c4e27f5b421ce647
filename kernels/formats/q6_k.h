#pragma once

#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"
#include "kernels/formats/q8_0.h"

namespace inferlab::kernels {

// Sixteen groups of 16 six-bit codes, each with a signed eight-bit scale.
struct Q6_K {
  static constexpr std::string_view kName = "q6_k";
  static constexpr uint32_t kGgufType = 14;
  static constexpr uint32_t kGgufFileType = 18;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 6, .zero = 32, .group = 16, .scale_bits = 8};
  using Fallback = Q8_0;

  // Each half of the block, 128 codes, takes 64 bytes of `low` and 32 of `high`.
  struct Block {
    std::array<uint8_t, 128> low;  // nibbles: code i below code i + 64
    std::array<uint8_t, 64> high;  // bit pairs: codes i, i + 32, i + 64, i + 96
    std::array<int8_t, 16> scales;
    Half d;
  };
  static_assert(sizeof(Block) == 210);

  static void encode(const float* x, Block& block) {
    std::array<float, 16> fits{};
    for (size_t g = 0; g < 16; ++g) fits[g] = fit_scale({x + 16 * g, 16}, 32);
    std::array<uint8_t, 16> scales{};
    block = {{}, {}, {}, to_half(encode_by_extreme(fits, 128, scales.data()))};
    for (size_t g = 0; g < 16; ++g) {
      block.scales[g] = static_cast<int8_t>(scales[g] - 128);
      const float step = to_float(block.d) * static_cast<float>(block.scales[g]);
      std::array<uint8_t, 16> codes{};
      round_to_codes({x + 16 * g, 16}, step, 32 * step, 63, codes.data());
      for (size_t i = 0; i < 16; ++i) {
        block.low[g / 8 * 64 + g % 4 * 16 + i] |= (codes[i] & 15) << (g % 8 / 4 * 4);
        block.high[g / 8 * 32 + g % 2 * 16 + i] |= (codes[i] >> 4) << (g % 8 / 2 * 2);
      }
    }
  }

  static void decode(const Block& block, float* x) {
#pragma GCC unroll 16
    for (size_t g = 0; g < 16; ++g) {
      const float step = to_float(block.d) * static_cast<float>(block.scales[g]);
      for (size_t i = 0; i < 16; ++i) {
        const int low = (block.low[g / 8 * 64 + g % 4 * 16 + i] >> (g % 8 / 4 * 4)) & 15;
        const int high = (block.high[g / 8 * 32 + g % 2 * 16 + i] >> (g % 8 / 2 * 2)) & 3;
        x[16 * g + i] = step * static_cast<float>(low + 16 * high - 32);
      }
    }
  }

  static void split(const Block& block, Fields<kValues>& out) {
    out.d = block.d;
    for (size_t g = 0; g < 16; ++g) out.scales[g] = static_cast<uint8_t>(block.scales[g]);
    for (size_t half = 0; half < 2; ++half) {
      uint8_t* codes = &out.codes[128 * half];
      for (size_t i = 0; i < 32; ++i) {
        const uint8_t even = block.low[64 * half + i];
        const uint8_t odd = block.low[64 * half + 32 + i];
        const uint8_t high = block.high[32 * half + i];
        codes[i] = (even & 15) | (high << 4 & 48);
        codes[i + 32] = (odd & 15) | (high << 2 & 48);
        codes[i + 64] = even >> 4 | (high & 48);
        codes[i + 96] = odd >> 4 | (high >> 2 & 48);
      }
    }
  }
};

}  // namespace inferlab::kernels
